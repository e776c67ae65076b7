"""Tuning constants of the likelihood and its covariance."""

# Multiplications allowed for factorizing a covariance once per draw; above this, the median noise serves all draws.
MAX_FACTORIZATION_COST = 2e10
# The fixed cost of one factorization called from Python, in multiplications.
FACTORIZATION_OVERHEAD = 1e5
# Inverting a covariance costs about this many Cholesky factorizations.
INVERSION_COST_FACTOR = 4
# Entries of the stacked covariance matrices that are inverted in one call; this bounds the memory at 32 MB.
MAX_STACKED_ENTRIES = 4_000_000

# Rank reduction drops a direction that adds less than this to chi-square, far below any effect on the posterior.
NEGLIGIBLE_CHI_SQUARE = 1e-7
# Rank reduction assumes inferred amplitudes at this prior quantile, since the smallest variance is the worst case.
SMALLEST_AMPLITUDE_QUANTILE = 1e-6
# A generalized eigenvalue this close to 1 is set to 1, so that rows of equal variance are grouped despite rounding.
UNIT_EIGENVALUE_TOLERANCE = 1e-11

# A Kalman filter with more states than this is no faster than factorizing the covariance of a typical set.
MAX_FILTER_STATES = 16
# A Student-t distribution with more degrees of freedom is normal, and its log density would lose digits.
MAX_DEGREES_OF_FREEDOM = 1e6
# With log-scale errors, a non-positive prediction counts as this, whose likelihood is zero for any purpose.
SMALLEST_PREDICTION = 1e-300

# The shear. Its warped parameters and unconstrained variables both have a prior sd of about 1.
SHEAR_ITERATIONS = 3  # of Newton's method, from an error of about 0.3 to one of about 1e-5
SHEAR_DIFFERENCE_STEP = 1e-3  # large enough for the rounding of a nearly linear warp
MIN_SHEAR_SLOPE = 1e-2  # keeps G well conditioned where parameters approach their bounds
MAX_SHEAR_STEP = 1.5  # Newton's method overshoots from there
MAX_SHEAR_START = 2.5  # a point on a bound is infinitely far away
