"""Marginal posteriors beside priors, variants and fitted distributions (the paper's Figures 9 and 10)."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import cycle
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hpcuq.analysis.marginals import Marginal
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.reporting.figures import settings
from hpcuq.reporting.figures.layout import (
    LegendEntries,
    add_legend,
    create_panel_grid,
    estimate_label_margin,
    set_axis_label,
    set_named_ticks,
)
from hpcuq.reporting.figures.settings import PRIOR_SMOOTHING_BIN_COUNT
from hpcuq.reporting.figures.style import BLUE, GRAY, LINE_STYLES, PALE_BLUE, RED, SERIES_COLORS, SKY_BLUE
from hpcuq.reporting.labels import Label, build_variable_labels


def load_marginals(record: PosteriorRecord, names: Iterable[str], with_fit: bool = True) -> list[Marginal]:
    """Return the marginals of these variables, with their units and descriptions."""
    labels = build_variable_labels(record)
    marginals = [Marginal.from_posterior(record, name, with_fit) for name in names]
    return [replace(own, unit=labels[own.name].unit, description=labels[own.name].description) for own in marginals]


def get_marginal_label(marginal: Marginal) -> Label:
    name = f"log₁₀ {marginal.name}" if marginal.is_log10 else marginal.name
    return Label(name, marginal.unit, marginal.description)


def count_label_lines(marginals: list[Marginal]) -> int:
    """Return the lines to reserve for each axis label: one for the name, and two for a description or a long name."""
    is_long = [
        len(get_marginal_label(marginal).name_with_unit) > settings.MAX_SHORT_LABEL_LENGTH for marginal in marginals
    ]
    return 3 if any(is_long) or any(marginal.description for marginal in marginals) else 1


def plot_prior_and_posterior(marginals: list[Marginal]) -> Figure:
    """Plot each variable's prior and posterior densities, both scaled to a maximum of 1."""
    marginals = [marginal.rescale_for_prior() for marginal in marginals]
    figure, panel_axes = _create_marginal_panels(marginals, "relative density")
    legend: LegendEntries = {}
    for axes, marginal in zip(panel_axes, marginals):
        density = marginal.estimate_density()
        (legend["prior"],) = axes.plot(*_compute_prior_curve(marginal), "--", color=GRAY)
        legend["posterior"] = draw_filled_density(axes, marginal.bin_centres, density / density.max())
        axes.set(ylim=(0, 1.08), yticks=[])
    add_legend(figure, legend)
    return figure


def plot_fitted_densities(marginals: list[Marginal]) -> Figure:
    """Plot each variable's fitted density over a histogram of its draws. Every marginal must have a fit."""
    figure, panel_axes = _create_marginal_panels(marginals, "density", left_margin=0.6)
    legend: LegendEntries = {}
    for axes, marginal in zip(panel_axes, marginals):
        assert marginal.fit is not None
        edges = marginal.bin_edges
        bar_edges = edges[:: settings.BINS_PER_HISTOGRAM_BAR]
        bar_fractions = marginal.bin_fractions[1:-1].reshape(-1, settings.BINS_PER_HISTOGRAM_BAR).sum(axis=1)
        fitted_density = np.diff(marginal.fit.distribution.cdf(marginal.from_display(edges))) / np.diff(edges)
        legend["draws"] = axes.stairs(bar_fractions / np.diff(bar_edges), bar_edges, fill=True, color=SKY_BLUE)
        (legend["fitted distribution"],) = axes.plot(marginal.bin_centres, fitted_density, color="black")
        axes.set(title=marginal.fit.family, ylim=(0, None))
    add_legend(figure, legend)
    return figure


def plot_fitted_cdfs(marginals: list[Marginal]) -> Figure:
    """Plot each variable's empirical and fitted CDFs. Every marginal must have a fit."""
    figure, panel_axes = _create_marginal_panels(marginals, "CDF", left_margin=0.45)
    legend: LegendEntries = {}
    for axes, marginal in zip(panel_axes, marginals):
        fit = marginal.fit
        assert fit is not None
        edges = marginal.bin_edges
        empirical_cdf = marginal.bin_fractions.cumsum()[:-1]
        fitted_cdf = fit.distribution.cdf(marginal.from_display(edges))
        (legend["draws"],) = axes.plot(edges, empirical_cdf, color=SKY_BLUE, linewidth=2.6)
        (legend["fitted distribution"],) = axes.plot(edges, fitted_cdf, "--", color="black", linewidth=1)
        axes.set(title=f"{fit.family}, gap {fit.max_cdf_error:.3f}", ylim=(-0.02, 1.02), yticks=[0, 1])
    add_legend(figure, legend)
    return figure


