"""Detection of ranks that have sent no message for too long."""

import math
import os
import time

from hpcuq.errors import InputError
from hpcuq.runtime import settings

RANK_TIMEOUT_VARIABLE = "HPCUQ_RANK_TIMEOUT"


def get_rank_timeout() -> float:
    """Return the seconds without a heartbeat after which a rank counts as lost."""
    text = os.environ.get(RANK_TIMEOUT_VARIABLE)
    if not text:
        return settings.DEFAULT_RANK_TIMEOUT_SECONDS
    try:
        timeout = float(text)
    except ValueError:
        timeout = math.nan
    if not 1 <= timeout < math.inf:
        raise InputError(f"{RANK_TIMEOUT_VARIABLE} is {text!r}. Give a number of seconds, 1 or more.")
    return timeout


class HeartbeatMonitor:
    """Times the silence of each rank from its latest `record_message`.

    The clock advances by at most one heartbeat interval per call, so a suspension of the whole job loses no rank.
    """

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._interval = timeout / settings.HEARTBEATS_PER_TIMEOUT
        self._tick_count = 0
        self._tick_time = time.monotonic()
        self._last_tick_by_rank: dict[int, int] = {}

    def record_message(self, rank: int) -> None:
        self._last_tick_by_rank[rank] = self._tick_count

    def remove_rank(self, rank: int) -> None:
        self._last_tick_by_rank.pop(rank, None)

    def pop_silent_ranks(self) -> list[int]:
        """Return the ranks whose timeout has expired, and stop monitoring them until their next message."""
        if time.monotonic() - self._tick_time < self._interval:
            return []
        self._tick_time = time.monotonic()
        self._tick_count += 1
        expired_tick = self._tick_count - settings.HEARTBEATS_PER_TIMEOUT
        silent_ranks = sorted(rank for rank, tick in self._last_tick_by_rank.items() if tick < expired_tick)
        for rank in silent_ranks:
            self.remove_rank(rank)
        return silent_ranks
