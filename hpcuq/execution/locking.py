"""The lock that admits one job at a time to an output directory.

It is an `fcntl` record lock, which is coherent between nodes on file systems where `flock` is not, such as GPFS. The
operating system releases it when its holder exits, so it is never stale. If it fails to exclude a second job, the
merge in `hpcuq.execution.merging` still loses no run.
"""

import errno
import fcntl
import logging
import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from hpcuq.errors import InputError
from hpcuq.execution.settings import LOCK_ATTEMPT_COUNT, LOCK_RETRY_SECONDS
from hpcuq.io.journal import make_write_error

logger = logging.getLogger(__name__)

LOCK_FILE = ".lock"
FLOCK_STRUCT_FORMAT = "hhqqi4x"  # Linux's `struct flock`: type, whence, start, length, process id


@contextmanager
def lock_directory(output_directory: Path) -> Iterator[None]:
    """Create and lock `output_directory`. Raises `InputError` if another job holds the lock."""
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        lock_file = (output_directory / LOCK_FILE).open("a")
    except OSError as error:
        raise make_write_error(output_directory, error) from None
    with lock_file:
        for _ in range(LOCK_ATTEMPT_COUNT):
            if _try_lock(lock_file, is_exclusive=True):
                break
            time.sleep(LOCK_RETRY_SECONDS)
        else:
            raise InputError(
                f"Another job is running in {output_directory}. Wait for it to end, or choose another --out."
            )
        yield


def is_directory_locked(output_directory: Path) -> bool:
    lock_path = output_directory / LOCK_FILE
    if not lock_path.exists():
        return False
    with lock_path.open() as lock_file:
        return not _try_lock(lock_file, is_exclusive=False)


def _try_lock(lock_file: TextIO, is_exclusive: bool) -> bool:
    """Return False if another job holds the lock. A file system without locks counts as success."""
    try:
        if hasattr(fcntl, "F_OFD_SETLK"):  # owned by the open file, so two sessions in one process conflict too
            lock_type = fcntl.F_WRLCK if is_exclusive else fcntl.F_RDLCK
            fcntl.fcntl(lock_file, fcntl.F_OFD_SETLK, struct.pack(FLOCK_STRUCT_FORMAT, lock_type, os.SEEK_SET, 0, 0, 0))
        else:
            fcntl.lockf(lock_file, (fcntl.LOCK_EX if is_exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            return False
        logger.warning(
            "%s cannot be locked (%s), so a second job in that directory would not be detected.",
            lock_file.name,
            error.strerror,
        )
    return True
