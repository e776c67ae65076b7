"""Console output: the command line's log handler, and progress bars.

Modules log to children of the logger "hpcuq". Without the handler, as in a Python session, `logging` shows warnings
only and no progress bar is drawn.
"""

import logging
import sys
import threading
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm

PROGRESS_DELAY_SECONDS = 1  # work that ends sooner shows no bar
TERMINAL_REFRESH_SECONDS = 0.2  # looks continuous on a terminal
LOG_FILE_REFRESH_SECONDS = 30  # each refresh adds a line to a batch job's log


class _ConsoleHandler(logging.Handler):
    """Writes to the current `sys.stderr`, whereas `logging.StreamHandler` binds one stream when it is created."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


_package_logger = logging.getLogger("hpcuq")
_console_handler = _ConsoleHandler()


def enable_console_logging() -> None:
    """Send messages of level INFO and above, and progress bars, to standard error."""
    _package_logger.addHandler(_console_handler)
    _package_logger.setLevel(logging.INFO)


def disable_console_logging() -> None:
    """Undo `enable_console_logging`."""
    _package_logger.removeHandler(_console_handler)
    _package_logger.setLevel(logging.NOTSET)


def is_console_logging_enabled() -> bool:
    return _console_handler in _package_logger.handlers


def create_progress_bar(description: str, total: int | None, unit: str, initial: int = 0) -> tqdm:
    """Return a progress bar from `initial` to `total`, which is drawn only if console logging is enabled."""
    refresh_seconds = TERMINAL_REFRESH_SECONDS if sys.stderr.isatty() else LOG_FILE_REFRESH_SECONDS
    return _get_progress_bar_class()(
        desc=description,
        total=total,
        unit=unit,
        initial=initial,
        disable=not is_console_logging_enabled(),
        delay=PROGRESS_DELAY_SECONDS,
        mininterval=refresh_seconds,
        maxinterval=refresh_seconds * 10,
    )


@cache
def _get_progress_bar_class() -> type[tqdm]:
    """tqdm's default lock is a `multiprocessing` semaphore, which is reported as leaked when a job is killed."""
    from tqdm import tqdm

    class ProgressBar(tqdm):
        pass

    ProgressBar.set_lock(threading.RLock())
    return ProgressBar
