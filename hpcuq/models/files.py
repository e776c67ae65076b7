"""Finding and hashing the files that a model depends on."""

import hashlib
import os
from collections.abc import Iterator
from glob import glob
from pathlib import Path
from typing import NamedTuple

from hpcuq.errors import InputError, suggest_name
from hpcuq.io.digest import compute_digest

FILE_DIGEST_LENGTH = 20  # hexadecimal digits; part of the file format


class FileSignature(NamedTuple):
    """Detects a write without hashing the file again. No program can restore `change_time_ns`."""

    size: int
    modification_time_ns: int
    change_time_ns: int


class HashedFile(NamedTuple):
    path: Path
    signature: FileSignature | None  # read before the digest
    digest: str


class HashedPath(NamedTuple):
    """A file, or a directory with all the files below it."""

    digest: str
    files: list[HashedFile]


def find_files(pattern: str, study_directory: Path, key: str) -> dict[str, Path]:
    """Return the paths that match a name or glob pattern, by the name that each gets in a run directory.

    `key` is the key of `[model]` that holds the pattern, for the error message.
    """
    pattern = str(Path(pattern).expanduser())
    path = study_directory / pattern
    names = [pattern] if path.exists() else sorted(glob(pattern, root_dir=study_directory))
    if not names:
        sibling_names = [sibling.name for sibling in path.parent.glob("*")]
        hint = "Paths are relative to the study file."
        if sibling_names:
            hint = suggest_name(Path(pattern).name, sibling_names)
        raise InputError(f"[model] {key}: {path} does not exist. {hint}")
    is_outside_study = Path(pattern).is_absolute() or ".." in Path(pattern).parts
    return {Path(name).name if is_outside_study else name: study_directory / name for name in names}


def list_files(path: Path) -> list[Path]:
    """Return all files below a directory, sorted, following symbolic links; for any other path, that path alone."""
    return sorted(_iterate_files(path, frozenset())) if path.is_dir() else [path]


def read_file_signature(path: Path) -> FileSignature | None:
    """Return None if the file cannot be found."""
    try:
        file_status = os.stat(path)
    except OSError:
        return None
    return FileSignature(file_status.st_size, file_status.st_mtime_ns, file_status.st_ctime_ns)


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:FILE_DIGEST_LENGTH]


def hash_path(path: Path) -> HashedPath:
    """Hash the content of a file, or the relative names and contents of all files below a directory."""
    try:
        hashes = {
            str(file.relative_to(path)): HashedFile(
                file.absolute(), read_file_signature(file), compute_file_digest(file)
            )
            for file in list_files(path)
        }
    except OSError as error:
        raise InputError(f"[model]: cannot read {error.filename}: {error.strerror}. Make it readable.") from None
    return HashedPath(compute_digest([(name, file.digest) for name, file in hashes.items()]), list(hashes.values()))


def _iterate_files(directory: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    """`ancestors` are the resolved directories above `directory`. A link to one of them would be a cycle."""
    resolved_directory = directory.resolve()
    if directory.name == "__pycache__" or resolved_directory in ancestors:
        return
    for path in directory.glob("*"):
        if path.is_dir():
            yield from _iterate_files(path, ancestors | {resolved_directory})
        elif path.is_file():
            yield path
