import numpy as np
import pytest
from scipy import stats

import hpcuq
from hpcuq.probability.likelihoods.registry import create_likelihood
from tests.support.error_models import (
    DESIGN,
    FIXED_NOISE,
    INFERRED_NOISE,
    IS_MEASURED,
    MEASUREMENTS,
    make_study_keys,
    select_measured,
)

MEASURED_CELLS = np.flatnonzero(IS_MEASURED)
PREDICTION = DESIGN @ [1.0, 0.9]


@pytest.mark.parametrize("name", INFERRED_NOISE)
def test_group_evaluation_matches_the_conditional_normal(name):
    noise_keys, compute_covariance = INFERRED_NOISE[name]
    noise = hpcuq.Study(**make_study_keys(noise_keys)).noise
    noise_draws = {variable: np.array([0.3, 0.8]) + 0.1 * index for index, variable in enumerate(noise.priors)}
    group, other_cells = np.split(MEASURED_CELLS, [5])
    (evaluation,) = create_likelihood(noise).evaluate_groups(
        MEASUREMENTS, np.tile(PREDICTION, (2, 1)), noise_draws, MEASURED_CELLS, [group]
    )
    residuals = MEASUREMENTS - PREDICTION
    for draw, noise_values in enumerate(zip(*noise_draws.values())):
        covariance = compute_covariance(*noise_values)
        cross_covariance = covariance[np.ix_(other_cells, group)]
        weights = np.linalg.solve(covariance[np.ix_(other_cells, other_cells)], cross_covariance)
        conditional_residuals = residuals[group] - residuals[other_cells] @ weights
        conditional_covariance = covariance[np.ix_(group, group)] - cross_covariance.T @ weights
        standardized = conditional_residuals / np.sqrt(np.diag(conditional_covariance))
        log_density = stats.multivariate_normal.logpdf(conditional_residuals, cov=conditional_covariance)
        assert evaluation.log_density[draw] == pytest.approx(log_density)
        assert evaluation.standardized_residuals[draw] == pytest.approx(standardized)
        assert evaluation.cdf[draw] == pytest.approx(stats.norm.cdf(standardized))


@pytest.mark.parametrize("name", FIXED_NOISE)
def test_sampled_measurements_have_the_stated_covariance(name):
    noise_keys, covariance = FIXED_NOISE[name]
    likelihood = create_likelihood(hpcuq.Study(**make_study_keys(noise_keys)).noise)
    predictions = np.tile(PREDICTION, (20_000, 1))
    errors = likelihood.sample_measurements(predictions, {}, MEASURED_CELLS, np.random.default_rng(0)) - PREDICTION
    whitened = np.linalg.solve(np.linalg.cholesky(select_measured(covariance)), errors[:, IS_MEASURED].T)
    np.testing.assert_allclose(whitened @ whitened.T / len(errors), np.eye(len(MEASURED_CELLS)), atol=0.05)
    assert not errors[:, ~IS_MEASURED].any()
    assert (predictions == PREDICTION).all()
    sds = likelihood.compute_marginal_sds(predictions[:1], {}, MEASURED_CELLS)
    assert sds[0] == pytest.approx(np.sqrt(np.diag(covariance))[IS_MEASURED])
