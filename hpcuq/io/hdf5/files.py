"""Create and open hpcuq's HDF5 files, and map nested dictionaries to their groups."""

import io
import json
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpcuq.errors import HpcuqError, InputError
from hpcuq.io.deferred_errors import create_with_deferred_errors
from hpcuq.io.files import write_atomically
from hpcuq.io.hdf5.global_heap import HeapCheckingReader
from hpcuq.io.json_encoding import encode_json

FORMAT_VERSION = 2  # `migrations` describes the versions, and reads the earlier ones

DESERIALIZING_MODULES = ("h5py", "json", "hpcuq.io", "hpcuq.surrogate.serialization")

type Tree = dict[str, Any]  # values are arrays, JSON values or further trees


@contextmanager
def create_hdf5(path: Path, provenance: Mapping[str, Any] | None = None) -> Iterator[h5py.File]:
    """Yield a new file with the format version and the provenance set. It replaces `path` atomically on success."""
    with (
        write_atomically(path) as temporary_path,
        create_with_deferred_errors(temporary_path) as stream,
        h5py.File(stream, "w") as file,
    ):
        file.attrs["format_version"] = FORMAT_VERSION
        if provenance is not None:
            file.attrs["provenance"] = encode_json(provenance)
        yield file


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open a file for reading. Deserialize within the block, so that a missing key is reported as a damaged file.

    Raises:
        InputError: the file does not exist, or has a later format.
        HpcuqError: the file is damaged, or the operating system cannot read it.
    """
    if not path.is_file():
        raise InputError(f"{path} does not exist. Name the results of `hpcuq sample`.")
    try:
        with HeapCheckingReader(io.FileIO(path)) as stream, h5py.File(stream, "r") as file:
            if get_format_version(file) > FORMAT_VERSION:
                raise InputError(f"{path} was written by a later hpcuq. Upgrade hpcuq to read it.")
            yield file
    except (OSError, KeyError, RuntimeError, json.JSONDecodeError, UnicodeDecodeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise HpcuqError(f"Cannot read {path}: {error.strerror}. It was not modified.") from error
        if not _was_raised_by_deserializer(error):
            raise
        raise HpcuqError(
            f"{path} is damaged, or is not an hpcuq file ({error}). It was not modified. "
            "Restore it from a copy, or move it away so that it is recomputed."
        ) from error


def _was_raised_by_deserializer(error: BaseException) -> bool:
    """Whether the error comes from reading the file, and not from other code in the block of `open_hdf5`."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return str(frames[-1].f_globals.get("__name__")).startswith(DESERIALIZING_MODULES)


def get_format_version(file: h5py.File) -> int:
    return int(file.attrs["format_version"])


def write_tree(group: h5py.Group, tree: Tree) -> None:
    """Store arrays as checksummed datasets, dictionaries as groups, and any other value as a JSON attribute."""
    for name, value in tree.items():
        if isinstance(value, dict):
            write_tree(group.create_group(name, track_order=True), value)
        elif isinstance(value, np.ndarray):
            supports_checksum = value.ndim > 0 and value.size > 0
            group.create_dataset(name, data=value, fletcher32=supports_checksum)
        else:
            group.attrs[name] = encode_json(value)


def read_tree(group: h5py.Group) -> Tree:
    """The inverse of `write_tree`."""
    tree = {name: json.loads(text) for name, text in group.attrs.items() if isinstance(text, str)}
    for name, member in group.items():
        tree[name] = read_tree(member) if isinstance(member, h5py.Group) else member[()]
    return tree
