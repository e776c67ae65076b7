"""The number, the duration and the failures of a study's stored runs, and one job's use of its allocation."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from hpcuq.execution.catalog import RunCatalog
from hpcuq.execution.scheduler import RunScheduler
from hpcuq.execution.settings import MAX_LISTED_FAILURES
from hpcuq.io.paths import RUN_DIRECTORIES
from hpcuq.models.external.logs import find_log_path
from hpcuq.models.model import NOT_FINITE_REASON
from hpcuq.records.run import Run
from hpcuq.records.summary import RunFailure


@dataclass(frozen=True)
class RunCost:
    run_count: int
    failed_count: int
    core_hours: float
    seconds_per_run: float  # the mean over executed runs; imported runs have no timing
    failures: list[RunFailure]  # the first `MAX_LISTED_FAILURES`, by id


@dataclass(frozen=True)
class JobUsage:
    """One job so far. A rank counts as the cores that SLURM gives to a task, or else as one."""

    rank_count: int
    wall_seconds: float
    run_count: int  # that this job executed
    cancelled_count: int  # running runs that were no longer needed
    used_core_hours: float  # by the runs that ended
    cancelled_core_hours: float
    allocated_core_hours: float


def compute_job_usage(scheduler: RunScheduler) -> JobUsage:
    core_count_text = os.environ.get("SLURM_CPUS_PER_TASK", "")
    core_hours_per_second = (int(core_count_text) if core_count_text.isdecimal() else 1) / 3600
    wall_seconds = time.monotonic() - scheduler.executor.start_time
    timings = scheduler.timings
    return JobUsage(
        rank_count=scheduler.executor.size,
        wall_seconds=wall_seconds,
        run_count=timings.finished_count,
        cancelled_count=timings.cancelled_count,
        used_core_hours=timings.finished_seconds * core_hours_per_second,
        cancelled_core_hours=timings.cancelled_seconds * core_hours_per_second,
        allocated_core_hours=scheduler.executor.size * wall_seconds * core_hours_per_second,
    )


def compute_cost(catalog: RunCatalog) -> RunCost:
    """Summarize the finished runs of the catalog's study and model, from this job and all earlier ones."""
    runs = {}
    failed_ids = set()
    for experiment_index, run in catalog.iterate_finished_runs():
        runs[run.id] = run
        if catalog.has_failed(experiment_index, run):
            failed_ids.add(run.id)
    total_seconds = sum(run.seconds for run in runs.values())
    executed_count = sum(run.attempt_count > 0 for run in runs.values())
    listed_ids = sorted(failed_ids)[:MAX_LISTED_FAILURES]
    return RunCost(
        run_count=len(runs),
        failed_count=len(failed_ids),
        core_hours=total_seconds / 3600,
        seconds_per_run=total_seconds / max(executed_count, 1),
        failures=[_summarize_failure(runs[run_id], catalog.store.output_directory) for run_id in listed_ids],
    )


def _summarize_failure(run: Run, output_directory: Path | None) -> RunFailure:
    log_path = find_log_path(output_directory / RUN_DIRECTORIES / run.id) if output_directory else None
    if log_path:
        log_path = log_path.removeprefix(f"{Path.cwd()}/")  # shared results should not reveal absolute paths
    return RunFailure(
        id=run.id,
        experiment=run.experiment,
        parameters=run.parameters,
        reason=run.reason or NOT_FINITE_REASON,
        log=log_path,
    )
