"""Estimates of wall time, against simulated batches."""

import heapq

import numpy as np
import pytest

from hpcuq.cli.wall_times import format_wall_times
from hpcuq.execution.durations import Workload, estimate_batch_duration
from tests.support.studies import make_study


@pytest.mark.parametrize(("run_count", "rank_count"), [(1, 8), (20, 1), (16, 64), (64, 64), (100, 8), (500, 64)])
def test_batch_duration_is_close_to_that_of_simulated_log_normal_runs(run_count, rank_count):
    wall_times = []
    for durations in np.random.default_rng(0).lognormal(-0.125, 0.5, (200, run_count)):
        end_times = [0.0] * rank_count
        for duration in durations:
            heapq.heapreplace(end_times, end_times[0] + duration)
        wall_times.append(max(end_times))
    assert estimate_batch_duration(run_count, rank_count, 0.5) == pytest.approx(np.mean(wall_times), rel=0.15)


def test_suggested_rank_count_follows_the_work_and_respects_max_concurrent():
    assert Workload(800, 5).suggest_rank_count(run_seconds=1e-3) == 1
    assert Workload(100, 5).suggest_rank_count(run_seconds=3600) == 16
    assert Workload(800, 5).suggest_rank_count(run_seconds=3600) == 64
    assert Workload(800, 5, max_concurrent=50).suggest_rank_count(run_seconds=3600) == 50


def test_check_prices_each_command_for_a_rank_count():
    lines = format_wall_times(make_study({"offline": True}), run_seconds=3600, rank_count=1).splitlines()
    assert lines[0].split() == ["On", "1", "rank", "wall", "time", "core-hours", "allocated"]
    assert lines[1].split() == ["screen", "3:00:00", "3"]
    assert lines[-2].startswith("Suggested for `sample`: ")


def test_rounds_overlap_only_on_more_than_8_ranks():
    workload = Workload(128, 5, can_overlap=True)
    assert workload.estimate_seconds(8, run_seconds=1) == Workload(128, 5).estimate_seconds(8, run_seconds=1)
    assert workload.estimate_seconds(64, run_seconds=1) == pytest.approx(128 / 64 + 5 * 0.8)
