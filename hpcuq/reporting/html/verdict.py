"""The opening section: whether the results can be trusted, what the data determined, and what to do next."""

import numpy as np

from hpcuq.analysis.population import get_spread_parameters
from hpcuq.records.diagnostics import get_messages
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.records.summary import VariableSummary
from hpcuq.reporting.html import settings
from hpcuq.reporting.html.page import ReportPage
from hpcuq.reporting.html.propagation import is_propagation_stale
from hpcuq.reporting.html.results import StoredResults
from hpcuq.reporting.labels import Label, append_unit
from hpcuq.reporting.verdict_parts import list_verdict_parts
from hpcuq.study.priors import Prior

DEFAULT_ADVICE = (
    "Run a forward analysis with `hpcuq propagate`, or hand the posterior to other tools with `hpcuq export`."
)


def get_headline(results: StoredResults) -> str:
    """Return the one-sentence verdict that opens the page."""
    if results.primary_variant is None:
        return "This directory contains no posterior."
    if results.primary_variant.findings.trustworthy:
        return "The posterior passed its checks."
    return "Do not trust this posterior yet."


def add_verdict_section(page: ReportPage, results: StoredResults, labels: dict[str, Label]) -> None:
    page.start_section("Verdict")
    if results.primary_variant is None:
        _add_verdict_without_posterior(page, results)
        return
    findings = results.primary_variant.findings
    page.add_banner(get_headline(results), is_success=findings.trustworthy)
    for part in list_verdict_parts(findings):
        page.add_list(part.messages, part.heading)
    page.add_list(_describe_other_results(page, results), "Other results")
    intervals = _describe_credible_intervals(results.primary_variant.record, labels)
    conclusions = [*intervals, *findings.notes]
    if not findings.trustworthy:
        conclusions.insert(0, "Until the checks pass, all of this is provisional.")
    page.add_list(conclusions, "What did the data teach?")
    page.add_list(findings.advice or [DEFAULT_ADVICE], "What next?")


def _add_verdict_without_posterior(page: ReportPage, results: StoredResults) -> None:
    candidates = {"screen": results.screening, "sobol": results.sobol} | results.propagations
    analyses = {name: result for name, result in candidates.items() if result is not None}
    page.add_banner(get_headline(results), is_success=all(result.trustworthy for result in analyses.values()))
    for name, result in analyses.items():
        page.add_list(get_messages(result.diagnostics), name)


def _describe_other_results(page: ReportPage, results: StoredResults) -> list[str]:
    """Name the primary variant, and warn of untrustworthy variants and forward analyses."""
    primary, *other_variants = results.variants
    messages = []
    if other_variants or primary.directory != page.directory:
        messages.append(
            f"This page shows the variant {primary.name} in full. For another, run `hpcuq report` on its directory."
        )
    untrustworthy_names = [variant.name for variant in other_variants if not variant.findings.trustworthy]
    if untrustworthy_names:
        messages.append(f"Variants that are not trustworthy: {', '.join(untrustworthy_names)}.")
    if any(
        not propagation.trustworthy or is_propagation_stale(propagation, primary.findings)
        for propagation in results.propagations.values()
    ):
        messages.append("A forward analysis below cannot be relied on; its section says why.")
    return messages


def _describe_credible_intervals(record: PosteriorRecord, labels: dict[str, Label]) -> list[str]:
    """State the 90 % intervals of the parameters whose posteriors are narrowest relative to their priors."""
    findings = record.findings
    spread_parameters = get_spread_parameters(findings)
    descriptions = []
    for name in findings.parameters:
        summary = findings.summary[name]
        prior = Prior.from_record(findings.priors[name])
        width_ratio = _compute_width_ratio(summary, prior, record.get_joint_prior_draws(name))
        message = _describe_interval(labels[name], summary, width_ratio, name in spread_parameters)
        descriptions.append((width_ratio, message))
    messages = [message for _, message in sorted(descriptions)[: settings.MAX_DESCRIBED_PARAMETERS]]
    omitted_count = len(descriptions) - len(messages)
    if omitted_count:
        messages.append(f"The other {omitted_count} parameters were narrowed less; Table 2 has them all.")
    return messages


def _compute_width_ratio(summary: VariableSummary, prior: Prior, prior_draws: np.ndarray | None) -> float:
    """Return the width of the posterior's central 90 % interval over the prior's, in the prior's coordinate."""
    posterior_width = np.ptp(prior.to_coordinate([summary["q05"], summary["q95"]]))
    interval = prior.quantile([0.05, 0.95]) if prior_draws is None else np.quantile(prior_draws, [0.05, 0.95])
    prior_width = np.ptp(prior.to_coordinate(interval))
    return float(posterior_width / prior_width)


def _describe_interval(label: Label, summary: VariableSummary, width_ratio: float, has_spread: bool) -> str:
    lower = summary["q05"]
    upper = summary["q95"]
    # Enough significant digits to distinguish the two ends.
    digits = int(np.clip(np.log10(abs(summary["q50"]) / (upper - lower or 1) + 1) + 3, 3, 12))
    percentage = f"{100 * width_ratio:.0f}" if width_ratio >= 0.01 else "under 1"
    statement = (
        f"lies between {lower:.{digits}g} and {append_unit(f'{upper:.{digits}g}', label.unit)} with 90 % probability: "
        f"{percentage} % of the prior's width."
    )
    subject = f"{label.name} ({label.description})" if label.description else label.name
    if has_spread:
        return f"The population centre of {subject} {statement} An experiment differs from it by {label.name}_spread."
    return f"{subject} {statement}"
