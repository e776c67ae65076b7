"""The notes of a calibration: what the data determine, and what they do not. Notes do not affect the verdict."""

from dataclasses import replace

import numpy as np

from hpcuq.analysis import model_checks
from hpcuq.analysis.settings import MIN_EXPERIMENTS_FOR_SPREADS
from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity
from hpcuq.reporting.name_lists import format_names
from hpcuq.study.data import Data
from hpcuq.study.priors import Prior
from hpcuq.study.study import Study


def diagnose_marginal(
    name: str, prior: Prior, draws: np.ndarray, is_parameter: bool, prior_draws: np.ndarray | None = None
) -> list[Diagnostic]:
    """Note a posterior that is close to its prior, or that accumulates at a bound.

    A variable that is not a parameter is an sd or a correlation length, so its bound at zero cannot be widened.
    `prior_draws` give the marginal of a joint prior, if that is not `prior`.
    """
    if model_checks.is_close_to_prior(prior, draws, prior_draws):
        message = f"{name} is not informed by the data: its posterior is close to its prior."
        return [_create_note(DiagnosticCode.PARAMETER_NOT_INFORMED, message)]
    notes = []
    for side, bound in model_checks.find_active_bounds(prior, draws).items():
        if is_parameter or bound != 0:
            message = (
                f"The posterior of {name} is concentrated at its {side} bound, {bound:g}. "
                "Unless that is a physical limit, widen the prior."
            )
            notes.append(_create_note(DiagnosticCode.POSTERIOR_AT_BOUND, message))
        else:
            message = f"The data are consistent with {name} = 0: they give it only an upper limit."
            notes.append(_create_note(DiagnosticCode.CONSISTENT_WITH_ZERO, message))
    return notes


def diagnose_residual_correlation(study: Study, residuals: np.ndarray) -> list[Diagnostic]:
    """Note correlated residuals under an independent error model.

    `residuals` is `(rows, outputs)`, of the mean prediction in noise sd, with NaN where a cell is not fitted.
    """
    if study.datasets:
        return [
            replace(note, message=f"{dataset.name}: {note.message}")
            for dataset in study.datasets
            for note in diagnose_residual_correlation(dataset.study, residuals[dataset.rows][:, dataset.output_indices])
        ]
    if not all(term.is_independent for term in study.noise.terms):
        return []
    correlation = model_checks.find_residual_correlation(study.data, residuals)
    if correlation is None:
        return []
    direction = {
        "column": f"along {correlation.column_name!r}",
        "group": f"with the same {correlation.column_name!r}",
        "rows": "from one row to the next",
        "outputs": "between the outputs of a row",
    }[correlation.direction]
    message = (
        f"The residuals are far from independent: neighbours {direction} have correlation {correlation.value:.2f}. "
        "The posterior is then too narrow. Consider `correlation_time`, `systematic_sd`, `discrepancy` or `spread`."
    )
    return [_create_note(DiagnosticCode.RESIDUALS_CORRELATED, message)]


def diagnose_error_model(study: Study) -> list[Diagnostic]:
    """Note the parts of the error model that the data cannot identify."""
    notes = []
    if any(term.is_discrepancy for term in study.noise.terms):
        message = (
            "The data cannot distinguish the model's discrepancy from a parameter change with the same effect. "
            "Their priors determine the split; only their sum, the prediction, is measured."
        )
        notes.append(_create_note(DiagnosticCode.DISCREPANCY_CONFOUNDED, message))
    experiment_count = len(study.data.experiments)
    if study.spreads and experiment_count < MIN_EXPERIMENTS_FOR_SPREADS:
        message = f"With {experiment_count} experiments, the spreads depend largely on their priors."
        notes.append(_create_note(DiagnosticCode.SPREADS_WEAKLY_INFORMED, message))
    return notes


def diagnose_missing_measurements(data: Data) -> list[Diagnostic]:
    """Note the outputs and the experiments that have no measurement."""
    is_missing = np.isnan(data.values)
    unmeasured_names = {
        "output": [name for name, column in zip(data.outputs, is_missing.T) if column.all()],
        "experiment": [experiment.name for experiment in data.experiments if is_missing[experiment.rows].all()],
    }
    notes = []
    for kind, names in unmeasured_names.items():
        if names:
            noun = kind if len(names) == 1 else f"{kind}s"
            message = f"Without a measurement, so predicted but not fitted: {noun} {format_names(names)}."
            notes.append(_create_note(DiagnosticCode.MISSING_MEASUREMENTS, message))
    return notes


def diagnose_inactive_parameters(names: list[str], points: np.ndarray, outputs: np.ndarray) -> list[Diagnostic]:
    """Note the parameters that change none of the `(points, cells)` outputs at the `(points, parameters)` points."""
    return [
        _create_note(
            DiagnosticCode.PARAMETER_INACTIVE,
            f"{name} moves no output. Check that the model receives it; in TRACE, check the multiplier's id.",
        )
        for name in model_checks.find_inactive_parameters(names, points, outputs)
    ]


def _create_note(code: DiagnosticCode, message: str) -> Diagnostic:
    return Diagnostic(code, Severity.NOTE, message)
