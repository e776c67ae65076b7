"""The test of left-out coverage, on scores whose distribution is known."""

import numpy as np
import pytest

from hpcuq.analysis.goodness_of_fit import has_poor_coverage

READING_COUNT = 400


def simulate_held_out_scores(rng, shared_variance, scale):
    """Scores of which `shared_variance` is common to all readings, as when one parameter is extrapolated."""
    scores = np.sqrt(shared_variance) * rng.standard_normal()
    scores += scale * np.sqrt(1 - shared_variance) * rng.standard_normal(READING_COUNT)
    score = {
        "named": True,
        "measurements": READING_COUNT,
        "covered": int((np.abs(scores) < 1.96).sum()),
        "chi_square": scores @ scores,
        "dependence": shared_variance * READING_COUNT,
    }
    return [score]


@pytest.mark.parametrize("shared_variance", [0.2, 0.9])
def test_correct_predictions_are_rarely_rejected(shared_variance):
    rng = np.random.default_rng(0)
    rejections = [has_poor_coverage(simulate_held_out_scores(rng, shared_variance, scale=1)) for _ in range(500)]
    assert sum(rejections) <= 4  # the mean is at most 0.5, and its standard error 0.7


def test_narrow_intervals_are_rejected_despite_a_shared_error():
    rng = np.random.default_rng(0)
    rejections = [has_poor_coverage(simulate_held_out_scores(rng, 0.2, scale=2.2)) for _ in range(20)]
    assert sum(rejections) >= 18
