"""Append-only journals, in which each rank records its finished runs until they are merged into `runs.h5`.

A journal has one entry per line: a CRC-32 in hexadecimal, a space and a JSON object. A damaged line does not affect
the others.
"""

import errno
import json
import os
import zlib
from base64 import b64decode, b64encode
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hpcuq.errors import HpcuqError
from hpcuq.io.files import sync_directory
from hpcuq.records.run import Run, RunStatus

MIN_ENTRY_BYTES = 2048  # the size assumed for an entry until a longer one has been written
# Space is allocated beyond the need, doubling the file within these limits, so that few calls of `reserve` sync.
MIN_PREALLOCATION_BYTES = 1 << 15
MAX_PREALLOCATION_BYTES = 1 << 20
CHECKSUM_LENGTH = 8  # hexadecimal digits

type JournalEntry = dict[str, Any]


class Journal:
    """One process's journal. Disk space is reserved before a run starts, so that a full disk cannot lose its result.

    If a merge by another job renames or deletes the file, the journal continues in a new one.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.end_offset = 0
        self._allocated_bytes = 0
        self._max_entry_bytes = 0
        self._open_file()

    def reserve(self, size: int = 0, entry_count: int = 2) -> None:
        """Allocate space for `entry_count` entries of `size` bytes, or of the size of the longest entry so far."""
        required_bytes = entry_count * max(size, self._max_entry_bytes, MIN_ENTRY_BYTES)
        while self.end_offset + required_bytes > self._allocated_bytes:
            offset = max(self._allocated_bytes, self.end_offset)
            padding = bytes(required_bytes + min(max(offset, MIN_PREALLOCATION_BYTES), MAX_PREALLOCATION_BYTES))
            if self._write_at(padding, offset, durable=True):  # NFS reports a full disk only at `fsync`
                self._allocated_bytes = offset + len(padding)

    def append(self, entry: JournalEntry, durable: bool = False) -> None:
        """Write an entry. It survives a killed process; a `durable` one is synced, and survives a node failure too."""
        payload = json.dumps(entry).encode()
        line = _compute_checksum(payload) + b" " + payload + b"\n"
        while not self._write_at(line, self.end_offset, durable):
            pass
        self.end_offset += len(line)
        self._max_entry_bytes = max(self._max_entry_bytes, len(line))

    def _open_file(self) -> None:
        self.end_offset = 0
        self._allocated_bytes = 0
        self._is_name_durable = False
        try:
            self.path.parent.mkdir(exist_ok=True)
            self._file = self.path.open("xb", buffering=0)
        except OSError as error:
            raise make_write_error(self.path, error) from None

    def _write_at(self, content: bytes, offset: int, durable: bool) -> bool:
        """Return False, after opening a new file, if the old one has lost its name, so that no merge may read it."""
        try:
            while content:
                written_bytes = os.pwrite(self._file.fileno(), content, offset)
                content = content[written_bytes:]
                offset += written_bytes
            if durable:
                os.fsync(self._file.fileno())
            if durable and not self._is_name_durable:
                sync_directory(self.path.parent)
                sync_directory(self.path.parent.parent)
                self._is_name_durable = True
            os.stat(self.path)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ESTALE):
                raise make_write_error(self.path, error) from None
            with suppress(OSError):
                self._file.close()
            self._open_file()
            return False
        return True

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()


def read_journal(path: Path) -> tuple[list[JournalEntry], int]:
    """Return the valid entries and the number of damaged ones.

    Whatever follows the last newline is reserved space or a write that a kill interrupted, and counts as neither.
    """
    lines = path.read_bytes().split(b"\n")[:-1]
    entries = []
    for line in lines:
        payload = line[CHECKSUM_LENGTH + 1 :]
        if line[:CHECKSUM_LENGTH] == _compute_checksum(payload):
            entries.append(json.loads(payload))
    return entries, len(lines) - len(entries)


def make_write_error(path: Path | str, error: OSError) -> HpcuqError:
    """The error to raise when a journal or a run's working directory cannot be written."""
    return HpcuqError(
        f"Cannot write {path}: {error.strerror or error}. Finished runs are kept. "
        "Free disk space or grant write permission, then run the same command."
    )


def serialize_run(run: Run) -> JournalEntry:
    """The keys are part of the file format. Outputs are float64 bytes in Base64, which keeps every bit."""
    return {
        "run": {
            "id": run.id,
            "model": run.model_fingerprint,
            "setup": run.inputs_digest,
            "experiment": run.experiment,
            "purpose": run.purpose,
            "parameters": run.parameters,
            "status": run.status,
            "reason": run.reason,
            "outputs": {label: b64encode(values.tobytes()).decode() for label, values in run.outputs.items()},
            "exits": run.exit_statuses,
            "attempts": run.attempt_count,
            "seconds": run.seconds,
            "started": run.start_time,
            "rank": run.rank,
            "finished": run.finish_time,
            "host": run.host,
            "final": run.final,
            "revision": run.revision,
        }
    }


def deserialize_run(entry: JournalEntry) -> Run:
    stored = entry["run"]
    return Run(
        id=stored["id"],
        model_fingerprint=stored["model"],
        inputs_digest=stored["setup"],
        experiment=stored["experiment"],
        purpose=stored["purpose"],
        parameters=stored["parameters"],
        status=RunStatus(stored["status"]),
        reason=stored["reason"],
        outputs={label: np.frombuffer(b64decode(text)) for label, text in stored["outputs"].items()},
        exit_statuses=stored["exits"],
        attempt_count=stored["attempts"],
        seconds=stored["seconds"],
        start_time=stored.get("started", 0.0),
        rank=stored.get("rank", -1),
        finish_time=stored["finished"],
        host=stored["host"],
        final=stored["final"],
        revision=stored["revision"],
    )


def _compute_checksum(payload: bytes) -> bytes:
    return b"%08x" % zlib.crc32(payload)
