"""Tuning constants of the warm-up. They affect the efficiency and the draws of a given seed, never the target."""

from math import inf

# Step sizes.
INITIAL_STEP_SIZE = 0.6  # moderate, so that a few updates reach either end of the range
STEP_SIZE_RANGE = (1e-4, 0.9)  # keeps a local step positive, and distinct from an independence step
TARGET_ACCEPTANCE = 0.35  # between the optima of a random walk in one dimension (0.44) and in many (0.234)
STEP_SIZE_GAIN = 2  # halves the step size after a move that accepts nothing

# SMC particles, in groups of LANE_COUNT.
GROUPS_PER_VARIABLE = 6  # covariances need more particles in more dimensions
GROUP_COUNT_RANGE = (64, 256)  # enough particles to find minor modes, at a bounded cost
DIRECT_GROUPS_PER_VARIABLE = 2  # fewer, since each particle calls the Python model
DIRECT_GROUP_COUNT_RANGE = (16, 128)  # likewise

# SMC tempering.
MAX_STAGES = 300  # the inverse temperature is then set to 1, so that the warm-up always ends
MIN_ESS_FRACTION = 0.5  # of the particles after reweighting; the usual choice in adaptive tempering
MIN_INVERSE_TEMPERATURE = 1e-290  # replaces zero in the bisection, which works with logarithms
MIN_RELATIVE_INCREMENT = 1e-3  # of the inverse temperature, so that every stage makes progress
LOG_INCREMENT_TOLERANCE = 0.05  # the increment need not be more accurate than 5 %
LOW_INVERSE_TEMPERATURE = 0.3  # below this, particles still cover minor modes, and their sds say little about the data
RIDGE_SD_RATIO = 0.2  # a conditional sd below this fraction of the marginal sd indicates a ridge
INFORMED_SD = 0.6  # unconstrained, where a uniform prior has sd 1; below this, the data determine a variable

# SMC mutation.
TARGET_DECORRELATION = 1.2  # summed over steps; leaves an autocorrelation of about exp(-1.2) = 0.3
MAX_MUTATION_STEPS = 300  # per stage; bounds the cost where the mixture fits poorly
MAX_DIRECT_MUTATION_STEPS = 45  # fewer, since each step calls the Python model
INITIAL_TUNING_STEPS = 9  # until then, moves are as short as possible, so that the step size adapts early
CYCLES_PER_MOVE = 3  # afterwards; amortizes the call from Python
RECORDED_STEPS = 6  # at the posterior; supplies several points per particle to the next fit
RECORDED_MOVE_COUNT = 4  # only the last moves are kept, since they are closest to equilibrium
INDEPENDENCE_ADVANTAGE = 3  # required over a local step, since independence steps fail in the tails
HIGH_INDEPENDENCE_RATE = 0.4  # above this acceptance rate, the chains make almost only independence steps
INDEPENDENCE_STEPS_PER_CYCLE = 15  # then one local step follows, to leave regions that the mixture underweights
LOW_INDEPENDENCE_RATE = 0.1  # below this, the cycle gains smaller steps for narrow regions
DRIFT_SDS = 0.1  # a smaller rise of the mean log density, in its sds, is harmless
DRIFT_STANDARD_ERRORS = 4  # added to that, so that Monte Carlo error is not taken for drift

# SMC mixtures. A component has (d + 1)(d + 2) / 2 coefficients in d dimensions.
HIGH_DIMENSION = 12  # above this, a single component is allowed, since several would overfit
COARSE_POINTS_PER_COEFFICIENT = 12  # few, since a tempering stage uses its mixture only once
MIN_COARSE_COMPONENTS = 2  # so that modes can separate
MAX_COARSE_COMPONENTS = 6  # bounds the cost of a stage
COARSE_ITERATIONS = 3  # of EM; likewise
REFIT_POINTS_PER_PARTICLE = 4  # more points of one particle are too correlated to help
REFIT_POINTS_PER_COEFFICIENT = 25  # more than for a coarse fit, since the chains keep this mixture
MIN_REFIT_COMPONENTS = 3  # captures mild skewness
MAX_REFIT_COMPONENTS = 14  # the cost of a step grows with the number of components
REFIT_ITERATIONS = 24  # of EM; enough for components to align with a curved ridge
NEARLY_GAUSSIAN_EFFICIENCY = 0.55  # above this ESS per step, more components would cost more than they gain
SHORT_REFIT_ITERATIONS = 4  # suffices in that case
TEMPERED_COMPONENT_WEIGHT = 0.04  # small, since most candidates from these components are rejected
SUFFICIENT_EFFICIENCY = 0.25  # above this ESS per step, sampling longer is cheaper than another fit
MIN_EFFICIENCY_GAIN = 1.15  # a fit that gains less than this factor is the last

# SMC tail components. The importance ratio is posterior / mixture, relative to its median.
MAX_TAIL_FITS = 5  # each adds components, which slow every step
MIN_TAIL_FIT_EFFICIENCY = 0.02  # below this ESS per step, the mixture is poor everywhere, not only in its tails
TOLERATED_IMPORTANCE_RATIO = 2  # a chain leaves such a point within a few steps
MAX_LOG_IMPORTANCE_RATIO = 3  # keeps single points from dominating the fit
MEDIAN_STRIDE = 8  # a subsample determines the median well enough
NEGLIGIBLE_EXCESS_RATIO = 0.02  # mean excess over the tolerated ratio below which no tail fit is made
ACCEPTABLE_EXCESS_RATIO = 0.08  # the same, below which a repeated tail fit is the last
TAIL_SEARCH_STEPS = 24  # tail points are rare, so more steps are recorded
DIRECT_TAIL_SEARCH_STEPS = 9  # fewer, since each step calls the Python model
MAX_TAIL_POINTS = 16_000  # bounds the cost of EM
TAIL_POINTS_PER_COEFFICIENT = 10  # few, since the components are widened afterwards
MAX_TAIL_COMPONENTS = 5  # per fit; the cost of a step grows with the number of components
TAIL_ITERATIONS = 8  # of EM; a rough fit suffices
TAIL_COMPONENT_WEIGHT = 0.07  # small, so that the acceptance rate in the bulk changes little
TAIL_SD_FACTOR = 1.1  # the tails extend beyond the points that were visited

