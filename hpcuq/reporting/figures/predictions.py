"""Predictions compared with measurements (the paper's Figures 3 and 4)."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hpcuq.analysis.bands import PredictionBands
from hpcuq.reporting.figures import settings
from hpcuq.reporting.figures.layout import (
    LegendEntries,
    add_legend,
    create_panel_grid,
    draw_identity_line,
    draw_markers,
    set_axis_label,
    set_title,
)
from hpcuq.reporting.figures.panel_grid import create_data_panels
from hpcuq.reporting.figures.style import BLUE, ORANGE, PALE_BLUE, RED, SKY_BLUE
from hpcuq.reporting.labels import Label
from hpcuq.reporting.panels import MIN_CURVE_POINTS, Panel
from hpcuq.reporting.residuals import DatasetFit


def plot_parity(fits: list[DatasetFit], nominal_outputs: np.ndarray | None = None) -> Figure:
    """Plot calculated against measured values, in one panel per dataset and output.

    Args:
        nominal_outputs: `(cells,)` outputs of the joined table at the nominal point; NaN where unknown.
    """
    panels = [(fit, label, cells) for fit in fits for label, cells in _group_measured_cells(fit.bands).items()]
    figure, panel_axes = create_panel_grid(
        len(panels), max_columns=2 if len(panels) == 4 else 3, panel_height=1.7 if len(panels) <= 9 else 1.35
    )
    legend: LegendEntries = {}
    for axes, (fit, label, cells) in zip(panel_axes, panels):
        measured = fit.bands.measured.flat[cells]
        lower, median, upper = (table.flat[cells] for table in fit.bands.model_bands)
        if len(cells) <= settings.MAX_PARITY_INTERVALS:
            axes.vlines(measured, lower, upper, color=BLUE, linewidth=0.7)
        is_held_out = fit.is_held_out[cells // len(fit.bands.outputs)]
        nominal = np.nan * median if nominal_outputs is None else nominal_outputs[fit.joined_cells.flat[cells]]
        for series_name, calculated, marker, color in (
            ("nominal values", nominal, "x", ORANGE),
            ("calibrated", np.where(is_held_out, np.nan, median), "o", BLUE),
            ("calibrated, not fitted", np.where(is_held_out, median, np.nan), "^", RED),
        ):
            if np.isfinite(calculated).any():
                legend[series_name] = draw_markers(axes, measured, calculated, marker, color)
        draw_identity_line(axes)
        set_axis_label(axes, "x", Label("measured", label.unit).name_with_unit)
        set_axis_label(axes, "y", Label("calculated", label.unit).name_with_unit)
        set_title(axes, f"{fit.bands.dataset}, {label.name}" if len(fits) > 1 else label.name)
    add_legend(figure, legend)
    return figure


def plot_prediction_bands(panels: list[Panel], band_label: str = "model") -> Figure:
    """Plot the median and 95 % band of the model's outputs, with the measurements and their band if present."""
    figure, panel_axes = create_data_panels(panels, title_prefixes=len({panel.bands.dataset for panel in panels}) > 1)
    legend: LegendEntries = {}
    for axes, panel in zip(panel_axes, panels):
        bands = panel.bands
        if bands.measurement_bands is not None:
            legend["with errors, 95 %"] = _draw_band(axes, panel, bands.measurement_bands, PALE_BLUE)
        legend[f"{band_label}, 95 %"] = _draw_band(axes, panel, bands.model_bands, SKY_BLUE)
        (legend["median"],) = axes.plot(
            panel.positions,
            bands.model_bands[1].flat[panel.cells],
            "-" if panel.is_curve else "_",
            color=BLUE,
            markersize=6,
            linewidth=1,
            zorder=3,
        )
        measured = bands.measured.flat[panel.cells]
        if np.isfinite(measured).any():
            legend["measured"] = draw_markers(axes, panel.positions, measured, "o", "black")
        set_axis_label(axes, "y", panel.y_label.name_with_unit, max_lines=2)
    add_legend(figure, legend)
    return figure


def _group_measured_cells(bands: PredictionBands) -> dict[Label, np.ndarray]:
    """Return the measured cells of each output or, if there are too many outputs, of each unit."""
    cells = np.arange(bands.measured.size).reshape(bands.measured.shape)
    groups: dict[Label, list[np.ndarray]] = {}
    for output, output_cells, is_measured in zip(bands.outputs, cells.T, np.isfinite(bands.measured).T):
        unit = bands.units.get(output, "")
        if len(bands.outputs) > settings.MAX_PARITY_PANELS:
            output = f"all outputs in {unit}" if unit else "outputs without a unit"
        if is_measured.any():
            groups.setdefault(Label(output, unit), []).append(output_cells[is_measured])
    return {label: np.concatenate(parts) for label, parts in groups.items()}


def _draw_band(axes: Axes, panel: Panel, quantiles: np.ndarray, color: str) -> Artist:
    """Draw the outer two of `(3, rows, outputs)` quantiles: a filled band along a curve, or one bar per cell."""
    lower, _, upper = (table.flat[panel.cells] for table in quantiles)
    is_finite = np.isfinite(lower)
    coordinates = (panel.positions[is_finite], lower[is_finite], upper[is_finite])
    rasterized = len(lower) > settings.MAX_VECTOR_MARKERS
    if panel.is_curve and is_finite.sum() >= MIN_CURVE_POINTS:
        return axes.fill_between(*coordinates, color=color, linewidth=0, rasterized=rasterized)
    bar_width = np.clip(0.3 * axes.bbox.width / len(lower), 0.5, 6) if not panel.is_curve else 6
    return axes.vlines(*coordinates, color=color, linewidth=bar_width, rasterized=rasterized, zorder=1)
