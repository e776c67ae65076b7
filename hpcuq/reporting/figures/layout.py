"""Placement of axes, labels and legends. Margins are fixed, in inches, because a layout engine draws twice."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from hpcuq.reporting.figures import settings
from hpcuq.reporting.figures.style import GRAY, StyledFigure
from hpcuq.reporting.figures.text import fit_text, measure_text

type AxisName = Literal["x", "y"]
type LegendEntries = dict[str, Artist]


def estimate_label_margin(labels: Sequence[str]) -> float:
    """Return the margin, in inches, that the longest of these tick labels needs."""
    widths = [measure_text(label, settings.TICK_FONT_SIZE) for label in labels]
    return 0.17 + min(max(widths, default=0), settings.MAX_TICK_LABEL_WIDTH)


def create_figure(width: float, height: float) -> Figure:
    return StyledFigure((width, height), dpi=settings.DPI)


def add_axes(figure: Figure, *, left: float, bottom: float, width: float, height: float) -> Axes:
    """Add axes at a position and size given in inches, with a tick count that suits the size."""
    figure_size = np.tile(figure.get_size_inches(), 2)
    axes = figure.add_axes(tuple(np.array([left, bottom, width, height]) / figure_size))
    axes.xaxis.set_major_locator(MaxNLocator(max(3, int(2.2 * width)), steps=[1, 2, 5, 10], min_n_ticks=2))
    axes.yaxis.set_major_locator(MaxNLocator(max(3, int(3 * height)), steps=[1, 2, 5, 10], min_n_ticks=2))
    # With fixed label coordinates, Matplotlib need not measure every tick label.
    axes.xaxis.set_label_coords(0.5, -0.24 / height)
    axes.yaxis.set_label_coords(-0.43 / width, 0.5)
    return axes


def create_panel_grid(
    panel_count: int,
    *,
    max_columns: int = 3,
    panel_height: float = settings.PANEL_HEIGHT,
    left_margin: float = 0.62,
    bottom_margin: float = settings.AXIS_LABEL_MARGIN,
    legend_rows: int = 1,
    is_wide: bool = False,
) -> tuple[Figure, list[Axes]]:
    """Create a figure with `panel_count` axes, in row-major order.

    The height and the margins are per panel, in inches. Space for `legend_rows` lines is reserved at the top.
    `is_wide` gives even a single panel the full width.
    """
    row_count = ceil(panel_count / max_columns)
    column_count = ceil(panel_count / row_count)
    if row_count == 1 and column_count <= 2:  # wide panels need more height
        panel_height = max(panel_height, 2.3 if column_count == 1 else 1.9)
    figure_width = settings.FIGURE_WIDTH if panel_count > 1 or is_wide else settings.SINGLE_PANEL_FIGURE_WIDTH
    column_pitch = (figure_width - 0.1) / column_count
    row_pitch = panel_height + bottom_margin + 0.2
    figure = create_figure(figure_width, row_count * row_pitch + 0.05 + 0.2 * legend_rows)
    panel_axes = []
    for index in range(panel_count):
        row, column = divmod(index, column_count)
        axes = add_axes(
            figure,
            left=left_margin + column * column_pitch,
            bottom=bottom_margin + (row_count - 1 - row) * row_pitch,
            width=column_pitch - left_margin - 0.08,
            height=panel_height,
        )
        panel_axes.append(axes)
    return figure, panel_axes


def add_legend(figure: Figure, entries: Mapping[str, Artist], column_count: int = settings.LEGEND_COLUMN_COUNT) -> None:
    """Add a legend above all panels. `entries` maps each label to its artist."""
    label_width = figure.get_figwidth() / max(min(column_count, len(entries)), 1) - 0.38
    labels = [fit_text(label, label_width) for label in entries]
    legend = figure.legend(
        list(entries.values()),
        [f" {label.text}" for label in labels],  # Matplotlib omits a label that starts with an underscore
        loc="upper center",
        ncols=column_count,
        fontsize=min((label.font_size for label in labels), default=settings.FONT_SIZE),
        borderaxespad=0.1,
        columnspacing=1.0,
        handlelength=1.6,
        handletextpad=0.3,
    )
    for line in legend.get_lines():
        line.set_markersize(max(line.get_markersize(), 3.5))


def set_title(axes: Axes, text: str) -> None:
    label = fit_text(text, axes.bbox.width / settings.DPI + 0.1)
    axes.set_title(label.text, size=label.font_size)


def set_axis_label(axes: Axes, axis_name: AxisName, text: str, max_lines: int = 1) -> None:
    """Label an axis with text that is no longer than the axis. The margin must have room for `max_lines`."""
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    length = (axes.bbox.width if axis_name == "x" else axes.bbox.height) / settings.DPI
    label = fit_text(text, length + 0.05, max_lines)
    axis.set_label_text(label.text, size=label.font_size)


def set_named_ticks(axes: Axes, axis_name: AxisName, labels: Sequence[str], positions: ArrayLike | None = None) -> None:
    """Label an axis with names, by default at 0, 1, 2 and so on. On the x axis they are vertical unless they fit."""
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    fitted = [fit_text(label, settings.MAX_TICK_LABEL_WIDTH, font_size=settings.TICK_FONT_SIZE) for label in labels]
    is_vertical = (
        axis_name == "x" and len(labels) * (estimate_label_margin(labels) - 0.1) > axes.bbox.width / settings.DPI
    )
    axis.set_ticks(
        range(len(labels)) if positions is None else positions,
        [label.text for label in fitted],
        rotation=90 if is_vertical else 0,
        size=min((label.font_size for label in fitted), default=settings.TICK_FONT_SIZE),
    )


def get_marker_size(marker_count: int) -> float:
    if marker_count <= 60:
        return 3.5
    return 2.0 if marker_count <= 300 else 1.4


def draw_markers(
    axes: Axes, x: np.ndarray, y: np.ndarray, marker: str, color: str, size: float | None = None
) -> Line2D:
    (line,) = axes.plot(
        x,
        y,
        marker,
        color=color,
        markersize=size or get_marker_size(np.isfinite(y).sum()),
        markeredgewidth=0.8 if marker == "x" else 0,
        rasterized=len(y) > settings.MAX_VECTOR_MARKERS,
    )
    return line


def draw_identity_line(axes: Axes) -> None:
    """Draw y = x, and give both axes the same limits."""
    all_limits = (*axes.get_xlim(), *axes.get_ylim())
    limits = (min(all_limits), max(all_limits))
    axes.plot(limits, limits, color=GRAY, linewidth=0.6, zorder=0)
    axes.set(xlim=limits, ylim=limits)


def set_log_scale(axes: Axes, axis_name: AxisName) -> None:
    """Use a logarithmic scale with plain tick labels, because the style disables mathtext."""
    if axis_name == "x":
        axes.set_xscale("log")
    else:
        axes.set_yscale("log")
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())
