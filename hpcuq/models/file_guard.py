"""A guard that stores no run unless the model's files had, throughout the run, the content that was fingerprinted."""

from collections.abc import Sequence

from hpcuq.errors import HpcuqError
from hpcuq.models.files import FileSignature, HashedFile, compute_file_digest, read_file_signature

# The signatures at which this process has hashed files again. A node's own copy has other times than rank 0's.
_verified_signatures: dict[HashedFile, FileSignature] = {}


def verify_file_contents(files: Sequence[HashedFile]) -> None:
    """Before a run: raise `HpcuqError` if a file's content is not the fingerprinted one."""
    for file in files:
        signature = read_file_signature(file.path)
        if signature == _verified_signatures.get(file, file.signature):
            continue
        if signature is None or compute_file_digest(file.path) != file.digest:
            raise _create_error(file)
        _verified_signatures[file] = signature


def verify_files_unmodified(files: Sequence[HashedFile]) -> None:
    """After a run: raise `HpcuqError` if a file was written since `verify_file_contents`, even if it was restored."""
    for file in files:
        if read_file_signature(file.path) != _verified_signatures.get(file, file.signature):
            raise _create_error(file)


def _create_error(file: HashedFile) -> HpcuqError:
    return HpcuqError(
        f"{file.path} changed while the job ran. No run that may have read the change was stored. Run the same command "
        "again. If the simulator itself writes to this file, list it under `copy`, not `link` or `depends`."
    )
