"""Tuning constants of active learning. Distances in the outputs are in measurement sd."""

# The check

ERROR_TOLERANCE = 0.1  # in posterior sd: the largest shift of a mean, or relative change of an sd, that passes
SIGNIFICANCE_LEVEL = 0.05  # the error bound holds with 95 % confidence, over all the checks of a job
MIN_CHECK_POINTS = 12  # fewer give no usable estimate of a variance
FIRST_CHECK_POINTS = 16  # more would tighten the bound less than the same runs do as training points
EXACT_FIT_ERROR = 1e-3  # in posterior sd: a fit with a smaller expected error needs only MIN_CHECK_POINTS
LATER_CHECK_POINTS = 24  # later checks have a smaller share of the significance level
CHECK_POINT_FRACTION = 1 / 8  # of the points so far, if that is more
MAX_CHECK_POINTS = 32  # beyond this, the bound hardly tightens
MIN_KURTOSIS = 5  # errors are smallest at the training points, so their tails are heavier than a small sample shows
READY_FRACTION = 0.8  # of the tolerance: the expected bound at which a check is likely to pass
READINESS_DECAY = 0.7  # after a failed check, the next one requires an expected error smaller by this factor
SENSITIVITY_PRIOR_COUNT = 3  # shrinks the cross-validated sensitivity towards 1 while few runs are near the posterior
PLAUSIBLE_LABEL_PROBABILITY = 0.02  # a run may lie on the unexpected side of a boundary if this probable
CONTRADICTION_CHI_SQUARE = 1.0  # a larger error at a run in the posterior is ten times what a passing fit makes
CONTRADICTION_NOISE_SDS = 4.5  # solver noise is allowed for up to this many of its sd
SURPRISE_VARIANCE_RATIO = 25  # a late run with five times its predicted error may lie beyond a step
CHECK_NEIGHBOR_FRACTION = 0.005  # of the way to another posterior draw: about NEIGHBOR_DISTANCE
MAX_STORED_BOUND = 1e6  # replaces an infinite bound, which JSON cannot represent

# The budget and the initial design

BASE_BUDGET = 500  # points: the default budget is this plus BUDGET_PER_PARAMETER for each parameter
BUDGET_PER_PARAMETER = 100
BUDGET_PER_CONCURRENT_POINT = 16  # so that a large allocation has about as many rounds as a serial job
MAX_DEFAULT_BUDGET = 3000  # equals MAX_TRAINING_POINTS, beyond which more points are not fitted
BUDGET_TO_GRID_RATIO = 3  # with refinement, most runs should be near the posterior and not on the grid
MAX_DEFAULT_PRECISION = 12  # of a grid without refinement; higher degrees rarely help
VALIDATION_POINT_COUNT = 6  # prior draws at which the error of such a grid is reported, as in the paper
MAX_TREND_TERMS = 700  # limits the cost of each factorization of the Gaussian process
COVERED_SPACING_RATIO = 1.0  # a stored run replaces an initial point within this many of the design's spacings
COVERED_RANGE_MARGIN = 0.2  # in half-widths of the box: a random sample stops short of the nodes on its faces

# Rounds

MIN_ROUND_POINTS = 8  # smaller rounds save few runs, and each round costs a fit and a pilot sample
ROUND_GROWTH = 1 / 6  # of the points so far: limits both the number of rounds and the overshoot
CLOSE_ERROR_RATIO = 2.5  # within this factor of the target error, half a round is enough
ROUGH_FIT_SD = 1.0  # of the log likelihood: above it the posterior will still move, so it is not yet enclosed
OFFLINE_ROUND_FACTOR = 4  # enlarges the rounds of an offline model
MIN_STALL_POINTS = 200  # plus STALL_POINTS_PER_PARAMETER each: before this, the error may rise as the fit learns
STALL_POINTS_PER_PARAMETER = 25
STALL_ERROR_RATIO = 0.85  # doubling the points reduces even an error that is all noise to 0.71
CANDIDATE_COUNT = 400  # of each kind; choosing a batch takes their full covariance matrix
CHI_SQUARE_DRAW_COUNT = 512  # posterior draws from which the range of its chi-square is estimated
CHI_SQUARE_LEVEL_QUANTILE = 0.9
SURROUNDINGS_INVERSE_TEMPERATURE = 0.45  # a stage at most this tempered is about twice as wide as the posterior
SURROUNDINGS_WEIGHT = 0.1  # of the variance there: the posterior may yet move that far
VARIANCE_DAMPING_RATIO = 10  # a target's variance counts up to this multiple of the median
MAX_UNUSABLE_POINTS = 100  # failed points that a batch keeps away from; each adds a row to its covariance matrix

