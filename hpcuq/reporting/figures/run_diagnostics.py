"""The evidence behind the verdict: the check of the surrogate, the failed runs, and the use of the ranks."""

from collections.abc import Sequence
from itertools import combinations, cycle
from math import ceil

import numpy as np
from matplotlib.figure import Figure

from hpcuq.analysis.thinning import thin_evenly
from hpcuq.records.posterior import NamedArrays, PosteriorRecord
from hpcuq.records.summary import CorruptRunSummary, RunFailure
from hpcuq.reporting.figures import settings
from hpcuq.reporting.figures.layout import (
    AxisName,
    LegendEntries,
    add_legend,
    create_panel_grid,
    draw_identity_line,
    draw_markers,
    set_axis_label,
    set_log_scale,
)
from hpcuq.reporting.figures.style import BLUE, GRAY, ORANGE, RED, SERIES_COLORS, SKY_BLUE
from hpcuq.reporting.labels import Label, get_parameter_labels

TIME_UNITS = {"h": 3600, "min": 60, "s": 1}  # seconds in each, the longest first
RANK_USAGE_COLUMNS = ("end_seconds", "omitted_seconds", "rank_count")  # the others are the purposes of runs


def plot_surrogate_check(record: PosteriorRecord) -> Figure:
    """Plot the surrogate against the model at the check's points, and its errors. The record must have a check."""
    check = dict(record.surrogate_check)
    measured = np.column_stack(list(record.observed_data.values())).ravel()[check["cell"]]
    error_sds = np.column_stack(list(record.error_sd.values())).ravel()[check["cell"]]
    model = (check["model"] - measured) / error_sds
    surrogate = (check["surrogate"] - measured) / error_sds
    is_used = check["is_used"].astype(bool)
    numbers = check["point"] + 1
    is_first_entry = np.diff(numbers, prepend=0) > 0

    figure, panel_axes = create_panel_grid(3, panel_height=1.6, left_margin=0.75, bottom_margin=0.6)
    parity_axes, output_axes, likelihood_axes = panel_axes
    legend: LegendEntries = {}
    for label, mask, marker, color in (
        ("unseen posterior draw", is_used, "o", BLUE),
        ("near a step or a failure: bounded separately", ~is_used, "^", ORANGE),
    ):
        if mask.any():
            draw_markers(parity_axes, model[mask], surrogate[mask], marker, color)
            draw_markers(output_axes, numbers[mask], (model - surrogate)[mask], marker, color)
            mask = mask & is_first_entry
            errors = check["log_likelihood_error"][mask]
            legend[label] = draw_markers(likelihood_axes, numbers[mask], errors, marker, color)
    failed_numbers = numbers[is_first_entry & np.isnan(check["log_likelihood_error"])]
    if len(failed_numbers):
        legend["model failed"] = draw_markers(likelihood_axes, failed_numbers, 0 * failed_numbers, "x", RED)
    draw_identity_line(parity_axes)
    parity_axes.set(title="Outputs", xlabel="model − measured\n(error sd)", ylabel="surrogate − measured\n(error sd)")
    output_axes.set(title="Error of the outputs", ylabel="model − surrogate\n(error sd)")
    likelihood_axes.set(title="Error of the log likelihood", ylabel="model − surrogate")
    for axes in (output_axes, likelihood_axes):
        limit = max(np.abs(axes.get_ylim()).max(), settings.MIN_CHECK_ERROR_LIMIT)
        axes.axhline(0, color=GRAY, linewidth=0.6, zorder=0)
        axes.set(xlabel="check point", ylim=(-limit, limit))
        axes.locator_params("x", integer=True)
    add_legend(figure, legend, column_count=3)
    return figure


