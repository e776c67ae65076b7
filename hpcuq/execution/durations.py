"""The durations of finished runs, and the wall time that further runs are expected to take."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from statistics import NormalDist, fmean, median, pstdev

from hpcuq.execution import settings
from hpcuq.records.run import Run, RunStatus


class RunDurations:
    """Statistics of the seconds per attempt of the successful runs that were timed.

    Attributes:
        mean_seconds: None if there is no such run.
        log_sd: The standard deviation of the natural logarithm of the duration.
    """

    def __init__(self, runs: Iterable[Run]) -> None:
        seconds_by_experiment = defaultdict(list)
        for run in runs:
            if run.status == RunStatus.OK and run.attempt_count and run.seconds > 0:
                seconds_by_experiment[run.experiment].append(run.seconds / run.attempt_count)
        all_seconds = [seconds for durations in seconds_by_experiment.values() for seconds in durations]
        self.mean_seconds = fmean(all_seconds) if all_seconds else None
        self.log_sd = settings.TYPICAL_DURATION_LOG_SD
        self._overall_median = math.inf
        if len(all_seconds) >= settings.MIN_TIMED_RUN_COUNT:
            self.log_sd = pstdev(map(math.log, all_seconds))
            self._overall_median = median(all_seconds)
        self._medians = {name: median(durations) for name, durations in seconds_by_experiment.items()}

    def get_median_seconds(self, experiment: str) -> float:
        """The experiment's median or, if none of its runs has ended, that of all. Infinite if too few have ended."""
        if math.isinf(self._overall_median):
            return math.inf
        return self._medians.get(experiment, self._overall_median)

    def is_slow(self, experiment: str, seconds: float) -> bool:
        threshold = settings.SLOW_RUN_FACTOR * self.get_median_seconds(experiment)
        return seconds > max(threshold, settings.MIN_SLOW_RUN_SECONDS)


@dataclass(frozen=True)
class Workload:
    """`run_count` runs, in `round_count` equal batches of which each waits for the one before."""

    run_count: int
    round_count: int = 1
    max_concurrent: int | None = None
    can_overlap: bool = False  # whether, on enough ranks, a batch starts before the previous one has ended

    def estimate_seconds(
        self, rank_count: int, run_seconds: float, log_sd: float = settings.TYPICAL_DURATION_LOG_SD
    ) -> float:
        """Return the wall time of the runs, whose durations are log-normal with the mean `run_seconds`."""
        rank_count = min(rank_count, self.max_concurrent or rank_count)
        if self.can_overlap and self.run_count and rank_count > settings.MAX_SYNCHRONOUS_RANKS:
            return (self.run_count / rank_count + self.round_count * settings.OVERLAPPED_ROUND_DURATION) * run_seconds
        round_duration = estimate_batch_duration(self.run_count / self.round_count, rank_count, log_sd)
        return self.round_count * round_duration * run_seconds

    def suggest_rank_count(self, run_seconds: float) -> int:
        """Return the largest power of two, or `max_concurrent`, at which the ranks are used efficiently."""
        serial_seconds = self.run_count * run_seconds
        rank_count = 1
        while self.estimate_seconds(rank_count, run_seconds) > settings.MIN_PARALLEL_SECONDS:
            next_count = min(2 * rank_count, self.max_concurrent or 2 * rank_count, settings.MAX_SUGGESTED_RANKS)
            efficiency = serial_seconds / (next_count * self.estimate_seconds(next_count, run_seconds))
            if next_count == rank_count or efficiency < settings.MIN_SUGGESTED_EFFICIENCY:
                break
            rank_count = next_count
        return rank_count


def estimate_batch_duration(run_count: float, rank_count: int, log_sd: float) -> float:
    """Return the wall time, in mean run durations, until the last of `run_count` log-normal runs has ended.

    All waves but the last share the ranks evenly. The last takes the expected maximum, by Blom's approximation.
    """
    if run_count <= 0:
        return 0.0
    last_wave_count = max(min(run_count, rank_count), 1)
    if last_wave_count == 1:
        return max(run_count, 1.0)
    quantile = NormalDist().inv_cdf((last_wave_count - 0.375) / (last_wave_count + 0.25))
    longest_duration = max(math.exp(log_sd * quantile - log_sd**2 / 2), 1.0)
    return (run_count - last_wave_count) / rank_count + longest_duration


def format_duration(seconds: float) -> str:
    return f"{seconds:.2g} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))
