import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.special import softmax

from hpcuq.analysis.pareto_smoothing import smooth_log_weights


@pytest.mark.parametrize("log_sd", [0.1, 1.0, 3.0])
@pytest.mark.parametrize("draw_count", [100, 2500])
def test_weights_and_shape_match_arviz(log_sd, draw_count):
    log_weights = np.random.default_rng(0).normal(0, log_sd, draw_count)
    expected_log_weights, expected_shape = array_stats.psislw(-log_weights)
    smoothed, shape = smooth_log_weights(log_weights)
    assert shape == pytest.approx(expected_shape)
    assert softmax(smoothed) == pytest.approx(softmax(expected_log_weights))


def test_equal_weights_are_reliable_and_one_dominant_weight_is_not():
    assert smooth_log_weights(np.zeros(400))[1] == 0
    assert smooth_log_weights(np.r_[900.0, np.zeros(399)])[1] == np.inf
