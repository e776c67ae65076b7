"""What the analysis commands print, and the exit status that they return."""

from collections.abc import Iterable

from hpcuq.cli.formatting import format_count, format_table
from hpcuq.cli.settings import MAX_TABLE_ROWS
from hpcuq.errors import EXIT_UNTRUSTWORTHY
from hpcuq.execution.cost import JobUsage
from hpcuq.execution.durations import format_duration
from hpcuq.records.diagnostics import Diagnostic, get_messages
from hpcuq.reporting.tables import Table


def print_table(table: Table) -> None:
    table = table.arrange_for_display()
    print(table.caption)
    print(format_table(table.header, table.format_rows(MAX_TABLE_ROWS)))
    if len(table.rows) > MAX_TABLE_ROWS:
        print(f"These are {MAX_TABLE_ROWS} of {len(table.rows):,} rows; `hpcuq report` writes them all.")
    print()


def print_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    for line in get_messages(diagnostics):
        print(line)


def format_job_usage(usage: JobUsage) -> str:
    percentage = 100 * usage.used_core_hours / usage.allocated_core_hours
    text = (
        f"This job took {format_duration(usage.wall_seconds)} on {format_count(usage.rank_count, 'rank')}. "
        f"Core-hours: {usage.used_core_hours:.3g} used by {format_count(usage.run_count, 'run')}, "
        f"of {usage.allocated_core_hours:.3g} allocated ({percentage:.0f} %)"
    )
    if usage.cancelled_count:
        text += f"; {usage.cancelled_core_hours:.3g} more by {format_count(usage.cancelled_count, 'cancelled run')}"
    return f"{text}."


def get_exit_status(trustworthy: bool) -> int:
    return 0 if trustworthy else EXIT_UNTRUSTWORTHY
