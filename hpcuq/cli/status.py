"""`hpcuq status DIR`: progress and failures of a running or stopped job."""

import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

import numpy as np

from hpcuq.cli import settings
from hpcuq.cli.formatting import format_count, format_table
from hpcuq.errors import InputError
from hpcuq.execution.activity import RunStart
from hpcuq.execution.durations import format_duration
from hpcuq.models.external.logs import find_log_path, read_log_tail
from hpcuq.models.model import format_point
from hpcuq.records.run import Run, RunStatus
from hpcuq.runtime.mpi import Executor
from hpcuq.workflow.status import BatchProgress, JobStatus, RemainingTime, read_status


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("results_directory", nargs="?", type=Path, default=Path("study.results"), metavar="DIR")
    parser.add_argument(
        "--run", dest="id_prefix", metavar="ID", help="show one run's inputs, host and log; a prefix of the id suffices"
    )
    parser.add_argument("--all", dest="list_all", action="store_true", help="list every run")


def run_command(arguments: Namespace, executor: Executor) -> int:
    status = read_status(arguments.results_directory)
    if arguments.id_prefix:
        _print_run_details(status, arguments.id_prefix)
        return 0
    max_listed = None if arguments.list_all else settings.MAX_LISTED_RUNS
    _print_progress(status)
    _print_started_runs(status, max_listed)
    _print_slow_runs(status, max_listed)
    _print_failures(status, max_listed)
    if arguments.list_all:
        rows = [[run.id, run.experiment, run.purpose, run.status, run.seconds] for run in status.runs]
        print("\n" + format_table(["run", "experiment", "purpose", "status", "seconds"], rows, digits=3))
    return 0


def _print_progress(status: JobStatus) -> None:
    directory = status.output_directory
    print(f"{directory}: {'a job is running' if status.is_running else 'no job is running'}.")
    print(_format_run_counts(status))
    purpose_counts = Counter(run.purpose for run in status.runs if run.status != RunStatus.REQUESTED)
    if purpose_counts:
        purposes = ", ".join(f"{purpose} {count:,}" for purpose, count in purpose_counts.items())
        print(f"By purpose: {purposes}. Model time: {format_duration(sum(run.seconds for run in status.runs))}.")
    if status.superseded_runs:
        print(f"{len(status.superseded_runs):,} more runs are of another model or an earlier version.")
    if status.batch:
        print(_format_batch_progress(status.batch))
    elif status.is_running:
        print("No batch of runs is in progress: the job is fitting or sampling.")
    if status.remaining_time:
        print(_format_remaining_time(status.remaining_time))
    for path in sorted([*directory.glob("posterior.h5"), *directory.glob("*/posterior.h5")]):
        print(f"Posterior: {path}, written {time.ctime(path.stat().st_mtime)}.")


def _format_run_counts(status: JobStatus) -> str:
    status_counts = Counter(run.status for run in status.runs)
    done_count = status_counts[RunStatus.OK]
    requested_count = status_counts[RunStatus.REQUESTED]
    failed_count = status_counts.total() - done_count - requested_count
    running_count = len(status.started_runs) if status.is_running else 0
    counts = [f"{done_count:,} done", f"{running_count:,} running", f"{failed_count:,} failed"]
    if requested_count:
        counts.append(f"{requested_count:,} requested")
    return f"Runs: {', '.join(counts)}."


def _format_batch_progress(batch: BatchProgress) -> str:
    remaining_time = "unknown until a run ends"
    if batch.remaining_seconds is not None:
        remaining_time = format_duration(batch.remaining_seconds)
    return (
        f"This batch ({batch.purpose}): {batch.finished_count:,} of {batch.run_count:,} runs. "
        f"Time left on {format_count(batch.rank_count, 'rank')}: {remaining_time}."
    )


def _format_remaining_time(remaining_time: RemainingTime) -> str:
    text = f"Time left for the job's runs: about {format_duration(remaining_time.expected_seconds)}"
    if remaining_time.max_seconds > remaining_time.expected_seconds:
        text += f", or {format_duration(remaining_time.max_seconds)} if it needs its whole budget"
    return f"{text}."


