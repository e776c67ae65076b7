"""Tuning constants of the analyses, each with its reason."""

# Convergence. The three thresholds are those of Vehtari et al. (2021).
MAX_RHAT = 1.01  # above it, the chains disagree
MIN_ESS_PER_CHAIN = 100  # below it, R-hat and the ESS are themselves unreliable
MIN_TAIL_ESS = 400  # for stable 5 % and 95 % quantiles
FFT_BATCH_SIZE = 100_000  # draws per Fourier transform, to bound memory

# Posterior predictions
PREDICTION_DRAW_COUNT = 400  # stored per cell; enough for 95 % bands
MAX_PREDICTED_VALUES = 4_000_000  # draws times cells: 32 MB per array
MIN_PREDICTION_DRAWS = 20  # even for the largest table
MAX_PREDICTION_DRAWS = 2000  # more change no score noticeably
MAX_STORED_REPLICATE_VALUES = 500_000  # in the group `posterior_predictive`: 4 MB
INDEPENDENT_PRIOR_DRAW_COUNT = 4000  # in the group `prior`; enough for ArviZ's density estimate
MAX_SNAPSHOT_MOVES = 7  # turn the snapshots of 64 chains into the 2000 draws that ArviZ's Pareto fit needs
BAND_PROBABILITIES = (0.025, 0.5, 0.975)  # the median and a central 95 % interval

# Cross-validation
MAX_FOLD_COUNT = 8  # each fold costs a refit; with more experiments, several are left out together
POPULATION_DRAWS_PER_POSTERIOR_DRAW = 8  # new experiments, to integrate over the spreads
MIN_IMPORTANCE_ESS_FRACTION = 0.1  # below it, importance weights are too uneven, and the fold is refitted
MAX_PARETO_SHAPE = 0.7  # above it, smoothed importance weights are unreliable (Vehtari et al. 2024); likewise
PREDICTION_INTERVAL_PROBABILITY = 0.95  # the interval whose coverage is counted

# Model evidence
TARGET_EVIDENCE_SE = 0.02  # of the logarithm; far below a difference that would decide between variants
MAX_EVIDENCE_SE = 0.3  # above it, a few draws dominate the sums, and the standard error is itself unreliable
INITIAL_EVIDENCE_DRAWS = 1024  # of either kind; enough for the target if the mixture is close to the posterior
EVIDENCE_BUDGET_FRACTION = 0.15  # of the evaluations that the chains made, so that the evidence adds little time
MIN_SURROGATE_EVIDENCE_BUDGET = 100_000  # evaluations; of a surrogate, these take a fraction of a second
EVIDENCE_GROWTH_MARGIN = 1.5  # on the estimated shortfall, so that one repetition usually suffices
MIN_EVIDENCE_GROWTH = 1.5  # a repetition with a sample that is less enlarged would gain too little
INITIAL_OFFSET_DRAWS = 4  # per draw of the shared variables; enough to estimate how many are needed
TARGET_OFFSET_VARIANCE = 0.5  # of a log ratio; below it, more draws of the shared variables gain more than offsets do
WIDE_OFFSET_WEIGHT = 0.05  # of a wide normal, which bounds the weights where an approximation is too narrow
WIDE_OFFSET_SD = 2.5  # covers an experiment whose posterior is three times as wide as its approximation
BRIDGE_BATCH_COUNT = 32  # of consecutive posterior draws; estimates their standard error to 13 %
MIN_BRIDGE_BATCH_SIZE = 4  # so that a batch is longer than the correlation between a chain's snapshots
MAX_EVIDENCE_CHUNK_VALUES = 500_000  # draws times rows of a position: 4 MB per array

# Model checks
UNINFORMED_MIN_SD_RATIO = 0.9  # of the prior CDF at the draws to a uniform variable's; above it, no contraction
UNINFORMED_MAX_MEAN_SHIFT = 0.1  # of the prior CDF at the draws from 0.5; below it, no shift
BOUND_MARGIN = 0.25  # in posterior sd: draws within it count as at the bound
MIN_FRACTION_AT_BOUND = 0.085  # a flat density has 0.072 of its draws within the margin, and a half-normal 0.12
MIN_RESIDUAL_CORRELATION = 0.3  # a weaker correlation changes the posterior's width little
RESIDUAL_CORRELATION_Z_SCORE = 3.3  # one-sided 0.05 %, because several orderings are tested
MIN_EXPERIMENTS_FOR_SPREADS = 8  # with fewer, the prior of a spread dominates

