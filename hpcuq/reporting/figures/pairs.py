"""The joint posterior: the pair plot (the paper's Figure 8) and the correlation matrix."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from hpcuq.analysis.marginals import Marginal, estimate_joint_density
from hpcuq.reporting.figures import settings
from hpcuq.reporting.figures.heat_map import add_colorbar, draw_heat_map
from hpcuq.reporting.figures.layout import (
    add_axes,
    create_figure,
    estimate_label_margin,
    set_axis_label,
    set_named_ticks,
)
from hpcuq.reporting.figures.marginals import count_label_lines, draw_filled_density, get_marginal_label
from hpcuq.reporting.figures.style import BLUE, PALE_BLUE, SKY_BLUE

# The posterior mass of each highest-density region, outermost first, and its color.
CONTOUR_COLORS = {0.95: PALE_BLUE, 0.8: SKY_BLUE, 0.5: BLUE}


def plot_pairs(marginals: list[Marginal]) -> Figure:
    """Plot marginal densities on the diagonal, and highest-density regions of each pair below it."""
    variable_count = len(marginals)
    line_count = count_label_lines(marginals) + 1  # the panels are narrow
    margin = 0.5 + line_count * settings.LINE_HEIGHT
    pitch = min(1.9, (settings.FIGURE_WIDTH - margin - 0.1) / variable_count) if variable_count > 1 else 2.8
    panel_size = pitch - 0.1
    figure = create_figure(pitch * variable_count + margin + 0.1, pitch * variable_count + margin)
    for row, y_marginal in enumerate(marginals):
        bottom = margin - 0.05 + (variable_count - 1 - row) * pitch
        for column, x_marginal in enumerate(marginals[: row + 1]):
            axes = add_axes(figure, left=margin + column * pitch, bottom=bottom, width=panel_size, height=panel_size)
            if row == column:
                _draw_diagonal(axes, x_marginal, show_y_axis=variable_count == 1)
            else:
                _draw_contours(axes, x_marginal, y_marginal)
                if column == 0:
                    set_axis_label(axes, "y", get_marginal_label(y_marginal).format_text(), line_count)
                else:
                    axes.set_yticks([])
            axes.set_xlim(x_marginal.bin_edges[0], x_marginal.bin_edges[-1])
            if row == variable_count - 1:
                set_axis_label(axes, "x", get_marginal_label(x_marginal).format_text(), line_count)
                axes.tick_params("x", labelrotation=45 if pitch < 1.1 else 0, pad=2)
            else:
                axes.set_xticks([])
            axes.xaxis.set_label_coords(0.5, -0.36 / panel_size)
    if variable_count > 1:
        _add_contour_legend(figure)
    return figure


def select_most_correlated(correlations: np.ndarray) -> list[int]:
    """Return the sorted indices of the variables in the most correlated pairs, as many as a pair plot can show."""
    max_abs_correlations = np.abs(np.nan_to_num(correlations) - np.eye(len(correlations))).max(axis=1)
    ranking = np.argsort(-max_abs_correlations, kind="stable")
    return sorted(ranking[: settings.MAX_PAIR_PLOT_VARIABLES].tolist())


def plot_correlation_matrix(names: list[str], correlations: np.ndarray) -> Figure:
    """Plot the `(variables, variables)` correlations as a heat map."""
    margin = estimate_label_margin(names)
    side_length = max(min(0.45 * len(names), settings.FIGURE_WIDTH - margin - 0.9), 0.11 * len(names))
    figure = create_figure(margin + side_length + 0.9, margin + side_length + 0.15)
    axes = add_axes(figure, left=margin, bottom=margin, width=side_length, height=side_length)
    image = draw_heat_map(axes, correlations, colormap="RdBu_r", min_value=-1)
    add_colorbar(figure, image, bottom=margin, height=side_length, label="correlation")
    set_named_ticks(axes, "x", names)
    set_named_ticks(axes, "y", names)
    return figure


def _draw_diagonal(axes: Axes, marginal: Marginal, show_y_axis: bool) -> None:
    draw_filled_density(axes, marginal.bin_centres, marginal.estimate_density())
    axes.set(ylim=(0, None), yticks=[], ylabel="density" if show_y_axis else "")
    axes.spines["left"].set_visible(show_y_axis)
    axes.yaxis.set_label_coords(-0.03, 0.5)


def _draw_contours(axes: Axes, x_marginal: Marginal, y_marginal: Marginal) -> None:
    density, levels = estimate_joint_density(x_marginal, y_marginal, list(CONTOUR_COLORS))
    # `contourf` needs a level above the maximum, and strictly increasing levels even for stuck chains.
    levels = np.append(levels, 2 * density.max() + 1)
    levels = levels + 1e-9 * np.arange(1, len(levels) + 1)
    axes.contourf(x_marginal.bin_centres, y_marginal.bin_centres, density, levels, colors=list(CONTOUR_COLORS.values()))
    axes.set_ylim(y_marginal.bin_edges[0], y_marginal.bin_edges[-1])


def _add_contour_legend(figure: Figure) -> None:
    masses = sorted(CONTOUR_COLORS)
    patches = [Patch(color=CONTOUR_COLORS[mass]) for mass in masses]
    labels = [f"{100 * mass:.0f} %" for mass in masses]
    figure.legend(patches, labels, title="share of the posterior", loc="upper right")
