"""Errors that are relative to the prediction, against the multivariate normal density."""

import numpy as np
import pytest
from scipy import stats

import hpcuq
from hpcuq.probability.posterior import TargetDistribution
from tests.support.error_models import (
    DESIGN,
    IS_MEASURED,
    MEASUREMENTS,
    RELATIVE_NOISE,
    make_study_keys,
    select_measured,
)

MEASURED_CELLS = np.flatnonzero(IS_MEASURED)
POINTS = np.array([[1.0, 0.9], [0.4, 1.3]])
PREDICTIONS = POINTS @ DESIGN.T


def build_case(name):
    """Return the target, two draws of its variables, and the covariance of the measurements at each."""
    noise_keys, compute_covariance = RELATIVE_NOISE[name]
    target = TargetDistribution(hpcuq.Study(**make_study_keys(noise_keys)))
    noise_values = np.add.outer([0.3, 0.8], 0.1 * np.arange(len(target.study.noise.priors)))
    covariances = [
        select_measured(compute_covariance(np.abs(np.outer(prediction, prediction)), *values))
        for prediction, values in zip(PREDICTIONS, noise_values)
    ]
    return target, np.hstack([POINTS, noise_values]), covariances


@pytest.mark.parametrize("name", RELATIVE_NOISE)
def test_kernel_and_group_evaluation_match_the_normal_density(name):
    target, variables, covariances = build_case(name)
    residuals = (MEASUREMENTS - PREDICTIONS)[:, IS_MEASURED]
    expected = [
        stats.multivariate_normal.logpdf(own, cov=covariance) for own, covariance in zip(residuals, covariances)
    ]
    assert target.compute_log_likelihood(variables, PREDICTIONS)[:, 0] == pytest.approx(expected)
    draws = dict(zip(target.variable_names, variables.T))
    (evaluation,) = target.likelihood.evaluate_groups(
        MEASUREMENTS, PREDICTIONS, draws, MEASURED_CELLS, [MEASURED_CELLS]
    )
    assert evaluation.log_density == pytest.approx(expected)


@pytest.mark.parametrize("name", RELATIVE_NOISE)
def test_sampled_measurements_have_the_covariance_of_their_prediction(name):
    target, variables, covariances = build_case(name)
    draw_count = 2000
    draws = dict(zip(target.variable_names, np.tile(variables[1], (draw_count, 1)).T))
    predictions = np.tile(PREDICTIONS[1], (draw_count, 1))
    samples = target.likelihood.sample_measurements(predictions, draws, MEASURED_CELLS, np.random.default_rng(0))
    whitened = np.linalg.solve(np.linalg.cholesky(covariances[1]), (samples - predictions)[:, IS_MEASURED].T)
    tolerance = 4.5 * np.sqrt(2 / draw_count)
    np.testing.assert_allclose(whitened @ whitened.T / draw_count, np.eye(len(MEASURED_CELLS)), atol=tolerance)


@pytest.mark.parametrize("name", RELATIVE_NOISE)
def test_residual_scores_match_the_precision_matrix(name):
    target, variables, covariances = build_case(name)
    noise_values = target.get_noise_values(variables[0])
    scores = target.likelihood.score_residuals(MEASUREMENTS, PREDICTIONS, noise_values, MEASURED_CELLS)
    residuals = (MEASUREMENTS - PREDICTIONS[0])[IS_MEASURED]
    precision = np.linalg.inv(covariances[0])
    assert np.nansum(scores.sequential[0] ** 2) == pytest.approx(residuals @ precision @ residuals)
    assert scores.conditional[0, IS_MEASURED] == pytest.approx(precision @ residuals / np.sqrt(np.diag(precision)))


def test_a_long_unsorted_series_with_every_markov_term_is_filtered():
    rng = np.random.default_rng(0)
    times = rng.permutation(400) / 4
    experiments = rng.integers(3, size=400)
    instruments = rng.integers(2, size=400)
    prediction = 2 + np.sin(times)
    measurements = prediction + rng.normal(0, 0.2, 400)
    table = {"run": experiments, "t": times, "gauge": instruments, "y": measurements}
    noise = {"sd": 0.1, "relative_sd": 0.05, "correlation_time": 0.7, "systematic_sd": 0.2, "instrument": "gauge"}
    keys = make_study_keys(noise, table=table, outputs=["y"], time="t", conditions=["t"])
    correlation = np.equal.outer(experiments, experiments) * np.exp(-np.abs(np.subtract.outer(times, times)) / 0.7)
    covariance = (0.01 + 0.0025 * np.outer(prediction, prediction)) * correlation
    covariance += 0.04 * np.equal.outer(instruments, instruments)
    log_likelihood = TargetDistribution(hpcuq.Study(**keys)).compute_log_likelihood(POINTS[:1], prediction[None])
    assert log_likelihood.item() == pytest.approx(
        stats.multivariate_normal.logpdf(measurements, prediction, covariance)
    )
