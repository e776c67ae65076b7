"""Tuning constants of the surrogates."""

from typing import NamedTuple

# Sparse grids

NODE_DECIMALS = 14  # nodes are rounded so that a node is the same point, with the same run id, in every grid
IMPUTATION_PENALTY_BASE = 30.0  # per degree: imputing a failed node then suppresses the highest degrees first
IMPUTATION_PENALTY_MAX_EXPONENT = 5  # keeps the least-squares problem of that imputation well conditioned

# Gaussian processes

JITTER = 1e-11  # added to the diagonal of the Matérn correlation matrix, to keep it positive definite
TREND_GROUP_COUNT = 4  # polynomial terms share a prior variance by total degree: 0, 1, 2, and 3 or more
TREND_VARIANCE_DECAY = 0.25  # factor on that variance per degree above 3, so that high degrees need strong evidence
MIN_MATERN_VARIANCE = 1e-9  # below it the Matérn features are dropped: they add nothing and dominate evaluation time
DIFFERENCE_STEP = 1e-4  # in standard coordinates: balances truncation against the rounding of large dual weights
MAX_PARAMETERS_FOR_QUADRATIC_STEPS = 8  # with more, a jump is linear; stored surrogates depend on this value

# Default hyperparameters, which are also the mean of their prior

WIDE_RANGE_RATIO = 5  # a positive parameter whose bounds differ by this factor probably acts like its logarithm
LOGARITHMIC_LOG_CURVATURE = 1.5  # gives such a parameter a nearly logarithmic warp
LINEAR_LOG_CURVATURE = -0.5  # gives any other parameter a nearly linear warp
TREND_LOG_VARIANCE_OFFSETS = (2, 0, -2, -4)  # from the outputs' log variance: higher degrees explain less
MATERN_LOG_VARIANCE_OFFSET = -1  # likewise: the Matérn part is somewhat smaller than the linear trend
NUGGET_LOG_OFFSET = -12  # likewise: the model is presumed deterministic
MAX_DEFAULT_LOG_NUGGET = -8  # however large the outputs, the default nugget is far below the measurement variance
DEFAULT_LOG_NUGGET_SCALE = -8  # distant runs are presumed to be fitted closely too
NUGGET_GROWTH_LOG_OFFSET = -8  # less the log variance: only runs far beyond the typical outputs are ignored
DEFAULT_LOG_STEP_VARIANCES = (-3.0, -7.0)  # a jump is presumed to vary little across the box
OUTPUT_VARIANCE_QUANTILE = 0.7  # of the squared outputs; a mean would be dominated by runs far from the posterior

# Maximization of the marginal likelihood


class SearchRange(NamedTuple):
    """How one kind of entry of the hyperparameter vector is optimized."""

    lower: float
    upper: float
    prior_sd: float  # about the default value
    step: float  # a change with a comparable effect on the marginal likelihood; preconditions L-BFGS-B


LOG_WARP_SCALE_RANGE = SearchRange(-7, 8, 2, 1)  # from an inactive parameter to one with very short correlations
LOG_WARP_CURVATURE_RANGE = SearchRange(-3, 7, 2, 2)  # from a linear warp to a logarithmic one
WARP_ORIGIN_RANGE = SearchRange(-5, 5, 0.7, 0.15)  # may lie outside the box, which spans -1 to 1
LOG_TREND_VARIANCE_RANGE = SearchRange(-25, 16, 20, 4)  # `upper` is added to the log of the largest squared output
LOG_MATERN_VARIANCE_RANGE = SearchRange(-25, 16, 20, 1)  # likewise
LOG_NUGGET_RANGE = SearchRange(-20, 0, 20, 3)  # `upper` is added to log(MAX_NUGGET_PER_OUTPUT * output count)
LOG_NUGGET_SCALE_RANGE = SearchRange(-25, 2, 20, 3)  # from fitting distant runs exactly to ignoring them
LOG_NUGGET_GROWTH_RANGE = SearchRange(-300, 0, 20, 3)  # the lower end suits the largest outputs that count as finite
LOG_STEP_VARIANCE_RANGE = SearchRange(-140, 4, 20, 4)  # relative to the step's height, which a sentinel makes huge
MAX_NUGGET_PER_OUTPUT = 1.0  # in measurement variances; a larger nugget would explain any model as noise

# Each iteration costs a factorization, so the hyperparameters are estimated from a subset of a large training set:
HYPERPARAMETER_POINTS_PER_PARAMETER = 30  # its size,
HYPERPARAMETER_POINTS = (250, 600)  # the limits on that,
FAR_POINT_FRACTION = 0.2  # and the share of points far from the posterior, which determine ρ and κ

