"""The words by which a report finds what is said only in prose. Stored packets hold them, so they never change."""

# These open a reason that was read on other rows than the run's own.
ON_STORED_CASES = "On the cases of"
AGAINST_FILE = "Against the baseline file"
WITHOUT_SHARED_ROWS = "With the baseline file in place of the shared rows"

# Why a pass against a stored baseline is withheld.
RESTS_ON_SHARED_GAIN = "The pass would rest on a gain over baseline rows that another run sent"

# Why batches withhold a win.
TOO_MANY_BLANKS = "more values are missing than max_missing allows"
AHEAD_OF_BATCH = "the results that came ahead of their batch do not bear that out"

# It parts an invalid run's fault from its breaches.
EVEN_SO = "; even so, "
# It ends a failed check whose cases only the baseline lacks.
ABSENT_FROM_BASELINE = "absent from baseline"

# A run that has no baseline to meet is refused with these words.
NO_PROMOTED_RESULTS = "no promoted results in force"

# In caveats.
WIDENED = "each interval is widened, to keep the error rate"
BY_ORDER = "the two orders are given equal weight, so position cannot decide"
NEW_CLUSTERS = "for new values of"
LEADER_UNDECIDED = ", but is undecided: "
COLLAPSE = "a collapse is a case in which"
