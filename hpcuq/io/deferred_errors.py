"""A stream whose write errors are raised only after it is closed. HDF5 can crash if a write fails."""

import io
import os
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from pathlib import Path


class _DeferringFile(io.FileIO):
    """After the first `OSError`, it discards what is written and reports success."""

    first_error: OSError | None = None

    def write(self, content: Buffer, /) -> int:
        try:
            if self.first_error is None:
                return super().write(content)
        except OSError as error:
            self.first_error = error
        byte_count = memoryview(content).nbytes
        self.seek(byte_count, os.SEEK_CUR)
        return byte_count

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.first_error = self.first_error or error
            return size or 0


@contextmanager
def create_with_deferred_errors(path: Path) -> Iterator[io.BufferedRandom]:
    """Yield a new file for writing and reading. A write error, such as a full disk, is raised when the block ends."""
    file = _DeferringFile(path, "w+")
    try:
        with io.BufferedRandom(file) as stream:
            yield stream
    finally:
        if file.first_error is not None:
            raise file.first_error
