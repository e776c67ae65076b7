from math import inf

import numpy as np
import pytest
from scipy import stats

from hpcuq.analysis.tolerance_limits import ToleranceSpecification


def test_run_counts_match_published_values():
    assert [ToleranceSpecification().compute_min_run_count(order) for order in (1, 2, 3)] == [59, 93, 124]
    assert ToleranceSpecification(side="both").compute_min_run_count() == 93
    assert ToleranceSpecification(coverage=0.99, confidence=0.99).compute_min_run_count() == 459
    assert [ToleranceSpecification().compute_max_order(run_count) for run_count in (58, 59, 92, 93)] == [0, 1, 1, 2]


@pytest.mark.parametrize(("side", "order"), [("upper", 1), ("lower", 1), ("upper", 2), ("both", 1)])
def test_limits_have_the_stated_confidence(side, order):
    tolerance = ToleranceSpecification(side=side)
    distribution = stats.lognorm(1.0)
    results = distribution.rvs((tolerance.compute_min_run_count(order), 20_000), random_state=0)
    lower, upper = tolerance.compute_limits(results, order)
    assert np.mean(distribution.cdf(upper) - distribution.cdf(lower) >= 0.95) == pytest.approx(0.951, abs=0.006)


def test_failed_run_counts_as_the_worst_result():
    results = np.append(np.arange(92.0), np.nan)
    assert ToleranceSpecification().compute_limits(results, order=1)[1] == inf
    assert ToleranceSpecification().compute_limits(results, order=2)[1] == 91
    assert ToleranceSpecification(side="lower").compute_limits(results, order=2)[0] == 0
