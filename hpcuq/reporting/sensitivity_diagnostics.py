"""The diagnostics of `screen` and `sobol`."""

from math import isfinite

from hpcuq.analysis import settings
from hpcuq.analysis.screening import ScreeningEffects
from hpcuq.analysis.sobol_estimation import ParameterSelection, SobolEstimate
from hpcuq.analysis.sobol_indices import truncate_heavy_tails
from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity
from hpcuq.reporting.joint_prior_diagnostics import diagnose_ignored_dependence
from hpcuq.study.study import Study


def diagnose_screening(study: Study, screening: ScreeningEffects, point_count: int) -> list[Diagnostic]:
    """Describe the design, any unknown or zero effects, and the parameters to fix."""
    message = (
        f"Each parameter was varied {100 * settings.SCREENING_RANGE_FRACTION:.0f} % of the way to both ends of its "
        f"prior, in {point_count} points. One-at-a-time screening misses interactions between parameters; "
        "`hpcuq sobol` finds those."
    )
    diagnostics = [Diagnostic(DiagnosticCode.SCREENING_DESIGN, Severity.INFO, message)]
    diagnostics += diagnose_ignored_dependence(study, "screen")
    if study.constraints:
        message = (
            "A step that would violate a constraint in [joint_prior] was shortened, so no parameter that a constraint "
            "names is suggested for fixing."
        )
        diagnostics.append(Diagnostic(DiagnosticCode.STEPS_CONSTRAINED, Severity.INFO, message))
    if study.noise.priors:
        message = "The noise is inferred, so the unit of the effects is the median of its prior."
        diagnostics.append(Diagnostic(DiagnosticCode.NOISE_AT_PRIOR_MEDIAN, Severity.INFO, message))
    if screening.failed_parameters:
        names = ", ".join(screening.failed_parameters)
        message = f"A run failed for {names}, so the effect is unknown. `hpcuq status` shows why."
        diagnostics.append(Diagnostic(DiagnosticCode.EFFECT_UNKNOWN, Severity.ERROR, message))
    if screening.inactive_parameters:
        names = ", ".join(screening.inactive_parameters)
        message = f"No output changed for {names}. If one should, check how the model receives the parameter."
        diagnostics.append(Diagnostic(DiagnosticCode.PARAMETER_INACTIVE, Severity.WARNING, message))
    diagnostics.append(_suggest_fixing(screening.undetectable_parameters))
    return diagnostics


def diagnose_sobol(
    study: Study, estimate: SobolEstimate, selection: ParameterSelection, precision: int, threshold: float
) -> list[Diagnostic]:
    """Describe the accuracy of the indices, their caveats, and the parameters to fix."""
    diagnostics = [_describe_expansion_error(estimate, study.spec.surrogate.rule, precision), _assess_indices(estimate)]
    diagnostics += diagnose_ignored_dependence(study, "sobol")
    if study.constraints:
        message = "The constraints in [joint_prior] hold at every point of the grid, and the indices ignore them."
        diagnostics.append(Diagnostic(DiagnosticCode.PRIOR_DEPENDENCE_IGNORED, Severity.INFO, message))
    if estimate.failed_point_count:
        message = f"Runs failed at {estimate.failed_point_count} points, where the expansion is only a smooth estimate."
        diagnostics.append(Diagnostic(DiagnosticCode.SOBOL_RUNS_FAILED, Severity.WARNING, message))
    variance = estimate.indices.variance
    constant_count = int((variance == 0).sum())
    if constant_count:
        message = (
            f"{constant_count} of the {len(variance)} calculated values are constant: their indices are undefined."
        )
        diagnostics.append(Diagnostic(DiagnosticCode.CONSTANT_OUTPUTS, Severity.INFO, message))
    truncated_names = [name for name, prior in study.priors.items() if truncate_heavy_tails(prior) != prior]
    if truncated_names:
        message = f"A Cauchy prior has no variance, so its far tails are truncated: {', '.join(truncated_names)}."
        diagnostics.append(Diagnostic(DiagnosticCode.CAUCHY_PRIOR_TRUNCATED, Severity.INFO, message))
    if selection.detectable_parameters:
        names = ", ".join(selection.detectable_parameters)
        message = f"Total index under {threshold:g}, but an effect that the data can detect, so keep: {names}."
        diagnostics.append(Diagnostic(DiagnosticCode.SMALL_INDEX_DETECTABLE, Severity.INFO, message))
    diagnostics.append(_suggest_fixing(selection.fixable_parameters))
    return diagnostics


def _describe_expansion_error(estimate: SobolEstimate, rule: str, precision: int) -> Diagnostic:
    message = (
        f"On the {rule} grid of precision {precision} ({estimate.grid_point_count:,} points), the expansion's RMS "
        f"error at {settings.SOBOL_VALIDATION_POINT_COUNT} validation points is {100 * estimate.median_error:.1f} % "
        f"of a typical output's sd and {100 * estimate.max_error:.1f} % at worst."
    )
    if isfinite(estimate.max_index_change) and estimate.max_error >= settings.SOBOL_EXACT_ERROR:
        message += f" From the previous precision, no index changed by more than {estimate.max_index_change:.3f}."
    return Diagnostic(DiagnosticCode.EXPANSION_ERROR, Severity.INFO, message)


def _assess_indices(estimate: SobolEstimate) -> Diagnostic:
    hint = "Raise `max_points` or `precision` under [surrogate], or narrow the priors."
    if estimate.is_unreliable:
        return Diagnostic(DiagnosticCode.SOBOL_UNRELIABLE, Severity.ERROR, f"Do not trust these indices. {hint}")
    if estimate.is_converged:
        message = f"The indices have settled: they are accurate to about {settings.SOBOL_CONVERGED_CHANGE:g}."
        return Diagnostic(DiagnosticCode.SOBOL_CONVERGED, Severity.INFO, message)
    message = f"The indices are rough: use them to rank the parameters, and do not quote their digits. {hint}"
    return Diagnostic(DiagnosticCode.SOBOL_APPROXIMATE, Severity.WARNING, message)


def _suggest_fixing(names: list[str]) -> Diagnostic:
    message = f"Suggested to fix: {', '.join(names) or 'none'}."
    return Diagnostic(DiagnosticCode.SUGGESTED_TO_FIX, Severity.INFO, message)
