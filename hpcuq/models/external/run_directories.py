"""File system operations on run directories."""

import errno
import itertools
import os
import shutil
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from hpcuq.io.paths import RUNNING_SUFFIX
from hpcuq.models.settings import MIN_FREE_BYTES

PREVIOUS_ATTEMPT_SUFFIX = ".earlier"


def create_empty_directory(directory: Path) -> None:
    """Create a directory, replacing any that exists."""
    try:
        directory.mkdir(parents=True)
    except FileExistsError:
        shutil.rmtree(directory)
        directory.mkdir()


def create_attempt_directory(final_directory: Path) -> Path:
    """Create an unused directory for one attempt. One that exists may belong to a lost rank or to a second job."""
    for number in itertools.count(1):
        directory = final_directory.with_name(f"{final_directory.name}{RUNNING_SUFFIX}{number if number > 1 else ''}")
        with suppress(FileExistsError):
            directory.mkdir(parents=True)
            break
    return directory


def find_attempt_directory(final_directory: Path) -> Path:
    """Return the directory of the latest unfinished attempt, or `final_directory` if there is none."""
    directories = final_directory.parent.glob(f"{final_directory.name}{RUNNING_SUFFIX}*")
    return max(directories, key=lambda directory: (len(directory.name), directory.name), default=final_directory)


def remove_unfinished_directories(runs_directory: Path, run_ids: Container[str]) -> None:
    """Delete the directories that cancelled and interrupted attempts of these runs have left."""
    for directory in runs_directory.glob(f"*{RUNNING_SUFFIX}*"):
        if directory.stem in run_ids:
            shutil.rmtree(directory, ignore_errors=True)


def commit_run_directory(staging_directory: Path, final_directory: Path) -> None:
    """Rename the directory of a finished attempt, and keep that of the previous attempt under another suffix."""
    try:
        staging_directory.rename(final_directory)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        previous_directory = final_directory.with_suffix(PREVIOUS_ATTEMPT_SUFFIX)
        shutil.rmtree(previous_directory, ignore_errors=True)
        final_directory.rename(previous_directory)
        staging_directory.rename(final_directory)


def check_free_space(directory: Path, force_test_write: bool) -> None:
    """Raise OSError if the disk or the quota is full, since a run's outcome then says nothing about its point.

    `statvfs` does not show quotas; `force_test_write` detects those too.
    """
    file_system = os.statvfs(directory)
    if force_test_write or file_system.f_bavail * file_system.f_frsize < MIN_FREE_BYTES:
        test_file = directory / ".free-space-test"
        try:
            test_file.write_bytes(bytes(MIN_FREE_BYTES))  # NFS reports a full disk when this closes the file
        finally:
            test_file.unlink(missing_ok=True)
