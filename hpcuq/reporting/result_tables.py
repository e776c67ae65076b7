"""The tables of the analyses. Their names and headings are public: users' programs read the CSV files."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcuq.analysis.bands import PredictionBands, split_propagation
from hpcuq.analysis.marginal_fits import MarginalFit
from hpcuq.analysis.population import get_spread_parameters
from hpcuq.analysis.sensitivity import pool_sobol_indices
from hpcuq.analysis.settings import KS_SIGNIFICANCE_LEVEL, NORMAL_LOG_LIKELIHOOD_BONUS
from hpcuq.records.propagation import PropagationResult
from hpcuq.records.sensitivity import ScreeningResult, SensitivityResult, SobolResult
from hpcuq.records.summary import CalibrationSummary
from hpcuq.reporting.tables import Table

FIT_METHOD_DESCRIPTION = (
    "Each family is truncated to the variable's bounds and fitted by maximum likelihood. The normal is chosen unless "
    f"the log likelihood of the gamma or the lognormal is higher by {NORMAL_LOG_LIKELIHOOD_BONUS}, counted over the "
    "independent draws. The Kolmogorov-Smirnov test thins the chains to independent draws and takes its p-value from a "
    "parametric bootstrap."
)


def build_summary_table(findings: CalibrationSummary) -> Table:
    rows = []
    for name, summary in findings.summary.items():
        statistics = [summary["mean"], summary["sd"], summary["q05"], summary["q50"], summary["q95"], summary["rhat"]]
        ess_values = [round(ess) if np.isfinite(ess) else None for ess in (summary["ess_bulk"], summary["ess_tail"])]
        rows.append([name, _get_variable_role(findings, name), *statistics, *ess_values])
    header = ["variable", "role", "mean", "sd", "5 %", "50 %", "95 %", "R-hat", "bulk ESS", "tail ESS"]
    return Table("summary", "Statistics of the draws.", header, rows, digits=5)


def _get_variable_role(findings: CalibrationSummary, name: str) -> str:
    if name in findings.parameters:
        return "parameter"
    if any(name == f"{parameter}_spread" for parameter in get_spread_parameters(findings)):
        return "spread"
    return "discrepancy" if name.startswith("discrepancy_") else "noise"


def build_bands_table(
    bands: PredictionBands,
    datasets: Sequence[PredictionBands],
    name: str,
    caption: str,
    extra_columns: dict[str, np.ndarray] | None = None,
) -> Table:
    """Return a row per predicted cell.

    Args:
        bands: Those of the joined table.
        datasets: Its parts, which have the units.
        extra_columns: By heading, `(rows, outputs)` values.
    """
    columns = {"measured": bands.measured} if np.isfinite(bands.measured).any() else {}
    columns |= dict(zip(("lower", "median", "upper"), bands.model_bands))
    if bands.measurement_bands is not None:
        columns["lower with error"] = bands.measurement_bands[0]
        columns["upper with error"] = bands.measurement_bands[2]
    columns |= extra_columns or {}
    values = np.stack(list(columns.values()), axis=-1)
    is_predicted = np.isfinite(bands.model_bands[1])
    row_indices, output_indices = np.nonzero(is_predicted)
    positions = bands.positions if bands.axis_name else bands.positions.astype(int)
    rows = [
        [bands.row_experiments[row], positions[row].item(), bands.outputs[output_index], *cell_values]
        for row, output_index, cell_values in zip(row_indices, output_indices, values[is_predicted].tolist())
    ]
    table = Table(name, caption, ["experiment", bands.axis_name or "row", "output", *columns], rows, digits=5)
    row_datasets = _list_row_datasets(datasets)
    units = [row_datasets[row].units.get(bands.outputs[index], "") for row, index in zip(row_indices, output_indices)]
    table = table.add_text_column("unit", units, after=2)
    if not bands.axis_name:
        return table
    axis_units = [row_datasets[row].units.get(row_datasets[row].axis_name, "") for row in row_indices]
    return table.add_text_column(f"{bands.axis_name} unit", axis_units, after=1)


def build_propagation_table(result: PropagationResult, name: str, caption: str = "") -> Table:
    return build_bands_table(PredictionBands.from_propagation(result), split_propagation(result), name, caption)


def _list_row_datasets(datasets: Sequence[PredictionBands]) -> list[PredictionBands]:
    return [dataset for dataset in datasets for _ in dataset.row_experiments]


def build_limits_table(name: str, result: PropagationResult) -> Table:
    """Return a row per experiment and output, without the column of a side that was not requested."""
    header = ["experiment", "output", "result", "median", "lower limit", "upper limit", "failed runs"]
    column_indices = [index for index in range(len(header)) if any(row[index] is not None for row in result.limits)]
    rows = [
        ["no limit" if row[index] in (-np.inf, np.inf) else row[index] for index in column_indices]
        for row in result.limits
    ]
    caption = f"Wilks tolerance limits: {result.tolerance}. Each holds for its own result, not for all at once."
    table = Table(name, caption, [header[index] for index in column_indices], rows, digits=5)
    datasets = dict(zip(result.row_experiments, _list_row_datasets(split_propagation(result))))
    units = [datasets[row.experiment].units.get(row.output, "") for row in result.limits]
    return table.add_text_column("unit", units, after=1)


def build_fits_table(fits: dict[str, MarginalFit], name: str = "fits") -> Table:
    """Return a row per variable: its fitted distribution, and the outcome of the test."""
    rows = []
    for variable_name, fit in fits.items():
        first_parameter, second_parameter = fit.parameters.items()
        distribution_cells = [fit.family, *first_parameter, *second_parameter, *fit.distribution.bounds]
        test_cells = [fit.max_cdf_error, fit.tested_draw_count, fit.p_value, fit.outcome]
        rows.append([variable_name, *distribution_cells, *test_cells])
    distribution_header = ["family", "key 1", "value 1", "key 2", "value 2", "lower", "upper"]
    test_header = ["gap", "draws tested", "KS p-value", "test"]
    caption = (
        "Fitted distributions, with their parameters before truncation to the bounds, "
        f"and the test at {100 * KS_SIGNIFICANCE_LEVEL:g} %."
    )
    return Table(name, caption, ["variable", *distribution_header, *test_header], rows)


def build_rank_correlations_table(names: list[str], rank_correlations: np.ndarray) -> Table:
    rows: list[list[Any]] = [[name, *row] for name, row in zip(names, rank_correlations.tolist())]
    return Table("rank_correlations", "", ["parameter", *names], rows)


def build_screening_table(result: ScreeningResult) -> Table:
    """Return a row per parameter: unknown effects first, and then in descending order of effect."""
    rows = []
    for index in np.argsort(-np.nan_to_num(result.effect, nan=np.inf), kind="stable"):
        name = result.parameters[index]
        value_cells = [result.steps[index][0], result.nominal_point[index], result.steps[index][-1]]
        effect = result.effect[index] if np.isfinite(result.effect[index]) else "unknown"
        max_changes = np.nan_to_num(np.abs(result.changes[index])).max(axis=0)
        measurement_index = int(max_changes.argmax())
        max_change = max_changes[measurement_index]
        location = "nowhere"
        if max_change:
            location = f"{result.outputs[measurement_index]} in {result.experiments[measurement_index]}"
        rows.append([name, *value_cells, effect, max_change, location, _get_suggestion(result, name)])
    header = ["parameter", "lowest", "nominal", "highest", "effect", "largest change", "where", "suggestion"]
    caption = "Centred parameter study, in noise sd. The effect is over all the measurements together."
    return Table("screening", caption, header, rows, digits=3)


def build_sobol_table(result: SobolResult) -> Table:
    """Return a row per output and parameter."""
    rows = [
        [output, name, _format_index(main), _format_index(total)]
        for output, main_indices, total_indices in zip(*pool_sobol_indices(result))
        for name, main, total in zip(result.parameters, main_indices, total_indices)
    ]
    caption = "Sobol' indices per output. An output's measurements are weighted by their variance."
    return Table("sobol", caption, ["output", "parameter", "main", "total"], rows, digits=3)


def build_sobol_summary_table(result: SobolResult) -> Table:
    """Return a row per parameter."""
    max_main_indices = np.fmax.reduce(result.main)
    max_total_indices = np.fmax.reduce(result.total)
    rows = [
        [name, _format_index(main), _format_index(total), effect, _get_suggestion(result, name)]
        for name, main, total, effect in zip(result.parameters, max_main_indices, max_total_indices, result.effect)
    ]
    header = ["parameter", "largest main", "largest total", "effect", "suggestion"]
    caption = "Each parameter's largest Sobol' indices at any measurement, and its effect on all of them in noise sd."
    return Table("sobol_summary", caption, header, rows, digits=3)


def _get_suggestion(result: SensitivityResult, name: str) -> str:
    return "fix" if name in result.suggested else "keep"


def _format_index(value: float) -> float | str:
    return "undefined" if np.isnan(value) else round(float(value), 3)
