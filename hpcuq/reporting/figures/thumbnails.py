"""Small multiples of predictions, for studies with too many panels to give each its own axes."""

from math import ceil

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from hpcuq.reporting.figures import settings
from hpcuq.reporting.figures.layout import LegendEntries, add_legend, create_figure, draw_markers
from hpcuq.reporting.figures.style import BLUE, GRAY, PALE_BLUE, SKY_BLUE
from hpcuq.reporting.figures.text import fit_text
from hpcuq.reporting.labels import append_unit
from hpcuq.reporting.panels import Panel

ROW_PITCH = 0.82  # inches, like the two below
PLOT_HEIGHT = 0.38
GAP = 0.1


def plot_thumbnails(panels: list[Panel], band_label: str = "model") -> Figure:
    """Plot what `plot_prediction_bands` does, all in one axes. Each thumbnail states its two ranges in words."""
    column_count = settings.THUMBNAIL_COLUMN_COUNT
    row_count = ceil(len(panels) / column_count)
    column_pitch = (settings.FIGURE_WIDTH - GAP) / column_count
    width = column_pitch - GAP
    figure = create_figure(settings.FIGURE_WIDTH, row_count * ROW_PITCH + 0.3)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, figure.get_figwidth()), ylim=(0, figure.get_figheight()))
    axes.set_axis_off()
    outer_polygons = []
    inner_polygons = []
    medians = []
    frames = []
    measurements = []
    for index, panel in enumerate(panels):
        row, column = divmod(index, column_count)
        left = GAP + column * column_pitch
        bottom = 0.05 + (row_count - 1 - row) * ROW_PITCH
        values = _stack_values(panel)
        x = left + width * _normalize(panel.positions)
        measured, lower, median, upper, *outer_bounds = bottom + PLOT_HEIGHT * _normalize(values)
        if outer_bounds:
            outer_polygons.append(_build_polygon(x, *outer_bounds))
        inner_polygons.append(_build_polygon(x, lower, upper))
        medians.append(np.column_stack([x, median]))
        measurements.append(np.column_stack([x, measured]))
        frames.append([(left, bottom + PLOT_HEIGHT), (left, bottom), (left + width, bottom)])
        text, font_size = fit_text(_describe_panel(panel, values), width, 4, settings.MIN_FONT_SIZE)
        axes.text(left, bottom + PLOT_HEIGHT + 0.02, text, size=font_size, va="bottom")

    legend: LegendEntries = {}
    for label, polygons, color in (
        ("with errors, 95 %", outer_polygons, PALE_BLUE),
        (f"{band_label}, 95 %", inner_polygons, SKY_BLUE),
    ):
        if polygons:
            legend[label] = axes.add_collection(PolyCollection(polygons, color=color, linewidth=0), autolim=False)
    legend["median"] = axes.add_collection(LineCollection(medians, color=BLUE, linewidth=0.6), autolim=False)
    axes.add_collection(LineCollection(frames, color=GRAY, linewidth=0.4), autolim=False)
    x, measured = np.vstack(measurements).T
    if np.isfinite(measured).any():
        legend["measured"] = draw_markers(axes, x, measured, "o", "black", 1.2)
    add_legend(figure, legend)
    return figure


def _stack_values(panel: Panel) -> np.ndarray:
    """Return `(4 or 6, cells)`: the measurements, the model's three quantiles, and any limits with errors."""
    bands = panel.bands
    tables = [bands.measured, *bands.model_bands]
    if bands.measurement_bands is not None:
        tables += [bands.measurement_bands[0], bands.measurement_bands[2]]
    return np.array([table.flat[panel.cells] for table in tables])


def _normalize(values: np.ndarray) -> np.ndarray:
    return (values - np.nanmin(values)) / (np.nanmax(values) - np.nanmin(values) or 1)


def _build_polygon(x: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    vertices = np.column_stack([np.append(x, x[::-1]), np.append(lower, upper[::-1])])
    return vertices[np.isfinite(vertices[:, 1])]


def _describe_panel(panel: Panel, values: np.ndarray) -> str:
    y_range = append_unit(f"{np.nanmin(values):.4g} to {np.nanmax(values):.4g}", panel.y_label.unit)
    x_range = append_unit(f"{panel.positions.min():.4g} to {panel.positions.max():.4g}", panel.x_label.unit)
    return "\n".join([panel.title, panel.y_label.name, y_range, f"{panel.x_label.name} {x_range}"])
