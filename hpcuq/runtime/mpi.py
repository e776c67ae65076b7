"""Executors: rank 0 runs the workflow as serial code, and the other ranks execute the tasks that it sends them.

This is the only module that imports mpi4py.
"""

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NoReturn

from hpcuq.errors import JobStoppedError
from hpcuq.runtime import settings
from hpcuq.runtime.channel import Channel
from hpcuq.runtime.dispatcher import Dispatcher
from hpcuq.runtime.heartbeats import get_rank_timeout
from hpcuq.runtime.launchers import detect_launcher
from hpcuq.runtime.outcomes import capture_outcome, serialize_outcome
from hpcuq.runtime.signals import raise_if_stopping
from hpcuq.runtime.task_server import TaskServer
from hpcuq.runtime.tasks import MapSource, TaskSource

type ResultCallback = Callable[[int, Any], object]


class Executor:
    """The serial executor, which also defines the interface of `MpiExecutor`.

    It executes tasks on the calling thread, inside `wait_until`, so debuggers and Ctrl-C work as in any program.

    Attributes:
        lock: Guards the state of every `TaskSource`.
        start_time: The `time.monotonic` at which the current job started.
    """

    size = 1
    rank = 0

    def __init__(self) -> None:
        self.lock = threading.Condition()
        self.start_time = time.monotonic()
        self._sources: list[TaskSource] = []

    @property
    def live_rank_count(self) -> int:
        """`size`, less the ranks that are lost."""
        return self.size

    def run_on_root[T](self, job: Callable[[], T]) -> T:
        """Call `job` on rank 0 while the other ranks execute its tasks.

        Every rank must call this, and every rank returns the job's result or raises its exception.
        """
        self.start_time = time.monotonic()
        return job()

    def exit_process(self, exit_status: int) -> NoReturn:
        sys.exit(exit_status)

    def add_source(self, source: TaskSource) -> None:
        """Take tasks from `source` until `remove_source`."""
        self._sources.append(source)

    def remove_source(self, source: TaskSource) -> None:
        """Take no more tasks from `source`, cancel its running ones, and discard their outcomes."""
        self._sources.remove(source)

    def notify_tasks_queued(self) -> None:
        """Signal that a source has new tasks."""

    def cancel_task(self, task: Any) -> None:
        """Interrupt a running task, without waiting. Its source still receives an outcome."""

    def wait_until(self, condition: Callable[[], bool], timeout: float | None = None) -> None:
        """Return once `condition`, which is evaluated under `lock`, is true, or after about `timeout` seconds."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while not condition() and (deadline is None or time.monotonic() < deadline):
            for source in self._sources:
                task = source.take_task(0)
                if task is not None:
                    source.finish_task(task, capture_outcome(source.get_function(), task))
                    break
            else:
                return

    def map[T](
        self,
        function: Callable[[Any], T],
        tasks: Iterable[Any],
        on_result: ResultCallback | None = None,
        max_ranks: int | None = None,
        is_stoppable: bool = True,
    ) -> list[T]:
        """Call `function` on each task, on this thread or on an idle rank, and return the results in task order.

        After an exception no further task starts, and it is raised once the running tasks have ended.

        Args:
            function: Takes one task. It is sent to each rank once.
            tasks: Its arguments.
            on_result: Called on this thread with (task index, result) after each task has ended.
            max_ranks: The maximum number of ranks to use; None for all.
            is_stoppable: Whether a stop signal raises `JobStoppedError` between tasks.
        """
        results = []
        for index, task in enumerate(tasks):
            if is_stoppable:
                raise_if_stopping()
            results.append(function(task))
            if on_result:
                on_result(index, results[-1])
        return results


class MpiExecutor(Executor):
    """Distributes tasks over the ranks of `MPI.COMM_WORLD`, from background threads of rank 0."""

    def __init__(self, mpi_module: Any, rank_timeout: float) -> None:
        super().__init__()
        self._channel = Channel(mpi_module)
        self.size = self._channel.size
        self.rank = self._channel.rank
        self._rank_timeout = rank_timeout
        self._is_running_job = False
        self._is_first_job = True
        if self.rank == 0:
            self._dispatcher = Dispatcher(self._channel, self.lock, rank_timeout)
            atexit.register(self._abort_if_ranks_are_lost, JobStoppedError.exit_status)

    @property
    def live_rank_count(self) -> int:
        return self.size - len(self._dispatcher.lost_ranks) if self.rank == 0 else self.size

    def run_on_root[T](self, job: Callable[[], T]) -> T:
        if self._is_running_job:
            return job()
        if self.rank != 0:
            server = TaskServer(self._channel, self._rank_timeout, has_root_started=self._is_first_job)
            self._is_first_job = False
            return server.serve_tasks().get_value()
        switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(settings.THREAD_SWITCH_SECONDS)
        self.start_time = time.monotonic()
        self._is_running_job = True
        self._dispatcher.start()
        outcome = capture_outcome(job)
        self._is_running_job = False
        sys.stdout.flush()
        self._dispatcher.stop(serialize_outcome(outcome))
        sys.setswitchinterval(switch_interval)
        return outcome.get_value()

    def exit_process(self, exit_status: int) -> NoReturn:
        if self.rank == 0:
            self._abort_if_ranks_are_lost(exit_status)
        sys.exit(exit_status)

    def add_source(self, source: TaskSource) -> None:
        with self.lock:
            self._dispatcher.add_source(source)

    def remove_source(self, source: TaskSource) -> None:
        with self.lock:
            self._dispatcher.remove_source(source)

    def notify_tasks_queued(self) -> None:
        self._dispatcher.wake()

    def cancel_task(self, task: Any) -> None:
        with self.lock:
            self._dispatcher.cancel_task(task)

    def wait_until(self, condition: Callable[[], bool], timeout: float | None = None) -> None:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        with self.lock:
            while not condition() and time.monotonic() < deadline:
                if self._dispatcher.error:
                    raise self._dispatcher.error
                self.lock.wait(min(settings.SIGNAL_POLL_SECONDS, deadline - time.monotonic()))

    def map[T](
        self,
        function: Callable[[Any], T],
        tasks: Iterable[Any],
        on_result: ResultCallback | None = None,
        max_ranks: int | None = None,
        is_stoppable: bool = True,
    ) -> list[T]:
        tasks = list(tasks)
        if not self._is_running_job or max_ranks == 1 or len(tasks) < 2:
            return super().map(function, tasks, on_result, is_stoppable=is_stoppable)
        source = MapSource(function, tasks, max_ranks or self.size, is_stoppable)
        results = {}
        task = source.take_next_task()
        self.add_source(source)
        try:
            is_finished = False
            while not is_finished:
                if task is not None:
                    outcome = capture_outcome(source.get_function(), task)
                    with self.lock:
                        source.finish_task(task, outcome)
                self.wait_until(lambda: not source.is_waiting_for_ranks)
                while source.unreported_results:
                    index, result = source.unreported_results.popleft()
                    results[index] = result
                    if on_result:
                        on_result(index, result)
                with self.lock:
                    task = source.take_next_task()
                    is_finished = source.is_finished
        finally:
            self.remove_source(source)
        if source.first_error is not None:
            raise source.first_error
        return [results[index] for index in range(len(tasks))]

    def _abort_if_ranks_are_lost(self, exit_status: int) -> None:
        if self._dispatcher.lost_ranks or self._dispatcher.error:
            print("hpcuq: Ending the job with MPI_Abort, because not every rank can exit.", file=sys.stderr)
            self._channel.abort_job(exit_status)


@cache
def get_executor() -> Executor:
    """Return the executor of this process. The first call initializes MPI, but only under a launcher."""
    launcher = detect_launcher()
    if launcher is None:
        return Executor()
    launcher.check_library()
    rank_timeout = get_rank_timeout()
    if "OMP_NUM_THREADS" not in os.environ:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # otherwise every rank starts a thread on every core
    try:
        import mpi4py

        mpi4py.rc.thread_level = "serialized"
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        reason = str(error).splitlines()[0]
        raise launcher.create_mismatch_error(f"no MPI library could be loaded ({reason})") from None
    if MPI.COMM_WORLD.size > 1:
        return MpiExecutor(MPI, rank_timeout)
    if launcher.min_size > 1:
        raise launcher.create_mismatch_error(f"the library in use, {MPI.get_vendor()[0]}, sees 1")
    return Executor()
