"""The scheduler, which distributes runs over the ranks and adds their outcomes to the store."""

import time
from collections import deque
from collections.abc import Iterator, Set
from dataclasses import replace
from pathlib import Path

from hpcuq.execution import settings
from hpcuq.execution.format_1_outputs import resolve_format_1_outputs
from hpcuq.execution.probes import ProbeMonitor
from hpcuq.execution.progress import BatchProgressReporter
from hpcuq.execution.run_queue import RunQueue, RunTimings
from hpcuq.execution.store import RunStore
from hpcuq.execution.worker import RunTask, Worker
from hpcuq.models.model import Model
from hpcuq.records.run import Run
from hpcuq.runtime.logging import create_progress_bar
from hpcuq.runtime.mpi import Executor
from hpcuq.runtime.signals import raise_if_stopping


class RunScheduler:
    """Executes the runs given to `submit`, and returns them from `as_completed`, `wait_for_runs` or `poll`.

    Under MPI, runs proceed in the background, rank 0's included, while the caller computes. A serial job executes them
    while the caller waits. Only one thread may use a scheduler, and the store changes only within its calls.

    A rank journals each run as it ends. The three methods that return runs raise a run's error, `RunsAbortedError`
    or `JobStoppedError`, once the running runs have ended; the queued ones are then dropped.

    Attributes:
        rank_count: The maximum number of concurrent runs.
        timings: Of this job's runs.
        unfinished_ids: The runs that are queued or running, and not cancelled.
        cancelled_ids: The runs that this job has cancelled after they started.
    """

    def __init__(
        self, model: Model, store: RunStore, executor: Executor, runs_directory: Path, max_concurrent: int | None
    ) -> None:
        self.model = model
        self.store = store
        self.executor = executor
        self.runs_directory = runs_directory
        self.rank_count = min(max_concurrent or executor.size, executor.size)
        self.timings = RunTimings()
        self.unfinished_ids: set[str] = set()
        self.cancelled_ids: set[str] = set()
        self._probes = ProbeMonitor(model, store.runs, runs_directory)
        self._queue: RunQueue | None = None  # None while no run is outstanding
        self._progress: BatchProgressReporter
        self._completed_runs: deque[Run] = deque()  # stored, but not yet returned

    @property
    def failed_runs(self) -> dict[str, Run]:
        """The runs that have failed in this job, by id."""
        return self._probes.failed_runs

    @property
    def is_aborted(self) -> bool:
        """Whether a probe group has failed; see `hpcuq.execution.probes`."""
        return self._probes.is_aborted

    @property
    def has_outstanding_runs(self) -> bool:
        """Whether any submitted run has yet to be returned, or to end after its cancellation."""
        return self._queue is not None or bool(self._completed_runs)

    @property
    def idle_rank_count(self) -> int:
        """The number of further runs that would start at once."""
        with self.executor.lock:
            occupied_count = len(self._queue.running_chunks) + self._queue.queued_count if self._queue else 0
            return max(min(self.rank_count, self.executor.live_rank_count) - occupied_count, 0)

    def submit(self, tasks: list[RunTask], purpose: str) -> None:
        """Queue runs behind those submitted earlier. `purpose` labels them in the progress bar and `hpcuq status`."""
        if not tasks:
            return
        tasks = self._probes.add_tasks(tasks)
        if self._queue is None:
            self._queue = RunQueue(self._create_worker(), self.rank_count, self.timings)
            self._progress = BatchProgressReporter(self.store, self._queue, self.rank_count)
            self.executor.add_source(self._queue)
        self.unfinished_ids.update(task.run.id for task in tasks)
        self._progress.add_runs(len(tasks), purpose)
        with self.executor.lock:
            self._queue.queued_tasks += tasks
        self.executor.notify_tasks_queued()

    def as_completed(self) -> Iterator[Run]:
        """Yield each run as it ends, failed or not, until none is outstanding. Runs may be submitted meanwhile."""
        while self._wait_for_completed_run(None):
            yield self._completed_runs.popleft()

    def wait_for_runs(self, timeout: float | None = None) -> list[Run]:
        """Return the runs that have ended, waiting up to `timeout` seconds for one if any is outstanding."""
        self._wait_for_completed_run(timeout)
        runs = list(self._completed_runs)
        self._completed_runs.clear()
        return runs

    def poll(self) -> list[Run]:
        """Return the runs that have ended, without waiting."""
        return self.wait_for_runs(timeout=0)

    def cancel(self, run_ids: Set[str] | None = None) -> None:
        """Drop or interrupt the outstanding runs with `run_ids`, or all, without waiting.

        A cancelled run is neither stored nor returned, unless it ends before the interruption reaches it.
        """
        if self._queue is None:
            return
        with self.executor.lock:
            queued_count, chunks = self._queue.cancel_runs(run_ids)
            for chunk in chunks:
                self.executor.cancel_task(chunk)
        running_ids = [task.run.id for chunk in chunks for task in chunk]
        self.unfinished_ids = set() if run_ids is None else self.unfinished_ids - run_ids
        self.cancelled_ids.update(running_ids)
        self._progress.remove_runs(queued_count, running_ids)

    def close(self, cancel_running: bool) -> None:
        """Drop the queued runs, cancel the running ones or let them end, and wait. No run's error is raised."""
        queue = self._queue
        if queue is None:
            return
        with self.executor.lock:
            queue.drop_queued_runs()
        try:
            if cancel_running:
                self.cancel()
            self.executor.wait_until(lambda: queue.is_idle)
            self._collect_finished_runs(queue)
        finally:
            self._remove_queue(queue)

    def reread_outputs(self, tasks: list[RunTask]) -> None:
        """Apply the current readers to the directories of stored runs, and store the new outputs."""
        chunk_size = max(1, min(settings.MAX_REREAD_CHUNK_SIZE, len(tasks) // self.executor.size))
        chunks = [tasks[start : start + chunk_size] for start in range(0, len(tasks), chunk_size)]
        with create_progress_bar("Rereading stored runs", len(tasks), "run") as progress_bar:

            def handle_chunk(_: int, reread_tasks: list[RunTask]) -> None:
                for task in reread_tasks:
                    self.store.add(task.run)
                progress_bar.update(len(reread_tasks))

            self.executor.map(self._create_worker().reread_outputs, chunks, handle_chunk)
        resolve_format_1_outputs(tasks, self.model, self.store, self.runs_directory)

    def mark_failures_retryable(self) -> None:
        """Set `final=False` on this job's failed runs, so that the next job retries them."""
        for run in self.failed_runs.values():
            self.store.record(replace(run, final=False))

    def _wait_for_completed_run(self, timeout: float | None) -> bool:
        """Return whether `_completed_runs` is non-empty."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        self._update_state()
        while self._queue and not self._completed_runs and time.monotonic() < deadline:
            self._wait_for_change(self._queue, deadline - time.monotonic())
            self._update_state()
        return bool(self._completed_runs)

    def _wait_for_change(self, queue: RunQueue, timeout: float) -> None:
        self.executor.wait_until(lambda: bool(queue.finished_runs) or queue.is_idle, timeout)

    def _update_state(self) -> None:
        """Store the runs that have ended. If the queue has halted, wait for the running runs and raise the cause."""
        queue = self._queue
        if queue is None:
            return
        is_idle = self._collect_finished_runs(queue)
        while queue.is_halted and not is_idle:
            self._wait_for_change(queue, float("inf"))
            is_idle = self._collect_finished_runs(queue)
        if is_idle:
            self._remove_queue(queue)
            raise_if_stopping()
            if queue.first_error is not None:
                raise queue.first_error

    def _collect_finished_runs(self, queue: RunQueue) -> bool:
        """Move the queue's finished runs to the store. Return whether it was idle at that moment."""
        with self.executor.lock:
            runs = queue.finished_runs
            queue.finished_runs = []
            is_idle = queue.is_idle
        for run in runs:
            self.store.add(run)
            self.unfinished_ids.discard(run.id)
        self._completed_runs += runs
        self._progress.count_finished_runs(len(runs))
        abort_error = self._probes.record_runs(runs)
        with self.executor.lock:
            queue.first_error = queue.first_error or abort_error
        return is_idle

    def _remove_queue(self, queue: RunQueue) -> None:
        self.executor.remove_source(queue)
        self._queue = None
        self.unfinished_ids = set()
        self._progress.close()

    def _create_worker(self) -> Worker:
        output_directory = self.store.output_directory
        return Worker(
            model=self.model,
            output_directory=output_directory.absolute() if output_directory else None,
            runs_directory=self.runs_directory,
            journal_prefix=self.store.journal_prefix,
        )
