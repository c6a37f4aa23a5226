"""What each command prints: a compact choice among the parts, and the few lines that only a terminal needs."""
