"""Tuning constants of the driver and the mixture fit. Those of the warm-up are in `warmup/settings.py`.

Changing any but the checkpoint, progress and distribution constants changes the draws of a given seed.
"""

# The length of the chains.
DEFAULT_TARGET_ESS = 10_000  # gives a Monte Carlo error of 0.01 posterior sd in a mean
BLOCK_STEPS = 500  # steps per random stream; enough to amortize the call from Python
EXPENSIVE_BLOCK_STEPS = 100  # the same for direct and hierarchical models, which need earlier checkpoints
MAX_STEPS = 2_000_000  # per chain at the default ESS, so that a job that cannot converge still ends
MAX_HIERARCHICAL_STEPS = 500_000  # lower, since each step evaluates every experiment twice
MAX_DIRECT_STEPS = 40_000  # lower again, since each step calls the Python model
MIN_CHAIN_ESS = 150  # planned per chain, so that R-hat is reliable
MIN_ADAPTIVE_CHAIN_ESS = 1000  # an adaptive chain has a bias of about 1 / its ESS, which more chains do not average out
EXTENSION_MARGIN = 1.07  # on the estimated shortfall, so that one extension usually suffices
EXTENSION_FACTOR_RANGE = (1.1, 3)  # a smaller extension is not worth the diagnostics; a larger estimate is unreliable
BURN_IN_RHAT = 1.02  # above this R-hat, the draws so far still depend on the start and are discarded

# Thinning, as the planned effective sample size per kept draw.
AUTO_ESS_PER_DRAW = 0.2  # low, since the warm-up's estimate of the efficiency is rough
RANDOM_WALK_ESS_PER_DRAW = 1.25  # high, since the efficiency below is that of an ideal random walk
MAX_THINNING = 50  # bounds the steps that are wasted if the efficiency is underestimated
RANDOM_WALK_EFFICIENCY = 0.25  # ESS per step of a well-tuned random walk, times the number of variables
MIN_EFFICIENCY = 1e-3  # a floor on the warm-up's estimate of the ESS per step, by which lengths are divided
INITIAL_SD_FRACTION = 0.25  # of the prior's sd, for a random walk's first steps, since posteriors are narrower

# Storage and progress.
SNAPSHOT_COUNT = 8  # block ends at which all variables are kept; the experiments' values are too many to trace
MAX_TRACE_VALUES = 4_000_000  # per batch of blocks; bounds the trace in memory at 32 MB
BATCH_SECONDS = 0.3  # a shorter batch of blocks is dominated by overhead, so the next one is larger
BATCH_GROWTH_FACTOR = 4  # reaches that duration within a few batches
CHECKPOINT_SECONDS = 2  # of sampling; less is cheaper to repeat than to write

# Distribution over ranks.
MIN_DISTRIBUTED_SECONDS = 0.02  # less work than this takes longer to send than to do
WORKER_LOADING_SECONDS = 1.0  # about what a rank needs to load the kernels, so less work does not justify that

# Particles per task. Each task has its own random stream.
VARIABLES_PER_TASK = 256  # groups times variables, so that tasks cost about the same in any dimension
MAX_TASK_GROUPS = 32  # leaves several tasks to distribute in low dimensions

# The search for posterior mass where a directly called model fails.
TRUNCATION_PROBE_COUNT = 2048  # resolves a fraction of 0.005, and is small beside the warm-up
TRUNCATION_PROBE_CORRELATION = 0.85  # steps of about half a posterior sd, which follow a moderately curved posterior
TRUNCATION_PROBE_LENGTHS = (1.0, 1.02, 1.04)  # relative to the step; scattered failures seldom hit all three
TRUNCATION_BISECTION_COUNT = 5  # locates the boundary to a few hundredths of a posterior sd

# The mixture fit.
DEFENSIVE_WEIGHT = 0.01  # of a component that covers the whole sample, so that no region is unreachable
DEFENSIVE_VARIANCE_FACTOR = 4  # gives that component twice the sample's sd
MIN_COMPONENT_SIZE_FACTOR = 2  # times (variables + 2) effective points; fewer cannot determine a covariance
VARIANCE_JITTER = 1e-13  # relative; keeps the covariance of collinear points positive definite
SQUARED_MEAN_JITTER = 1e-26  # the same for identical points, at a sd just above the rounding error of the mean
COMPONENT_JITTER = 1e-11  # the same for one component, in whitened units
MIN_LOG_RESPONSIBILITY = -50  # avoids subnormal numbers, which are slow

# The curved mixture's fit.
MAX_QUADRATIC_COORDINATES = 12  # the longest axes, whose products are terms; a fit's cost grows as its fourth power
MAX_CUBIC_COORDINATES = 2  # the longest axes, whose cubes are terms too
MIN_POINTS_PER_TERM = 2.5  # effective points; a component with fewer is dropped
MAX_LEVERAGE = 0.5  # terms per effective point, above which a regression's residuals say nothing about its error
MIN_RELATIVE_MEMBERSHIP = 1e-3  # points of lower weight are left out of a component's fit, which saves most of its cost
MAX_WIDTH_SLOPE = 0.6  # per latent sd; a larger estimate comes from a few outliers

# The pilot sample.
PILOT_DRAW_COUNT = 2048  # at least this many posterior draws, for a Monte Carlo error of about 0.02 sd
MAX_PILOT_DRAWS = 2 * PILOT_DRAW_COUNT  # of each kind; bounds the cost of acquisition
PILOT_ESS_PER_MOVE = 2  # per particle between draws, so that successive draws are nearly independent
MIN_PILOT_STEPS = 8  # between draws, in case the efficiency is overestimated
MAX_PILOT_STEPS = 100  # between draws; bounds the cost on a difficult posterior
MAX_HIERARCHICAL_PILOT_STEPS = 24  # lower, since each step evaluates every experiment twice
PILOT_PARTICLES_PER_VARIABLE = 64  # with many parameters: a third of the chains' warm-up, in whole groups
MIN_PILOT_EFFICIENCY = 0.02  # likewise: the ESS per step at which MAX_PILOT_STEPS yield PILOT_ESS_PER_MOVE
PILOT_DRAWS_PER_STAGE = 512  # from each tempering stage, so that several stages fit within MAX_PILOT_DRAWS
