"""The diagnostics of `propagate`."""

from math import isinf

import numpy as np

from hpcuq.analysis.convergence import get_min_ess
from hpcuq.analysis.extrapolation import Extrapolation, find_extrapolations
from hpcuq.analysis.forward_errors import InferredNoise
from hpcuq.analysis.population import get_spread_parameters
from hpcuq.analysis.prediction import has_discrepancy
from hpcuq.analysis.propagation import DiscrepancySample
from hpcuq.analysis.tolerance_limits import ToleranceSpecification
from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.records.propagation import ToleranceLimitRow
from hpcuq.records.summary import CalibrationSummary
from hpcuq.reporting.inherited_diagnostics import inherit_diagnostics
from hpcuq.reporting.name_lists import format_names
from hpcuq.study.data import Data
from hpcuq.study.study import Study


def format_tolerance(tolerance: ToleranceSpecification, order: int, draw_count: int) -> str:
    """Return a description such as "95/95, upper, order 1 of 59 runs"."""
    side = "two-sided" if tolerance.side == "both" else tolerance.side
    return f"{100 * tolerance.coverage:g}/{100 * tolerance.confidence:g}, {side}, order {order} of {draw_count} runs"


def diagnose_propagation(
    study: Study,
    posterior: PosteriorRecord,
    discrepancy: DiscrepancySample | None,
    limit_rows: list[ToleranceLimitRow],
    draw_count: int,
) -> list[Diagnostic]:
    """Describe what the forward `study` was run at, and whether its tolerance limits are valid."""
    message = f"The model ran at {draw_count} joint posterior draws on each experiment."
    diagnostics = [Diagnostic(DiagnosticCode.PROPAGATION_DESIGN, Severity.INFO, message)]
    if discrepancy is not None:
        diagnostics += _describe_discrepancy(discrepancy)
    elif has_discrepancy(posterior):
        message = "The calibrated model's discrepancy is not included; --discrepancy adds it."
        diagnostics.append(Diagnostic(DiagnosticCode.DISCREPANCY_OMITTED, Severity.WARNING, message))
    diagnostics += _describe_parameter_sources(study, posterior.findings)
    diagnostics += map(_describe_extrapolation, find_extrapolations(study.data, posterior))
    diagnostics += _diagnose_failed_runs(limit_rows, draw_count)
    diagnostics += _diagnose_independence(posterior.findings, draw_count)
    return diagnostics + inherit_diagnostics(posterior.findings)


def diagnose_inapplicable_outputs(data: Data, is_inapplicable: np.ndarray) -> list[Diagnostic]:
    """Name the outputs that the `(rows, outputs)` mask `is_inapplicable` leaves out of the limits."""
    names = [
        f"{output_name} in {experiment.name}"
        for experiment in data.experiments
        for output_name, column in zip(data.outputs, is_inapplicable[experiment.rows].T)
        if column.any()
    ]
    if not names:
        return []
    message = (
        f"No run gave a value for some or all rows of {format_names(names)}, so the limits and bands omit those rows. "
        "If the output applies there, check the model and its reader."
    )
    return [Diagnostic(DiagnosticCode.OUTPUT_NOT_APPLICABLE, Severity.WARNING, message)]


def describe_inferred_noise(inferred_noise: InferredNoise | None, is_added: bool) -> list[Diagnostic]:
    """State which outputs include the noise that the calibration inferred."""
    if inferred_noise is None:
        return []
    if not is_added:
        message = "The inferred noise is taken to be the instrument's, so the limits and bands do not include it."
        return [Diagnostic(DiagnosticCode.INFERRED_NOISE_OMITTED, Severity.WARNING, message)]
    diagnostics = []
    if inferred_noise.outputs:
        message = (
            f"The inferred noise ({format_names(inferred_noise.variable_names)}) may be the model's own error, so it "
            f"is added to {format_names(inferred_noise.outputs)}. If it is the instrument's, add --no-inferred-noise."
        )
        diagnostics.append(Diagnostic(DiagnosticCode.INFERRED_NOISE_ADDED, Severity.INFO, message))
    if inferred_noise.uncalibrated_outputs:
        message = f"Never measured, so without inferred noise: {format_names(inferred_noise.uncalibrated_outputs)}."
        diagnostics.append(Diagnostic(DiagnosticCode.INFERRED_NOISE_UNAVAILABLE, Severity.WARNING, message))
    return diagnostics


