"""The section that compares variants: the paper's Table III, its comparison of grids, and predictive scores."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from hpcuq.analysis.convergence import get_min_ess
from hpcuq.analysis.marginals import Marginal
from hpcuq.reporting.figures.marginals import plot_variant_densities
from hpcuq.reporting.figures.surrogate import plot_sparse_grids
from hpcuq.reporting.html.page import ReportPage
from hpcuq.reporting.html.pagination import add_paginated_figure
from hpcuq.reporting.html.results import Variant
from hpcuq.reporting.html.surrogate import compute_output_validations, read_design_projection
from hpcuq.reporting.labels import build_variable_labels
from hpcuq.reporting.tables import Table


def add_variants_section(page: ReportPage, variants: list[Variant], marginals: list[Marginal]) -> None:
    """Compare the variants, if there are several. `marginals` are those of `variants[0]`."""
    if len(variants) < 2:
        return
    page.start_section("Variants")
    page.add_table(_build_statistics_table(variants))
    plot = partial(plot_variant_densities, variant_marginals=_collect_marginals(variants, marginals))
    add_paginated_figure(page, "variants", plot, marginals, "The posterior densities of the variants.")
    page.add_table(_build_samplers_table(variants))
    page.add_table(_build_surrogates_table(variants))
    designs = map(read_design_projection, variants)
    distinct_grids = {design.title: design for design in designs if design and len(design.grid_points)}
    if len(distinct_grids) > 1:
        caption = "The nodes of each rule and precision."
        page.add_figure("variant_grids", plot_sparse_grids(list(distinct_grids.values())), caption)
    page.add_table(_build_scores_table(variants))


def _collect_marginals(variants: list[Variant], marginals: list[Marginal]) -> dict[str, dict[str, Marginal]]:
    """Return marginals by variant and variable, each on the same scale as in the primary variant."""
    primary, *other_variants = variants
    variant_marginals = {primary.name: {marginal.name: marginal for marginal in marginals}}
    for variant in other_variants:
        record = variant.record
        variant_marginals[variant.name] = {
            marginal.name: Marginal.from_posterior(record, marginal.name, with_fit=False, is_log10=marginal.is_log10)
            for marginal in marginals
            if marginal.name in record.posterior
        }
    return variant_marginals


def _build_statistics_table(variants: list[Variant]) -> Table:
    variable_names = dict.fromkeys(name for variant in variants for name in variant.findings.summary)
    rows = []
    for name in variable_names:
        statistics: list[float | None] = []
        for variant in variants:
            summary = variant.findings.summary.get(name)
            statistics += [summary["mean"], summary["sd"]] if summary else [None, None]
        rows.append([name, *statistics])
    header = ["variable", *(f"{variant.name} {statistic}" for variant in variants for statistic in ("mean", "sd"))]
    table = Table("variant_statistics", "Posterior mean and sd in each variant.", header, rows)
    labels = {name: label for own in reversed(variants) for name, label in build_variable_labels(own.record).items()}
    return table.add_label_columns(labels)


def _build_samplers_table(variants: list[Variant]) -> Table:
    rows = []
    for variant in variants:
        sampler = variant.findings.sampler
        summaries = variant.findings.summary.values()
        min_ess = int(np.nan_to_num(np.min([get_min_ess(summary) for summary in summaries])))
        row = {
            "variant": variant.name,
            "trustworthy": "yes" if variant.findings.trustworthy else "no",
            "algorithm": sampler["algorithm"],
            "chains": sampler["chains"],
            "steps": sampler["steps"],
            "acceptance": sampler["acceptance"],
            "R-hat": np.max([summary["rhat"] for summary in summaries]),
            "ESS": min_ess,
            "seconds": sampler["seconds"],
            "ESS per second": round(min_ess / sampler["seconds"]),
        }
        rows.append(row)
    caption = "The samplers. R-hat and ESS (the smaller of bulk and tail) are the worst variable's."
    return _build_table("variant_samplers", caption, rows)


def _build_surrogates_table(variants: list[Variant]) -> Table:
    rows = []
    for variant in variants:
        surrogate = variant.findings.surrogate
        if not surrogate:
            continue
        check = surrogate["check"]
        check_outcome = "not run"
        if check:
            check_outcome = "passed" if check["passed"] else "failed"
        validations = compute_output_validations(variant.record)
        row = {
            "variant": variant.name,
            "rule": surrogate["rule"],
            "precision": surrogate["precision"],
            "grid points": surrogate["grid_points"],
            "all points": surrogate["points"],
            "refined": "yes" if surrogate["refine"] else "no",
            "validation error": max((validation.standardized_rms_error for validation in validations), default=None),
            "bound": check["bound"] if check else None,
            "check": check_outcome,
        }
        rows.append(row)
    caption = (
        "The surrogates. The validation error is the worst output's RMS error at unseen prior points, in noise sd. "
        "The bound, on the error of the posterior in its own sd, is what decides the check."
    )
    return _build_table("variant_grids", caption, rows, digits=3)


def _build_scores_table(variants: list[Variant]) -> Table:
    """Compare each variant's log score with the best among the variants that left out the same measurements."""
    scored_variants = [variant for variant in variants if variant.findings.left_out]
    rows = []
    for variant in scored_variants:
        log_scores = _get_log_scores(variant)
        comparable_variants = [other for other in scored_variants if _get_log_scores(other).keys() == log_scores.keys()]
        best_variant = max(comparable_variants, key=_compute_ranking_key)
        best_log_scores = _get_log_scores(best_variant)
        differences = np.array([log_scores[key] - best_log_scores[key] for key in log_scores])
        standard_error = None
        if len(differences) > 1 and variant is not best_variant:
            standard_error = np.sqrt(len(differences) * differences.var(ddof=1))
        covered_count = sum(score["covered"] for score in variant.findings.left_out)
        measurement_count = sum(score["measurements"] for score in variant.findings.left_out)
        row = {
            "variant": variant.name if variant.findings.trustworthy else f"{variant.name} (not trustworthy)",
            "experiments": len(log_scores),
            "measurements": measurement_count,
            "coverage in %": 100 * covered_count / max(measurement_count, 1),
            "log score": sum(log_scores.values()),
            "against the best": differences.sum() if len(comparable_variants) > 1 else None,
            "standard error": standard_error,
        }
        rows.append(row)
    caption = (
        "Predictions of experiments left out. Prefer a coverage near 95 % and a higher log score; a difference "
        "within two standard errors is weak evidence. "
        "The best is the trustworthy variant with the highest score on the same measurements, in the same units."
    )
    return _build_table("variant_scores", caption, rows)


def _get_log_scores(variant: Variant) -> dict[tuple[str, bytes], float]:
    """Return the cross-validation log scores, keyed by experiment and measurements: a density depends on the units."""
    record = variant.record
    measurements = np.column_stack(list(record.observed_data.values()))
    row_experiments = np.array(record.row_experiments)
    log_scores = {}
    for score in variant.findings.left_out:
        values = measurements[row_experiments == score["experiment"]]
        log_scores[score["experiment"], np.sort(values[np.isfinite(values)]).tobytes()] = score["log_score"]
    return log_scores


def _compute_ranking_key(variant: Variant) -> tuple[bool, float]:
    """Rank trustworthy variants above the others, and then by total log score."""
    total_log_score = sum(score["log_score"] for score in variant.findings.left_out)
    return variant.findings.trustworthy, float(np.nan_to_num(total_log_score, nan=-np.inf))


def _build_table(name: str, caption: str, rows: Sequence[Mapping[str, object]], digits: int = 4) -> Table:
    """Build a table from rows that are keyed by column heading."""
    header = list(rows[0]) if rows else []
    return Table(name, caption, header, [list(row.values()) for row in rows], digits=digits)