FIRST_FIT_ITERATIONS = 80  # with no earlier estimate to start from
WARM_START_ITERATIONS = 30  # from the previous estimate, which is usually close
RESTART_ITERATIONS = 40  # from the defaults again, in case the previous estimate is a poor local optimum
EXTRA_EVALUATIONS = 10  # of the objective, beyond one per iteration, for line searches
OBJECTIVE_TOLERANCE = 1e-5  # relative; smaller gains do not change the fit visibly
LBFGS_MEMORY = 30  # corrections kept: about the number of hyperparameters
# The gradient in a log variance vanishes with the variance, so a warm start raises those that have collapsed:
MAX_WARM_START_LOG_RATIO = 8  # the trend variances, to within this of the log Matérn variance
MIN_WARM_START_LOG_NUGGET = -12  # the nugget and its scale, to this

# The active subspace

MAX_PARAMETERS_WITHOUT_SUBSPACE = 12  # up to this, the runs that a length scale per parameter needs are few
MIN_ACTIVE_NORM_RATIO = 0.03  # of a row of the projection over the largest: that direction counts as active
MAX_ACTIVE_FRACTION = 0.5  # of the directions; with more, a length scale per parameter is tried too
INITIAL_METRIC_NORM = 0.5  # of the projection: runs across the box start out strongly correlated
LOG_METRIC_NORM_STEP = 0.5  # of the search within an iteration; the likelihood is flat over smaller steps
LOG_NUGGET_STEP = 2.5  # likewise
MAX_SCALE_STEPS = 4  # in one direction; the next iteration continues from there
MIN_SCALE_GAIN = 1.0  # in log likelihood: stops a nugget from sinking to where it has no effect
NO_TREND_LOG_OFFSETS = (0, -30, -30, -30)  # from the log Matérn variance, by degree: below the jitter
METRIC_POWER = 0.75  # at 0.5 inactive directions fade slowly; at 1 they vanish before the subspace is accurate
MIN_GRADIENT_EIGENVALUE = 1e-12  # relative; leaves every direction a weight from which it can recover
GRADIENT_POINT_COUNT = 100  # at least this many runs supply gradients to the outer product
SPARE_GRADIENT_OUTPUTS = 4  # principal components beyond one per parameter, which could all be active
WARP_OUTPUT_COUNT = 8  # principal components from which the warps are estimated; each costs n² d operations
LOGARITHMIC_CURVATURE = 1e7  # makes the asinh warp logarithmic to within rounding
MIN_WARP_BEND = 1e-5  # balances the deviation from a linear warp against the rounding of its large offset
MAX_WARP_SKEW = 3.5  # that of a logarithm over three decades
WARP_SKEW_PRIOR_SD = 1.0  # keeps the warp of an inactive parameter linear
WARP_STEP_FACTORS = (0.3, 1.0, 2.0)  # on the Gauss-Newton step, which is short as long as the fit absorbs the error
MAX_SUBSPACE_ITERATIONS = 10  # an exact subspace is found in about six
MIN_SUBSPACE_GAIN = 0.05  # in log likelihood per run: an iteration that reduces the errors by less is idle
MAX_IDLE_SUBSPACE_ITERATIONS = 2  # in a row; the iterations do not descend monotonically
TREND_ITERATIONS = 15  # of L-BFGS-B at the end, with the polynomial trend

# Boundaries


class BoundaryPrior(NamedTuple):
    """A prior for the score of a `Boundary`, whose slope in the coordinates u has sd 1."""

    is_local: bool  # whether `length` is in posterior sd, as opposed to half-widths of the basis's box
    length: float  # the unit of u
    offset_sd: float
    matern_sd: float


BOUNDARY_PRIORS = (
    BoundaryPrior(is_local=True, length=10, offset_sd=1, matern_sd=0),  # a plane near the posterior
    BoundaryPrior(is_local=True, length=100, offset_sd=0.1, matern_sd=2),  # a slightly curved surface there
    BoundaryPrior(is_local=True, length=20, offset_sd=0.5, matern_sd=4),  # curved on the scale of ten posterior sd
    BoundaryPrior(is_local=True, length=4, offset_sd=2, matern_sd=5),  # curved within the posterior
    BoundaryPrior(is_local=False, length=2, offset_sd=0.5, matern_sd=1),  # a slightly curved surface across the prior
    BoundaryPrior(is_local=False, length=0.3, offset_sd=3, matern_sd=10),  # corners and patches of the prior
)
MIN_BOUNDARY_PRIOR_WEIGHT = 0.01  # less probable priors are left out of predictions
BOUNDARY_RESOLUTION = 0.003  # in posterior sd: locating a boundary more precisely changes no moment
MAX_BOUNDARY_CENTRES = 60  # enough for a quadric in six parameters; each adds to the cost of every sampling step
MIN_BOUNDARY_EIGENVALUE = 1e-10  # of the centres' correlation matrix; smaller ones are rounding errors
MIN_LATENT_VARIANCE = 1e-12  # relative to a score's prior variance; keeps the sites of EP finite
EP_ITERATIONS = 60  # parallel updates; about 30 suffice for separable labels
EP_DAMPING = 0.5  # undamped parallel updates oscillate when neighbouring points carry the same information
EP_TOLERANCE = 0.01  # on the log marginal likelihood
MIN_EP_VARIANCE_RATIO = 0.02  # limits how much one update can shrink a score's variance
