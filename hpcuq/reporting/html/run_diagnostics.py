"""The section on the evidence behind the verdict: the check of the surrogate, failed runs and the use of the ranks."""

from hpcuq.records.posterior import NamedArrays, PosteriorRecord
from hpcuq.records.summary import CostSummary, SurrogateSummary
from hpcuq.reporting.figures.run_diagnostics import (
    RANK_USAGE_COLUMNS,
    plot_failed_runs,
    plot_rank_usage,
    plot_surrogate_check,
)
from hpcuq.reporting.figures.settings import MAX_FAILURE_PARAMETERS
from hpcuq.reporting.html.page import ReportPage
from hpcuq.reporting.labels import Label, append_unit, get_parameter_labels
from hpcuq.reporting.tables import Table


def add_run_diagnostics_section(page: ReportPage, record: PosteriorRecord) -> None:
    surrogate = record.findings.surrogate
    if surrogate is None:  # the chains called the model, and stored no runs
        return
    page.start_section("Evidence behind the verdict")
    _add_check(page, record, surrogate)
    _add_failures(page, record, surrogate)
    if record.rank_usage:
        page.add_heading("Use of the ranks")
        page.add_figure("rank_usage", plot_rank_usage(record.rank_usage), _describe_rank_usage(record.rank_usage))


def _add_check(page: ReportPage, record: PosteriorRecord, surrogate: SurrogateSummary) -> None:
    page.add_heading("The surrogate against the model")
    check = surrogate["check"]
    if check is None:
        page.add_paragraph("The surrogate has not been checked against the model.")
        return
    page.add_paragraph(
        f"The model was run at {check['points']:,} posterior draws that the surrogate was not fitted to. The error of "
        f"the posterior is bounded by {check['bound']:.2g} of its sd, and {check['tolerance']:g} is allowed. "
        f"The check {'passed' if check['passed'] else 'failed'}."
    )
    if not record.surrogate_check:
        page.add_paragraph("This file does not hold the check's points. `hpcuq sample` adds them from the stored runs.")
        return
    caption = (
        "The surrogate against the model at the check's points, in the sd of each measurement's error. The posterior "
        "is distorted only as far as the error of the log likelihood varies between points. Of a large table, each "
        "point shows a sample of the outputs, with its worst."
    )
    page.add_figure("surrogate_check", plot_surrogate_check(record), caption)


def _add_failures(page: ReportPage, record: PosteriorRecord, surrogate: SurrogateSummary) -> None:
    cost = record.findings.cost
    corrupt_runs = surrogate.get("corrupt_runs", [])
    page.add_heading("Failed runs")
    page.add_paragraph(
        f"{cost['failed']:,} of the {cost['runs']:,} runs failed." if cost["failed"] else "No run failed."
    )
    if cost["failed"] or corrupt_runs:
        caption = "Where runs failed, with the posterior. A point counts as failed if any of its runs did."
        if len(record.findings.parameters) > MAX_FAILURE_PARAMETERS and record.successful_points:
            caption += " These are the parameters that best separate failure from success."
        page.add_figure("failed_runs", plot_failed_runs(record), caption)
    labels = get_parameter_labels(record.provenance["study"])
    page.add_table(_build_failures_table(cost, labels))
    rows = [[run["id"], run["experiment"], _format_point(run["parameters"], labels)] for run in corrupt_runs]
    caption = "Runs that finished, but that their neighbours contradict. They were excluded."
    page.add_table(Table("corrupt_runs", caption, ["run", "experiment", "parameters"], rows))


def _build_failures_table(cost: CostSummary, labels: dict[str, Label]) -> Table:
    rows = []
    for failure in cost["failures"]:
        point = _format_point(failure["parameters"], labels)
        rows.append([str(failure["id"]), failure["experiment"], point, failure["reason"], failure["log"] or ""])
    caption = "Failed runs." if len(rows) >= cost["failed"] else f"The first {len(rows)} failed runs."
    return Table("failed_runs", caption, ["run", "experiment", "parameters", "reason", "log"], rows)


def _format_point(parameters: dict[str, float], labels: dict[str, Label]) -> str:
    return ", ".join(
        append_unit(f"{name} = {value:.6g}", labels.get(name, Label(name)).unit) for name, value in parameters.items()
    )


def _describe_rank_usage(usage: NamedArrays) -> str:
    busy_rank_count = sum(usage[name].mean() for name in usage if name not in RANK_USAGE_COLUMNS)
    rank_count = usage["rank_count"].max()
    caption = (
        f"The runs of all calibrations in this directory, by purpose. With their overhead they took "
        f"{100 * busy_rank_count / rank_count:.0f} % of the ranks' time; the rest is mostly fitting and waiting."
    )
    omitted_hours = usage["omitted_seconds"].sum() / 3600
    return f"{caption} Pauses of {omitted_hours:.3g} hours in all are cut out." if omitted_hours else caption