# SMC curved mixtures, which replace Gaussian ones that have failed.
FAILED_EFFICIENCY = 0.2  # ESS per step; a mean over the particles, so a narrow part can be lost well above zero
HIGH_DIMENSION_FAILED_EFFICIENCY = 0.02  # lower, since that many variables are slow even without a ridge
MAX_CURVED_DIMENSION = 24  # above this, the particles cannot determine the polynomials
MIN_FAILED_TAIL_FITS = 2  # tail fits that may be needed to bring the excess importance ratio below the next limit
FAILED_EXCESS_RATIO = 0.3  # three times what a posterior without ridges leaves
CURVED_POINTS_PER_TERM = 8  # of a component's largest polynomial; its sds are inflated for the regression's error
MAX_CURVED_COMPONENTS = 10  # each costs about three Gaussian ones per step
MAX_COARSE_CURVED_COMPONENTS = 8  # fewer, since a tempering stage uses its mixture only once
COARSE_CURVED_ITERATIONS = 4  # of EM; likewise
ELONGATED_COMPONENTS = 2  # few, so that each is long and its polynomial extrapolates well
ELONGATION_FACTOR = 2.5  # of their sd along the longest axis
ELONGATED_WEIGHT = 0.2  # in total; enough to reach the ends of a ridge within a few steps
CURVED_ITERATIONS = 6  # of EM; few, since a polynomial aligns with a ridge at once
CURVED_SEARCH_STEPS = 12  # recorded after each fit at the posterior
MAX_RELATIVE_WEIGHT = 4  # of a point in such a fit, so that several points determine each component
MIN_CURVED_FITS = 2  # at the posterior, since the first is based on few steps
MAX_CURVED_FITS = 20  # bounds the cost
STALLED_EXCESS_FACTOR = 0.8  # a fit that keeps more than this of the excess importance ratio is the last
SHIFT_STANDARD_ERRORS = 3  # a larger shift of a mean shows that the particles are not at equilibrium
STAGES_PER_TRIAL = 3  # of the transforms, whose ranking changes slowly
TRIAL_PARTICLE_COUNT = 512  # measures an acceptance rate to 0.02
TRIAL_COMPONENTS = 3  # few, so that a poor transform shows
TRIAL_ITERATIONS = 1  # of EM; a trial must be cheap beside a stage

# Annealing: particles and schedule.
MIN_ANNEALING_GROUPS = 8  # of LANE_COUNT particles; few, since each evaluation covers every experiment
COEFFICIENTS_PER_GROUP = 12  # of an experiment's approximation, so that its regression is overdetermined
INITIAL_RANGE_QUANTILE = 0.3  # the range of the log likelihood starts here, since its lower tail is extreme
INITIAL_TEMPERED_RANGE = 0.3  # that range times the first inverse temperature; keeps the first stage near the prior
ANNEALING_FACTOR = 2  # of the inverse temperature per stage; narrows a Gaussian by only √2
POSTERIOR_STAGES = 8  # at inverse temperature 1, to reach equilibrium without reweighting
LAST_OUTLIER_STAGE = POSTERIOR_STAGES - 2  # replacing outliers biases the particles, so the last stages do not
OUTLIER_QUANTILES = (0.25, 0.9)  # the reference range of the log densities, which outliers barely affect
OUTLIER_DEFICIT = 5  # in such ranges below the lower quantile; rare at equilibrium

# Annealing: fits.
ANNEALING_COMPONENTS = ((0.1, 1), (3, 4), (inf, 12))  # (below this `inverse_temperature`, count); early fits are brief
ANNEALING_ITERATIONS = 20  # of EM; cheap, since only the shared variables are fitted
REGRESSION_TRIM_QUANTILE = 0.03  # the lowest log likelihoods would dominate least squares
MIN_REGRESSION_POINTS = 4  # with fewer, the experiment's approximation stays flat
REGRESSION_RIDGE = 1e-10  # relative; keeps the normal equations solvable

# Annealing: mutation.
ANNEALING_MOVES = 3  # per stage, so that the step sizes adapt within it
DIRECT_ANNEALING_CYCLES = 1  # per move; the minimum, since each step calls the Python model
TEMPERED_ANNEALING_CYCLES = 2  # per move; intermediate stages need not reach equilibrium
POSTERIOR_ANNEALING_CYCLES = 4  # per move; these stages supply the final mixture and the starting points
ANNEALING_THINNING = 2  # of the visited points, since successive ones are strongly correlated
INDEPENDENT_OFFSET_RATE = 0.6  # above this acceptance rate, an experiment's offsets are proposed independently
INDEPENDENT_SHARED_RATE = 0.3  # above this, three of four steps of the shared variables are independence steps
DECORRELATIONS_PER_ESS = 3  # 2 for an AR(1) process; more, since the two moves are coupled
