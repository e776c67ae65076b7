"""Diagnostics: statements about a result, each with a stable code for programs and a message for people."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Severity(StrEnum):
    """How a diagnostic bears on the verdict. The values are part of the file format."""

    NOTE = "note"  # an interpretation of the posterior or the data; listed in `notes`, not in the verdict
    INFO = "info"  # a plain fact, or a check that passed
    WARNING = "warning"  # a caveat that leaves the result trustworthy
    ERROR = "error"  # makes the result untrustworthy


class DiagnosticCode(StrEnum):
    """The kind of a diagnostic. The values are stored in results and matched by users' programs: never change one."""

    UNCLASSIFIED = "unclassified"  # read from a file of format 1, which stored only the message

    # Calibration: the verdict
    CHAINS_CONVERGED = "chains_converged"  # R-hat and the effective sample sizes meet their thresholds
    CHAINS_NOT_CONVERGED = "chains_not_converged"  # at least one of them does not
    SURROGATE_CHECK_PASSED = "surrogate_check_passed"  # the bound on the surrogate's error is within the tolerance
    SURROGATE_CHECK_FAILED = "surrogate_check_failed"  # the bound exceeds the tolerance
    SURROGATE_CHECK_PENDING = "surrogate_check_pending"  # an offline model has yet to deliver requested runs
    SURROGATE_UNCHECKED = "surrogate_unchecked"  # the budget left no points for the check
    MODEL_FAILS_IN_POSTERIOR = "model_fails_in_posterior"  # runs failed at posterior draws
    REFINEMENT_STALLED = "refinement_stalled"  # more runs had stopped reducing the surrogate's error
    SOLVER_NOISE = "solver_noise"  # the model's numerical noise, which was added to the errors
    RESPONSE_STEPS = "response_steps"  # the model's response is discontinuous, and the surrogate represents that
    PARAMETER_ROUNDED = "parameter_rounded"  # the response is constant between the multiples of some number
    CORRUPT_RUNS = "corrupt_runs"  # isolated runs that their neighbours contradict were excluded
    POSTERIOR_MISMATCH = "posterior_mismatch"  # the chains' posterior is not the one that was checked
    EXPERIMENT_ALWAYS_FAILED = "experiment_always_failed"  # an experiment has no successful run
    RUNS_FAILED = "runs_failed"  # failed runs were excluded from the fit
    PROPOSALS_FAILED = "proposals_failed"  # the model returned NaN at proposals of the chains
    DEMONSTRATION_MODEL = "demonstration_model"  # the model is the bundled substitute for TRACE

    # Calibration: the verdict on the fit to the data
    FIT_ACCEPTED = "fit_accepted"  # the residuals and the left-out predictions agree with the error model
    FIT_NOT_ASSESSED = "fit_not_assessed"  # the chains have not mixed
    MODEL_MISFIT = "model_misfit"  # the residuals are too large for the stated noise
    GROSS_OUTLIERS = "gross_outliers"  # a few readings are far outside their errors
    POOR_LEFT_OUT_COVERAGE = "poor_left_out_coverage"  # experiments that are left out are not predicted
    PREDICTION_OUT_OF_RANGE = "prediction_out_of_range"  # an output dwarfs its measurements, as a no-data marker does

    # Calibration: notes
    PARAMETER_NOT_INFORMED = "parameter_not_informed"  # the posterior is close to the prior
    POSTERIOR_AT_BOUND = "posterior_at_bound"  # the posterior has mass at a bound of the prior
    CONSISTENT_WITH_ZERO = "consistent_with_zero"  # an sd or a correlation length has only an upper limit
    SLIGHT_MISFIT = "slight_misfit"  # the residuals are significantly, but not plainly, too large for the noise
    READINGS_DOWNWEIGHTED = "readings_downweighted"  # outliers that Student-t errors have absorbed
    RESIDUALS_CORRELATED = "residuals_correlated"  # although the error model is independent
    DISCREPANCY_CONFOUNDED = "discrepancy_confounded"  # the priors decide between discrepancy and parameters
    SPREADS_WEAKLY_INFORMED = "spreads_weakly_informed"  # there are too few experiments to estimate spreads
    MISSING_MEASUREMENTS = "missing_measurements"  # an output or an experiment has no measurement
    PARAMETER_INACTIVE = "parameter_inactive"  # a parameter changes no output
    UNEXPLORED_REGIONS = "unexplored_regions"  # the surrogate is too uncertain to exclude another mode

    # Joint priors
    JOINT_PRIOR = "joint_prior"  # its correlations, constraints and earlier posterior
    EARLIER_POSTERIOR_INACCURATE = "earlier_posterior_inaccurate"  # the fitted density does not match its draws
    EARLIER_POSTERIOR_EXTRAPOLATED = "earlier_posterior_extrapolated"  # the new posterior lies in its far tail
    MEASUREMENTS_REUSED = "measurements_reused"  # the earlier study has the same measurements
    PRIOR_DEPENDENCE_IGNORED = "prior_dependence_ignored"  # `screen` and `sobol` vary the parameters independently
    STEPS_CONSTRAINED = "steps_constrained"  # `screen` takes no step that violates a constraint
    CONSTRAINTS_NOT_EXPORTED = "constraints_not_exported"  # the fitted marginals and correlations can violate them

    # Screening and Sobol' indices
    SCREENING_DESIGN = "screening_design"  # how the screening points were chosen
    NOISE_AT_PRIOR_MEDIAN = "noise_at_prior_median"  # the unit of the effects, if the noise is inferred
    EFFECT_UNKNOWN = "effect_unknown"  # a screening run failed
    SUGGESTED_TO_FIX = "suggested_to_fix"  # the parameters that can be fixed, possibly none
    EXPANSION_ERROR = "expansion_error"  # the validation error of the polynomial expansion
    SOBOL_CONVERGED = "sobol_converged"  # the indices are accurate to about 0.01
    SOBOL_APPROXIMATE = "sobol_approximate"  # the indices only rank the parameters
    SOBOL_UNRELIABLE = "sobol_unreliable"  # the indices must not be used
    SOBOL_RUNS_FAILED = "sobol_runs_failed"  # runs failed at some grid or validation points
    CONSTANT_OUTPUTS = "constant_outputs"  # their indices are undefined
    CAUCHY_PRIOR_TRUNCATED = "cauchy_prior_truncated"  # so that the variance exists
    SMALL_INDEX_DETECTABLE = "small_index_detectable"  # a parameter is kept despite its small total index

    # Propagation and export
    POSTERIOR_UNTRUSTWORTHY = "posterior_untrustworthy"  # the calibration that the result derives from
    PROPAGATION_DESIGN = "propagation_design"  # the number of draws that were run
    DRAWN_FROM_POPULATION = "drawn_from_population"  # parameters with a spread take a new experiment's values
    DRAWN_FROM_PRIOR = "drawn_from_prior"  # parameters that are not in the posterior
    CALIBRATED_PARAMETER_FIXED = "calibrated_parameter_fixed"  # the forward study fixes a calibrated parameter
    CONDITIONS_DRAWN = "conditions_drawn"  # each run has its own errors of the uncertain conditions
    CONDITION_EXTRAPOLATED = "condition_extrapolated"  # it lies outside the range of the fitted measurements
    DISCREPANCY_ADDED = "discrepancy_added"  # the outputs that include the model's discrepancy
    DISCREPANCY_OMITTED = "discrepancy_omitted"  # the calibration has a discrepancy, and this result does not
    DISCREPANCY_UNAVAILABLE = "discrepancy_unavailable"  # outputs that the calibration did not measure
    INFERRED_NOISE_ADDED = "inferred_noise_added"  # the outputs that include the noise that was inferred
    INFERRED_NOISE_OMITTED = "inferred_noise_omitted"  # the user has declared that noise to be the instrument's
    INFERRED_NOISE_UNAVAILABLE = "inferred_noise_unavailable"  # outputs that the calibration did not measure
    PROPAGATION_RUNS_FAILED = "propagation_runs_failed"  # each counts as the worst result in a limit
    OUTPUT_NOT_APPLICABLE = "output_not_applicable"  # an unmeasured output is NaN in every run
    TOLERANCE_LIMIT_UNBOUNDED = "tolerance_limit_unbounded"  # too many runs failed
    TOO_FEW_INDEPENDENT_DRAWS = "too_few_independent_draws"  # the draw count exceeds the effective sample size
    FILE_WRITTEN = "file_written"  # the path of an exported file
    EXPORT_LOSS_ACCEPTABLE = "export_loss_acceptable"  # the fitted marginals and correlations match the draws
    EXPORT_LOSS_EXCESSIVE = "export_loss_excessive"  # they do not


# The diagnostics that deny a fit to the data. Every other error denies numerical accuracy.
MISFIT_CODES = frozenset(
    {
        DiagnosticCode.FIT_NOT_ASSESSED,
        DiagnosticCode.MODEL_MISFIT,
        DiagnosticCode.GROSS_OUTLIERS,
        DiagnosticCode.POOR_LEFT_OUT_COVERAGE,
        DiagnosticCode.PREDICTION_OUT_OF_RANGE,
    }
)


@dataclass(frozen=True)
class Diagnostic:
    """One statement about a result. `advice` says what the user can do about it, and may be empty."""

    code: DiagnosticCode
    severity: Severity
    message: str
    advice: str = ""


def get_messages(diagnostics: Iterable[Diagnostic]) -> list[str]:
    return [diagnostic.message for diagnostic in diagnostics]


def has_errors(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(diagnostic.severity == Severity.ERROR for diagnostic in diagnostics)
