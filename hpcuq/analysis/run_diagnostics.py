"""Bounded tables that `posterior.h5` keeps for the report: where the runs failed, and when the ranks were busy."""

from collections.abc import Sequence

import numpy as np

from hpcuq.analysis import settings
from hpcuq.analysis.thinning import thin_evenly
from hpcuq.records.run import Run


def tabulate_points(points: set[tuple[float, ...]], parameter_names: list[str]) -> dict[str, np.ndarray]:
    """Return a `(points,)` array per parameter, for at most `MAX_STORED_RUN_POINTS` of `points`."""
    if not points:
        return {}
    return dict(zip(parameter_names, thin_evenly(np.array(sorted(points)), settings.MAX_STORED_RUN_POINTS).T))


def tabulate_rank_usage(runs: Sequence[Run], min_rank_count: int) -> dict[str, np.ndarray]:
    """Return the group `rank_usage` of `PosteriorRecord`. It is empty if no run has a start time.

    Args:
        min_rank_count: The number of ranks that were allocated, if more than the runs show.
    """
    timed_runs = sorted((run for run in runs if 0 < run.start_time < run.finish_time), key=lambda run: run.start_time)
    if not timed_runs:
        return {}
    starts, finishes = np.array([(run.start_time, run.finish_time) for run in timed_runs]).T - timed_runs[0].start_time
    gaps = np.append(0, starts[1:] - np.maximum.accumulate(finishes)[:-1])
    pauses = np.where(gaps > settings.MIN_PAUSE_SECONDS, gaps, 0)
    starts -= pauses.cumsum()
    finishes -= pauses.cumsum()

    edges = np.linspace(0, finishes.max(), settings.RANK_USAGE_INTERVAL_COUNT + 1)
    rank_count = max(min_rank_count, *(run.rank + 1 for run in timed_runs))
    table = {
        "end_seconds": edges[1:],
        "omitted_seconds": np.histogram(starts, edges, weights=pauses)[0],
        "rank_count": np.full(len(edges) - 1, rank_count),
    }
    purposes = np.array([run.purpose for run in timed_runs])
    for purpose in dict.fromkeys(purposes.tolist()):
        is_selected = purposes == purpose
        busy_seconds = _sum_elapsed_seconds(starts[is_selected], edges)
        busy_seconds -= _sum_elapsed_seconds(finishes[is_selected], edges)
        table[purpose] = np.maximum(np.diff(busy_seconds) / np.diff(edges), 0)
    return table


def _sum_elapsed_seconds(event_times: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return, at each of `times`, the sum of the seconds since each earlier event."""
    event_times = np.sort(event_times)
    event_counts = np.searchsorted(event_times, times)
    return event_counts * times - np.append(0, event_times.cumsum())[event_counts]
