"""`hpcuq sample STUDY`: calibrate, and print the posterior's summary and the verdict."""

from argparse import ArgumentParser, Namespace

from hpcuq.cli import settings
from hpcuq.cli.arguments import add_study_arguments, load_selected_study, open_study_session
from hpcuq.cli.formatting import format_table
from hpcuq.cli.output import format_job_usage, get_exit_status
from hpcuq.execution.cost import compute_job_usage
from hpcuq.records.summary import CalibrationSummary, OutputError, VariableSummary
from hpcuq.runtime.mpi import Executor


def add_arguments(parser: ArgumentParser) -> None:
    add_study_arguments(parser)


def run_command(arguments: Namespace, executor: Executor) -> int:
    selection = load_selected_study(arguments)
    with open_study_session(arguments, executor, selection) as session:
        from hpcuq.workflow.calibrate import calibrate  # imports Numba, so input errors are reported before it

        findings = calibrate(session, selection.is_demonstration).posterior.findings
    print(_format_findings(findings), end="\n\n")
    print(format_job_usage(compute_job_usage(session.scheduler)))
    print(f"Results are in {session.variant_directory}")
    return get_exit_status(findings.trustworthy)


def _format_findings(findings: CalibrationSummary) -> str:
    sections = [_format_summary_table(findings.summary)]
    if len(findings.summary) > 1:
        sections.append(_format_correlations(list(findings.summary), findings.correlations))
    if findings.surrogate and findings.surrogate["validation"]:
        sections.append(_format_validation_errors(findings.surrogate["validation"]))
    messages_by_heading = {
        "Notes:": [*_describe_surrogate_and_cross_validation(findings), *findings.notes],
        _format_verdict_heading(findings): findings.verdict,
        "Next:": findings.advice,
    }
    sections += ["\n- ".join([heading, *messages]) for heading, messages in messages_by_heading.items() if messages]
    return "\n\n".join(sections)


def _format_verdict_heading(findings: CalibrationSummary) -> str:
    if findings.trustworthy:
        return "Verdict: trustworthy."
    accuracy = "passed" if findings.numerically_accurate else "not passed"
    fit = "passed" if findings.fits_data else "not passed"
    return f"Verdict: NOT TRUSTWORTHY. Numerical accuracy: {accuracy}. Fit to the data: {fit}."


def _format_summary_table(summaries: dict[str, VariableSummary]) -> str:
    rows = []
    for name, summary in summaries.items():
        statistics = [summary["mean"], summary["sd"], summary["q05"], summary["q50"], summary["q95"]]
        rhat = format(summary["rhat"], ".4f" if summary["rhat"] < 100 else ".2g")
        rows.append([name, *statistics, rhat, f"{summary['ess_bulk']:.0f}", f"{summary['ess_tail']:.0f}"])
    header = ["", "mean", "sd", "5 %", "median", "95 %", "R-hat", "bulk ESS", "tail ESS"]
    return format_table(header, rows, _choose_significant_digits(summaries))


def _choose_significant_digits(summaries: dict[str, VariableSummary]) -> int:
    """Return enough digits to resolve the narrowest posterior."""
    min_relative_sd = min(
        summary["sd"] / (abs(summary["mean"]) + summary["sd"] + 1e-300) for summary in summaries.values()
    )
    if min_relative_sd > 1e-3:
        return 5
    return 8 if min_relative_sd > 1e-6 else 12


def _format_correlations(names: list[str], correlations: list[list[float]]) -> str:
    """Format the whole matrix or, if it is too wide, the most strongly correlated pairs."""
    if len(names) <= settings.MAX_LISTED_VARIABLES:
        rows = [[name, *(f"{value:.2f}" for value in row)] for name, row in zip(names, correlations)]
        return format_table(["Correlations", *names], rows)
    pairs = [
        (f"{names[column]}, {names[row]}", correlations[row][column])
        for row in range(len(names))
        for column in range(row)
    ]
    pairs.sort(key=lambda pair: -abs(pair[1]))
    return format_table(["Strongest correlations", ""], pairs[: settings.MAX_LISTED_CORRELATIONS], digits=2)


def _format_validation_errors(errors: dict[str, OutputError]) -> str:
    """Format the outputs with the largest RMS errors, in the study's order."""
    worst_outputs = sorted(errors, key=lambda output: -errors[output]["rms"])[: settings.MAX_LISTED_VARIABLES]
    rows = [[output, error["rms"], error["max"]] for output, error in errors.items() if output in worst_outputs]
    return format_table(["Surrogate error over the prior", "rms", "largest"], rows, digits=2)


def _describe_surrogate_and_cross_validation(findings: CalibrationSummary) -> list[str]:
    messages = []
    if findings.surrogate:
        messages.append(f"The surrogate used {findings.surrogate['points']} points, its checks included.")
    scores = findings.left_out
    if scores:
        covered_count = sum(score["covered"] for score in scores)
        measurement_count = sum(score["measurements"] for score in scores)
        log_score = sum(score["log_score"] for score in scores)
        messages.append(
            f"Predicting {len(scores)} experiments left out: {covered_count} of {measurement_count} measurements lie "
            f"within their 95 % intervals; log score {log_score:.1f} (higher is better)."
        )
    return messages