def plot_failed_runs(record: PosteriorRecord) -> Figure:
    """Plot the failed, corrupt and successful points with the posterior, in the parameters that best separate them."""
    findings = record.findings
    names = findings.parameters
    # Format 1 has only the first hundred failures.
    failed_points = dict(record.failed_points) or _tabulate_runs(findings.cost["failures"], names)
    corrupt_points = _tabulate_runs(findings.surrogate.get("corrupt_runs", []) if findings.surrogate else [], names)
    successful_points = dict(record.successful_points) or _tabulate_runs([], names)
    draws = {name: thin_evenly(record.posterior[name].ravel(), settings.MAX_SCATTERED_DRAWS) for name in names}
    names = sorted(names, key=lambda name: -_compute_separation(failed_points[name], successful_points[name]))
    pairs = list(combinations(names[: settings.MAX_FAILURE_PARAMETERS], 2)) or [(names[0], "")]
    labels = get_parameter_labels(record.provenance["study"])

    figure, panel_axes = create_panel_grid(len(pairs), panel_height=1.6, left_margin=0.9, bottom_margin=0.7)
    legend: LegendEntries = {}
    for axes, (x_name, y_name) in zip(panel_axes, pairs):
        for level, (label, points, marker, color) in enumerate(
            [
                ("succeeded", successful_points, "o", GRAY),
                ("posterior", draws, ".", SKY_BLUE),
                ("failed", failed_points, "x", RED),
                ("corrupt", corrupt_points, "^", ORANGE),
            ]
        ):
            x = points[x_name]
            if len(x):
                legend[label] = draw_markers(axes, x, points[y_name] if y_name else 0 * x + level, marker, color)
        if y_name:  # a narrow posterior would be lost among the markers
            x, y = (np.median(draws[name], keepdims=True) for name in (x_name, y_name))
            legend["its median"] = draw_markers(axes, x, y, "*", BLUE, size=8)
        axes.yaxis.set_visible(bool(y_name))
        axis_parameters: dict[AxisName, str] = {"x": x_name, "y": y_name} if y_name else {"x": x_name}
        for axis_name, name in axis_parameters.items():
            set_axis_label(axes, axis_name, labels.get(name, Label(name)).format_text(), max_lines=3)
            values = np.concatenate([draws[name], failed_points[name], successful_points[name]])
            if findings.priors[name]["logarithmic"] and 0 < 100 * values.min() < values.max():
                set_log_scale(axes, axis_name)
    add_legend(figure, legend)
    return figure


def plot_rank_usage(rank_usage: NamedArrays) -> Figure:
    """Plot the number of busy ranks over time, stacked by the purpose of the runs. `rank_usage` must not be empty."""
    usage = dict(rank_usage)
    duration = usage["end_seconds"][-1]
    unit = next((unit for unit, seconds in TIME_UNITS.items() if duration > 3 * seconds), "s")
    edges = np.append(0, usage["end_seconds"]) / TIME_UNITS[unit]
    purposes = [name for name in usage if name not in RANK_USAGE_COLUMNS]
    legend_rows = ceil((len(purposes) + 2) / settings.LEGEND_COLUMN_COUNT)
    figure, (axes,) = create_panel_grid(1, legend_rows=legend_rows, is_wide=True)
    legend: LegendEntries = {}
    baseline = np.zeros(len(edges) - 1)
    for index, (purpose, color) in enumerate(zip(purposes, cycle(SERIES_COLORS))):
        top = baseline + usage[purpose]
        hatch = "////" if index >= len(SERIES_COLORS) else None
        legend[purpose] = axes.stairs(top, edges, baseline=baseline, fill=True, facecolor=color, hatch=hatch)
        baseline = top
    rank_count = usage["rank_count"].max()
    legend["all ranks"] = axes.axhline(rank_count, color=GRAY, linestyle="--", linewidth=0.8)
    for edge in edges[:-1][usage["omitted_seconds"] > 0]:
        legend["pause, cut out"] = axes.axvline(edge, color="black", linestyle=":", linewidth=0.8)
    axes.set(xlabel=f"wall time since the first run ({unit})", ylabel="ranks running the model")
    axes.set(xlim=(0, edges[-1]), ylim=(0, 1.08 * max(rank_count, baseline.max())))
    axes.locator_params("y", integer=True)
    add_legend(figure, legend)
    return figure


def _tabulate_runs(runs: Sequence[RunFailure | CorruptRunSummary], names: list[str]) -> dict[str, np.ndarray]:
    runs = [run for run in runs if run["parameters"].keys() >= set(names)]
    return {name: np.array([run["parameters"][name] for run in runs]) for name in names}


def _compute_separation(first: np.ndarray, second: np.ndarray) -> float:
    """Return the largest difference between the empirical CDFs of two samples, or 0 if one is empty."""
    if not len(first) or not len(second):
        return 0.0
    values = np.concatenate([first, second])
    first_cdf = np.searchsorted(np.sort(first), values, side="right") / len(first)
    second_cdf = np.searchsorted(np.sort(second), values, side="right") / len(second)
    return float(np.abs(first_cdf - second_cdf).max())
