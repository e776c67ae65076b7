"""Non-blocking messages between ranks. No call waits for another rank, which may be dead or frozen."""

import os
import pickle
import signal
import sys
import time
from collections import deque
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple

from hpcuq.runtime import settings

_process_rank = 0


class Tag(IntEnum):
    TASK = 0  # from rank 0, with a `TaskMessage`
    CANCEL = 1  # from rank 0
    RESULT = 2  # to rank 0, with the task's serialized outcome
    HEARTBEAT = 3  # to rank 0, which answers it; so messages to a frozen rank do not accumulate
    END = 4  # from rank 0, with the job's serialized outcome; and the answer, which is a rank's last message


class Message(NamedTuple):
    rank: int  # the sender
    tag: int
    content: Any


class TaskMessage(NamedTuple):
    source_id: int
    serialized_function: bytes | None  # None if the rank has received the function of this source
    serialized_task: bytes
    active_source_ids: list[int]  # the rank discards the functions of all others


class Channel:
    """A duplicate of `MPI.COMM_WORLD`. Only one thread at a time may use it."""

    def __init__(self, mpi_module: Any) -> None:
        global _process_rank
        _process_rank = mpi_module.COMM_WORLD.rank
        self._mpi = mpi_module
        self._communicator = mpi_module.COMM_WORLD.Dup()
        self.size: int = self._communicator.size
        self.rank: int = self._communicator.rank
        self.root_host_name: str = self._communicator.bcast(os.uname().nodename)
        self.host_names: list[str] = self._communicator.gather(os.uname().nodename)  # on rank 0 only
        self._pending_sends: list[Any] = []
        self._pending_receives: dict[int, deque[tuple[Any, int, bytearray]]] = {}  # (request, tag, buffer), by rank

    @property
    def is_transferring(self) -> bool:
        """Whether a message is partly sent or received. It advances only while both ranks poll."""
        return bool(self._pending_sends or self._pending_receives)

    def send_message(self, rank: int, tag: Tag, content: Any = None) -> None:
        """An MPI error, as from a dead rank, drops the message. The missing heartbeats then reveal that rank."""
        with suppress(self._mpi.Exception):
            self._pending_sends.append(self._communicator.Isend(pickle.dumps(content), rank, tag))

    def receive_messages(self) -> list[Message]:
        """Return the messages that have arrived completely, each sender's in the order of sending."""
        self._pending_sends = [request for request in self._pending_sends if not self._is_send_finished(request)]
        with suppress(self._mpi.Exception):
            self._start_receives()
        messages = []
        for rank, receives in list(self._pending_receives.items()):
            try:
                while receives and receives[0][0].Test():
                    _, tag, buffer = receives.popleft()
                    messages.append(Message(rank, tag, pickle.loads(buffer)))
            except self._mpi.Exception:
                receives.clear()
            if not receives:
                del self._pending_receives[rank]
        return messages

    def abort_job(self, exit_status: int) -> None:
        """Make the launcher end every rank. `MPI_Finalize` would wait for a lost rank indefinitely."""
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        time.sleep(settings.OUTPUT_FORWARDING_SECONDS)
        signal.alarm(settings.ABORT_TIMEOUT_SECONDS)  # its default action ends this process
        self._mpi.COMM_WORLD.Abort(exit_status)

    def _start_receives(self) -> None:
        status = self._mpi.Status()
        while (message := self._communicator.Improbe(status=status)) is not None:
            buffer = bytearray(status.Get_count())
            receive = (message.Irecv(buffer), status.tag, buffer)
            self._pending_receives.setdefault(status.source, deque()).append(receive)

    def _is_send_finished(self, request: Any) -> bool:
        try:
            return bool(request.Test())
        except self._mpi.Exception:
            return True


def get_process_rank() -> int:
    """Return the rank of this process, or 0 if it has opened no channel. This never initializes MPI."""
    return _process_rank


def compute_poll_interval(start_time: float) -> float:
    """Return the seconds until the next poll, proportional to the time waited since `start_time`."""
    interval = (time.monotonic() - start_time) / settings.POLL_BACKOFF_DIVISOR
    return min(max(interval, settings.MIN_POLL_SECONDS), settings.MAX_POLL_SECONDS)
