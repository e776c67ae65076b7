"""The job's side of a worker process: start it, call functions in it, and replace it after a crash."""

import io
import os
import pickle
import select
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from typing import Any

from hpcuq.errors import HpcuqError, InputError
from hpcuq.models import settings
from hpcuq.models.python.function import ModelFunction
from hpcuq.models.python.worker.connection import Connection
from hpcuq.models.python.worker.launch import ForkServer
from hpcuq.models.python.worker.main import get_hosted_function
from hpcuq.models.python.worker.output import OutputForwarder
from hpcuq.runtime.cancellation import TaskCancelledError, call_on_cancel
from hpcuq.runtime.outcomes import deserialize_outcome
from hpcuq.runtime.signals import call_interruptibly

type Arguments = tuple[Any, ...]
type Request = tuple[Callable[..., Any], list[Arguments]]


class WorkerExitError(HpcuqError):
    """The worker ended during a call. The message completes the sentence "The model …"."""


class WorkerTimeoutError(WorkerExitError):
    """The worker was killed because a call exceeded its timeout."""


class WorkerClient:
    """Calls functions in the current worker of a fork server. Any thread may call; concurrent calls take turns.

    Attributes:
        call_seconds: The duration of the last call, without loading the model.
    """

    def __init__(self, server: ForkServer) -> None:
        self.call_seconds = 0.0
        self._server = server
        self._lock = threading.RLock()
        self._connection: Connection | None = None
        self._poller = select.poll()
        self._output = OutputForwarder(self._poller)
        self._expected_arguments: deque[Arguments] = deque()  # of the next calls
        self._pending_count = 0  # of calls that were sent in advance, and whose replies have not been taken
        self._cancel_lock = threading.Lock()  # so that a late `cancel` cannot kill the next call
        self._is_cancelled = False
        self._is_calling = False

    def call(self, function: Callable[..., Any], arguments: Arguments, timeout: float | None) -> Any:
        """Return `function(hosted function, *arguments)`, or raise its exception. `timeout` excludes loading the model.

        Raises:
            WorkerExitError: The worker crashed or timed out. The next call starts another.
            TaskCancelledError: `cancel` was called, or this thread's task was cancelled.
        """
        with self._lock:
            expected_arguments = self._expected_arguments
            if expected_arguments and expected_arguments.popleft() != arguments:
                self._discard_expected_calls()
            if not self._pending_count:
                return self._call_cancellably((function, [arguments, *expected_arguments]), timeout)
            self._pending_count -= 1
            assert self._connection is not None
            if reply := self._connection.pop_message():
                return self._unpack_reply(reply)
            return self._call_cancellably(None, timeout)

    @contextmanager
    def expect_calls(self, argument_list: list[Arguments]) -> Iterator[None]:
        """Send the next calls, if they are of one function with these arguments, in a single request.

        Switching between two processes costs more than a trivial run. Each reply is still sent as its call ends, so a
        crash or a timeout belongs to one call.
        """
        with self._lock:
            self._expected_arguments = deque(argument_list)
            try:
                yield
            finally:
                self._discard_expected_calls()

    def cancel(self) -> None:
        """Kill the call that another thread is making, if there is one."""
        with self._cancel_lock:
            if self._is_calling:
                self._is_cancelled = True
                self._server.kill_worker()

    def close(self) -> None:
        """End the worker, which may first run the model's exit handlers, and then the server."""
        self.cancel()
        with self._lock:
            if self._connection is not None:
                self._stop_worker(settings.TERMINATION_GRACE_SECONDS)
            self._server.close()

    def release_descriptors(self) -> None:
        """Close a forked child's copies, which would hide the end of the job from the server and the worker."""
        if self._connection is not None:
            self._connection.stream.close()
        self._server.release_descriptors()

    def _discard_expected_calls(self) -> None:
        self._expected_arguments.clear()
        if self._pending_count:
            self._stop_worker(grace_seconds=0)

    def _call_cancellably(self, request: Request | None, timeout: float | None) -> Any:
        self._is_cancelled = False
        self._is_calling = True
        try:
            with call_on_cancel(self.cancel):
                if self._connection is None:
                    self._start_worker()
                return self._exchange_messages(request, timeout)
        finally:
            with self._cancel_lock:
                self._is_calling = False
            if self._is_cancelled and self._connection is not None:
                self._stop_worker(grace_seconds=0)

    def _start_worker(self) -> None:
        own_socket, worker_socket = socket.socketpair()
        self._connection = Connection(own_socket)
        self._poller.register(own_socket, select.POLLIN)
        descriptors = [worker_socket.detach(), *self._output.open_pipes()]
        try:
            self._server.start_worker(descriptors)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        try:
            self._exchange_messages(None, timeout=None)
        except WorkerExitError as error:
            raise InputError(f"[model] python: the model {error} while it was being loaded.") from None
        except BaseException:
            if self._connection is not None:
                self._stop_worker(settings.TERMINATION_GRACE_SECONDS)
            raise

    def _exchange_messages(self, request: Request | None, timeout: float | None) -> Any:
        """Send `request`, if there is one, and return the result in the next reply."""
        assert self._connection is not None
        start_time = time.monotonic()
        try:
            if request is not None:
                self._connection.send_message(_serialize_request(request))
                self._pending_count = len(request[1]) - 1
            reply = self._wait_for_reply(deadline=time.monotonic() + (timeout or inf))
        except EOFError, ConnectionError:
            raise self._create_exit_error(self._stop_worker(settings.TERMINATION_GRACE_SECONDS)) from None
        except BaseException:
            self._stop_worker(grace_seconds=0)
            raise
        finally:
            self.call_seconds = time.monotonic() - start_time
        if reply is None:
            self._stop_worker(grace_seconds=0)
            raise WorkerTimeoutError(f"exceeded the timeout of {timeout:g} s")
        return self._unpack_reply(reply)

    def _unpack_reply(self, reply: bytearray) -> Any:
        result, serialized_error, self.call_seconds = pickle.loads(reply)
        if serialized_error:
            self._pending_count = 0
            deserialize_outcome(serialized_error).get_value()
        return result

    def _wait_for_reply(self, deadline: float) -> bytearray | None:
        """Forward the worker's output until a reply arrives. Return None if the `time.monotonic()` deadline passes."""
        assert self._connection is not None
        while (reply := self._connection.pop_message()) is None:
            if self._is_cancelled:
                raise EOFError
            wait_seconds = min(max(deadline - time.monotonic(), 0), settings.STOP_POLL_SECONDS)
            events = dict(call_interruptibly(self._poller.poll, 1000 * wait_seconds))
            is_readable = events.pop(self._connection.stream.fileno(), False)
            for descriptor in events:
                self._output.forward_output(descriptor)
            if is_readable:
                self._connection.fill_buffer()
            elif not wait_seconds:
                break
        return reply

    def _stop_worker(self, grace_seconds: float) -> int | None:
        """Return the worker's exit status, or None if the server was killed."""
        assert self._connection is not None
        self._poller.unregister(self._connection.stream)
        self._connection.stream.close()
        self._connection = None
        self._pending_count = 0
        exit_status = self._server.wait_for_worker(0 if self._is_cancelled else grace_seconds)
        self._output.close()
        return exit_status

    def _create_exit_error(self, exit_status: int | None) -> HpcuqError:
        if self._is_cancelled:
            return TaskCancelledError("The run was cancelled.")
        if exit_status is None:
            return HpcuqError("The parent of the model's worker process was killed. Run the same command to resume.")
        if exit_status >= 0:
            return WorkerExitError(f"ended its process with exit status {exit_status}")
        return WorkerExitError(f"was killed by signal {-exit_status} ({signal.strsignal(-exit_status)})")


class _RequestPickler(pickle.Pickler):
    """Replaces the model's function, which may be large or unpicklable, by the copy that the worker has."""

    def reducer_override(self, value: object) -> Any:
        return (get_hosted_function, ()) if type(value) is ModelFunction else NotImplemented


def _serialize_request(request: Request) -> bytes:
    buffer = io.BytesIO()
    _RequestPickler(buffer).dump(request)
    return buffer.getvalue()
