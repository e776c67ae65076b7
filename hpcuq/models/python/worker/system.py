"""Calls of the C library, and the handling of state that a forked process shares with its parent."""

import ctypes
import gc
import io
import signal
import sys
from contextlib import suppress

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
# From <linux/prctl.h>.
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36

_LIBC = ctypes.CDLL(None)


def set_process_option(option: int, value: int) -> None:
    """Call `prctl`, which only Linux has."""
    if hasattr(_LIBC, "prctl"):
        _LIBC.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def ignore_signal(signal_number: int, frame: object) -> None:
    """Unlike `SIG_IGN`, a handler is not inherited by the programs that the model starts."""


def flush_standard_streams() -> None:
    """Flush Python's standard streams, and all streams of the C library."""
    for stream in (sys.stdout, sys.stderr):
        try:  # noqa: SIM105 (this runs after every call of the model, and `suppress` is slower)
            stream.flush()
        except AttributeError, OSError, ValueError:  # absent or closed
            pass
    _LIBC.fflush(None)


def flush_open_files() -> None:
    """Flush every buffered file: before a fork, which would duplicate the buffers, and before `os._exit`."""
    file_types = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    for referrer in gc.get_referrers(*file_types):  # an instance refers to its type
        if type(referrer) in file_types:
            with suppress(OSError, ValueError):
                if referrer.writable():
                    referrer.flush()
    flush_standard_streams()
