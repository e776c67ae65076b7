"""The second part of a calibration's verdict: whether the model fits the data within the stated errors."""

from dataclasses import replace

import numpy as np

from hpcuq.analysis import goodness_of_fit, model_checks, settings
from hpcuq.analysis.goodness_of_fit import ChiSquareTest
from hpcuq.analysis.posterior_summary import PosteriorPredictions
from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity
from hpcuq.records.summary import CrossValidationScore
from hpcuq.reporting.name_lists import format_names
from hpcuq.study.study import Study

MAX_LISTED_OUTLIERS = 6  # keeps a message to a few lines
MAX_LISTED_EXAMPLES = 3  # of a misfit that affects many readings

NOT_ASSESSED_DIAGNOSTIC = Diagnostic(
    DiagnosticCode.FIT_NOT_ASSESSED,
    Severity.WARNING,
    "The fit to the data was not assessed: the chains have not mixed.",
)


def assess_fit(
    study: Study,
    predictions: PosteriorPredictions,
    left_out_scores: list[CrossValidationScore],
    *,
    have_chains_mixed: bool,
    is_numerically_accurate: bool,
) -> list[Diagnostic]:
    """Return the errors that show a misfit, or else a statement that there is none; and any notes on the fit."""
    if diagnostics := _assess_magnitudes(study, predictions):
        return diagnostics
    if not have_chains_mixed:
        return [NOT_ASSESSED_DIAGNOSTIC]
    errors = _assess_residuals(study, predictions) + _assess_coverage(left_out_scores)
    if not is_numerically_accurate:
        prefix = "The misfit may be numerical, so first reach numerical accuracy. If it remains: "
        errors = [replace(error, advice=prefix + error.advice) for error in errors]
    return (errors or _describe_acceptable_fit(study, predictions)) + _note_downweighted_readings(study, predictions)


def _assess_magnitudes(study: Study, predictions: PosteriorPredictions) -> list[Diagnostic]:
    cells = goodness_of_fit.find_remote_predictions(study, predictions.model_outputs)
    if not len(cells):
        return []
    outputs = format_names(list(goodness_of_fit.group_cells_by_output(study, cells)))
    message = (
        f"At every draw, the model's {outputs} is orders of magnitude beyond all its measurements: "
        f"{_format_readings(study, predictions, cells, MAX_LISTED_EXAMPLES)}."
    )
    advice = (
        f"Check the units of {outputs}, and that the model returns a result there and not a no-data marker such as "
        "1e30 or -999. `hpcuq check` prints its outputs."
    )
    return [Diagnostic(DiagnosticCode.PREDICTION_OUT_OF_RANGE, Severity.ERROR, message, advice)]


def _assess_residuals(study: Study, predictions: PosteriorPredictions) -> list[Diagnostic]:
    """Report the more likely cause: a few outliers, or a general misfit."""
    cells = np.flatnonzero(study.data.fitted)
    outliers = goodness_of_fit.find_outliers(study, predictions.residual_scores, cells)
    misfit = goodness_of_fit.find_misfit(study, predictions.residual_scores, cells)
    if misfit and not outliers.are_dominant:
        return [_describe_misfit(study, predictions, misfit)]
    return [_describe_outliers(study, predictions, outliers.cells)] if len(outliers.cells) else []


def _describe_outliers(study: Study, predictions: PosteriorPredictions, cells: np.ndarray) -> Diagnostic:
    subject = "One reading is" if len(cells) == 1 else f"{len(cells)} readings are"
    message = (
        f"{subject} far outside the errors, which distorts the posterior: "
        f"{_format_readings(study, predictions, cells, MAX_LISTED_OUTLIERS)}."
    )
    advice = "Check those readings, and empty the cell of any that is faulty."
    if not study.noise.student_mask[cells].all():
        advice += ' If such readings are to be expected, set `distribution = "student-t"` under [noise].'
    return Diagnostic(DiagnosticCode.GROSS_OUTLIERS, Severity.ERROR, message, advice)


def _describe_misfit(study: Study, predictions: PosteriorPredictions, test: ChiSquareTest) -> Diagnostic:
    worst_cells = test.cells[np.argsort(-np.abs(predictions.mean_residuals.ravel()[test.cells]))]
    message = (
        f"The model cannot fit {test.output or 'the data'} within the stated noise: its residuals are "
        f"{test.residual_ratio:.2g} times as large as that allows, so the posterior is too narrow. The worst: "
        f"{_format_readings(study, predictions, worst_cells[:MAX_LISTED_EXAMPLES], MAX_LISTED_EXAMPLES)}."
    )
    return Diagnostic(
        DiagnosticCode.MODEL_MISFIT, Severity.ERROR, message, _suggest_error_model(study, predictions, test)
    )