def _describe_discrepancy(discrepancy: DiscrepancySample) -> list[Diagnostic]:
    diagnostics = []
    if discrepancy.corrected_outputs:
        message = f"The model's discrepancy is added to {format_names(discrepancy.corrected_outputs)}."
        diagnostics.append(Diagnostic(DiagnosticCode.DISCREPANCY_ADDED, Severity.INFO, message))
    if discrepancy.uncalibrated_outputs:
        message = f"Never measured, so without a discrepancy: {format_names(discrepancy.uncalibrated_outputs)}."
        diagnostics.append(Diagnostic(DiagnosticCode.DISCREPANCY_UNAVAILABLE, Severity.WARNING, message))
    return diagnostics


def _describe_parameter_sources(study: Study, findings: CalibrationSummary) -> list[Diagnostic]:
    """Name the inputs whose values are not plain posterior draws."""
    spread_names = [name for name in get_spread_parameters(findings) if name in study.priors]
    uncalibrated_names = [name for name in study.priors if name not in findings.parameters]
    fixed_names = [name for name in findings.parameters if name in study.fixed]
    sources = [
        (DiagnosticCode.DRAWN_FROM_POPULATION, "Drawn from the population, as for a new experiment", spread_names),
        (DiagnosticCode.DRAWN_FROM_PRIOR, "Not in the posterior, so drawn from the prior", uncalibrated_names),
        (DiagnosticCode.CALIBRATED_PARAMETER_FIXED, "Calibrated, but fixed by this study", fixed_names),
        (DiagnosticCode.CONDITIONS_DRAWN, "Drawn about their recorded values", list(study.spec.data.uncertainty or ())),
    ]
    return [
        Diagnostic(code, Severity.INFO, f"{description}: {', '.join(names)}.")
        for code, description, names in sources
        if names
    ]


def _describe_extrapolation(extrapolation: Extrapolation) -> Diagnostic:
    lower, upper = extrapolation.calibrated_range
    message = (
        f"{extrapolation.condition} reaches {extrapolation.farthest_value:g}, outside the calibrated range of "
        f"{lower:g} to {upper:g} (experiments: {format_names(extrapolation.experiments)}). The measurements do not "
        "show that the posterior or the errors hold there."
    )
    return Diagnostic(DiagnosticCode.CONDITION_EXTRAPOLATED, Severity.WARNING, message)


def _diagnose_failed_runs(limit_rows: list[ToleranceLimitRow], draw_count: int) -> list[Diagnostic]:
    diagnostics = []
    max_failed_count = max(row.failed_run_count for row in limit_rows)
    if max_failed_count:
        message = (
            f"Up to {max_failed_count} of the {draw_count} runs of an experiment failed. Each counts as the worst "
            "result in a limit. The bands and medians use only the successful runs, so they may be too narrow."
        )
        diagnostics.append(Diagnostic(DiagnosticCode.PROPAGATION_RUNS_FAILED, Severity.WARNING, message))
    unbounded_count = sum(_has_infinite_limit(row) for row in limit_rows)
    if unbounded_count:
        message = (
            f"The failures leave no limit for {unbounded_count} of the results. See `hpcuq status`, then add "
            "--retry-failed."
        )
        diagnostics.append(Diagnostic(DiagnosticCode.TOLERANCE_LIMIT_UNBOUNDED, Severity.ERROR, message))
    return diagnostics


def _has_infinite_limit(row: ToleranceLimitRow) -> bool:
    return any(limit is not None and isinf(limit) for limit in (row.lower, row.upper))


def _diagnose_independence(findings: CalibrationSummary, draw_count: int) -> list[Diagnostic]:
    ess = min(get_min_ess(findings.summary[name]) for name in findings.parameters)
    if draw_count <= ess:
        return []
    message = (
        f"The limits need {draw_count} independent draws, and the chains' effective sample size is about {ess:.0f}. "
        "Raise `ess` and sample again."
    )
    return [Diagnostic(DiagnosticCode.TOO_FEW_INDEPENDENT_DRAWS, Severity.ERROR, message)]
