"""`auto` on posteriors that a mixture of Gaussians cannot cover."""

import numpy as np
import public_problems
import pytest

from hpcuq.sampling.warmup import smc
from tests.support.decay_problem import assert_accurate
from tests.support.exact_answers import MAX_Z_SCORE, compute_max_z_score, run_calibration
from tests.support.reference_cases import make_normal_prior, make_uniform_prior

MAX_STEPS = 6000  # per chain


def evaluate_parabolas(values, conditions):
    return {"y": [values["c"] - values["a"] ** 2], "w": [values["d"] - values["a"] * values["b"]]}


def make_ridge_keys(noise_sd=1e-3, **keys):
    """The posterior is the standard normal in a and b, on the surface c = a², d = a b."""
    return {
        "parameters": {
            "a": make_normal_prior(0, 1),
            "b": make_normal_prior(0, 1),
            "c": make_uniform_prior(-30, 30),
            "d": make_uniform_prior(-30, 30),
        },
        "data": {"table": {"y": [0.0], "w": [0.0]}, "outputs": ["y", "w"]},
        "noise": {"sd": noise_sd},
        "model": evaluate_parabolas,
        "surrogate": {"precision": 2, "refine": False},
    } | keys


def assert_ridge_is_sampled(result):
    assert result.numerically_accurate
    assert compute_max_z_score(result.draws, [0, 0, 1, 0], [1, 1, 2**0.5, 1]) < MAX_Z_SCORE


def test_thin_curved_ridge():
    result = run_calibration(**make_ridge_keys())
    assert_ridge_is_sampled(result)
    assert result.findings.sampler["steps"] <= MAX_STEPS
    exact_log_evidence = -2 * np.log(60)  # the likelihood integrates to 1 over c and d
    assert abs(result.log_evidence - exact_log_evidence) < MAX_Z_SCORE * result.log_evidence_se < 0.2


def test_chains_that_disagree_fit_the_proposal_again(monkeypatch):
    monkeypatch.setattr(smc, "have_gaussians_failed", lambda state: False)
    result = run_calibration(**make_ridge_keys(noise_sd=0.02))
    assert result.findings.sampler["burn_in"] > 0
    assert_ridge_is_sampled(result)


@pytest.mark.slow
def test_longer_chains_continue_the_stored_curved_mixture(tmp_path):
    run_calibration(tmp_path, **make_ridge_keys(sampler={"steps": 500}))
    resumed = run_calibration(tmp_path, **make_ridge_keys(sampler={"steps": 1000}))
    expected = run_calibration(**make_ridge_keys(sampler={"steps": 1000}))
    np.testing.assert_array_equal(resumed.draws["c"], expected.draws["c"])


def test_a_wide_posterior_keeps_its_gaussian_components(monkeypatch):
    monkeypatch.setattr(smc, "fit_coarse_curves", lambda *arguments: pytest.fail("fitted a curved mixture"))
    assert run_calibration(**make_ridge_keys(noise_sd=3.0)).numerically_accurate


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_nelson(shared_directory):
    problem = public_problems.make_nist_problem(shared_directory / "cases", "nelson")
    assert_accurate(run_calibration(**problem.keys), problem.means, problem.sds, 0.15)