# Rounds that overlap

FIRST_PLANNING_FRACTION = 0.6  # of the initial design must have finished, since a fit to less points anywhere
REPLANNING_FRACTION = 0.4  # of the running points must finish between fits, which limits the time spent on fitting
MIN_CONCURRENT_POINTS = 96  # running at once; with CONCURRENT_POINTS_PER_PARAMETER, the most that are of use
CONCURRENT_POINTS_PER_PARAMETER = 16

# Fitting

MAX_TRAINING_POINTS = 3000  # the factorization is cubic in their number, and evaluation is linear
SAME_FIT_TOLERANCE = 0.02  # within it, a stored surrogate is kept, and with it its chains
MAX_NEAR_CHI_SQUARE_RATIO = 100  # over the best: a worse run is discounted even if few runs are better
LOCAL_FIT_REACH = 2  # in half-widths of the box: the runs that are fitted if the response is too wild to fit as a whole
LOCAL_FIT_DESCENT_POINTS = 16  # a longer descent shows that; a short one only confirms a local minimum
RESTART_GROWTH = 1.15  # the optimizer restarts from its defaults when the points have grown by this factor
SPURIOUS_MODE_ITERATIONS = 3  # each costs a factorization
SPURIOUS_MODE_DIVISOR = 30  # reduces the excess chi-square at a point whose fitted chi-square is too low
SCREENED_MARGINS = 10  # a run that is predicted within this many chi-square margins must not be discounted
BOX_TO_RANGE_RATIO = 8  # the basis's box over the range of the best runs, so that it holds their surroundings too
MIN_BOX_FRACTION = 1e-6  # of the prior's box; keeps the standard coordinates of distant runs within range

# The informed subspace

UNIT_SD_QUANTILES = (0.159, 0.841)  # one sd to either side of a normal distribution's mean
INFORMATION_POINT_COUNT = 8  # the best runs; a direction may be uninformed at any one of them
MIN_INFORMATION = 2.0  # over the prior's; a direction with less is too wide for its curvature to matter
MAX_INFORMED_FRACTION = 0.6  # of the parameters; with more, the posterior is small in most directions, and so is flat
MAX_INFORMED_DIRECTIONS = 24  # the cost of a sampling step grows with their square

# The search for the posterior

SEARCH_VARIANCE_WEIGHTS = (1.0, 0.1, 0.01)  # a cautious step, a bold one, and where the fit points
SEARCH_BASE_POINTS = 3  # per round, plus one for every two parameters
DAMPING_COUNT = 12  # Levenberg-Marquardt dampings tried at once, in each metric
MAX_SEARCH_ITERATIONS = 30  # on the surrogate; enough to follow a curved valley as far as it is known
SEARCH_TOLERANCE = 1e-3  # the relative decrease of the objective below which iterations end
MIN_SEARCH_REACH = 0.3  # of the spread of the nearest runs: keeps the points of a round from collapsing
MIN_SEARCH_SEPARATION = 0.02  # likewise: closer steps would repeat each other
MAX_LOCAL_ERROR_RATIO = 0.15  # of their differences: the error at the nearest runs below which the slope is known
LOCATED_MARGINS = 10  # in chi-square margins: a larger possible gain means that the posterior is elsewhere
LOCATED_MISFIT_FRACTION = 0.05  # of the chi-square in excess of the measurements: smaller gains do not matter
LOGARITHMIC_RANGE_RATIO = 5  # a positive parameter whose bounds differ by this factor probably acts like its logarithm
DESCENT_STALL_POINTS = 2  # per parameter, and for two more: about two rounds of the search
STENCIL_STEP = 1e-5  # an oblique valley's slope is a small difference of large derivatives
FIRST_DESCENT_RADIUS = 0.3  # in logarithms, or quarters of the prior's range
DESCENT_FACTORS = (0.7, 2.0)  # on the length of the last successful step; a third length costs more than it gains
DESCENT_SHRINKAGE = 0.25  # on the shorter step, after both have failed
MIN_DESCENT_GAIN = 1e-3  # of the chi-square: a smaller predicted decrease ends the descent
SURROUNDING_SD = 2  # in posterior sd: the spread of the points with which the descent ends
NEW_DESCENT_RATIO = 0.7  # a run whose chi-square is lower than a local minimum's by this factor is in another basin

