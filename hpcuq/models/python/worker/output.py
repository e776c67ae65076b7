"""A worker's prints, if the job's `sys.stdout` or `sys.stderr` is redirected, as in a notebook."""

import codecs
import os
import select
import sys
from contextlib import suppress

PIPE_READ_BYTES = 1 << 16  # the capacity of a pipe


class OutputForwarder:
    """Copies text from a worker's pipes to this process's streams. It registers the pipes with `poller`."""

    def __init__(self, poller: select.poll) -> None:
        self._poller = poller
        self._pipes: dict[int, tuple[str, codecs.IncrementalDecoder]] = {}  # by descriptor: the name in `sys`

    def open_pipes(self) -> list[int]:
        """Return the descriptors for the worker's two streams, or none if it can use those that it inherits."""
        if sys.stdout is sys.__stdout__ and sys.stderr is sys.__stderr__:
            return []
        return [self._open_pipe("stdout"), self._open_pipe("stderr")]

    def forward_output(self, descriptor: int) -> None:
        stream_name, decoder = self._pipes[descriptor]
        with suppress(BlockingIOError):
            if content := os.read(descriptor, PIPE_READ_BYTES):
                print(decoder.decode(content), end="", file=getattr(sys, stream_name))
            else:
                self._close_pipe(descriptor)

    def close(self) -> None:
        """Forward what a worker that has ended left in the pipes, and close them."""
        for descriptor in list(self._pipes):
            self.forward_output(descriptor)
        for descriptor in list(self._pipes):
            self._close_pipe(descriptor)

    def _open_pipe(self, stream_name: str) -> int:
        read_descriptor, write_descriptor = os.pipe()
        os.set_blocking(read_descriptor, False)
        self._pipes[read_descriptor] = (stream_name, codecs.getincrementaldecoder("utf-8")("replace"))
        self._poller.register(read_descriptor, select.POLLIN)
        return write_descriptor

    def _close_pipe(self, descriptor: int) -> None:
        self._poller.unregister(descriptor)
        del self._pipes[descriptor]
        os.close(descriptor)