def plot_variant_densities(marginals: list[Marginal], variant_marginals: dict[str, dict[str, Marginal]]) -> Figure:
    """Plot one panel per marginal, with a curve per variant. `variant_marginals` is keyed by variant, then variable."""
    legend_columns = 4
    legend_rows = ceil(len(variant_marginals) / legend_columns)
    figure, panel_axes = _create_marginal_panels(marginals, "density", legend_rows=legend_rows)
    legend: LegendEntries = {}
    for axes, marginal in zip(panel_axes, marginals):
        for variant_name, color, line_style in zip(variant_marginals, cycle(SERIES_COLORS), cycle(LINE_STYLES)):
            variant_marginal = variant_marginals[variant_name].get(marginal.name)
            if variant_marginal is not None:
                density = variant_marginal.estimate_density()
                (line,) = axes.plot(variant_marginal.bin_centres, density, color=color, linestyle=line_style)
                legend[variant_name] = line
        axes.set(ylim=(0, None), yticks=[])
    add_legend(figure, legend, legend_columns)
    return figure


def plot_experiment_parameters(
    experiments: list[str],
    experiment_bands: dict[str, np.ndarray],
    population_bands: dict[str, np.ndarray],
    labels: dict[str, Label],
) -> Figure:
    """Plot the per-experiment values of each parameter that has a spread.

    Args:
        experiments: The experiments' names.
        experiment_bands: Per parameter, the `(3, experiments)` 2.5, 50 and 97.5 % quantiles of its values.
        population_bands: Per parameter, the `(3,)` quantiles of its population centre.
    """
    show_names = len(experiments) <= settings.MAX_NAMED_TICKS
    bottom_margin = estimate_label_margin(experiments) + 0.05 if show_names else settings.AXIS_LABEL_MARGIN
    figure, panel_axes = create_panel_grid(
        len(experiment_bands), max_columns=2, left_margin=0.9, bottom_margin=bottom_margin
    )
    experiment_numbers = np.arange(1, len(experiments) + 1)
    legend: LegendEntries = {}
    for axes, (name, (lower, median, upper)) in zip(panel_axes, experiment_bands.items()):
        population_lower, _, population_upper = population_bands[name]
        axes.vlines(experiment_numbers, lower, upper, color=RED, linewidth=0.9)
        legend["population centre, 95 %"] = axes.axhspan(population_lower, population_upper, color=PALE_BLUE, zorder=0)
        (legend["own value: median and 95 %"],) = axes.plot(experiment_numbers, median, "o", color=RED)
        set_axis_label(axes, "y", labels[name].format_text(), max_lines=3)
        axes.set_xlabel("" if show_names else "experiment number")
        if show_names:
            set_named_ticks(axes, "x", experiments, experiment_numbers)
    add_legend(figure, legend)
    return figure


def draw_filled_density(axes: Axes, positions: np.ndarray, density: np.ndarray) -> Line2D:
    axes.fill_between(positions, density, color=PALE_BLUE, linewidth=0)
    return axes.plot(positions, density, color=BLUE)[0]


def _compute_prior_curve(marginal: Marginal) -> tuple[np.ndarray, np.ndarray]:
    """Return positions and the prior's relative density there, over the range of both prior and posterior."""
    from scipy.ndimage import gaussian_filter1d

    prior = marginal.prior
    lower, upper = marginal.to_display(prior.from_coordinate(prior.grid_bounds))
    edges = np.linspace(min(lower, marginal.bin_edges[0]), max(upper, marginal.bin_edges[-1]), 201)
    if marginal.prior_draws is None:
        bin_masses = np.diff(prior.cdf(marginal.from_display(edges)))
    else:
        counts = np.histogram(marginal.to_display(marginal.prior_draws), edges)[0]
        bin_masses = gaussian_filter1d(counts.astype(float), PRIOR_SMOOTHING_BIN_COUNT)
    # The curve drops to zero at a bound of the prior. At any other end, NaN leaves it open.
    is_at_bound = np.isclose(edges[[0, -1]], marginal.to_display(np.array(prior.bounds)), atol=0)
    end_densities = np.where(is_at_bound, 0, np.nan)
    positions = np.concatenate([edges[:1], (edges[1:] + edges[:-1]) / 2, edges[-1:]])
    density = np.concatenate([end_densities[:1], bin_masses / bin_masses.max(), end_densities[1:]])
    return positions, density


def _create_marginal_panels(
    marginals: list[Marginal], y_label: str, left_margin: float = 0.3, legend_rows: int = 1
) -> tuple[Figure, list[Axes]]:
    is_compact = len(marginals) > 9
    line_count = count_label_lines(marginals)
    figure, panel_axes = create_panel_grid(
        len(marginals),
        max_columns=4 if is_compact else 3,
        panel_height=0.9 if is_compact else 1.25,
        left_margin=left_margin,
        bottom_margin=0.42 + line_count * settings.LINE_HEIGHT,
        legend_rows=legend_rows,
    )
    for axes, marginal in zip(panel_axes, marginals):
        is_first_column = axes.bbox.x0 == panel_axes[0].bbox.x0
        set_axis_label(axes, "x", get_marginal_label(marginal).format_text(), line_count)
        axes.set_ylabel(y_label if is_first_column else "")
        axes.yaxis.set_label_coords((0.25 - left_margin) * settings.DPI / axes.bbox.width, 0.5)
        axes.xaxis.set_label_coords(0.5, -0.32 * settings.DPI / axes.bbox.height)
    return figure, panel_axes
