import numpy as np
import pytest

from hpcuq.active_learning.outliers import remove_outliers

NO_PAIRS = np.zeros((0, 2), int)


def screen_line(errors, pairs=NO_PAIRS):
    """Screen values that scatter by `errors` about a line, under a covariance that knows the line."""
    trend = np.column_stack([np.ones(len(errors)), np.linspace(-1, 1, len(errors))])
    precision = np.linalg.inv(100 * trend @ trend.T + 1e-4 * np.eye(len(errors)))
    return sorted(remove_outliers(precision, precision @ (trend @ [2.0, 3.0] + errors)[:, None], pairs))


@pytest.mark.parametrize("seed", range(10))
def test_outliers_that_mask_each_other_are_all_found(seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(0, 0.01, 60)
    expected = sorted(rng.choice(60, rng.integers(0, 6), replace=False))
    errors[expected] += 2.0
    assert screen_line(errors) == expected


def test_errors_too_small_to_matter_are_kept():
    errors = np.random.default_rng(0).normal(0, 1e-4, 60)
    errors[7] = 0.1
    assert screen_line(errors) == []
