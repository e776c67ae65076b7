"""Log-scale and Student-t errors, against SciPy's densities."""

import numpy as np
import pytest
from scipy import stats

import hpcuq
from hpcuq.probability.posterior import TargetDistribution
from tests.support.error_models import (
    DESIGN,
    FIXED_NOISE,
    INFERRED_NOISE,
    IS_MEASURED,
    IS_W,
    MEASUREMENTS,
    TABLE,
    make_study_keys,
    select_measured,
)
from tests.support.reference_cases import make_uniform_prior

MEASURED_CELLS = np.flatnonzero(IS_MEASURED)
POINT = np.array([1.0, 0.9])
PREDICTION = DESIGN @ POINT
POSITIVE_TABLE = TABLE | {name: np.exp(TABLE[name]) for name in ("y", "w")}


def compute_log_likelihoods(keys, prediction, noise_values):
    """Return the log likelihood from the kernel, and from the code that cross-validation uses."""
    target = TargetDistribution(hpcuq.Study(**keys))
    variables = np.array([[*POINT, *noise_values]])
    draws = dict(zip(target.variable_names, variables.T))
    measurements = target.study.data.values.ravel()
    groups = [MEASURED_CELLS]
    (evaluation,) = target.likelihood.evaluate_groups(measurements, prediction[None], draws, MEASURED_CELLS, groups)
    return [target.compute_log_likelihood(variables, prediction[None]).item(), evaluation.log_density.item()]


@pytest.mark.parametrize(
    ("noise", "covariance", "noise_values"),
    [
        *((noise, covariance, []) for noise, covariance in FIXED_NOISE.values()),
        (INFERRED_NOISE["sd and time"][0], INFERRED_NOISE["sd and time"][1](0.3, 0.8), [0.3, 0.8]),
        (INFERRED_NOISE["length"][0], INFERRED_NOISE["length"][1](0.3, 0.8), [0.3, 0.8]),
        ({"sd": 0.3, "relative_sd": 0.4}, 0.25 * np.eye(16), []),
    ],
)
def test_log_scale_errors_combine_with_every_term(noise, covariance, noise_values):
    keys = make_study_keys(noise | {"transform": "log"}, table=POSITIVE_TABLE)
    residuals = (MEASUREMENTS - PREDICTION)[IS_MEASURED]
    expected = stats.multivariate_normal.logpdf(residuals, cov=select_measured(covariance)) - np.nansum(MEASUREMENTS)
    assert compute_log_likelihoods(keys, np.exp(PREDICTION), noise_values) == pytest.approx([expected] * 2)


@pytest.mark.parametrize("freedom", [0.3, 1.0, 4.0, 2000.0])
def test_student_errors_of_one_output_beside_correlated_ones(freedom):
    student_keys = {"distribution": "student-t", "degrees_of_freedom": make_uniform_prior(0, 5000), "relative_sd": 0.1}
    keys = make_study_keys({"sd": 0.3, "outputs": {"w": student_keys, "y": {"systematic_sd": 0.6}}})
    is_w = IS_MEASURED & (IS_W == 1)
    is_y = IS_MEASURED & (IS_W == 0)
    expected = stats.t.logpdf(MEASUREMENTS, freedom, PREDICTION, np.hypot(0.3, 0.1 * PREDICTION))[is_w].sum()
    expected += stats.multivariate_normal.logpdf(MEASUREMENTS[is_y], PREDICTION[is_y], 0.09 * np.eye(7) + 0.36)
    assert compute_log_likelihoods(keys, PREDICTION, [freedom]) == pytest.approx([expected] * 2, rel=1e-8)


def test_student_errors_of_the_logarithm_are_drawn_and_scored_consistently():
    keys = make_study_keys({"sd": 0.3, "transform": "log", "distribution": "student-t"}, table=POSITIVE_TABLE)
    expected = np.nansum(stats.t.logpdf(MEASUREMENTS, 4, PREDICTION, 0.3) - MEASUREMENTS)
    assert compute_log_likelihoods(keys, np.exp(PREDICTION), []) == pytest.approx([expected] * 2)

    likelihood = TargetDistribution(hpcuq.Study(**keys)).likelihood
    predictions = np.tile(np.exp(PREDICTION), (1000, 1))
    samples = likelihood.sample_measurements(predictions, {}, MEASURED_CELLS, np.random.default_rng(0))
    assert stats.kstest(np.log(samples / predictions)[:, IS_MEASURED].ravel(), stats.t(4, 0, 0.3).cdf).pvalue > 1e-5
    scores = likelihood.score_residuals(np.exp(MEASUREMENTS), predictions[:1], {}, MEASURED_CELLS)
    expected_scores = stats.norm.ppf(stats.t.cdf(MEASUREMENTS, 4, PREDICTION, 0.3))
    assert scores.conditional[0] == pytest.approx(expected_scores, nan_ok=True)


def test_a_non_positive_prediction_has_a_negligible_likelihood():
    keys = make_study_keys({"sd": 0.3, "transform": "log"}, table=POSITIVE_TABLE)
    assert all(-np.inf < value < -1e6 for value in compute_log_likelihoods(keys, PREDICTION, []))


@pytest.mark.parametrize(
    ("noise", "expected_text"),
    [
        ({"transform": "log"}, "w in data row 3 is -1.3"),
        ({"distribution": "student-t", "correlation_time": 2}, "`correlation_time`"),
        ({"systematic_sd": 1, "outputs": {"w": {"distribution": "student-t"}}}, "errors of w .* `systematic_sd`"),
        ({"distribution": "student-t", "discrepancy": {}}, "`discrepancy`"),
        ({"distribution": "student-t", "covariance": np.eye(16)}, "`covariance`"),
        ({"degrees_of_freedom": 3}, "noise.degrees_of_freedom has no effect"),
        ({"outputs": {"w": {"degrees_of_freedom": 3}}}, "noise.outputs.w.degrees_of_freedom has no effect"),
    ],
)
def test_invalid_combinations_are_refused(noise, expected_text):
    with pytest.raises(hpcuq.InputError, match=expected_text):
        hpcuq.Study(**make_study_keys({"sd": 0.3} | noise))
