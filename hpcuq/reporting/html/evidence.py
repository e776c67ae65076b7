"""The section on the model evidence, and its comparison between variants that fit the same measurements."""

import numpy as np

from hpcuq.records.posterior import PosteriorRecord
from hpcuq.reporting.html.page import ReportPage
from hpcuq.reporting.html.results import Variant
from hpcuq.reporting.tables import Table

DECIMAL_COUNT = 3  # of a log evidence, whose differences matter and not its significant digits


def add_evidence_section(page: ReportPage, variants: list[Variant]) -> None:
    """`variants[0]` is the primary variant."""
    page.start_section("Model evidence")
    evidence = variants[0].findings.evidence
    if evidence.unavailable_reason:
        page.add_paragraph(f"There is no estimate of the evidence, because {evidence.unavailable_reason}.")
    else:
        text = (
            f"The log evidence is {evidence.log_evidence:z.{DECIMAL_COUNT}f}, with a standard error of "
            f"{evidence.log_evidence_se:.2g}. It is the natural logarithm of the density of the fitted measurements, "
            "in their own units, averaged over the prior."
        )
        if variants[0].findings.surrogate:
            text += (
                f" It includes a correction of {evidence.surrogate_correction:+z.{DECIMAL_COUNT}f} for the "
                "surrogate's error, from the runs of the check."
            )
        page.add_paragraph(f"{text} Only differences between variants have a meaning; a wider prior lowers it.")
    if any(not variant.findings.evidence.unavailable_reason for variant in variants[1:]):
        page.add_table(_build_comparison_table(variants))


def _build_comparison_table(variants: list[Variant]) -> Table:
    groups: dict[bytes, list[Variant]] = {}
    for variant in variants:
        if not variant.findings.evidence.unavailable_reason:
            groups.setdefault(_get_measurement_key(variant.record), []).append(variant)

    rows: list[list[object]] = []
    for group_number, group in enumerate(groups.values(), 1):
        best_variant = max(group, key=lambda variant: variant.findings.evidence.log_evidence)
        best = best_variant.findings.evidence
        for variant in group:
            evidence = variant.findings.evidence
            numbers = [evidence.log_evidence, evidence.log_evidence_se]
            remarks = [] if variant.findings.fits_data else ["does not fit the data"]
            if len(group) == 1:
                numbers += [np.nan, np.nan]
                remarks.append("no other variant fits these measurements")
            else:
                difference_se = np.hypot(evidence.log_evidence_se, best.log_evidence_se)
                numbers.append(evidence.log_evidence - best.log_evidence)
                numbers.append(np.nan if variant is best_variant else difference_se)
            rows.append([variant.name, group_number, *np.round(numbers, DECIMAL_COUNT).tolist(), "; ".join(remarks)])
    for variant in variants:
        if reason := variant.findings.evidence.unavailable_reason:
            rows.append([variant.name, None, None, None, None, None, f"no estimate, because {reason}"])

    caption = (
        "The evidence of each variant. The log Bayes factor is against the best variant of the same group, whose "
        "members fit the same measurements in the same units. Below −3 it is strong evidence against a variant."
    )
    header = ["variant", "group", "log evidence", "standard error", "log Bayes factor", "factor's error", "remark"]
    return Table("variant_evidence", caption, header, rows, digits=9)


def _get_measurement_key(record: PosteriorRecord) -> bytes:
    """Identify the fitted measurements, whatever their order and the names of the outputs."""
    measurements = np.column_stack(list(record.observed_data.values())).ravel()
    return np.sort(measurements[record.fitted_cells]).tobytes()