# Fit to the data. The significance levels of the verdict's tests sum to well under 1 %, and each test is conservative.
MISFIT_SIGNIFICANCE_LEVEL = 0.002  # of the posterior predictive chi-square test of all readings
OUTPUT_MISFIT_SIGNIFICANCE_LEVEL = 0.001  # of the same test of each output, over all outputs
OUTLIER_SIGNIFICANCE_LEVEL = 0.001  # of each of the two outlier tests, over all readings
COVERAGE_SIGNIFICANCE_LEVEL = 0.001  # of the test of left-out predictions
COVERAGE_QUADRATURE_SIZE = 10_000  # quantiles over which its p-value is averaged; resolves a tenth of that level
SLIGHT_MISFIT_SIGNIFICANCE_LEVEL = 0.005  # gives a note, and leaves the verdict as it is
MIN_MISFIT_RATIO = 1.2  # of residuals to errors; stated errors are seldom known better, however many readings there are
MIN_LEFT_OUT_COVERAGE = 0.8  # of 95 % intervals; it falls to this where they are two thirds as wide as they should be
MAX_SCORE = 1e100  # keeps sums of squared scores finite
MAX_STUDENT_SCORE = 2.5  # so that a tenth of the readings can be outliers under Student-t errors without a misfit
MAX_OUTLIER_FRACTION = 0.1  # of the readings; more outliers than this are a general misfit
MIN_MASKED_OUTLIER_SCORE = 2.5  # a reading this close is within its errors, however much closer the others are
LEVERAGE_DISCOUNT = 0.8  # a leverage from 400 draws has an error of 7 %, and must not be overestimated
MAX_LEVERAGE = 0.75  # a larger one cannot be estimated well enough to divide by its complement
REMOTE_PREDICTION_RATIO = 50  # of a prediction to the largest plausible measurement of its output
REMOTE_PREDICTION_MARGIN = 3  # in error sd above the largest measurement, which is still plausible
MIN_READINGS_FOR_TREND = 16  # with fewer, the two halves differ by GROWING_RESIDUAL_RATIO too often by chance
GROWING_RESIDUAL_RATIO = 2  # between the halves with the larger and the smaller predictions; suggests relative errors

# Sensitivity
DETECTABLE_EFFECT = 1.0  # in noise sd over all measurements; the data cannot detect a smaller effect
MINOR_EFFECT_FRACTION = 0.01  # of the largest effect; the criterion that remains when the noise is unknown
SCREENING_RANGE_FRACTION = 0.8  # of the distance to each grid bound: most of the prior, short of singular end points
SOBOL_THRESHOLD = 0.03  # default total index below which a parameter may be fixed
SOBOL_VALIDATION_POINT_COUNT = 20  # random prior points; they estimate an RMS error to about 15 %
SOBOL_EXACT_ERROR = 0.002  # in output sd; too small to change an index by 0.01
SOBOL_CONVERGED_CHANGE = 0.01  # of an index between two precisions: the accuracy that is reported
SOBOL_CONVERGED_ERROR = 0.05  # in output sd; guards against two poor expansions that agree
SOBOL_UNRELIABLE_CHANGE = 0.25  # of an index between two precisions; can reverse the ranking
SOBOL_UNRELIABLE_ERROR = 1.5  # in output sd; worse than a constant prediction
SOBOL_MAX_FAILED_FRACTION = 0.25  # of the points; above it, the expansion is mostly extrapolation

