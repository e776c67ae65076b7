import numpy as np
import pytest

from hpcuq.active_learning import error_bound
from hpcuq.active_learning.settings import SIGNIFICANCE_LEVEL

TRIAL_COUNT = 400
MAX_MISS_RATE = SIGNIFICANCE_LEVEL + 3 * np.sqrt(SIGNIFICANCE_LEVEL / TRIAL_COUNT)


@pytest.mark.parametrize("point_count", [16, 24, 100])
@pytest.mark.parametrize(("linear", "quadratic", "noise_sd"), [(0.12, 0, 0), (0, 0.12, 0), (0.12, 0, 0.3)])
def test_bound_covers_the_true_error_however_often_it_is_drawn(point_count, linear, quadratic, noise_sd):
    """Adding a x - b x² to a standard normal's log density shifts its mean by a and scales its sd by (1 + 2b)^-½."""
    rng = np.random.default_rng(point_count)
    true_error = max(linear, 1 - (1 + 2 * quadratic) ** -0.5)
    draws = rng.normal(size=(4000, 3))
    oversampling = error_bound.compute_oversampling(draws)
    score_norm = error_bound.compute_score_norm(draws)
    samples = rng.choice(draws, (TRIAL_COUNT, 10, point_count), p=oversampling / oversampling.sum())
    errors = linear * samples[..., 0] - quadratic * samples[..., 1] ** 2 + rng.normal(0, noise_sd, samples.shape[:-1])
    lowest_bounds = [
        min(error_bound.bound_weight_sd(check, error_bound.get_risk(number)) for number, check in enumerate(job, 1))
        for job in errors
    ]
    assert np.mean(score_norm * np.array(lowest_bounds) < true_error) < MAX_MISS_RATE


def test_risks_of_all_checks_sum_to_the_significance_level():
    assert sum(map(error_bound.get_risk, range(1, 10_000))) == pytest.approx(SIGNIFICANCE_LEVEL, rel=1e-3)


def test_minor_distant_mode_is_sampled_by_its_share_of_the_variance():
    draws = np.random.default_rng(0).normal(size=(4000, 1))
    draws[:8] += 30
    oversampling = error_bound.compute_oversampling(draws)
    assert oversampling[:8].sum() / oversampling.sum() > 0.2


@pytest.mark.parametrize(("shift", "sd", "expected"), [(0, 1, 0), (1, 1, np.sqrt(np.e - 1)), (0, 1.5, np.inf)])
def test_density_ratio_sd_matches_the_closed_form(shift, sd, expected):
    draws = np.random.default_rng(0).normal(size=(1000, 1))
    draws = shift + sd * (draws - draws.mean()) / draws.std(ddof=1)
    assert error_bound.estimate_density_ratio_sd(np.zeros(1), np.eye(1), draws) == pytest.approx(expected, abs=1e-5)
