"""Atomic writes: neither a killed job nor a concurrent reader ever sees a partial file."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hpcuq.errors import HpcuqError


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Raise `HpcuqError` in place of an `OSError`, such as a full disk or a read-only directory."""
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise HpcuqError(
            f"Cannot write {path}: {reason}. Free disk space or grant write permission, then run the same command."
        ) from None


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. If the block succeeds, that file is synced and renamed to `path`."""
    temporary_path = path.with_name(f".{path.name}.new")
    with translate_write_errors(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary_path
            with temporary_path.open("rb") as file:
                os.fsync(file.fileno())
            temporary_path.replace(path)
            sync_directory(path.parent)
        finally:
            temporary_path.unlink(missing_ok=True)


def sync_directory(directory: Path) -> None:
    """Make the creation or renaming of a file in `directory` survive a node failure."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network file systems cannot sync a directory
            raise
    finally:
        os.close(descriptor)
