"""Standardized residuals, with the outliers marked."""

from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from hpcuq.reporting.figures import settings
from hpcuq.reporting.figures.layout import LegendEntries, add_legend, draw_markers, get_marker_size, set_title
from hpcuq.reporting.figures.panel_grid import create_data_panels
from hpcuq.reporting.figures.style import BLUE, GRAY, PALE_BLUE, SERIES_STYLES
from hpcuq.reporting.panels import Panel
from hpcuq.reporting.residuals import OUTLIER_RESIDUAL, DatasetFit


def plot_residuals(fits: list[DatasetFit], panels: list[Panel]) -> Figure:
    """Plot each panel's residuals. `fits` has the fit of every dataset that `panels` belong to."""
    fits_by_dataset = {fit.bands.dataset: fit for fit in fits}
    series_names = dict.fromkeys(name for panel in panels if panel.series is not None for name in panel.series.tolist())
    series_names.pop("", None)
    styles = dict(zip(series_names, SERIES_STYLES)) if 1 < len(series_names) <= len(SERIES_STYLES) else {}
    legend_rows = ceil((len(styles) + 3) / settings.LEGEND_COLUMN_COUNT)
    figure, panel_axes = create_data_panels(panels, legend_rows)
    series_legend: LegendEntries = {}
    legend: LegendEntries = {}
    for axes, panel in zip(panel_axes, panels):
        fit = fits_by_dataset[panel.bands.dataset]
        residuals = fit.residuals.flat[panel.cells]
        marker_size = get_marker_size(np.isfinite(residuals).sum())
        legend["within 2 sd"] = axes.axhspan(-2, 2, color=PALE_BLUE, linewidth=0)
        axes.axhline(0, color=GRAY, linewidth=0.6)
        if styles and panel.series is not None:
            for name in styles.keys() & panel.series.tolist():
                is_selected = panel.series == name
                positions = panel.positions[is_selected]
                series_legend[name] = draw_markers(axes, positions, residuals[is_selected], *styles[name], marker_size)
        else:
            draw_markers(axes, panel.positions, residuals, "o", BLUE, marker_size)
        mean_positions, means = _average_replicates(panel, residuals)
        if len(means):
            (legend["mean"],) = axes.plot(mean_positions, means, "_", color="black", markersize=9, markeredgewidth=1.2)
        is_outlier = fit.is_outlier.flat[panel.cells]
        if is_outlier.any():
            markers = draw_markers(
                axes, panel.positions[is_outlier], residuals[is_outlier], "o", "black", marker_size + 4
            )
            markers.set(markerfacecolor="none", markeredgewidth=0.7)
            legend["outlier"] = markers
        title_parts = [panel.bands.dataset if len(fits) > 1 else "", panel.title, panel.y_label.name]
        set_title(axes, ", ".join(part for part in title_parts if part not in ("", "value")))
        _scale_residual_axis(axes, residuals[np.isfinite(residuals)])
    add_legend(figure, {name: series_legend[name] for name in styles} | legend)
    return figure


def _average_replicates(panel: Panel, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions at which many markers hide each other, and the mean residual at each."""
    positions = panel.positions.round() if panel.tick_labels else panel.positions
    is_finite = np.isfinite(residuals) & np.isfinite(positions)
    positions, indices, counts = np.unique(positions[is_finite], return_inverse=True, return_counts=True)
    is_crowded = (counts >= settings.MIN_AVERAGED_RESIDUALS) & (len(positions) <= settings.MAX_NAMED_TICKS)
    means = np.bincount(indices, residuals[is_finite], len(positions)) / counts
    return positions[is_crowded], means[is_crowded]


def _scale_residual_axis(axes: Axes, residuals: np.ndarray) -> None:
    """Use symmetric limits and, if an outlier would flatten the other residuals, logarithmic tails."""
    limit = max(np.abs(residuals).max(initial=0), OUTLIER_RESIDUAL)
    if limit > settings.MAX_LINEAR_RESIDUAL:
        decade_count = np.log10(limit / OUTLIER_RESIDUAL)
        axes.set_yscale("symlog", linthresh=OUTLIER_RESIDUAL, linscale=decade_count)
        outer_tick = 10 ** np.floor(np.log10(limit))
        axes.set_yticks([-outer_tick, -2, 0, 2, outer_tick])
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}".replace("-", "−")))
        limit *= 10 ** (0.25 * decade_count)
    axes.set(ylim=(-1.15 * limit, 1.15 * limit), ylabel="residual / error sd")
