"""Task sources, from which an executor takes the next task whenever a rank is idle."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from hpcuq.runtime.outcomes import Outcome, capture_outcome
from hpcuq.runtime.signals import is_stopping, raise_if_stopping


class TaskSource(Protocol):
    """The executor calls these methods from any thread while it holds `Executor.lock`. They must not block."""

    def get_function(self) -> Callable[[Any], Any]:
        """Return the function that executes a task. It is sent to each rank once."""

    def take_task(self, rank: int) -> Any | None:
        """Return the next task for an idle rank, or None."""

    def finish_task(self, task: Any, outcome: Outcome) -> None:
        """Accept the outcome of a task from `take_task`."""

    def requeue_task(self, task: Any) -> None:
        """Take back a task whose rank was lost."""


class MapSource:
    """The tasks of one `Executor.map`. The calling thread takes those of rank 0, so it never waits for a run."""

    def __init__(
        self, function: Callable[[Any], Any], arguments: Iterable[Any], rank_count: int, is_stoppable: bool
    ) -> None:
        self.first_error: BaseException | None = None
        self.unreported_results: deque[tuple[int, Any]] = deque()  # (task index, result)
        self._function = function
        self._rank_count = rank_count
        self._is_stoppable = is_stoppable
        self._queued_tasks = deque(enumerate(arguments))
        self._running_count = 0

    @property
    def has_queued_tasks(self) -> bool:
        return bool(self._queued_tasks) and self.first_error is None

    @property
    def is_finished(self) -> bool:
        return not (self._running_count or self.has_queued_tasks or self.unreported_results)

    @property
    def is_waiting_for_ranks(self) -> bool:
        return self._running_count > 0 and not (self.has_queued_tasks or self.unreported_results)

    def get_function(self) -> Callable[[Any], Any]:
        function = self._function
        return lambda task: function(task[1])

    def take_task(self, rank: int) -> tuple[int, Any] | None:
        return self.take_next_task() if 0 < rank < self._rank_count else None

    def take_next_task(self) -> tuple[int, Any] | None:
        """Return (task index, argument), or None if no further task is to start."""
        if self.has_queued_tasks and self._is_stoppable and is_stopping():
            self.first_error = capture_outcome(raise_if_stopping).error
        if not self.has_queued_tasks:
            return None
        self._running_count += 1
        return self._queued_tasks.popleft()

    def finish_task(self, task: tuple[int, Any], outcome: Outcome) -> None:
        self._running_count -= 1
        if outcome.error is None:
            self.unreported_results.append((task[0], outcome.value))
        elif self.first_error is None:
            self.first_error = outcome.error

    def requeue_task(self, task: tuple[int, Any]) -> None:
        self._running_count -= 1
        self._queued_tasks.appendleft(task)