# Other modes

OUTSIDE_CHI_SQUARE = 4  # beyond the highest of the posterior draws: the start of the region outside the posterior
MODE_VARIANCE_INFLATION = 2.0  # a stationary process understates its error between distant runs
MIN_MODE_LOG_SCORE = -4.0  # a candidate with less than 2 % of the posterior's expected likelihood is excluded
EXPLORATION_BUDGET_FRACTION = 0.45  # after this, candidates for other modes no longer hold up the check

# Enclosing the posterior

ENCLOSURE_DISTANCES = (9.0, 3.5)  # in posterior sd; a mode behind a more distant step is left to the search for modes
ENCLOSURE_MAX_OVERSHOOT = 1.5  # times the distance: over a longer gap, a step passes for curvature
ENCLOSURE_TEMPERING = 1.6  # over the squared distance: the inverse temperature that reaches as far
ENCLOSURE_QUANTILE = 0.85  # of that stage in a direction: the reach that the prior and the ridges allow
ENCLOSURE_ERROR_FRACTION = 0.25  # of the distance: the error at which a step of that height would stand out
MAX_OPEN_DIRECTION_FRACTION = 0.02  # covering the last directions takes as many runs as all the others
ENCLOSURE_DIRECTION_COUNT = 400
ENCLOSURE_CANDIDATE_COUNT = 2000
ENCLOSURE_POINTS_PER_PARAMETER = 6  # two or three per parameter enclose one distance, if they are predicted well
MAX_ENCLOSURE_POINTS = 35  # many parameters cannot be enclosed at any reasonable cost
RESERVED_MIDPOINT_COUNT = 8  # beyond those limits, since the last enclosing runs may be the first beyond a step
MAX_BISECTED_DISTANCE = 30  # in posterior sd: about that of the farthest enclosing runs
MIN_BISECTED_ERROR = 1.0  # a fit absorbs over half of a step, so this reveals one that hides a mode at 3.5 posterior sd
BISECTED_ERROR_RATIO = 10  # over the median error around the posterior; a smooth response rarely varies that much
MIDPOINT_SEPARATION = 0.2  # of the run's distance: another run this near the midpoint serves in its place

# Steps and failed regions

