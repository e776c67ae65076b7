"""The file operations that let two jobs merge into one `runs.h5` without a lock, and lose no run.

A job renames the journals before it reads them, and a `Journal` whose name has vanished starts a new file. So no entry
is deleted unread. `runs.h5` is then replaced by compare-and-swap, so neither job overwrites the other's merge.
"""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hpcuq.errors import HpcuqError
from hpcuq.io.files import sync_directory, translate_write_errors

CANDIDATE_PREFIX = ".merge-"

type FileVersion = tuple[int, int, int] | None  # inode, modification time and size; None if there is no file


def get_file_version(path: Path) -> FileVersion:
    try:
        with path.open("rb") as file:  # NFS revalidates its cached attributes on `open`
            status = os.fstat(file.fileno())
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def claim_journals(paths: list[Path]) -> list[Path]:
    """Give each journal a new name, under which any job still reads it but no rank appends to it."""
    claimed_paths = []
    for path in paths:
        claimed_path = path.with_name(f"{path.name.partition('.')[0]}.{os.urandom(4).hex()}{path.suffix}")
        with translate_write_errors(path), suppress(FileNotFoundError):  # if another job has claimed it
            claimed_paths.append(path.rename(claimed_path))
    return claimed_paths


def replace_if_unchanged(path: Path, expected_version: FileVersion, write_file: Callable[[Path], None]) -> FileVersion:
    """Replace `path` by the file that `write_file` creates, unless another job has replaced it or is about to.

    Each job deletes the candidate files of all others before it compares versions. Of two concurrent jobs, one
    therefore either finds a new version or has no candidate left to rename.

    Returns:
        The new version, or None if nothing was replaced.
    """
    candidate_directory = path.with_name(CANDIDATE_PREFIX + os.urandom(8).hex())
    candidate_path = candidate_directory / path.name
    with translate_write_errors(path):
        candidate_directory.mkdir()
        try:
            write_file(candidate_path)
            new_version = get_file_version(candidate_path)
            for directory in set(path.parent.glob(f"{CANDIDATE_PREFIX}*")) - {candidate_directory}:
                _delete_candidate(directory)
            if get_file_version(path) != expected_version:
                return None
            candidate_path.replace(path)
            sync_directory(path.parent)
            return new_version
        except HpcuqError, OSError:
            if candidate_directory.exists():
                raise
            return None
        finally:
            shutil.rmtree(candidate_directory, ignore_errors=True)


def _delete_candidate(directory: Path) -> None:
    """The rename is atomic, so the owner finds either its whole directory or none."""
    with suppress(FileNotFoundError):
        renamed_directory = directory.rename(directory.with_name(CANDIDATE_PREFIX + os.urandom(8).hex()))
        shutil.rmtree(renamed_directory, ignore_errors=True)
