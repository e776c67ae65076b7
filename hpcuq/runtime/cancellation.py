"""Cancellation of the task that one thread executes, from another thread."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from hpcuq.errors import JobStoppedError
from hpcuq.runtime.outcomes import Outcome, capture_outcome
from hpcuq.runtime.settings import CANCEL_RETRY_SECONDS

_thread_state = threading.local()


class TaskCancelledError(JobStoppedError):
    """The result of the current task is no longer needed."""


class CancellationScope:
    """One execution of a task. `cancel` may be called from any thread, also before or after `execute`."""

    def __init__(self) -> None:
        self.is_cancelled = False
        self.callback: Callable[[], object] | None = None
        self._callback_lock = threading.Lock()
        self._has_ended = threading.Event()

    def execute(self, function: Callable[..., Any], *arguments: Any) -> Outcome:
        _thread_state.scope = self
        outcome = capture_outcome(function, *arguments)
        _thread_state.scope = None
        with self._callback_lock:  # a callback in progress must not reach the next task
            self._has_ended.set()
        return outcome

    def cancel(self) -> None:
        """Return at once. The callback may block, so another thread calls it."""
        if not self.is_cancelled:
            self.is_cancelled = True
            threading.Thread(target=self._repeat_callback, daemon=True).start()

    def _repeat_callback(self) -> None:
        while not self._has_ended.is_set():
            with self._callback_lock:
                callback = self.callback
                if callback and not self._has_ended.is_set():
                    callback()
            self._has_ended.wait(CANCEL_RETRY_SECONDS)


@contextmanager
def call_on_cancel(callback: Callable[[], object]) -> Iterator[None]:
    """If this thread's task is cancelled, call `callback` from another thread, repeatedly, until the block ends."""
    scope = getattr(_thread_state, "scope", None) or CancellationScope()
    previous_callback = scope.callback
    scope.callback = callback
    try:
        yield
    finally:
        scope.callback = previous_callback


def raise_if_cancelled() -> None:
    """Raise `TaskCancelledError` if this thread's task has been cancelled."""
    scope = getattr(_thread_state, "scope", None)
    if scope and scope.is_cancelled:
        raise TaskCancelledError("The task was cancelled.")
