"""The queue from which the executor takes runs. It does no I/O, because the dispatcher thread calls it."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass, field
from typing import Any

from hpcuq.execution import settings
from hpcuq.execution.worker import ChunkResult, RunTask, Worker
from hpcuq.models.model import format_point
from hpcuq.records.run import Run, RunStatus
from hpcuq.runtime.dispatcher import RanksLostError
from hpcuq.runtime.outcomes import Outcome
from hpcuq.runtime.signals import is_stopping

type Chunk = list[RunTask]  # the runs of one message


@dataclass
class RunningChunk:
    chunk: Chunk
    rank: int
    start_time: float = field(default_factory=time.monotonic)
    is_cancelled: bool = False


@dataclass
class RunTimings:
    """The runs that have ended in this job."""

    finished_count: int = 0
    finished_seconds: float = 0.0
    cancelled_count: int = 0
    cancelled_seconds: float = 0.0
    has_successful_run: bool = False


class RunQueue:
    """A `TaskSource` of chunks of runs. Every access requires `Executor.lock`.

    Attributes:
        finished_runs: The runs that have ended, until the scheduler takes them.
        first_error: Once it is set, no further run starts.
    """

    def __init__(self, worker: Worker, max_concurrent: int, timings: RunTimings) -> None:
        self.queued_tasks: deque[RunTask] = deque()
        self.running_chunks: dict[int, RunningChunk] = {}  # by the `id` of the chunk
        self.finished_runs: list[Run] = []
        self.first_error: BaseException | None = None
        self._worker = worker
        self._max_concurrent = max_concurrent
        self._timings = timings
        self._requeued_chunks: deque[Chunk] = deque()  # of lost ranks

    @property
    def queued_count(self) -> int:
        return len(self.queued_tasks) + sum(map(len, self._requeued_chunks))

    @property
    def is_halted(self) -> bool:
        return self.first_error is not None or is_stopping()

    @property
    def is_idle(self) -> bool:
        """Whether no run is in progress, and none will start."""
        return not self.running_chunks and (self.is_halted or not self.queued_count)

    def list_running_chunks(self) -> list[RunningChunk]:
        """Unlike the other methods, this needs no lock."""
        return list(self.running_chunks.copy().values())

    def get_function(self) -> Callable[[Any], Any]:
        return self._worker.execute_runs

    def take_task(self, rank: int) -> Chunk | None:
        if not self.queued_count or self.is_halted or len(self.running_chunks) >= self._max_concurrent:
            return None
        if self._requeued_chunks:
            chunk = self._requeued_chunks.popleft()
        else:
            chunk = [self.queued_tasks.popleft() for _ in range(self._choose_chunk_size())]
        self.running_chunks[id(chunk)] = RunningChunk(chunk, rank)
        return chunk

    def finish_task(self, chunk: Chunk, outcome: Outcome) -> None:
        running_chunk = self.running_chunks.pop(id(chunk))
        result: ChunkResult = outcome.value or ChunkResult([], outcome.error)
        for run in result.finished_runs:
            self._timings.finished_count += 1
            self._timings.finished_seconds += run.finish_time - run.start_time
            self._timings.has_successful_run |= run.status == RunStatus.OK
        self.finished_runs += result.finished_runs
        if running_chunk.is_cancelled:
            if not result.finished_runs:
                self._timings.cancelled_count += 1
                self._timings.cancelled_seconds += time.monotonic() - running_chunk.start_time
        elif self.first_error is None:
            self.first_error = _name_lost_run(result.error, chunk[0].run)

    def requeue_task(self, chunk: Chunk) -> None:
        if not self.running_chunks.pop(id(chunk)).is_cancelled:
            self._requeued_chunks.append(chunk)

    def drop_queued_runs(self) -> None:
        self.queued_tasks.clear()
        self._requeued_chunks.clear()

    def cancel_runs(self, run_ids: Set[str] | None) -> tuple[int, list[Chunk]]:
        """Cancel the runs with `run_ids`, or all. Return the number that were queued, and the chunks to interrupt."""

        def are_all_cancelled(tasks: Iterable[RunTask]) -> bool:
            return run_ids is None or all(task.run.id in run_ids for task in tasks)

        queued_count = self.queued_count
        self.queued_tasks = deque(task for task in self.queued_tasks if not are_all_cancelled([task]))
        self._requeued_chunks = deque(chunk for chunk in self._requeued_chunks if not are_all_cancelled(chunk))
        chunks = []
        for running_chunk in self.running_chunks.values():
            if not running_chunk.is_cancelled and are_all_cancelled(running_chunk.chunk):
                running_chunk.is_cancelled = True
                chunks.append(running_chunk.chunk)
        return queued_count - self.queued_count, chunks

    def _choose_chunk_size(self) -> int:
        """Fast Python runs travel together. The size follows the timings of the runs that have ended so far."""
        timings = self._timings
        if not timings.has_successful_run or self._worker.model.has_run_directories:
            return 1
        run_seconds = timings.finished_seconds / timings.finished_count + settings.RUN_OVERHEAD_SECONDS
        share_per_rank = math.ceil(len(self.queued_tasks) / self._max_concurrent)
        return max(1, min(int(settings.CHUNK_SECONDS / run_seconds), timings.finished_count, share_per_rank))


def _name_lost_run(error: BaseException | None, run: Run) -> BaseException | None:
    if isinstance(error, RanksLostError):
        return RanksLostError(f"{error}\nThe run is experiment {run.experiment!r} at {format_point(run.parameters)}")
    return error