def _suggest_error_model(study: Study, predictions: PosteriorPredictions, test: ChiSquareTest) -> str:
    section = f"[noise.outputs.{test.output}]" if test.output in study.data.outputs else "[noise]"
    if model_checks.find_residual_correlation(study.data, predictions.mean_residuals):
        return (
            f"The residuals follow a trend. Check the model and the priors' bounds; then try `discrepancy = {{}}` or "
            f"`correlation_time` under {section}, or a `spread` on a parameter."
        )
    scores = predictions.mean_residuals.ravel()[test.cells]
    outputs = np.median(predictions.model_outputs[:, test.cells], axis=0)
    is_absolute = not study.noise.has_relative_terms and not len(study.noise.log_cells)
    if is_absolute and goodness_of_fit.do_residuals_grow_with_prediction(scores, outputs):
        return f'The residuals grow with the prediction. Try `relative_sd` or `transform = "log"` under {section}.'
    return (
        f"Check the stated errors. Try a wide prior for `sd` under {section} to infer it, `discrepancy = {{}}` for a "
        "biased model, or a `spread` on a parameter that differs between experiments."
    )


def _assess_coverage(scores: list[CrossValidationScore]) -> list[Diagnostic]:
    if not goodness_of_fit.has_poor_coverage(scores):
        return []
    covered_count = sum(score["covered"] for score in scores)
    measurement_count = sum(score["measurements"] for score in scores)
    missed_scores = [score for score in scores if score["covered"] < score["measurements"]]
    missed_scores.sort(key=lambda score: -score["chi_square"])
    message = (
        f"The posterior does not predict experiments that are left out: only {covered_count} of {measurement_count} "
        "measurements lie within their 95 % intervals. The worst experiments: "
        f"{format_names([score['experiment'] for score in missed_scores[:MAX_LISTED_OUTLIERS]])}."
    )
    advice = (
        "To allow for differences between experiments, try a `spread` on a parameter, or `discrepancy = {}` or "
        "`systematic_sd` under [noise]."
    )
    return [Diagnostic(DiagnosticCode.POOR_LEFT_OUT_COVERAGE, Severity.ERROR, message, advice)]


def _describe_acceptable_fit(study: Study, predictions: PosteriorPredictions) -> list[Diagnostic]:
    cells = np.flatnonzero(study.data.fitted)
    test = goodness_of_fit.run_chi_square_test(study.noise, predictions.residual_scores, cells)
    size = f"its residuals are {test.residual_ratio:.2g} times as large as the errors imply"
    diagnostics = [Diagnostic(DiagnosticCode.FIT_ACCEPTED, Severity.INFO, f"The model fits the data: {size}.")]
    if test.p_value < settings.SLIGHT_MISFIT_SIGNIFICANCE_LEVEL:
        message = f"The stated noise may be too small, and the posterior too narrow: {size}. Consider inferring `sd`."
        diagnostics.append(Diagnostic(DiagnosticCode.SLIGHT_MISFIT, Severity.NOTE, message))
    return diagnostics


def _note_downweighted_readings(study: Study, predictions: PosteriorPredictions) -> list[Diagnostic]:
    cells = np.flatnonzero(study.data.fitted & study.noise.student_mask)
    if not len(cells):
        return []
    centres = np.median(predictions.model_outputs, axis=0)
    differences = study.noise.to_error_scale(study.data.values.ravel()) - study.noise.to_error_scale(centres)
    scales = predictions.error_sds[cells] / np.where(np.isin(cells, study.noise.log_cells), centres[cells], 1.0)
    sizes = np.abs(differences[cells]) / scales
    outlier_count = (sizes > goodness_of_fit.get_outlier_threshold(len(cells))).sum()
    if not outlier_count:
        return []
    readings = _format_readings(study, predictions, cells[np.argsort(-sizes)[:outlier_count]], MAX_LISTED_OUTLIERS)
    message = f"The Student-t errors give little weight to these readings: {readings}."
    return [Diagnostic(DiagnosticCode.READINGS_DOWNWEIGHTED, Severity.NOTE, message)]


def _format_readings(study: Study, predictions: PosteriorPredictions, cells: np.ndarray, max_count: int) -> str:
    """Identify the first of `cells` in the user's table, each with its measurement and its median prediction."""
    descriptions = [
        f"{_locate_reading(study, cell)} (measured {study.data.values.flat[cell]:.5g}, model "
        f"{np.median(predictions.model_outputs[:, cell]):.5g})"
        for cell in cells[:max_count]
    ]
    if len(cells) > max_count:
        descriptions.append(f"and {len(cells) - max_count} more")
    return "; ".join(descriptions)


def _locate_reading(study: Study, cell: int) -> str:
    for dataset in study.datasets:
        for own_cell in np.flatnonzero(dataset.cells == cell):
            return f"{_locate_reading(dataset.study, int(own_cell))} of {dataset.name}"
    data = study.data
    row, output_index = divmod(int(cell), len(data.outputs))
    location = f"{data.outputs[output_index]} in data row {data.get_source_row_number(row)}"
    if len(data.experiments) > 1:
        location += f", experiment {data.experiments[data.row_experiment_indices[row]].name}"
    if data.time is not None:
        location += f", {data.time} {data.columns[data.time][row]}"
    return location
