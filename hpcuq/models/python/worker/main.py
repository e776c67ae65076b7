"""The worker: it loads the model's function once, and then executes the job's requests until the connection closes.

A request is a pickled `(function, [arguments, ...])`. Each call gets a reply: `(result, serialized error, seconds)`.
An error ends the request.
"""

import atexit
import faulthandler
import gc
import os
import pickle
import signal
import socket
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from threadpoolctl import threadpool_limits

from hpcuq.models.python.worker.connection import Connection
from hpcuq.models.python.worker.system import flush_open_files, flush_standard_streams
from hpcuq.runtime.outcomes import Outcome, serialize_outcome
from hpcuq.runtime.signals import STDERR_DESCRIPTOR

type LoadFunction = Callable[[], Any]

# An MPI library that the model loads would use these to join the job's launcher in place of this rank.
LAUNCHER_CONNECTION_PREFIXES = ("PMI_FD", "PMI_PORT", "PMIX_", "OMPI_MCA_ess", "OMPI_MCA_orte_", "OMPI_MCA_pmix")

_hosted_function: Any = None


def get_hosted_function() -> Any:
    """Return the `ModelFunction` that this process is the worker of, or None."""
    return _hosted_function


def run_worker(descriptors: list[int], load_function: LoadFunction) -> None:
    """`descriptors` holds the connection to the job and, if it has redirected its output, pipes for the two streams."""
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    connection = Connection(socket.socket(fileno=descriptors[0]))
    if descriptors[1:]:
        sys.stdout, sys.stderr = (
            open(descriptor, "w", buffering=1, encoding="utf-8", errors="backslashreplace")  # noqa: SIM115
            for descriptor in descriptors[1:]
        )
    _detach_from_job()
    with suppress(EOFError, ConnectionError):
        _send_reply(connection, _host_function, load_function)
        while True:
            function, argument_list = pickle.loads(connection.receive_message())
            for arguments in argument_list:
                if not _send_reply(connection, function, _hosted_function, *arguments):
                    break
    # What the interpreter does at a normal exit, for the model's thread pools, temporary files and logs.
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    gc.disable()
    gc.unfreeze()  # so that inherited files are found too
    flush_open_files()


def _detach_from_job() -> None:
    """Drop the inherited state that belongs to the job's process."""
    gc.freeze()  # no finalizer of the job's garbage may run here
    atexit._clear()
    _reset_exit_handlers()
    for name in [name for name in os.environ if name.startswith(LAUNCHER_CONNECTION_PREFIXES)]:
        del os.environ[name]
    os.environ.setdefault("GFORTRAN_UNBUFFERED_PRECONNECTED", "y")  # its buffers are flushed only by `exit`
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # the wall-time warning must not kill the model's subprocesses
    os.register_at_fork(after_in_child=_restore_default_signals)
    faulthandler.enable(STDERR_DESCRIPTOR)  # a segmentation fault prints the Python stack


def _reset_exit_handlers() -> None:
    """Modules that the job has imported do not register their exit handlers again, so do it for the model's objects."""
    finalize: Any = weakref.finalize
    finalize._registry.clear()
    finalize._registered_with_atexit = False
    if forkserver := sys.modules.get("multiprocessing.forkserver"):
        forkserver._forkserver._forkserver_pid = None  # not a child of this process, so start another one
    if process := sys.modules.get("multiprocessing.process"):
        process._children.clear()
    if util := sys.modules.get("multiprocessing.util"):
        util._finalizer_registry.clear()
        atexit.register(util._exit_function)


def _restore_default_signals() -> None:
    """`multiprocessing` terminates its processes with SIGTERM."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _host_function(load_function: LoadFunction) -> None:
    global _hosted_function
    # BLAS rounding depends on the number of threads, and an inherited OpenMP pool has lost its threads.
    threadpool_limits(1)
    _hosted_function = load_function()
    _hosted_function.load()


def _send_reply(connection: Connection, function: Callable[..., Any], *arguments: Any) -> bool:
    """Send the outcome of `function(*arguments)`, and return whether it succeeded."""
    has_succeeded = True
    start_time = time.perf_counter()
    try:
        reply = pickle.dumps((function(*arguments), None, time.perf_counter() - start_time))
    except BaseException as error:
        has_succeeded = False
        reply = pickle.dumps((None, serialize_outcome(Outcome(None, error)), time.perf_counter() - start_time))
    flush_standard_streams()
    connection.send_message(reply)
    return has_succeeded