def _print_slow_runs(status: JobStatus, max_listed: int | None) -> None:
    for start in status.find_slow_runs()[:max_listed]:
        elapsed_time = format_duration(time.time() - start.start_time)
        median_time = format_duration(status.durations.get_median_seconds(start.experiment))
        print(f"\nSlow run: {start.id} on {start.host} has taken {elapsed_time}, against a median of {median_time}.")
        print(f"    experiment {start.experiment}: {format_point(start.parameters)}")


def _print_started_runs(status: JobStatus, max_listed: int | None) -> None:
    if not status.started_runs:
        return
    print("\nRunning:" if status.is_running else "\nInterrupted when the job ended:")
    rows = [
        [start.id, start.experiment, start.host, format_duration(time.time() - start.start_time)]
        for start in status.started_runs[:max_listed]
    ]
    print(format_table(["run", "experiment", "host", "since"], rows))


def _print_failures(status: JobStatus, max_listed: int | None) -> None:
    failed_runs = [run for run in status.runs if run.status not in (RunStatus.OK, RunStatus.REQUESTED)]
    if not failed_runs:
        return
    print("\nFailed, by reason:")
    for reason, count in Counter(run.reason for run in failed_runs).most_common(max_listed):
        print(f"{count:8,}  {reason}")
    listed_runs = failed_runs[:max_listed]
    for run in listed_runs:
        print(f"\n{run.id}  {run.status}  experiment {run.experiment}: {run.reason}")
        print(f"    {format_point(run.parameters)}")
        log_path = find_log_path(status.get_run_directory(run.id))
        if log_path:
            print(f"    log: {log_path}")
    hints = ["--run ID shows one run.", "`hpcuq sample --retry-failed` retries the failed runs."]
    if len(listed_runs) < len(failed_runs):
        hints.insert(0, f"--all lists the other {len(failed_runs) - len(listed_runs):,}.")
    print("\n" + " ".join(hints))


def _print_run_details(status: JobStatus, id_prefix: str) -> None:
    run = _find_run(status, id_prefix)
    _print_field("id", run.id)
    _print_field("experiment", run.experiment)
    if isinstance(run, RunStart):
        _print_field("status", "running" if status.is_running else "interrupted")
        _print_field("host", run.host)
        _print_field("parameters", format_point(run.parameters))
    else:
        _print_stored_run(run)
    run_directory = status.get_run_directory(run.id)
    if run_directory.is_dir():
        _print_field("directory", run_directory)
        print(read_log_tail(run_directory, settings.LOG_TAIL_LINE_COUNT), end="")


def _find_run(status: JobStatus, id_prefix: str) -> Run | RunStart:
    """Return the only run whose id starts with `id_prefix`. An unfinished retry takes precedence over a stored run."""
    candidates: list[Run | RunStart] = [*status.runs, *status.superseded_runs, *status.started_runs]
    matches = {run.id: run for run in candidates if run.id.startswith(id_prefix)}
    if len(matches) != 1:
        raise InputError(f"--run: {len(matches)} runs have an id that starts with {id_prefix!r}. --all lists the ids.")
    (run,) = matches.values()
    return run


def _print_stored_run(run: Run) -> None:
    _print_field("purpose", run.purpose)
    _print_field("status", run.status)
    _print_field("reason", run.reason)
    _print_field("exits", run.exit_statuses)
    _print_field("attempts", run.attempt_count)
    _print_field("host", run.host)
    if run.seconds:
        _print_field("seconds", f"{run.seconds:.3g}, ending {time.ctime(run.finish_time)}")
    _print_field("parameters", format_point(run.parameters))
    for label, values in run.outputs.items():
        output_name = label.rsplit("@", 1)[0]
        _print_field("output", f"{output_name} = {np.array2string(values, threshold=8, max_line_width=999)}")


def _print_field(label: str, value: object) -> None:
    """Print one aligned line, unless `value` is empty or zero."""
    if value:
        print(f"{label:12}{value}")
