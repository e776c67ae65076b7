"""The sampler's working directory: a checkpoint, and one append-only file of draws per column of the trace.

`N.draws` holds column N as raw float64 values of shape `(draws, chains)`. File names and the checkpoint's keys are
part of the file format.
"""

import logging
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from hpcuq.io.files import translate_write_errors
from hpcuq.io.hdf5.files import create_hdf5, open_hdf5, read_tree, write_tree

logger = logging.getLogger(__name__)

CHECKPOINT_FILE = "checkpoint.h5"
BYTES_PER_VALUE = 8


class ChainStore:
    """Stores the draws in `directory`, or in memory if that is None.

    Only the first `draw_count` draws of a file are valid: a killed job may have appended more after its checkpoint.
    """

    def __init__(self, directory: Path | None, chain_count: int) -> None:
        self._directory = directory
        self._chain_count = chain_count
        self._blocks_in_memory: dict[int, list[np.ndarray]] = {}
        self._checksums: dict[int, int] = {}  # by column: the CRC-32 of its valid draws
        self.draw_count = 0  # per chain

    def read_checkpoint(self) -> dict[str, Any] | None:
        """Return the stored tree, or None if there is no checkpoint or a draw that it counts is missing or damaged."""
        if self._directory is None or not (self._directory / CHECKPOINT_FILE).exists():
            return None
        with open_hdf5(self._directory / CHECKPOINT_FILE) as file:
            tree = read_tree(file["chains"])
        if tree["draws"] and not all(self._verify_column(column, tree) for column in range(tree["columns"])):
            logger.warning("The draws in %s are missing or damaged, so the chains start again.", self._directory)
            return None
        return tree

    def write_checkpoint(self, tree: dict[str, Any], column_count: int) -> None:
        """Sync the draws to disk, and then store `tree` with the numbers of draws and columns."""
        if self._directory is None:
            return
        if self.draw_count:
            for column in range(column_count):
                path = self._get_column_path(column)
                with translate_write_errors(path), path.open("rb") as stream:
                    os.fsync(stream.fileno())
        checksums = [self._checksums.get(column, 0) for column in range(column_count)]
        with create_hdf5(self._directory / CHECKPOINT_FILE) as file:
            write_tree(
                file, {"chains": tree | {"draws": self.draw_count, "columns": column_count, "checksums": checksums}}
            )

    def append_draws(self, trace: np.ndarray) -> None:
        """Append a trace of shape `(columns, draws, chains)`."""
        for column, draws in enumerate(trace):
            if self._directory is None:
                self._blocks_in_memory.setdefault(column, []).append(draws)
                continue
            path = self._get_column_path(column)
            content = draws.tobytes()
            with translate_write_errors(path), path.open("ab") as stream:
                stream.truncate(self._get_byte_offset(self.draw_count))
                stream.write(content)
            self._checksums[column] = zlib.crc32(content, self._checksums[column] if self.draw_count else 0)
        self.draw_count += trace.shape[1]

    def read_draws(self, column: int, start: int, stop: int) -> np.ndarray:
        """Return draws `start` to `stop` of one column, with shape `(chains, draws)`."""
        if self._directory is None:
            draws = np.concatenate(self._blocks_in_memory[column])[start:stop]
        else:
            value_count = (stop - start) * self._chain_count
            draws = np.fromfile(self._get_column_path(column), count=value_count, offset=self._get_byte_offset(start))
        return np.ascontiguousarray(draws.reshape(-1, self._chain_count).T)

    def _verify_column(self, column: int, tree: dict[str, Any]) -> bool:
        """Compute the checksum of the draws that the checkpoint `tree` counts, and return whether they are intact."""
        path = self._get_column_path(column)
        if not path.exists() or path.stat().st_size < self._get_byte_offset(tree["draws"]):
            return False
        draws = np.fromfile(path, count=tree["draws"] * self._chain_count)
        self._checksums[column] = zlib.crc32(draws.data)
        if "checksums" in tree:
            return bool(self._checksums[column] == tree["checksums"][column])
        return bool(draws.all() or not draws.any())  # format 1 has no checksums, but a lost block reads as zeros

    def _get_byte_offset(self, draw_index: int) -> int:
        return BYTES_PER_VALUE * self._chain_count * draw_index

    def _get_column_path(self, column: int) -> Path:
        assert self._directory is not None
        return self._directory / f"{column}.draws"
