"""Retries for ESTALE, which NFS reports to a reader when another host replaces or deletes the open file."""

import errno
import time
from collections.abc import Callable

MAX_READ_ATTEMPTS = 5  # a job replaces a file at most every few seconds, so the second attempt nearly always succeeds
RETRY_SECONDS = 0.1  # lets the client's cached directory entry be refreshed


def retry_if_stale[T](read: Callable[[], T]) -> T:
    """Call `read`, which must open its files itself, and repeat it after an error that ESTALE has caused."""
    for _ in range(MAX_READ_ATTEMPTS - 1):
        try:
            return read()
        except Exception as error:
            if not is_caused_by_stale_handle(error):
                raise
        time.sleep(RETRY_SECONDS)
    return read()


def is_caused_by_stale_handle(error: BaseException | None) -> bool:
    while error is not None:
        if isinstance(error, OSError) and error.errno == errno.ESTALE:
            return True
        error = error.__context__
    return False
