"""The report's sections, in order."""

from datetime import UTC, datetime
from pathlib import Path

from hpcuq.reporting.assumptions.table import build_assumptions_table
from hpcuq.reporting.figures.marginals import load_marginals
from hpcuq.reporting.figures.style import use_style
from hpcuq.reporting.html.cost import add_cost_section
from hpcuq.reporting.html.evidence import add_evidence_section
from hpcuq.reporting.html.page import ReportPage
from hpcuq.reporting.html.posterior import add_chains_section, add_fitted_distributions_section, add_posterior_section
from hpcuq.reporting.html.predictions import add_cross_validation_section, add_model_fit_section
from hpcuq.reporting.html.propagation import add_propagation_section
from hpcuq.reporting.html.provenance import add_provenance_section
from hpcuq.reporting.html.results import StoredResults
from hpcuq.reporting.html.run_diagnostics import add_run_diagnostics_section
from hpcuq.reporting.html.sensitivity import add_sensitivity_section
from hpcuq.reporting.html.surrogate import add_surrogate_section
from hpcuq.reporting.html.variants import add_variants_section
from hpcuq.reporting.html.verdict import add_verdict_section
from hpcuq.reporting.labels import Label, build_variable_labels, get_parameter_labels

DATE_FORMAT = "%Y-%m-%d at %H:%M UTC"


def render_report(results: StoredResults, directory: Path) -> Path:
    """Write `report.html`, `figures/` and `tables/` into `directory`, and return the path of the page."""
    page = ReportPage(directory)
    with use_style():
        _add_sections(page, results)
    titles = [provenance.get("study", {}).get("title") for provenance in results.provenances.values()]
    return page.write_html(next(filter(None, titles), directory.resolve().name), _describe_dates(results))


def _describe_dates(results: StoredResults) -> str:
    text = f"Report written on {datetime.now(UTC):{DATE_FORMAT}}."
    if results.primary_variant and results.primary_variant.record.created_at:
        created_at = datetime.fromisoformat(results.primary_variant.record.created_at)
        return f"Calibrated on {created_at:{DATE_FORMAT}}. {text}"
    return text


def _collect_labels(results: StoredResults) -> dict[str, Label]:
    """A sensitivity analysis may have other parameters than the posterior, whose labels take precedence."""
    labels: dict[str, Label] = {}
    for provenance in results.provenances.values():
        labels |= get_parameter_labels(provenance.get("study", {}))
    return labels | build_variable_labels(results.primary_variant.record) if results.primary_variant else labels


def _add_sections(page: ReportPage, results: StoredResults) -> None:
    primary = results.primary_variant
    labels = _collect_labels(results)
    add_verdict_section(page, results, labels)
    if primary:
        page.start_section("Assumptions")
        page.add_table(build_assumptions_table(primary.record), in_full=True)
        marginals = load_marginals(primary.record, primary.findings.summary)
        add_posterior_section(page, primary.record, marginals, labels)
        add_model_fit_section(page, primary.record, results.screening)
        add_cross_validation_section(page, primary.findings.left_out)
        add_run_diagnostics_section(page, primary.record)
        add_variants_section(page, results.variants, marginals)
        add_evidence_section(page, results.variants)
        add_fitted_distributions_section(page, marginals, labels)
    for file_stem, propagation in results.propagations.items():
        add_propagation_section(page, file_stem, propagation, primary.findings if primary else None)
    add_sensitivity_section(page, results.screening, results.sobol, labels)
    if primary:
        add_chains_section(page, primary.findings, marginals)
        add_surrogate_section(page, primary)
        add_cost_section(page, primary.findings)
    add_provenance_section(page, results.provenances)
