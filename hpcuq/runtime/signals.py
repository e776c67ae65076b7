"""Clean stops on signals.

After any of the three signals no new run starts. SIGUSR1 lets the running ones finish, SIGTERM interrupts them after
`GRACE_PERIOD_SECONDS`, and SIGINT (Ctrl-C) interrupts them immediately.
"""

import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

from hpcuq.errors import JobStoppedError
from hpcuq.runtime.cancellation import raise_if_cancelled
from hpcuq.runtime.logging import is_console_logging_enabled
from hpcuq.runtime.settings import FORCED_EXIT_SECONDS, GRACE_PERIOD_SECONDS, STOP_FILE_POLL_SECONDS

STDERR_DESCRIPTOR = 2
STOP_FILE_VARIABLE = "HPCUQ_STOP_FILE"

_received_signals: list[int] = []
_is_interruptible = False  # whether the main thread is inside `call_interruptibly`
_is_interrupt_due = False


def install_signal_handlers() -> None:
    """Handle SIGUSR1, SIGTERM and SIGINT. Only the command line calls this: a Python caller keeps its handlers."""
    for signal_number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, _handle_signal)


def watch_stop_file() -> None:
    """Act as on SIGUSR1 once the file named by `STOP_FILE_VARIABLE` exists. Not every launcher forwards signals."""
    if not os.environ.get(STOP_FILE_VARIABLE):
        return
    path = os.path.abspath(os.environ[STOP_FILE_VARIABLE])

    def wait_for_file() -> None:
        while not os.path.exists(path):
            time.sleep(STOP_FILE_POLL_SECONDS)
        _handle_signal(signal.SIGUSR1, None)

    threading.Thread(target=wait_for_file, daemon=True).start()


def is_stopping() -> bool:
    return bool(_received_signals)


def is_interrupt_due() -> bool:
    """Whether running runs are to be abandoned."""
    return _is_interrupt_due


def raise_if_stopping() -> None:
    """Raise `JobStoppedError` if a stop signal has been received, or if this thread's task has been cancelled."""
    if _received_signals:
        raise _create_stop_error()
    raise_if_cancelled()


def call_interruptibly[T](function: Callable[..., T], *arguments: Any) -> T:
    """Call `function(*arguments)`, allowing SIGTERM and SIGINT to raise `JobStoppedError` inside it.

    Outside such a call, a signal takes effect only at the next `raise_if_stopping`. Python delivers signals to the
    main thread only; the dispatcher interrupts a task in another thread by cancelling it.
    """
    global _is_interruptible
    is_main_thread = threading.current_thread() is threading.main_thread()
    was_interruptible = _is_interruptible
    try:
        if is_main_thread:
            _is_interruptible = True
        _raise_if_interrupted()
        result = function(*arguments)
    finally:
        if is_main_thread:
            _is_interruptible = was_interruptible
    _raise_if_interrupted()  # `function` may have caught the exception and returned an invalid result
    return result


def _raise_if_interrupted() -> None:
    if _is_interrupt_due:
        raise _create_stop_error()
    raise_if_cancelled()


def _create_stop_error() -> JobStoppedError:
    return JobStoppedError(f"Stopped on {signal.Signals(_received_signals[0]).name}. Run the same command to resume.")


def _write_message(message: str) -> None:
    """Buffered streams are not reentrant, and the signal may have interrupted a write to `sys.stderr`."""
    if is_console_logging_enabled():  # true on rank 0 only
        os.write(STDERR_DESCRIPTOR, f"\n{message}\n".encode())


def _handle_signal(signal_number: int, frame: object) -> None:
    is_repeated = signal_number in _received_signals
    _received_signals.append(signal_number)
    if len(_received_signals) == 1:
        _write_message(f"Stopping on {signal.Signals(signal_number).name}: no further run will start.")
    if signal_number == signal.SIGINT and is_repeated:
        signal.signal(signal_number, signal.SIG_DFL)  # every finished run is already in a journal
        signal.raise_signal(signal_number)
    elif signal_number == signal.SIGINT:
        _interrupt_call()
    elif signal_number == signal.SIGTERM and not is_repeated:  # SLURM sends SIGTERM twice
        signal.signal(signal.SIGALRM, _end_grace_period)
        signal.alarm(GRACE_PERIOD_SECONDS)


def _end_grace_period(signal_number: int, frame: object) -> None:
    signal.signal(signal.SIGALRM, _force_exit)
    signal.alarm(FORCED_EXIT_SECONDS)
    _interrupt_call()


def _force_exit(signal_number: int, frame: object) -> None:
    """End a computation that never checks for a stop. Finished runs are in journals, and files change atomically."""
    _write_message(f"hpcuq: {_create_stop_error()}")
    os._exit(JobStoppedError.exit_status)


def _interrupt_call() -> None:
    global _is_interrupt_due
    _is_interrupt_due = True
    if _is_interruptible:
        raise _create_stop_error()
