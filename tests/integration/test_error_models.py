"""Calibrations under each error model, compared with closed forms and quadrature."""

import numpy as np
import pytest
from scipy import stats

import hpcuq
from hpcuq.analysis.prediction import sample_discrepancy
from tests.support.error_models import (
    DESIGN,
    FIXED_NOISE,
    INFERRED_NOISE,
    IS_MEASURED,
    MEASUREMENTS,
    NOISE_PRIOR_BOUNDS,
    PRIOR_PREDICTIVE_COVARIANCE,
    PRIOR_SD,
    compute_matern_correlation,
    make_study_keys,
    select_measured,
)
from tests.support.exact_answers import (
    MAX_Z_SCORE,
    compute_max_z_score,
    integrate_moments,
    make_midpoints,
    run_calibration,
    solve_linear_gaussian,
)


def compute_log_evidence(noise_covariance, cell_mask=IS_MEASURED):
    covariance = noise_covariance + PRIOR_PREDICTIVE_COVARIANCE
    return stats.multivariate_normal.logpdf(MEASUREMENTS[cell_mask], cov=covariance[np.ix_(cell_mask, cell_mask)])


@pytest.mark.parametrize("name", FIXED_NOISE)
def test_fixed_covariance_matches_the_closed_form(name):
    noise, covariance = FIXED_NOISE[name]
    result = run_calibration(**make_study_keys(noise))
    means, sds = solve_linear_gaussian(
        DESIGN[IS_MEASURED], MEASUREMENTS[IS_MEASURED], select_measured(covariance), PRIOR_SD
    )
    assert result.trustworthy
    assert compute_max_z_score(result.draws, means, sds) < MAX_Z_SCORE


@pytest.mark.slow
@pytest.mark.parametrize("name", INFERRED_NOISE)
def test_inferred_covariance_matches_quadrature(name):
    noise, compute_covariance = INFERRED_NOISE[name]
    result = run_calibration(**make_study_keys(noise))
    noise_draws = dict(list(result.draws.items())[2:])
    axes = [make_midpoints(*NOISE_PRIOR_BOUNDS, 60 if len(noise_draws) > 1 else 300)] * len(noise_draws)
    means, sds = integrate_moments(lambda *values: compute_log_evidence(compute_covariance(*values)), *axes)
    assert result.trustworthy
    assert compute_max_z_score(noise_draws, means, sds) < MAX_Z_SCORE


@pytest.mark.slow
@pytest.mark.parametrize("name", ["shared sd", "time", "sd and time", "sd and discrepancy", "three terms"])
@pytest.mark.parametrize("kind", ["sparse-grid", "none"])
def test_stored_log_likelihood_is_normalized(name, kind, tmp_path):
    noise, compute_covariance = INFERRED_NOISE[name]
    sampler = {"algorithm": "am", "steps": 20, "burn_in": 0, "chains": 2}
    result = run_calibration(tmp_path, **make_study_keys(noise), surrogate={"kind": kind}, sampler=sampler)
    a, b, *noise_values = (draws[1, -1] for draws in result.draws.values())
    residuals = (MEASUREMENTS - DESIGN @ [a, b])[IS_MEASURED]
    log_likelihood = stats.multivariate_normal.logpdf(residuals, cov=select_measured(compute_covariance(*noise_values)))
    log_prior = stats.norm(0, PRIOR_SD).logpdf([a, b]).sum()
    sample_stats = hpcuq.load_posterior(tmp_path / "posterior.h5").sample_stats
    assert sample_stats["total_log_likelihood"][1, -1] == pytest.approx(log_likelihood, abs=1e-6)
    assert sample_stats["lp"][1, -1] == pytest.approx(log_likelihood + log_prior, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["column", "time", "discrepancy"])
@pytest.mark.parametrize("is_named", [True, False])
def test_cross_validation_score_matches_the_closed_form(name, is_named):
    noise, covariance = FIXED_NOISE[name]
    result = run_calibration(**make_study_keys(noise, validate=["second"] if is_named else []))
    first_experiment_mask = IS_MEASURED & (np.arange(16) < 8)
    expected = compute_log_evidence(covariance) - compute_log_evidence(covariance, first_experiment_mask)
    row = result.findings.left_out[-1]
    assert (row["experiment"], row["named"], row["measurements"]) == ("second", is_named, 7)
    assert row["log_score"] == pytest.approx(expected, abs=0.2)


def test_discrepancy_is_predicted_at_new_conditions():
    noise, covariance = FIXED_NOISE["discrepancy"]
    study = hpcuq.Study(**make_study_keys(noise))
    outputs = np.zeros((4000, len(MEASUREMENTS)))
    draws = sample_discrepancy(study, {}, outputs, {"x": np.array([1.0, 90.0])}, np.random.default_rng(0))
    cross_covariance = 0.49 * compute_matern_correlation(0.5)[2, IS_MEASURED]
    kriging_weights = np.linalg.solve(select_measured(covariance), cross_covariance)
    chains = {"near": draws[:, 0, 0].reshape(4, -1), "far": draws[:, 1, 0].reshape(4, -1)}
    means = [kriging_weights @ MEASUREMENTS[IS_MEASURED], 0]
    sds = [np.sqrt(0.49 - kriging_weights @ cross_covariance), 0.7]
    assert compute_max_z_score(chains, means, sds) < MAX_Z_SCORE
