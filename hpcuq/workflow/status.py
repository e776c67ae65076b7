"""`hpcuq status`: the state of a results directory, read without its study and without blocking a running job."""

import time
from dataclasses import dataclass
from pathlib import Path

from hpcuq.errors import InputError
from hpcuq.execution.activity import BatchStart, JournalActivity, RunStart
from hpcuq.execution.durations import RunDurations, Workload
from hpcuq.execution.identity.versions import is_refuted
from hpcuq.execution.locking import LOCK_FILE, is_directory_locked
from hpcuq.execution.store import RUNS_FILE, RunStore
from hpcuq.io.paths import RUN_DIRECTORIES
from hpcuq.models.external.run_directories import find_attempt_directory
from hpcuq.records.run import Run, RunStatus


@dataclass(frozen=True)
class BatchProgress:
    purpose: str
    run_count: int
    finished_count: int
    rank_count: int
    remaining_seconds: float | None  # None until a run has succeeded


@dataclass(frozen=True)
class RemainingTime:
    """The wall time of the runs that the job has yet to finish. Fitting and sampling are not included."""

    expected_seconds: float
    max_seconds: float  # if the job uses its whole budget


@dataclass(frozen=True)
class JobStatus:
    output_directory: Path
    is_running: bool
    runs: list[Run]  # of the model that was used last, in order of completion
    superseded_runs: list[Run]  # of earlier models
    started_runs: list[RunStart]  # unfinished, the oldest first: running if `is_running`, and otherwise interrupted
    durations: RunDurations  # of `runs`
    batch: BatchProgress | None  # the last batch, if it is unfinished
    remaining_time: RemainingTime | None  # None if no job is running, or no run has succeeded

    def get_run_directory(self, run_id: str) -> Path:
        directory = self.output_directory / RUN_DIRECTORIES / run_id
        is_unfinished = any(start.id == run_id for start in self.started_runs)
        return find_attempt_directory(directory) if is_unfinished else directory

    def find_slow_runs(self) -> list[RunStart]:
        """Return the running runs that have lasted many times as long as the median run of their experiment."""
        starts = self.started_runs if self.is_running else []
        return [start for start in starts if self.durations.is_slow(start.experiment, time.time() - start.start_time)]


def read_status(directory: Path) -> JobStatus:
    """Read the status of a results directory. `directory` may also be a variant's directory or a study file."""
    output_directory = _find_output_directory(directory)
    is_running = is_directory_locked(output_directory)
    store = RunStore(output_directory)
    current_runs, superseded_runs = _split_runs_by_model(store)
    started_runs = _find_unfinished_runs(store)
    durations = RunDurations(current_runs)
    batch = _compute_batch_progress(
        store.activity.batch, [*current_runs, *store.repeats.values()], started_runs, durations
    )
    return JobStatus(
        output_directory=output_directory,
        is_running=is_running,
        runs=current_runs,
        superseded_runs=superseded_runs,
        started_runs=started_runs,
        durations=durations,
        batch=batch,
        remaining_time=_estimate_remaining_time(store.activity, batch, durations) if is_running else None,
    )


def _find_unfinished_runs(store: RunStore) -> list[RunStart]:
    end_times = {run.id: run.finish_time for run in (store.runs | store.repeats).values()}
    for run_id, cancellation_time in store.activity.cancellation_times.items():
        end_times[run_id] = max(end_times.get(run_id, 0.0), cancellation_time)
    starts = sorted(store.activity.run_starts.values(), key=lambda start: start.start_time)
    return [start for start in starts if end_times.get(start.id, 0.0) < start.start_time]


def _find_output_directory(directory: Path) -> Path:
    if directory.suffix == ".toml":
        directory = directory.with_suffix(".results")
    candidates = [directory]
    if directory.is_dir():
        candidates.append(directory.resolve().parent)  # a variant's runs are in the parent directory
    for candidate in candidates:
        if (candidate / RUNS_FILE).exists() or (candidate / LOCK_FILE).exists():
            return candidate
    raise InputError(f"{directory} contains no results. Run `hpcuq sample` first, or name its results directory.")


def _split_runs_by_model(store: RunStore) -> tuple[list[Run], list[Run]]:
    """Split the runs, sorted by finish time, into those of each experiment's latest model and all others."""
    runs = sorted(store.runs.values(), key=lambda run: run.finish_time)
    refuted_fingerprints = {fingerprint for fingerprint in store.models if is_refuted(store, fingerprint)}
    latest_fingerprints = {
        run.experiment: run.model_fingerprint
        for run in runs
        if run.status != RunStatus.REQUESTED and run.model_fingerprint not in refuted_fingerprints
    }
    current_runs = []
    superseded_runs = []
    for run in runs:
        if run.status == RunStatus.REQUESTED or run.model_fingerprint == latest_fingerprints.get(run.experiment):
            current_runs.append(run)
        else:
            superseded_runs.append(run)
    return current_runs, superseded_runs


def _compute_batch_progress(
    batch: BatchStart | None, runs: list[Run], started_runs: list[RunStart], durations: RunDurations
) -> BatchProgress | None:
    if batch is None:
        return None
    finished_count = sum(run.finish_time >= batch.start_time for run in runs)
    if finished_count >= batch.run_count:
        return None
    queued_count = max(batch.run_count - finished_count - len(started_runs), 0)
    return BatchProgress(
        purpose=batch.purpose,
        run_count=batch.run_count,
        finished_count=finished_count,
        rank_count=batch.rank_count,
        remaining_seconds=_estimate_batch_seconds(durations, started_runs, queued_count, batch.rank_count),
    )


def _estimate_batch_seconds(
    durations: RunDurations, started_runs: list[RunStart], queued_count: int, rank_count: int
) -> float | None:
    """Return the remaining work per rank or the longest remaining run, whichever is greater, at the mean duration."""
    mean_seconds = durations.mean_seconds
    if mean_seconds is None:
        return None
    running_seconds = [max(mean_seconds - (time.time() - start.start_time), 0) for start in started_runs]
    seconds_per_rank = (sum(running_seconds) + queued_count * mean_seconds) / rank_count
    queued_run_seconds = mean_seconds if queued_count else 0.0
    return max(seconds_per_rank, *running_seconds, queued_run_seconds)


def _estimate_remaining_time(
    activity: JournalActivity, batch: BatchProgress | None, durations: RunDurations
) -> RemainingTime | None:
    """Add the job's forecast of further runs to the current batch."""
    mean_seconds = durations.mean_seconds
    if mean_seconds is None or activity.batch is None:
        return None
    batch_seconds = (batch.remaining_seconds or 0.0) if batch else 0.0
    forecast = activity.forecast
    if forecast is None or not forecast.max_run_count:
        return RemainingTime(batch_seconds, batch_seconds) if batch else None
    expected_workload = Workload(forecast.run_count, forecast.round_count, can_overlap=forecast.can_overlap)
    max_workload = Workload(forecast.max_run_count, forecast.max_round_count, can_overlap=forecast.can_overlap)
    arguments = (activity.batch.rank_count, mean_seconds, durations.log_sd)
    return RemainingTime(
        expected_seconds=batch_seconds + expected_workload.estimate_seconds(*arguments),
        max_seconds=batch_seconds + max_workload.estimate_seconds(*arguments),
    )
