"""The progress of the outstanding runs: a bar, a warning for each slow run, and entries for `hpcuq status`."""

import logging
import threading
import time
from dataclasses import replace

from hpcuq.execution import settings
from hpcuq.execution.activity import BatchStart, serialize_batch_start, serialize_cancellation
from hpcuq.execution.durations import RunDurations, format_duration
from hpcuq.execution.run_queue import RunQueue
from hpcuq.execution.store import RunStore
from hpcuq.models.model import format_point
from hpcuq.runtime.logging import create_progress_bar

logger = logging.getLogger(__name__)


class BatchProgressReporter:
    """Reports one batch: the runs that are submitted from an idle scheduler until it is idle again."""

    def __init__(self, store: RunStore, queue: RunQueue, rank_count: int) -> None:
        self._queue = queue
        self._store = store
        self._batch = BatchStart(purpose="", run_count=0, rank_count=rank_count, start_time=time.time())
        self._progress_bar = create_progress_bar("Runs", 0, "run")
        self._slow_run_ids: set[str] = set()
        self._is_closed = threading.Event()
        threading.Thread(target=self._watch_running_runs, daemon=True).start()

    def add_runs(self, run_count: int, purpose: str) -> None:
        self._progress_bar.set_description(f"Runs ({purpose})", refresh=False)
        self._set_batch(replace(self._batch, purpose=purpose, run_count=self._batch.run_count + run_count))

    def remove_runs(self, queued_count: int, running_ids: list[str]) -> None:
        self._set_batch(replace(self._batch, run_count=self._batch.run_count - queued_count - len(running_ids)))
        self._store.append_entry(serialize_cancellation(running_ids, time.time()))

    def count_finished_runs(self, run_count: int) -> None:
        self._progress_bar.update(run_count)

    def close(self) -> None:
        self._is_closed.set()
        self._progress_bar.close()

    def _watch_running_runs(self) -> None:
        """In a thread, because the main thread may be fitting or, in a serial job, executing the slow run itself."""
        while not self._is_closed.wait(settings.SLOW_RUN_CHECK_SECONDS):
            self._warn_of_slow_runs()

    def _warn_of_slow_runs(self) -> None:
        """Name each run once, when it has lasted many times as long as the median run of its experiment."""
        latest_start_time = time.monotonic() - settings.MIN_SLOW_RUN_SECONDS
        long_chunks = [chunk for chunk in self._queue.list_running_chunks() if chunk.start_time < latest_start_time]
        durations = RunDurations(self._store.runs.copy().values() if long_chunks else [])
        for running_chunk in long_chunks:
            run = running_chunk.chunk[0].run
            seconds = time.monotonic() - running_chunk.start_time
            if len(self._slow_run_ids) >= settings.MAX_NAMED_SLOW_RUNS:
                return
            if run.id not in self._slow_run_ids and durations.is_slow(run.experiment, seconds):
                self._slow_run_ids.add(run.id)
                self._progress_bar.clear()
                logger.warning(
                    "Slow run: %s on rank %d has taken %s, against a median of %s. It is experiment %r at %s",
                    run.id,
                    running_chunk.rank,
                    format_duration(seconds),
                    format_duration(durations.get_median_seconds(run.experiment)),
                    run.experiment,
                    format_point(run.parameters),
                )

    def _set_batch(self, batch: BatchStart) -> None:
        self._batch = batch
        self._progress_bar.total = batch.run_count
        self._store.append_entry(serialize_batch_start(batch))
