"""Covariance matrices at draws of the inferred noise variables."""

import numpy as np
import pytest

import hpcuq
from hpcuq.probability.covariance import batch_noise_draws, stack_covariances
from tests.support import error_models
from tests.support.reference_cases import make_uniform_prior

DRAW_COUNT = 3


def test_stacked_covariances_follow_amplitudes_lengths_and_predictions():
    prior = make_uniform_prior(0.1, 2)
    noise_keys = {"sd": prior, "relative_sd": 0.1, "correlation_time": prior, "systematic_sd": prior}
    noise = hpcuq.Study(**error_models.make_study_keys(noise_keys)).noise
    rng = np.random.default_rng(0)
    noise_draws = {name: rng.uniform(0.1, 2, DRAW_COUNT) for name in noise.priors}
    predictions = rng.uniform(1, 3, (DRAW_COUNT, noise.cell_count))
    cells = np.flatnonzero(error_models.IS_MEASURED)

    batches = list(batch_noise_draws(noise, noise_draws, predictions, len(cells)))
    covariances = stack_covariances(noise, batches, cells)

    for draw, prediction in enumerate(predictions):
        correlation = error_models.compute_time_correlation(noise_draws["noise_correlation_time"][draw])
        expected = (noise_draws["noise_sd"][draw] ** 2 + 0.1**2 * np.outer(prediction, prediction)) * correlation
        expected += noise_draws["noise_systematic_sd"][draw] ** 2 * error_models.SAME_OUTPUT
        assert covariances[draw] == pytest.approx(error_models.select_measured(expected))
