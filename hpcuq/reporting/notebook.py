"""What a result shows in Jupyter: its table and verdict, and the report's figures as methods.

Matplotlib is imported only when a figure is requested.
"""

from __future__ import annotations  # so that `inspect.signature` works without importing Matplotlib

from collections.abc import Callable, Collection, Iterable
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from hpcuq.errors import InputError, suggest_name
from hpcuq.records.posterior import PosteriorRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from hpcuq.analysis.marginals import Marginal
    from hpcuq.reporting.residuals import DatasetFit
    from hpcuq.reporting.tables import Table

type Names = str | Iterable[str] | None  # None selects all


class PosteriorDisplay:
    """A mixin. Each `plot_*` method returns a Matplotlib figure, which Jupyter shows and `savefig` writes."""

    def _get_record(self) -> PosteriorRecord:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        from hpcuq.reporting.labels import build_variable_labels
        from hpcuq.reporting.result_tables import build_summary_table
        from hpcuq.reporting.verdict_parts import list_verdict_parts

        record = self._get_record()
        findings = record.findings
        elements = [f"<h4>{escape(record.title)}</h4>"] if record.title else []
        elements.append(
            format_html_table(build_summary_table(findings).add_label_columns(build_variable_labels(record)))
        )
        for heading, messages in [
            *list_verdict_parts(findings),
            ("Notes", findings.notes),
            ("Advice", findings.advice),
        ]:
            if messages:
                items = "".join(f"<li>{escape(message)}</li>" for message in messages)
                elements.append(f"<p><strong>{heading}</strong></p><ul>{items}</ul>")
        # With these classes, a `$` in a name is not typeset as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(elements)}</div>'

    def plot_posterior(self, variables: Names = None) -> Figure:
        """Plot each variable's posterior density with its prior."""
        from hpcuq.reporting.figures.marginals import plot_prior_and_posterior

        return _plot_in_style(plot_prior_and_posterior, self._load_marginals(variables))

    def plot_pairs(self, variables: Names = None) -> Figure:
        """Plot the joint density of each pair of variables; by default, of the seven most correlated."""
        from hpcuq.reporting.figures.pairs import plot_pairs, select_most_correlated

        if variables is None:
            findings = self._get_record().findings
            names = list(findings.summary)
            variables = [names[index] for index in select_most_correlated(np.array(findings.correlations, float))]
        return _plot_in_style(plot_pairs, self._load_marginals(variables))

    def plot_chains(self, variables: Names = None) -> Figure:
        """Plot the traces of a few chains, and the autocorrelation."""
        from hpcuq.reporting.figures.chains import plot_chains

        return _plot_in_style(plot_chains, self._load_marginals(variables))

    def plot_parity(self, dataset: Names = None) -> Figure:
        """Plot calculated against measured values."""
        from hpcuq.reporting.figures.predictions import plot_parity

        return _plot_in_style(plot_parity, self._compute_fits(dataset))

    def plot_predictions(self, output: Names = None, experiment: Names = None, dataset: Names = None) -> Figure:
        """Plot the predictions with their 95 % bands and the measurements. Each argument selects by name."""
        from hpcuq.reporting.figures.predictions import plot_prediction_bands
        from hpcuq.reporting.figures.settings import MAX_FULL_SIZE_PANELS
        from hpcuq.reporting.panels import split_into_panels
        from hpcuq.reporting.residuals import annotate_held_out

        fits = self._compute_fits(dataset)
        outputs = _select_names("output", output, [name for fit in fits for name in fit.bands.outputs])
        experiment_names = [name for fit in fits for name in fit.bands.row_experiments]
        experiments = _select_names("experiment", experiment, experiment_names)
        panels = []
        for fit in fits:
            panels += split_into_panels(annotate_held_out(fit.bands.mask_others(outputs, experiments), fit.is_held_out))
        if not 0 < len(panels) <= MAX_FULL_SIZE_PANELS:
            raise InputError(
                f"The selection has {len(panels):,} panels, and a figure takes 1 to {MAX_FULL_SIZE_PANELS}. "
                "Change `output`, `experiment` or `dataset`; `hpcuq report` draws them all."
            )
        return _plot_in_style(plot_prediction_bands, panels)

    def plot_residuals(self, dataset: Names = None) -> Figure:
        """Plot the residuals against each condition that varies, with the outliers marked."""
        from hpcuq.reporting.figures.residuals import plot_residuals
        from hpcuq.reporting.panels import split_by_condition, split_by_output
        from hpcuq.reporting.residuals import annotate_held_out

        fits = self._compute_fits(dataset)
        panels = []
        for fit in fits:
            bands = annotate_held_out(fit.bands, fit.is_held_out)
            panels += split_by_condition(bands, fit.conditions) or split_by_output(bands)
        return _plot_in_style(plot_residuals, fits, panels)

    def plot_surrogate_check(self) -> Figure:
        """Plot the surrogate against the model, at the posterior draws of its check."""
        from hpcuq.reporting.figures.run_diagnostics import plot_surrogate_check

        if not self._get_record().surrogate_check:
            raise InputError("This result has no points at which a surrogate was checked.")
        return _plot_in_style(plot_surrogate_check, self._get_record())

    def plot_failed_runs(self) -> Figure:
        """Plot the points at which runs failed, if any, with the posterior."""
        from hpcuq.reporting.figures.run_diagnostics import plot_failed_runs

        return _plot_in_style(plot_failed_runs, self._get_record())

    def plot_rank_usage(self) -> Figure:
        """Plot the number of ranks that ran the model, over time."""
        from hpcuq.reporting.figures.run_diagnostics import plot_rank_usage

        if not self._get_record().rank_usage:
            raise InputError("This result has no runs with a start time.")
        return _plot_in_style(plot_rank_usage, self._get_record().rank_usage)

    def _load_marginals(self, variables: Names) -> list[Marginal]:
        from hpcuq.reporting.figures.marginals import load_marginals

        record = self._get_record()
        return load_marginals(record, _select_names("variable", variables, record.findings.summary), with_fit=False)

    def _compute_fits(self, dataset: Names) -> list[DatasetFit]:
        from hpcuq.reporting.residuals import compute_dataset_fits

        fits = {fit.bands.dataset: fit for fit in compute_dataset_fits(self._get_record())}
        return [fits[name] for name in _select_names("dataset", dataset, fits)]


def format_html_table(table: Table) -> str:
    table = table.arrange_for_display()
    header = "".join(f"<th>{escape(heading)}</th>" for heading in table.header)
    rows = ["".join(f"<td>{escape(cell)}</td>" for cell in row) for row in table.format_rows()]
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table class="tex2jax_ignore mathjax_ignore"><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>'


def _plot_in_style[**Arguments](
    plot: Callable[Arguments, Figure], *arguments: Arguments.args, **keywords: Arguments.kwargs
) -> Figure:
    from hpcuq.reporting.figures.style import use_style

    with use_style():
        return plot(*arguments, **keywords)


def _select_names(kind: str, names: Names, candidates: Collection[str]) -> list[str]:
    """Raise `InputError` unless `names` is None or has at least one name, all of them among `candidates`."""
    candidates = dict.fromkeys(candidates)
    if names is None:
        return list(candidates)
    # An experiment's id may be given as a number.
    selected = list(map(str, names)) if isinstance(names, Iterable) and not isinstance(names, str) else [str(names)]
    for name in selected or [""]:
        if not name or name not in candidates:
            raise InputError(f"The result has no {kind} {name!r}. {suggest_name(name, filter(None, candidates))}")
    return selected
