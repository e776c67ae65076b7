"""`compute_pointwise_log_densities` equals `evaluate_groups` with one group per cell."""

import numpy as np
import pytest

from hpcuq import Study
from hpcuq.probability.posterior import TargetDistribution
from tests.support import error_models

NOISE_SECTIONS = [
    *(noise for noise, _ in (error_models.FIXED_NOISE | error_models.INFERRED_NOISE).values()),
    *(noise for noise, _ in error_models.RELATIVE_NOISE.values()),
    {"sd": 0.3, "outputs": {"y": {"transform": "log", "correlation_time": 2}}},
    {"sd": 0.3, "outputs": {"w": {"distribution": "student-t", "degrees_of_freedom": 4}}},
]


@pytest.mark.parametrize("noise", NOISE_SECTIONS)
def test_pointwise_densities_match_single_cell_groups(noise):
    target = TargetDistribution(Study(**error_models.make_study_keys(noise)))
    rng = np.random.default_rng(0)
    noise_draws = dict(zip(target.variable_names, target.sample_prior(3, rng).T))
    cells = np.flatnonzero(target.fitted_mask)
    arguments = (error_models.MEASUREMENTS, rng.uniform(0.5, 3, (3, 16)), noise_draws, cells)
    evaluations = target.likelihood.evaluate_groups(*arguments, list(cells[:, None]))
    expected = np.column_stack([evaluation.log_density for evaluation in evaluations])
    np.testing.assert_allclose(target.likelihood.compute_pointwise_log_densities(*arguments), expected, atol=1e-9)
