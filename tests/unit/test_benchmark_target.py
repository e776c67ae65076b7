"""The posterior that the benchmarks give to other tools, on a model whose posterior is lognormal in closed form."""

import numpy as np
import pytest
from learner_adapters.reference import MIN_ESS, compute_reference_moments
from learner_adapters.target import CpuLimitError, Target, fit_least_squares
from scipy.stats import lognorm

# log(a) has the prior N(0, 1) and two measurements of sd 0.5, so its posterior has precision 9 and mean 4/9.
STUDY_KEYS = {
    "parameters": {"a": {"prior": "lognormal", "log_mean": 0, "log_sd": 1}},
    "data": {"table": {"x": [0.0, 1.0], "y": [0.4, 0.6]}, "outputs": ["y"]},
    "noise": {"sd": 0.5},
    "model": lambda values, conditions: {"y": np.full(2, np.log(values["a"]))},
}
POSTERIOR = lognorm(s=1 / 3, scale=np.exp(4 / 9))


def test_least_squares_finds_the_posterior_of_the_logarithm():
    fit = fit_least_squares(Target(STUDY_KEYS, cpu_limit_seconds=np.inf), seed=1)
    assert fit.optimum == pytest.approx([4 / 9], abs=0.01)
    assert fit.sds == pytest.approx([1 / 3], rel=1e-4)


def test_reference_moments_correct_biased_draws():
    biased_draws = {"a": 1.2 * POSTERIOR.rvs(1000, random_state=0)}
    means, sds = compute_reference_moments(Target(STUDY_KEYS, cpu_limit_seconds=np.inf), biased_draws)
    tolerance = 5 * POSTERIOR.std() / np.sqrt(MIN_ESS)
    assert means == pytest.approx([POSTERIOR.mean()], abs=tolerance)
    assert sds == pytest.approx([POSTERIOR.std()], abs=tolerance)


def test_repeated_point_is_counted_once():
    target = Target(STUDY_KEYS, cpu_limit_seconds=np.inf)
    for point in ([0.1], [0.2], [0.1]):
        target.compute_log_posterior(point)
    assert target.point_count == 2


def test_point_after_the_cpu_limit_is_refused():
    with pytest.raises(CpuLimitError):
        Target(STUDY_KEYS, cpu_limit_seconds=-1).compute_log_posterior([0.1])
