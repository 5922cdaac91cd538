"""The constants of the intervals that were found by simulation, and not derived.

`benchmarks.honesty` has the settings that they were chosen on, and others that judge them.
"""

# A floor on precision or NPV is often met thanks to a chance run of rows, and not to single rows.
# So the optimism under such a floor is given this many times the variance that independent rows
# would have. At 1, intervals under those floors are too narrow.
FLOOR_VARIANCE_INFLATION = 3

# With up to about this many positives, a label's optimism comes from one jump of its threshold, so
# the correction's standard deviation is taken to equal its size. Without that noise, intervals for
# macro averages of rare labels miss the true value.
ONE_JUMP = 6

# For each fold that switches it off, a served key takes over the optimism of at most so many folds
# that serve a key which is off. At 1, estimates are too high where most keys are under their limit.
# With no bound, a lone served key can lose more true positives than it has.
MOST_TAKEN_OVER = 2

# A label with fewer positives than this can bias a macro average by more than the interval shows.
# Without a finding, such an interval would miss the true value with no warning.
RARE_POSITIVES = 2.5

# Under this many effective clusters of a class, intervals miss too often, and a finding says so.
# Averages over labels need twice as many.
MIN_EFFECTIVE_CLUSTERS = 5

# A total cost with a greater skewness than this depends on amounts too rare to have been seen. Its
# interval then lies too low, and a finding says so.
MAX_SKEWNESS = 2.0

# The p-value under which drift is reported. A higher level would report drift in over 3% of steady
# data sets.
DRIFT_LEVEL = 0.03

# The p-value under which intervals follow a trend. A trend too slight to prove can still move the
# next period, so at `DRIFT_LEVEL` the intervals would miss under slow drift.
TREND_LEVEL = 0.2
