"""The surrogate's training points (the paper's Figures 1 and 6), and its error during refinement."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hpcuq.records.design import ROLE_PURPOSES, PointRole
from hpcuq.records.summary import BatchSummary, CheckSummary
from hpcuq.reporting.figures.layout import (
    LegendEntries,
    add_legend,
    create_panel_grid,
    set_axis_label,
    set_log_scale,
    set_title,
)
from hpcuq.reporting.figures.style import BLUE, GRAY, RED


@dataclass(frozen=True, kw_only=True)
class DesignProjection:
    """A surrogate's training points, projected onto the first two parameters (or the only one)."""

    title: str
    axis_labels: list[str]
    grid_points: np.ndarray  # (points, axes): the sparse grid's nodes
    added_points: np.ndarray  # (points, axes): the other training points
    tensor_point_count: int  # of the full tensor grid on the same one-dimensional nodes, in all parameters


def plot_design(design: DesignProjection) -> Figure:
    """Plot the full tensor grid, the sparse grid within it, and all training points."""
    grid_count = len(design.grid_points)
    added_count = len(design.added_points)
    training_title = f"all fitted: {grid_count + added_count:,} points"
    if grid_count == 0:
        figure, (axes,) = _create_design_panels(1, legend_rows=0)
        _draw_points(axes, design.axis_labels, design.added_points, color=RED, marker="+")
        axes.set_title(training_title)
        return figure

    panel_points = {}
    if len(design.axis_labels) == 2:
        count_format = "," if design.tensor_point_count < 1e7 else ".1e"
        tensor_points = np.stack(np.meshgrid(*map(np.unique, design.grid_points.T)), axis=-1).reshape(-1, 2)
        panel_points[f"full tensor: {design.tensor_point_count:{count_format}} points"] = (tensor_points, GRAY)
    panel_points[f"sparse grid: {grid_count:,} points"] = (design.grid_points, BLUE)
    if added_count:
        panel_points[training_title] = (design.grid_points, BLUE)
    figure, panel_axes = _create_design_panels(len(panel_points), legend_rows=1 if added_count else 0)
    for axes, (title, (points, color)) in zip(panel_axes, panel_points.items()):
        _draw_points(axes, design.axis_labels, points, color=color)
        set_title(axes, title)
    if added_count:
        last_axes = panel_axes[-1]
        (grid_markers,) = last_axes.lines
        added_markers = _draw_points(last_axes, design.axis_labels, design.added_points, color=RED, marker="+")
        add_legend(figure, {"grid node": grid_markers, "other run": added_markers})
    return figure


def plot_sparse_grids(designs: list[DesignProjection]) -> Figure:
    """Plot the grid nodes of each design in its own panel."""
    figure, panel_axes = _create_design_panels(len(designs), legend_rows=0)
    for axes, design in zip(panel_axes, designs):
        _draw_points(axes, design.axis_labels, design.grid_points)
        set_title(axes, f"{design.title}: {len(design.grid_points):,} points")
    return figure


def plot_refinement_history(batches: list[BatchSummary], check: CheckSummary | None) -> Figure:
    """Plot the surrogate's error after each batch, and the check's tolerance. Every batch must have a finite error."""
    point_counts = np.array([batch["points"] for batch in batches])
    errors = np.clip(np.array([batch["error"] for batch in batches]), 1e-6, 1e6)
    is_check = np.array([batch["purpose"] == ROLE_PURPOSES[PointRole.CHECK] for batch in batches])
    figure, (axes,) = create_panel_grid(1)
    set_log_scale(axes, "y")
    axes.plot(point_counts, errors, color=GRAY, linewidth=0.6)
    legend: LegendEntries = {}
    for label, mask, marker, color in (("expected", ~is_check, "o", BLUE), ("bound from a check", is_check, "s", RED)):
        if mask.any():
            (legend[label],) = axes.plot(point_counts[mask], errors[mask], marker, color=color, markersize=5)
    y_values = errors
    if check:
        legend["tolerance"] = axes.axhline(check["tolerance"], color=GRAY, linestyle="--")
        y_values = np.append(errors, check["tolerance"])
    axes.set(xlabel="points run", ylabel="error in posterior sd", xlim=(0, 1.05 * point_counts.max()))
    min_exponent = np.floor(np.log10(y_values.min()) - 0.05)
    max_exponent = np.ceil(np.log10(y_values.max()) + 0.05)
    axes.set_ylim(10**min_exponent, 10**max_exponent)
    add_legend(figure, legend)
    return figure


def _create_design_panels(panel_count: int, legend_rows: int) -> tuple[Figure, list[Axes]]:
    return create_panel_grid(
        panel_count, panel_height=1.5, left_margin=0.87, bottom_margin=0.7, legend_rows=legend_rows
    )


def _draw_points(
    axes: Axes, axis_labels: list[str], points: np.ndarray, color: str = BLUE, marker: str = "o"
) -> Line2D:
    points = np.unique(points, axis=0)
    has_y_axis = points.shape[1] == 2
    set_axis_label(axes, "x", axis_labels[0], max_lines=3)
    set_axis_label(axes, "y", axis_labels[1] if has_y_axis else "", max_lines=3)
    axes.yaxis.set_visible(has_y_axis)
    axes.spines["left"].set_visible(has_y_axis)
    y = points[:, 1] if has_y_axis else np.zeros(len(points))
    marker_size = 3.5 if len(points) < 500 else 1.5
    return axes.plot(points[:, 0], y, marker, color=color, markersize=marker_size, markeredgewidth=0.6)[0]
