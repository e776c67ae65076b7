"""The sections on the draws: the posterior, the chains and the fitted distributions."""

import numpy as np

from hpcuq.analysis.bands import compute_quantile_bands
from hpcuq.analysis.marginals import Marginal
from hpcuq.analysis.settings import MAX_SUMMARY_DRAWS
from hpcuq.analysis.thinning import thin_evenly
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.records.summary import CalibrationSummary
from hpcuq.reporting.figures.chains import plot_chains
from hpcuq.reporting.figures.marginals import (
    plot_experiment_parameters,
    plot_fitted_cdfs,
    plot_fitted_densities,
    plot_prior_and_posterior,
)
from hpcuq.reporting.figures.pairs import plot_correlation_matrix, plot_pairs, select_most_correlated
from hpcuq.reporting.html import settings
from hpcuq.reporting.html.page import ReportPage
from hpcuq.reporting.html.pagination import add_paginated_figure
from hpcuq.reporting.labels import Label
from hpcuq.reporting.result_tables import FIT_METHOD_DESCRIPTION, build_fits_table, build_summary_table
from hpcuq.reporting.tables import Table
from hpcuq.study.data import ERROR_SUFFIX


def add_posterior_section(
    page: ReportPage, record: PosteriorRecord, marginals: list[Marginal], labels: dict[str, Label]
) -> None:
    page.start_section("Posterior")
    page.add_table(build_summary_table(record.findings).add_label_columns(labels), in_full=True)
    caption = "Prior against posterior, each scaled to its own peak. Where they agree, the data taught little."
    add_paginated_figure(page, "prior_posterior", plot_prior_and_posterior, marginals, caption)
    _add_joint_posterior(page, marginals, np.array(record.findings.correlations, float))
    if record.experiment_parameters:
        _add_experiment_parameters(page, record, labels)
    if record.condition_errors:
        _add_condition_errors(page, record)


def add_chains_section(page: ReportPage, findings: CalibrationSummary, marginals: list[Marginal]) -> None:
    sampler = findings.sampler
    page.start_section("Chains")
    page.add_paragraph(
        f"{sampler['chains']} chains of {sampler['steps']:,} steps of the algorithm {sampler['algorithm']}, with a "
        f"burn-in of {sampler['burn_in']:,} and thinning by {sampler['thin']}, left {marginals[0].chain_length:,} "
        f"draws each. They accepted {100 * sampler['acceptance']:.0f} % of their proposals."
    )
    caption = f"Traces of {len(marginals[0].trace)} chains, which should overlap, and the autocorrelation of the draws."
    add_paginated_figure(page, "chains", plot_chains, marginals, caption, settings.MAX_TRACES_PER_FIGURE)


def add_fitted_distributions_section(page: ReportPage, marginals: list[Marginal], labels: dict[str, Label]) -> None:
    fits = {marginal.name: marginal.fit for marginal in marginals if marginal.fit}
    if not fits:
        return
    page.start_section("Fitted distributions")
    page.add_paragraph(
        f"{FIT_METHOD_DESCRIPTION} With many draws the test rejects a fit that is close enough for most uses; the gap "
        "is the largest error in a probability. Marginals alone lose the correlations: `hpcuq export` keeps them."
    )
    page.add_table(build_fits_table(fits).add_label_columns(labels))
    fitted_marginals = [marginal for marginal in marginals if marginal.fit]
    caption = "Fitted densities over the draws."
    add_paginated_figure(page, "fitted_densities", plot_fitted_densities, fitted_marginals, caption)
    caption = "Empirical and fitted cumulative distributions."
    add_paginated_figure(page, "fitted_cdfs", plot_fitted_cdfs, fitted_marginals, caption)


def _add_joint_posterior(page: ReportPage, marginals: list[Marginal], correlations: np.ndarray) -> None:
    names = [marginal.name for marginal in marginals]
    plotted_marginals = [marginals[index] for index in select_most_correlated(correlations)]
    is_subset = len(plotted_marginals) < len(marginals)
    caption = "Marginal densities and pairwise joint density contours." if len(names) > 1 else "Posterior density."
    if is_subset:
        caption += f" These are the {len(plotted_marginals)} most strongly correlated of the {len(names)} variables."
    page.add_figure("pairs", plot_pairs(plotted_marginals), caption)
    if is_subset:
        caption = "Correlations of all the variables."
        page.add_figure("correlations", plot_correlation_matrix(names, correlations), caption)
    if len(names) > 1:
        rows = [[name, *row] for name, row in zip(names, correlations.round(3).tolist())]
        caption = "Correlation matrix. Correlated variables must be sampled jointly in a forward analysis."
        table = Table("correlations", caption, ["variable", *names], rows)
        page.add_table(table, collapsed=len(names) > settings.MAX_EXPANDED_CORRELATION_VARIABLES)


def _add_experiment_parameters(page: ReportPage, record: PosteriorRecord, labels: dict[str, Label]) -> None:
    experiments = list(dict.fromkeys(record.row_experiments))
    experiment_bands = {name: compute_quantile_bands(draws) for name, draws in record.experiment_parameters.items()}
    population_bands = {
        name: compute_quantile_bands(thin_evenly(record.posterior[name].ravel(), MAX_SUMMARY_DRAWS))
        for name in experiment_bands
    }
    caption = "Each experiment's own value of the parameters that have a spread."
    figure = plot_experiment_parameters(experiments, experiment_bands, population_bands, labels)
    page.add_figure("experiment_parameters", figure, caption)
    rows = [
        [name, experiment, *quantiles]
        for name, bands in experiment_bands.items()
        for experiment, quantiles in zip(experiments, bands.T.tolist())
    ]
    header = ["parameter", "experiment", "2.5 %", "50 %", "97.5 %"]
    page.add_table(Table("experiment_parameters", caption, header, rows).add_label_columns(labels), collapsed=True)


def _add_condition_errors(page: ReportPage, record: PosteriorRecord) -> None:
    experiments = list(dict.fromkeys(record.row_experiments))
    rows = [
        [experiment, name, *band]
        for name, draws in record.condition_errors.items()
        for experiment, band in zip(experiments, compute_quantile_bands(draws).T.tolist())
        if np.isfinite(band).all()
    ]
    caption = "The errors of each experiment's conditions, true minus recorded: medians and 95 % intervals."
    header = ["experiment", "error", "lower", "median", "upper"]
    # A relative error keeps its suffix, and so has no unit.
    units = [record.units.get(str(name).removesuffix(ERROR_SUFFIX), "") for _, name, *_ in rows]
    table = Table("condition_errors", caption, header, rows).add_text_column("unit", units, after=1)
    page.add_table(table, collapsed=True)
