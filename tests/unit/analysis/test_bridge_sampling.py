"""The bridge sampling estimator, on normal densities whose constant is known."""

import numpy as np
import pytest
from scipy import signal, stats

from hpcuq.analysis.evidence.bridge_sampling import estimate_log_normalizer
from hpcuq.analysis.settings import MAX_EVIDENCE_SE
from tests.support.exact_answers import MAX_Z_SCORE

LOG_NORMALIZER = -12345.0
REPEAT_COUNT = 100


def estimate_normal_constant(proposal_mean, proposal_sd, autocorrelation, rng):
    innovations = np.sqrt(1 - autocorrelation**2) * rng.standard_normal(2100)
    posterior_draws = signal.lfilter([1], [1, -autocorrelation], innovations)[100:]
    proposal_draws = rng.normal(proposal_mean, proposal_sd, 1000)
    log_ratios = [
        LOG_NORMALIZER + stats.norm.logpdf(draws) - stats.norm.logpdf(draws, proposal_mean, proposal_sd)
        for draws in (posterior_draws, proposal_draws)
    ]
    return estimate_log_normalizer(*log_ratios)


@pytest.mark.parametrize(("mean", "sd", "autocorrelation"), [(1, 2, 0), (0.5, 0.3, 0.8)])
def test_standard_error_covers(mean, sd, autocorrelation):
    """With the narrow proposal, importance sampling would have an infinite variance."""
    rng = np.random.default_rng(0)
    estimates = np.array([estimate_normal_constant(mean, sd, autocorrelation, rng) for _ in range(REPEAT_COUNT)])
    z_scores = (estimates[:, 0] - LOG_NORMALIZER) / estimates[:, 1]
    assert abs(z_scores.mean()) < MAX_Z_SCORE / np.sqrt(REPEAT_COUNT)
    assert abs(z_scores.std() - 1) < MAX_Z_SCORE / np.sqrt(2 * REPEAT_COUNT)


def test_samples_without_overlap_give_no_estimate():
    assert estimate_normal_constant(12, 1, 0, np.random.default_rng(0)).standard_error > MAX_EVIDENCE_SE
    assert estimate_log_normalizer(np.zeros(100), np.full(100, -np.inf)).standard_error == np.inf
