"""An executor whose ranks and clock are simulated. The scheduler, the learner and the model are the real ones."""

import heapq
import itertools
import math
import os
import time
import zlib
from contextlib import contextmanager
from unittest import mock

import numpy as np

from hpcuq.execution import settings
from hpcuq.runtime.mpi import Executor
from hpcuq.runtime.outcomes import Outcome, capture_outcome

DURATION_LOG_SD = 0.5
STRAGGLER_FACTOR = 20


def draw_duration(key, seed, straggler_fraction=0.0):
    """Return a log-normal duration with a mean of 1, or a multiple of it. Equal keys have equal durations."""
    rng = np.random.default_rng([seed, zlib.crc32(repr(key).encode())])
    duration = rng.lognormal(-(DURATION_LOG_SD**2) / 2, DURATION_LOG_SD)
    return duration * STRAGGLER_FACTOR if rng.random() < straggler_fraction else duration


@contextmanager
def simulation_settings():
    """Send one run per task, and name no run as slow, since real durations mean nothing. Call models directly."""
    with (
        mock.patch.multiple(settings, CHUNK_SECONDS=0, MIN_SLOW_RUN_SECONDS=math.inf),
        mock.patch.dict(os.environ, HPCUQ_IN_PROCESS="1"),
    ):
        yield


class SimulatedExecutor(Executor):
    """`clock` is the wall time in mean run lengths; rank 0's own work takes none. Use `simulation_settings`."""

    def __init__(self, size, get_duration):
        super().__init__()
        self.size = size
        self.clock = 0.0
        self.max_running_count = 0
        self.model_seconds = 0.0  # the processor time of the runs
        self._get_duration = get_duration  # of a `Run`
        self._running = []  # a heap of (end time, sequence number, source, task)
        self._sequence_numbers = itertools.count()

    def notify_tasks_queued(self):
        for source in self._sources:
            while len(self._running) < self.size and (task := source.take_task(0)) is not None:
                end_time = self.clock + self._get_duration(task[0].run)
                heapq.heappush(self._running, (end_time, next(self._sequence_numbers), source, task))
        self.max_running_count = max(self.max_running_count, len(self._running))

    def cancel_task(self, task):
        (entry,) = [entry for entry in self._running if entry[-1] is task]
        self._running = sorted(other for other in self._running if other is not entry)
        entry[2].finish_task(task, Outcome(None, None))

    def wait_until(self, condition, timeout=None):
        while self._running and not condition():
            self.clock, _, source, task = heapq.heappop(self._running)
            start_seconds = time.process_time()
            outcome = capture_outcome(source.get_function(), task)
            self.model_seconds += time.process_time() - start_seconds
            source.finish_task(task, outcome)
            self.notify_tasks_queued()
