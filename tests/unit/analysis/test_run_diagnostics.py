import numpy as np
import pytest

from hpcuq.analysis.run_diagnostics import tabulate_rank_usage
from hpcuq.records.run import Run


def make_run(purpose, rank, start_time, finish_time):
    return Run("id", "", "", "", purpose, {}, rank=rank, start_time=start_time, finish_time=finish_time)


def test_rank_usage_counts_overlapping_runs_and_omits_a_pause_between_jobs():
    runs = [
        make_run("grid", 0, 1000, 1200),
        make_run("grid", 2, 1100, 1300),
        make_run("refinement", 1, 90_000, 90_100),
        make_run("import", -1, 0, 0),
    ]
    usage = tabulate_rank_usage(runs, min_rank_count=1)
    assert usage["end_seconds"][-1] == 400
    assert usage["grid"] == pytest.approx(np.repeat([1, 2, 1, 0], 100))
    assert usage["refinement"] == pytest.approx(np.repeat([0, 0, 0, 1], 100))
    assert (usage["rank_count"][0], usage["omitted_seconds"][300]) == (3, 88_700)
    assert tabulate_rank_usage(runs[-1:], min_rank_count=1) == {}
