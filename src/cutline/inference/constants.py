"""The constants of the intervals that were found by simulation, and not derived.

`benchmarks.honesty` has the settings that they were chosen on, and others that judge them.
"""

# A floor on precision or NPV is often met by a chance run of rows, and not by single ones. So the
# optimism under such a floor varies this many times as much as independent rows' would. At 1,
# intervals under those floors are too narrow.
FLOOR_VARIANCE_INFLATION = 3

# With up to about this many positives, a label's optimism comes from one jump of its threshold,
# and is as uncertain as it is large. Without that noise, macro averages of rare labels miss.
ONE_JUMP = 6

# A label with fewer positives than this biases a macro average by more than its interval shows.
# Without the finding, such an interval would miss and not say so.
RARE_POSITIVES = 2.5

# Under this many effective clusters of a class, intervals miss too often, and a finding says so.
# Averages over labels need twice as many.
MIN_EFFECTIVE_CLUSTERS = 5

# A total cost more skewed than this rests on amounts too rare to have been seen. Its interval is
# then too low, and a finding says so.
MAX_SKEWNESS = 2.0

# The p-value under which drift is a finding. A higher one would raise it on over 3% of steady data.
DRIFT_LEVEL = 0.03

# The p-value under which intervals follow a trend. One too slight to prove can still move the next
# period, so at the finding's level the intervals would miss under slow drift.
TREND_LEVEL = 0.2