MAX_STEPS = 12  # per block; each adds a classifier and polynomial terms
MAX_NEW_STEPS = 3  # per round; each costs several fits of the hyperparameters
STEP_POINT_STARTS = 12  # the most surprising points from which a step's labels are grown
STEP_PLANE_STARTS = 48  # random planes, likewise
STEP_SEARCH_OPERATIONS = 5e6  # limits those planes for large training sets, as each costs n² operations
MAX_LABEL_FLIPS = 100
CHANCE_STEP_GAIN = 12  # in log likelihood: about what the best split of a smooth response reaches by chance
ROUNDING_PERIODS = (1, 2, 2.5, 5)  # times powers of ten: the multiples to which models round
MAX_ROUNDING_CELLS = 500  # across the runs; finer rounding is treated as noise
CHANCE_ROUNDING_GAIN = 5  # in log likelihood: about what the best of the candidate sawteeth reaches by chance
MIN_ROUNDING_LOG_ODDS = 12  # for a rounded parameter over a smooth response
MIN_STEP_HEIGHT = 0.1  # a lower step cannot shift the posterior by more than half the tolerance
MIN_STEP_LOG_ODDS = 5  # for a step over a smooth response, which is also far more probable beforehand
MIN_BOUNDARY_LOG_ODDS = 2  # for a boundary over labels that are scattered at random
MIN_LABEL_LOG_ODDS = 1.5  # a run that tells less about its side is left out of the classifier
MIN_LABEL_ERROR_FRACTION = 0.2  # of a step's height: the least error that is assumed when labelling a new point
MAX_LABEL_LOG_ODDS = 12  # no single label is beyond doubt
FAILURE_LABEL_ERRORS = (1e-4, 0.05)  # the probabilities of an isolated failure that are tried
BOUNDARY_SAMPLE_COUNT = 160  # boundaries drawn to estimate a 97.5 % quantile
BOUNDARY_POINT_COUNT = 4000  # of the importance sample
BOUNDARY_SAMPLE_WIDENINGS = (0.3, 2.0)  # over √parameters: of its components, for the bulk and for the tails
BOUNDARY_QUERY_RIDGE = 0.01  # keeps a label that few samples share from explaining their shifts by chance
BRANCH_ITERATIONS = 5  # Gauss-Newton steps to the best fit of another regime
IRRELEVANT_BRANCH_CHI_SQUARE = 20  # above the posterior's highest: such a branch has no mass anywhere

# Outliers and solver noise

MIN_OUTLIER_ERROR = 0.3  # a smaller error does no harm at a single run
CANDIDATE_SURPRISE_RATIO = 8  # over the median squared studentized error: such a run may be masking others
OUTLIER_SURPRISE_RATIO = 100  # about 7 sd for a single output
MAX_OUTLIER_FRACTION = 0.2  # of an experiment's runs; more are not isolated
MAX_GROUP_SIZE = 3  # a run and its neighbours; that all three are corrupt is improbable
NEIGHBOR_DISTANCE = 0.02  # in posterior sd: so near that a boundary seldom passes between the two
NOISE_PAIR_DISTANCE = 0.25  # in posterior sd: far enough for rounding errors to differ
MIN_NUGGET_FRACTION = 0.3  # of the variance on the posterior; below it, ordinary points still reduce the error
NOISE_PAIR_COUNT = 4  # at a time
NOISE_PAIR_FRACTION = 0.1  # of all points, at most, while the pairs show no noise
MIN_PAIR_VARIANCE_RATIO = 0.1  # of the nugget; an unresolved smooth feature gives far less
MIN_NOISE_SD = 0.02  # of the log likelihood: less noise passes the ordinary check
MIN_DENOISED_OUTPUTS_PER_PARAMETER = 10  # with fewer outputs, few directions hold nothing but noise
NOISE_EDGE_MARGIN = 1.15  # over the largest singular value of pure noise, whose variance is only an estimate
DENOISING_CHI_SQUARE_SCALE = 1e8  # runs with a larger excess are scaled down
NOISE_SHIFT_SAMPLE_COUNT = 20_000  # normal draws from which the quantile of the largest shift is read
NOISY_READY_FRACTION = 0.95  # of the tolerance: a noisy fit's bound is known before its check, which only tests it
MAX_NOISE_BIAS = 0.08  # in posterior sd: with more, no number of runs would bring the bound within the tolerance
NOISE_UPDATE_THRESHOLD = 0.01  # of the errors' variance; a smaller change is not worth another fit

# Joint priors
DEPENDENCE_BOUND_MARGIN = 0.005  # prior sd; nearer to a bound, a copula's density has spikes that hold no mass
CONSTRAINT_OVERSHOOT = 0.01  # of the distance to a constraint's boundary, on which a model may be singular
