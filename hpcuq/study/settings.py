"""Defaults and tuning constants of a study. The limits on its size are in `limits.py`."""

# Sampler.

# Enough chains for a reliable R-hat and to fill the SIMD lanes.
DEFAULT_CHAIN_COUNT = 64
# Burn-in of the named Metropolis algorithms. `auto` needs none: it warms up before its chains start.
DEFAULT_BURN_IN = 2_000
# Split R-hat needs two draws in each half of a chain.
MIN_DRAWS_PER_CHAIN = 4

# Priors. These determine the grid's points, so a change invalidates stored runs.

# Prior mass beyond each unbounded side of the grid: three standard deviations of a normal distribution.
GRID_TAIL_PROBABILITY = 0.00135
# The same for a Cauchy prior, whose grid would otherwise be hundreds of scales wide.
CAUCHY_GRID_TAIL_PROBABILITY = 0.025
# The grid extends to a prior's bound that lies within this fraction of the grid's width.
GRID_BOUND_MARGIN = 0.1
# Midpoint quantiles from which a prior's standard deviation is computed, to about 1 %.
SD_QUANTILE_COUNT = 4000

# Range of floating point.

# The square of a value between these magnitudes neither overflows nor underflows.
MAX_MAGNITUDE = 1e150
MIN_MAGNITUDE = 1e-150
# Low powers of a prior's scale must not underflow.
MIN_PRIOR_SCALE = 1e-50
# The tail probabilities of a truncated prior with less mass lose their precision to underflow.
MIN_PRIOR_MASS = 1e-250
# exp overflows a little above this.
MAX_LOG_BOUND = 700

# Data table.

# Reading stops at this multiple of the row limit. Below it, the error can state the table's actual size.
ROW_LIMIT_READ_FACTOR = 5
# A row of totals is recognized within this relative tolerance, which allows rounding to three digits.
TOTAL_ROW_TOLERANCE = 0.005
# Text among integers is a typo, and not a label such as 3b, if there are this many integers per text cell.
MIN_INTEGERS_PER_TYPO = 4

# Noise.

# Scales the positions so that the kernel (1 + r) exp(-r) is the Matérn 3/2 kernel in its standard form.
MATERN_DISTANCE_FACTOR = 3**0.5
# Default correlation length of a discrepancy, as a fraction of the diagonal of the conditions' range.
DEFAULT_DISCREPANCY_LENGTH = 0.3
# A correlation matrix may be this asymmetric, which allows rounding in its file.
SYMMETRY_TOLERANCE = 1e-6
# An eigenvalue of a correlation matrix may be this far below zero, which allows for round-off.
NEGATIVE_EIGENVALUE_TOLERANCE = 1e-10
# A total correlation matrix with a smaller eigenvalue has no reliable Cholesky factor.
MIN_CORRELATION_EIGENVALUE = 1e-12

# Error messages quote at most this much of a value or a line, to stay readable.
MAX_QUOTED_VALUE_LENGTH = 80
MAX_QUOTED_LINE_LENGTH = 200

# Error models
DEFAULT_DEGREES_OF_FREEDOM = 4.0  # the usual robust choice: outliers lose their weight, and the variance is finite
MIN_RELATIVE_SCALE = 1e-9  # of the measurement; keeps a covariance invertible where a prediction is exactly zero
REWEIGHTING_SCALE_RANGE = (1 / 3, 10.0)  # of the measurement: wider than errors go, so it limits only a poor prediction

# Joint priors.
MIN_COPULA_EIGENVALUE = 1e-10  # a smaller one is zero but for rounding
PRIOR_MASS_DRAW_COUNT = 100_000  # estimates a mass of one half to 0.3 %
MIN_FEASIBLE_MASS = 1e-3  # of the constraints; rejection sampling from a smaller one would dominate the warm-up
CONDITIONAL_BATCH_SIZES = (10, 1_000, PRIOR_MASS_DRAW_COUNT)  # of successive attempts at one feasible draw
REFERENCE_POINT_COUNT = 500  # feasible points, towards the nearest of which an infeasible one is moved
BOUNDARY_BISECTION_COUNT = 30  # locates a constraint's boundary to 1e-9 of the distance to a feasible point
MAX_TABULATED_SCORE = 7.0  # the normal CDF is within 1e-12 of 1 there, and so still resolves the knots
SCORE_KNOT_COUNT = 2049  # linear interpolation then errs by less than 1e-4 in a normal score
MIN_KNOT_SPACING = 1e-300  # keeps the slopes finite

# An earlier posterior as the prior.
MAX_EARLIER_DRAWS = 24_000  # more than the default effective sample size, and fitted in seconds
MIN_EARLIER_DRAWS_PER_VARIABLE = 50  # fewer cannot determine a covariance
RETAINED_PRIOR_SD_RATIO = 0.8  # of the draws' prior probabilities to uniform ones, above which the prior describes them
INTERIOR_MARGIN = 0.25  # sds between the extreme draw and a bound, beyond which the bound truncates nothing
RIDGE_VARIANCE_FRACTION = 0.5  # a variable lies on a ridge if the others leave less of its variance unexplained
MIXTURE_HELD_OUT_FRACTION = 0.25  # whole chains, so that autocorrelation cannot hide overfitting
MAX_MIXTURE_DOUBLINGS = 6  # 64 components, each of which costs the sampler a triangular product per step
MAX_FAILED_DOUBLINGS = 2  # two components fit a ring hardly better than one does, but four do
MIN_MIXTURE_GAIN = 0.002  # nats per draw: the Kullback-Leibler divergence of a shift by 0.06 sd
MIXTURE_ITERATIONS = 40  # of EM after each doubling, which starts from the previous fit
MIXTURE_IMPUTED_DRAW_COUNT = 12_000  # per iteration, for the truncated part; their noise matches that of the draws
MIN_MIXTURE_MASS = 0.1  # within the bounds and constraints; below it, too few imputed draws fall inside
MIN_POINTS_PER_DIMENSION = 10  # of a component; repeated draws would otherwise collapse it
MIXTURE_VARIANCE_JITTER = 1e-12  # of each variable's variance; keeps a covariance positive definite
MIN_LOG_MEMBERSHIP = -100.0  # avoids subnormal numbers, which are slow

# Uncertain conditions.
MAX_CONDITION_RELATIVE_SD = 0.25  # a surrogate's runs reach about 4 sd, where a larger error would change the sign
CONDITION_ERROR_BITS = 36  # about 11 digits: far below any effect, and far above the rounding of a division
