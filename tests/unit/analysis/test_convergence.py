import json

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from hpcuq.analysis.convergence import compute_shortfall, summarize_chains
from hpcuq.io.tables.reading import read_table


def test_diagnostics_match_published_values(shared_directory):
    case_directory = shared_directory / "cases" / "rhat_ess_blocker"
    table = read_table(case_directory / "data.csv")
    for name, reference in json.loads((case_directory / "reference.json").read_text())["parameters"].items():
        summary = summarize_chains(table[name].reshape(2, -1))
        expected = [reference["rhat_rank"], reference["ess_bulk"], reference["ess_tail"]]
        assert [summary["rhat"], summary["ess_bulk"], summary["ess_tail"]] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("seed", range(25))
def test_diagnostics_match_arviz(seed):
    rng = np.random.default_rng(seed)
    innovations = rng.standard_t(3, (rng.integers(2, 9), rng.integers(10, 700)))
    draws = lfilter([1], [1, -rng.uniform(-0.5, 0.99)], innovations).round(rng.integers(1, 9))
    summary = summarize_chains(draws)
    assert summary["rhat"] == pytest.approx(array_stats.rhat(draws))
    assert summary["ess_bulk"] == pytest.approx(array_stats.ess(draws, method="bulk"))
    assert summary["ess_tail"] == pytest.approx(array_stats.ess(draws, method="tail", prob=(0.05, 0.95)))


def test_every_convergence_criterion_is_required():
    converged = {"rhat": 1.005, "ess_bulk": 1001, "ess_tail": 401}
    assert compute_shortfall(converged, chain_count=4, target_ess=1000) < 1
    assert compute_shortfall(converged, chain_count=11, target_ess=1000) > 1
    assert compute_shortfall(converged, chain_count=4, target_ess=1002) > 1
    assert compute_shortfall(converged | {"rhat": 1.011}, chain_count=4, target_ess=1000) > 1
    assert compute_shortfall(converged | {"ess_tail": 399}, chain_count=4, target_ess=1000) > 1
    assert compute_shortfall(summarize_chains(np.ones((4, 100))), chain_count=4, target_ess=1) > 1
