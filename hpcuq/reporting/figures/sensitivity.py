"""Screening effects and Sobol' indices (the paper's Figure 5)."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from hpcuq.analysis.sensitivity import group_measurements_by_output, pool_sobol_indices
from hpcuq.analysis.settings import DETECTABLE_EFFECT
from hpcuq.records.sensitivity import ScreeningResult, SobolResult
from hpcuq.reporting.figures import settings
from hpcuq.reporting.figures.heat_map import add_colorbar, draw_heat_map
from hpcuq.reporting.figures.layout import (
    add_axes,
    add_legend,
    create_figure,
    estimate_label_margin,
    set_log_scale,
    set_named_ticks,
)
from hpcuq.reporting.figures.style import BLUE, GRAY
from hpcuq.reporting.labels import Label

# Matplotlib keyword arguments for the bars of the screening figure.
KEEP_BAR_STYLE: dict[str, Any] = {"color": BLUE}
FIX_BAR_STYLE: dict[str, Any] = {"facecolor": "white", "edgecolor": BLUE, "hatch": "/////"}


def plot_screening(result: ScreeningResult, labels: dict[str, Label]) -> Figure:
    """Plot each parameter's one-at-a-time effect as a bar on a logarithmic axis, the largest on top."""
    order = np.argsort(np.nan_to_num(result.effect, nan=np.inf), kind="stable")
    names = [result.parameters[index] for index in order]
    effects = result.effect[order]
    tick_labels = _describe_parameters(names, labels)
    left_margin = estimate_label_margin(tick_labels)
    height = 0.16 * len(names) + 0.3
    figure = create_figure(left_margin + 4.2, height + 0.8)
    axes = add_axes(figure, left=left_margin, bottom=settings.AXIS_LABEL_MARGIN, width=4.0, height=height)
    set_log_scale(axes, "x")
    for row, (name, effect) in enumerate(zip(names, effects)):
        if effect > settings.MIN_SCREENING_BAR:
            bar_style = FIX_BAR_STYLE if name in result.suggested else KEEP_BAR_STYLE
            axes.barh(row, effect, 0.7, linewidth=0.6, **bar_style)
        else:
            axes.text(0.011, row, "a run failed" if np.isnan(effect) else f"{effect:.1g}", va="center", size=7)
    legend = {
        "keep": Patch(**KEEP_BAR_STYLE),
        "suggested to fix": Patch(**FIX_BAR_STYLE),
        "the noise": axes.axvline(DETECTABLE_EFFECT, color=GRAY, linestyle="--"),
    }
    add_legend(figure, legend)
    max_effect = max(np.nan_to_num(effects).max(), 3 * DETECTABLE_EFFECT)
    axes.set(xlim=(0.01, 1.5 * max_effect), ylim=(-0.7, len(names) - 0.3))
    axes.set_xlabel("effect on all measurements, in noise sd")
    set_named_ticks(axes, "y", tick_labels)
    return figure


def plot_sobol_indices(result: SobolResult, labels: dict[str, Label]) -> Figure:
    """Plot the main and total indices, pooled over the measurements of each output."""
    outputs, main_indices, total_indices = pool_sobol_indices(result)
    ticks: dict[float, str] = dict(enumerate(outputs)) if len(outputs) <= settings.MAX_NAMED_TICKS else {}
    index_maps = {"main effect": main_indices, "total effect": total_indices}
    return _plot_index_maps(_describe_parameters(result.parameters, labels), index_maps, ticks, "output number")


def plot_sobol_by_measurement(result: SobolResult, labels: dict[str, Label]) -> Figure:
    """Plot the total index of every measurement, grouped by output."""
    groups = group_measurements_by_output(result)
    group_offsets = np.cumsum([0, *map(len, groups.values())])
    ticks = {}
    if 1 < len(groups) <= settings.MAX_NAMED_TICKS:
        group_midpoints = (group_offsets[1:] + group_offsets[:-1] - 1) / 2
        ticks = dict(zip(group_midpoints, groups))
    total_indices = result.total[np.concatenate(list(groups.values()))]
    parameters = _describe_parameters(result.parameters, labels)
    figure = _plot_index_maps(parameters, {"total effect": total_indices}, ticks, "measurement number")
    if ticks:
        for offset in group_offsets[1:-1]:
            figure.axes[0].axvline(offset - 0.5, color="black", linewidth=0.6)
    return figure


def _describe_parameters(names: list[str], labels: dict[str, Label]) -> list[str]:
    """Effects and indices are dimensionless, so the names have their descriptions but no units."""
    return [Label(name, "", labels[name].description if name in labels else "").format_text(": ") for name in names]


def _plot_index_maps(
    parameters: list[str], index_maps: dict[str, np.ndarray], ticks: dict[float, str], x_label: str
) -> Figure:
    """Plot heat maps side by side.

    Args:
        parameters: The names of the rows.
        index_maps: Per title, `(columns, parameters)` Sobol' indices.
        ticks: Labels by x position. If it is empty, the columns are numbered and the axis is labelled `x_label`.
    """
    column_count = len(next(iter(index_maps.values())))
    left_margin = estimate_label_margin(parameters)
    height = max(0.8, min(0.24, 4 / len(parameters)) * len(parameters), 0.11 * len(parameters))
    pitch = min((settings.FIGURE_WIDTH - left_margin - 0.75) / len(index_maps), 0.65 * column_count + 0.6)
    width = pitch - 0.15
    tick_labels = list(ticks.values())
    rotate_labels = bool(ticks) and estimate_label_margin(tick_labels) - 0.1 > width / len(ticks)
    bottom_margin = estimate_label_margin(tick_labels) if rotate_labels else settings.AXIS_LABEL_MARGIN
    figure = create_figure(left_margin + pitch * len(index_maps) + 0.75, bottom_margin + height + 0.3)
    for map_index, (title, indices) in enumerate(index_maps.items()):
        axes = add_axes(figure, left=left_margin + map_index * pitch, bottom=bottom_margin, width=width, height=height)
        image = draw_heat_map(axes, indices.T, colormap="Blues", min_value=0, nan_label="undefined")
        set_named_ticks(axes, "y", parameters if map_index == 0 else [])
        if ticks:
            set_named_ticks(axes, "x", tick_labels, list(ticks))
        else:
            positions = np.unique(np.linspace(0, column_count - 1, 5).astype(int))
            axes.set_xticks(positions, map(str, positions + 1))
        axes.set(title=title, xlabel="" if ticks else x_label)
    add_colorbar(figure, image, bottom=bottom_margin, height=height, label="Sobol' index")
    return figure
