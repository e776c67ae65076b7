"""The sections on predictions of the measurements: of those that were fitted, and of those left out."""

from dataclasses import replace
from functools import partial
from math import erfc

import numpy as np

from hpcuq.analysis.bands import PredictionBands
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.records.sensitivity import ScreeningResult
from hpcuq.records.summary import CrossValidationScore
from hpcuq.reporting.figures.panel_grid import paginate_panels
from hpcuq.reporting.figures.predictions import plot_parity
from hpcuq.reporting.figures.residuals import plot_residuals
from hpcuq.reporting.html.page import ReportPage
from hpcuq.reporting.html.pagination import FigurePart, add_figure_parts, add_prediction_figures
from hpcuq.reporting.panels import split_by_condition, split_by_output, split_into_panels
from hpcuq.reporting.residuals import OUTLIER_RESIDUAL, DatasetFit, annotate_held_out, compute_dataset_fits
from hpcuq.reporting.result_tables import build_bands_table
from hpcuq.reporting.tables import Table


def add_model_fit_section(page: ReportPage, record: PosteriorRecord, screening: ScreeningResult | None) -> None:
    page.start_section("Fit to the measurements")
    fits = compute_dataset_fits(record)
    bands = PredictionBands.from_posterior(record) if fits[0].bands.dataset else fits[0].bands
    nominal_outputs = _get_nominal_outputs(bands, screening).ravel()
    residuals = np.full(bands.measured.shape, np.nan)
    for fit in fits:
        residuals.flat[fit.joined_cells.ravel()] = fit.residuals.ravel()
        _add_dataset_fit(page, fit, nominal_outputs)
    caption = "Predictions with their 95 % intervals, and residuals."
    datasets = [fit.bands for fit in fits]
    table = build_bands_table(bands, datasets, "predictions", caption, {"residual in sd": residuals})
    page.add_table(table, collapsed=True)


def _add_dataset_fit(page: ReportPage, fit: DatasetFit, nominal_outputs: np.ndarray) -> None:
    bands = annotate_held_out(fit.bands, fit.is_held_out)
    suffix = f"-{bands.dataset}" if bands.dataset else ""
    prefix = f"Dataset {bands.dataset}. " if bands.dataset else ""
    if bands.dataset:
        page.add_heading(f"Dataset {bands.dataset}")
    if np.isfinite(bands.measured).any():
        page.add_paragraph(_describe_residuals(fit))
        caption = "Calculated against measured values: the posterior median, with its 95 % interval if there is room."
        if np.isnan(nominal_outputs).all():
            caption += " After `hpcuq screen` this figure also shows the model at its nominal values."
        page.add_figure(f"parity{suffix}", plot_parity([fit], nominal_outputs), prefix + caption)

    caption = "Posterior predictions. The wider band adds the errors and any discrepancy, and should hold 95 % of data."
    add_prediction_figures(page, f"predictions{suffix}", split_into_panels(bands), prefix + caption, "model")

    for name, panels, caption in (
        (
            "residuals",
            split_by_output(bands),
            "Each output's residuals, measured minus calculated. A trend points to a bias or to correlated errors.",
        ),
        (
            "condition_residuals",
            split_by_condition(bands, fit.conditions),
            "The residuals against each condition that varies. A trend is a bias, which grows on extrapolation.",
        ),
    ):
        parts = [FigurePart(partial(plot_residuals, [fit], own_panels)) for own_panels in paginate_panels(panels)]
        add_figure_parts(page, name + suffix, parts, prefix + caption)
    page.add_table(_build_outliers_table(fit, f"outliers{suffix}", f"{prefix}The outliers, the largest first."))


def _describe_residuals(fit: DatasetFit) -> str:
    residuals = fit.residuals[~np.isnan(fit.residuals)]
    chance_count = len(residuals) * erfc(OUTLIER_RESIDUAL / 2**0.5)
    rms = np.hypot.reduce(residuals, initial=0) / np.sqrt(max(len(residuals), 1))  # `hypot` cannot overflow
    text = (
        f"The root mean square of the {len(residuals):,} residuals is {rms:.3g} error sd. Outliers: "
        f"{fit.is_outlier.sum():,}, where normal errors would give {chance_count:.1f} on average. An outlier lies more "
        f"than {OUTLIER_RESIDUAL:g} sd from the median prediction, or is one that the verdict names."
    )
    if fit.is_held_out.any():
        measurement_count = np.isfinite(fit.bands.measured[fit.is_held_out]).sum()
        outlier_count = fit.is_outlier[fit.is_held_out].sum()
        text += f" Experiments that were not fitted have {measurement_count:,} of the residuals and {outlier_count:,} "
        text += "of the outliers."
    return text


def _build_outliers_table(fit: DatasetFit, name: str, caption: str) -> Table:
    bands = fit.bands
    outlier_bands = replace(bands, model_bands=np.where(fit.is_outlier, bands.model_bands, np.nan))
    table = build_bands_table(outlier_bands, [bands], name, caption, {"residual in sd": fit.residuals})
    residual_index = table.header.index("residual in sd", 3)
    return replace(table, rows=sorted(table.rows, key=lambda row: -abs(row[residual_index])))


def add_cross_validation_section(page: ReportPage, scores: list[CrossValidationScore]) -> None:
    if not scores:
        return
    page.start_section("Experiments left out")
    covered_count = sum(score["covered"] for score in scores)
    measurement_count = sum(score["measurements"] for score in scores)
    coverage_percent = 100 * covered_count / max(measurement_count, 1)
    page.add_paragraph(
        f"Predicted without their own data, the experiments below have {covered_count} of {measurement_count} "
        f"measurements ({coverage_percent:.0f} %) within the 95 % intervals. Far fewer than 95 % means that the "
        "posterior is overconfident. The log score is the log predictive density: higher is better."
    )
    rows = []
    for score in scores:
        selection = "by name" if score["named"] else "in its turn"
        rows.append([score["experiment"], selection, score["measurements"], score["covered"], score["log_score"]])
    header = ["experiment", "left out", "measurements", "covered", "log score"]
    page.add_table(Table("left_out", "Predictions of experiments left out of the fit.", header, rows))


def _get_nominal_outputs(bands: PredictionBands, screening: ScreeningResult | None) -> np.ndarray:
    """Return `(rows, outputs)` outputs at the nominal point: NaN except where `screen` used the same measurement."""
    nominal_outputs = np.full(bands.measured.shape, np.nan)
    if screening:
        measurement_keys = zip(screening.rows, screening.outputs, screening.measured)
        screened_outputs = dict(zip(measurement_keys, screening.nominal_outputs))
        for (row, column), measured in np.ndenumerate(bands.measured):
            nominal_outputs[row, column] = screened_outputs.get((row, bands.outputs[column], measured), np.nan)
    return nominal_outputs
