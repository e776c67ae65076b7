"""Heat maps of quantities that are at most 1: correlations and Sobol' indices."""

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from hpcuq.reporting.figures import settings
from hpcuq.reporting.figures.layout import add_axes
from hpcuq.reporting.figures.style import MISSING_VALUE_COLOR


def draw_heat_map(axes: Axes, values: np.ndarray, *, colormap: str, min_value: float, nan_label: str = "") -> AxesImage:
    """Draw `(rows, columns)` values on a scale from `min_value` to 1, and print them in the cells if they fit."""
    palette = matplotlib.colormaps[colormap].with_extremes(bad=MISSING_VALUE_COLOR)
    image = axes.imshow(values, palette, vmin=min_value, vmax=1, aspect="auto", interpolation="none")
    cell_width = axes.bbox.width / settings.DPI / values.shape[1]
    if cell_width > 0.3 and values.size <= settings.MAX_ANNOTATED_CELLS:
        _annotate_cells(axes, values, nan_label if cell_width > 0.48 else "–")
    axes.spines[:].set_visible(True)
    return image


def add_colorbar(figure: Figure, image: AxesImage, *, bottom: float, height: float, label: str) -> None:
    """Add a colorbar in the rightmost 0.75 inch of the figure."""
    axes = add_axes(figure, left=figure.get_figwidth() - 0.72, bottom=bottom, width=0.1, height=height)
    min_value, max_value = image.get_clim()
    figure.colorbar(image, cax=axes, ticks=np.linspace(min_value, max_value, 3)).set_label(label)
    axes.yaxis.set_label_coords(5.6, 0.5)


def _annotate_cells(axes: Axes, values: np.ndarray, nan_label: str) -> None:
    for (row, column), value in np.ndenumerate(values):
        # Adding 0.0 converts a negative zero to zero.
        text = nan_label if np.isnan(value) else f"{round(value, 2) + 0.0:.2f}"
        color = "white" if abs(value) > 0.6 else "black"
        axes.text(column, row, text.replace("-", "−"), ha="center", va="center", size=6.5, color=color)
