"""Trace and autocorrelation plots (the paper's Figure 7)."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hpcuq.analysis.marginals import Marginal
from hpcuq.reporting.figures import settings
from hpcuq.reporting.figures.layout import add_axes, create_figure, set_title
from hpcuq.reporting.figures.marginals import get_marginal_label
from hpcuq.reporting.figures.style import BLUE, GRAY, SERIES_COLORS


def plot_chains(marginals: list[Marginal]) -> Figure:
    """Plot one row per variable: the traces of a few chains, and the autocorrelation of the draws."""
    row_pitch = 0.95
    row_height = 0.68
    figure = create_figure(settings.FIGURE_WIDTH, row_pitch * len(marginals) + 0.5)
    lag_count = max(settings.MIN_LAG_COUNT, 2 * max(map(_find_decorrelation_lag, marginals)))
    for row_from_bottom, marginal in enumerate(reversed(marginals)):
        bottom = 0.45 + row_from_bottom * row_pitch
        trace_axes = add_axes(figure, left=0.65, bottom=bottom, width=4.0, height=row_height)
        autocorrelation_axes = add_axes(figure, left=5.2, bottom=bottom, width=1.65, height=row_height)
        _draw_traces(trace_axes, marginal)
        _draw_autocorrelation(autocorrelation_axes, marginal.autocorrelation[:lag_count])
        if row_from_bottom == 0:
            trace_axes.set_xlabel("draw, after burn-in and thinning")
            autocorrelation_axes.set_xlabel("lag in draws")
        else:
            trace_axes.set_xticks([])
            autocorrelation_axes.set_xticks([])
    return figure


def _find_decorrelation_lag(marginal: Marginal) -> int:
    """Return the first lag with a negligible autocorrelation, or the number of lags if there is none."""
    return int(np.argmax(np.append(marginal.autocorrelation, 0) < settings.NEGLIGIBLE_AUTOCORRELATION))


def _draw_traces(axes: Axes, marginal: Marginal) -> None:
    draw_numbers = np.linspace(1, marginal.chain_length, marginal.trace.shape[1])
    for chain_draws, color in zip(marginal.trace, SERIES_COLORS):
        axes.plot(draw_numbers, chain_draws, color=color, linewidth=0.4)
    axes.set_xlim(0, marginal.chain_length)
    set_title(axes, get_marginal_label(marginal).format_text(": "))


def _draw_autocorrelation(axes: Axes, autocorrelation: np.ndarray) -> None:
    lag_count = len(autocorrelation)
    axes.plot([0, lag_count], [0, 0], color=GRAY, linewidth=0.5)
    axes.plot(autocorrelation, color=BLUE)
    axes.set(xlim=(0, lag_count), ylim=(min(-0.15, autocorrelation.min()), 1.05), yticks=[0, 1])
    axes.set_title("autocorrelation")