# Marginal fits
MAX_SUMMARY_DRAWS = 100_000  # more change no fit or figure visibly
NORMAL_LOG_LIKELIHOOD_BONUS = 2  # a skewed family must beat the normal by a clear margin
MIN_SKEWED_RELATIVE_SD = 1e-3  # below this sd over mean, the three families coincide
KS_SIGNIFICANCE_LEVEL = 0.05  # conventional
KS_THINNING_AUTOCORRELATION_TIMES = 3  # leaves a correlation of about exp(-6)
KS_MIN_DRAWS = 20  # with fewer, the test has no power
KS_MAX_DRAWS = 2000  # bounds the time of the bootstrap
KS_BOOTSTRAP_COUNT = 399  # (1 + count) times the significance level is an integer, so the level is exact
QUADRATURE_CELL_COUNT = 600  # the midpoint rule's error is then far below the sampling error
QUADRATURE_MARGIN = 6  # in sample sd beyond the extreme draws, where a fitted density is negligible
QUADRATURE_MAX_HALF_WIDTH = 25  # in sample sd from the mean, so that an outlier cannot coarsen the cells
MIN_NATURAL_PARAMETER = 0.01  # flat or rising draws would otherwise need an infinite or negative scale
NEWTON_MAX_ITERATIONS = 100  # a safeguard; the likelihood is concave
NEWTON_TOLERANCE = 1e-9  # of the predicted gain in log likelihood per draw

# Gaussian copula approximation, for export
COPULA_SAMPLE_COUNT = 50_000  # estimates a correlation to 0.005
COPULA_TESTED_POINT_COUNT = 4000  # estimates a 5 % fraction to 0.4 percentage points
COPULA_REFERENCE_DRAW_COUNT = 2000  # per half of the chains; bounds the distance matrix
COPULA_NEIGHBOUR_RANK = 10  # the k of the k-nearest-neighbour density estimate
COPULA_REGION_PROBABILITY = 0.95  # posterior mass of the region that the copula's points should lie in
MAX_COPULA_CDF_ERROR = 0.05  # would move a 95 % quantile to 90 %
MAX_COPULA_CORRELATION_ERROR = 0.1  # well above the sampling error of a correlation
MAX_COPULA_OUTSIDE_FRACTION = 0.12  # well above the 0.05 of an exact approximation

# Marginal densities, for figures
DENSITY_BIN_COUNT = 120  # looks smooth at the size of a panel
LOG_SCALE_MIN_RATIO = 30  # of the highest to the lowest value; above it, a linear axis hides the low values
TRACE_CHAIN_COUNT = 4  # more cannot be told apart in a trace plot
TRACE_DRAW_COUNT = 400  # about one per pixel
AUTOCORRELATION_MAX_LENGTH = 20_000  # draws per chain; far more than the lags that are plotted
AUTOCORRELATION_MIN_CHAINS = 4  # so that disagreement between chains shows
BANDWIDTH_ESS_RANGE = (50, 10_000)  # keeps the bandwidth rule in the range where it looks right
BANDWIDTH_RANGE = (0.7, 4.5)  # in bins: hides the binning, and keeps separate modes apart

# Propagation
MIN_MEASUREMENT_ERROR_SAMPLES = 2000  # per cell, for stable 2.5 % and 97.5 % quantiles
MAX_MEASUREMENT_ERROR_VALUES = 10**7  # over all cells: 80 MB

EXTRAPOLATION_RELATIVE_TOLERANCE = 1e-9  # a condition that was converted between units may differ by rounding
# An earlier posterior as the prior.
MAX_SPURIOUS_PRIOR_FRACTION = 0.12  # 0.05 if the fitted density is exact, with a standard error of about 0.01
EARLIER_TAIL_PROBABILITY = 0.001  # the earlier draws beyond this are too few to determine its density
MAX_EXTRAPOLATED_FRACTION = 0.25  # of the new posterior, in that tail; a wrong tail could then move it by 0.1 sd
STORED_PRIOR_DRAW_COUNT = 20_000  # of a joint prior, for a smooth curve of each marginal
MAX_SCREENING_HALVINGS = 10  # of a step that violates a constraint; a shorter one would measure only rounding

# What `posterior.h5` keeps about the runs, for the report's figures
MAX_STORED_CHECK_VALUES = 10_000  # outputs at the check's points: 400 kB, and more markers than a figure resolves
MAX_STORED_RUN_POINTS = 2000  # of the failed points, and of the successful ones; likewise
RANK_USAGE_INTERVAL_COUNT = 400  # each is about two pixels of the figure
MIN_PAUSE_SECONDS = 600.0  # a longer time without any run is taken to lie between jobs, and would flatten the figure
