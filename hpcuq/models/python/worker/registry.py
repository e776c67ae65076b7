"""The workers of this process, by the key of their function. A rank gets a new copy of a model with each batch."""

import atexit
import os
import pickle
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from hpcuq.models.python.function import ModelFunction
from hpcuq.models.python.source import FunctionSource
from hpcuq.models.python.worker.client import Arguments, WorkerClient
from hpcuq.models.python.worker.launch import ForkServer
from hpcuq.models.python.worker.start_method import StartMethod, choose_start_method, serialize_for_spawn
from hpcuq.runtime.signals import call_interruptibly


class InProcessClient:
    """Has the interface of `WorkerClient`, but no isolation, timeout or cancellation."""

    def __init__(self, function: ModelFunction) -> None:
        self.call_seconds = 0.0
        self._function = function

    def call(self, function: Callable[..., Any], arguments: Arguments, timeout: float | None) -> Any:
        self._function.load()
        start_time = time.perf_counter()
        try:
            return call_interruptibly(function, self._function, *arguments)
        finally:
            self.call_seconds = time.perf_counter() - start_time

    def expect_calls(self, argument_list: list[Arguments]) -> AbstractContextManager[None]:
        return nullcontext()

    def cancel(self) -> None:
        pass

    def close(self) -> None:
        pass

    def release_descriptors(self) -> None:
        pass


_clients: dict[str, WorkerClient | InProcessClient] = {}
_start_lock = threading.Lock()


def get_client(function: ModelFunction) -> WorkerClient | InProcessClient:
    """Return the client for the function's worker. The first call starts the fork server."""
    if function.key not in _clients:
        with _start_lock:
            if function.key not in _clients:
                _clients[function.key] = _create_client(function)
    return _clients[function.key]


def cancel_call(key: str) -> None:
    if client := _clients.get(key):
        client.cancel()


def close_client(key: str) -> None:
    if client := _clients.pop(key, None):
        client.close()


def close_all_clients() -> None:
    for key in list(_clients):
        close_client(key)


def _create_client(function: ModelFunction) -> WorkerClient | InProcessClient:
    is_loaded_from_source = isinstance(function.source, FunctionSource)
    start_method = choose_start_method(is_loaded_from_source)
    if start_method == StartMethod.FORK:
        return WorkerClient(ForkServer(function))
    if start_method == StartMethod.SPAWN:
        serialized_function = pickle.dumps(function) if is_loaded_from_source else serialize_for_spawn(function)
        if serialized_function:
            return WorkerClient(ForkServer(serialized_function))
    return InProcessClient(function)


def _release_clients() -> None:
    """A forked child does not own its parent's workers."""
    global _start_lock
    _start_lock = threading.Lock()
    while _clients:
        _clients.popitem()[1].release_descriptors()


atexit.register(close_all_clients)
os.register_at_fork(after_in_child=_release_clients)
