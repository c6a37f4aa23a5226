"""Ship the challenger or keep the baseline, by a rule fixed before the results existed."""
