"""Tuning constants of repeated runs."""

# Two outputs are equal within this fraction of the noise sd, which cannot move a posterior,
NOISE_TOLERANCE = 1e-3
MAX_RELATIVE_TOLERANCE = (
    1e-5  # but within no more than this fraction of the output: an inferred sd may be far too large
)
MIN_RELATIVE_TOLERANCE = 1e-12  # and always within rounding, which differs between processors

# Choice of the repeated points
MAX_CANDIDATE_RUN_COUNT = 500  # per experiment, the latest: they are near the posterior, and ranking them is fast
MIN_DECLARATION_POINT_COUNT = 4  # over all experiments, before the runs of another version are adopted
MAX_TRIED_VERSION_COUNT = 3  # each earlier version that does not match costs repeats
REFERENCE_POINT_COUNT = 8  # stored for kind = "none", whose chains store no run; enough for the last round below

# The test for a shift. Its rates are in docs/benchmarks.md.
ROUNDS = ((4, 2), (6, 4), (8, 6))  # points, and repeats of each; most comparisons end in the first
SIGNIFICANCE_LEVEL = 5e-4  # per round, over all cells
MIN_SHIFT_RATIO = 4.0  # a mean square shift below this multiple of the variance is scatter; a shift of 5 sd gives 15
MIN_DEGREES_OF_FREEDOM = 3  # a variance from fewer could hide a shift
MIN_POINTS_TO_TRIM = 4  # from this many, the worst point is ignored, since one run may be corrupt
MAX_EXAMINED_EXPERIMENT_COUNT = 3  # every experiment of a stochastic model differs, and examining all would be costly
MIN_EXAMINED_SCORE = 3.0  # in sd; beyond the most suspect experiment, smaller differences are not examined

# The test for state
STATE_CALL_COUNT = 12  # independent values are monotonic with probability 2 / 12!, or 4e-9
MIN_DRIFT_STEP_COUNT = 3  # discrete noise is often monotonic with fewer distinct steps
FIRST_CALL_TOLERANCE_FACTOR = 10.0  # an iterative solver that starts from its last solution is harmless below this
MAX_FAILED_STATE_REPEATS = 3  # bounds the cost for a model that often fails
