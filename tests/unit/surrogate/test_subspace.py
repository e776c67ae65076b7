"""The full metric, on functions of 16 multipliers."""

import numpy as np
import pytest
from scipy.linalg import subspace_angles

from hpcuq.surrogate.basis import PolynomialBasis
from hpcuq.surrogate.gaussian_process import GaussianProcess, TrainingInputs
from hpcuq.surrogate.hyperparameters import Hyperparameters, convert_hyperparameters
from hpcuq.surrogate.metric_choice import fit_best_hyperparameters
from hpcuq.surrogate.model import OutputBlock, Surrogate
from hpcuq.surrogate.predictive_mean import PredictiveMean

PARAMETER_COUNT = 16
BOX = np.tile([0.5, 2.0], (PARAMETER_COUNT, 1))
BASIS = PolynomialBasis(np.zeros(PARAMETER_COUNT, bool), BOX, np.eye(PARAMETER_COUNT + 1, dtype=int)[:, 1:])
RNG = np.random.default_rng(0)
WEIGHTS = RNG.standard_normal((3, PARAMETER_COUNT)) / 4
POINTS = RNG.uniform(0.5, 2, (100, PARAMETER_COUNT))
TEST_POINTS = RNG.uniform(0.5, 2, (200, PARAMETER_COUNT))


def evaluate_ridge_model(points, third_weight=0.0):
    """Two combinations of the logarithms of 12 parameters and of the values of 4, and optionally a third."""
    first, second, third = WEIGHTS @ np.hstack([np.log(points[:, :12]), points[:, 12:] - 1]).T
    return 10 * np.column_stack([np.exp(first), first * second, np.tanh(second) + third_weight * third])


def fit_process(outputs, previous_vector=(), restart=True):
    inputs = TrainingInputs(BASIS, BASIS.to_standard(POINTS), np.zeros(100), np.zeros((100, 0), bool), np.zeros(0))
    estimate = fit_best_hyperparameters(inputs, outputs, outputs.shape[1], np.array(previous_vector), restart=restart)
    return GaussianProcess(inputs, estimate.vector)


def predict_test_outputs(process, outputs):
    mean = PredictiveMean.from_process(process, process.compute_coefficients(outputs))
    return mean.predict(BASIS.to_standard(TEST_POINTS), np.zeros((len(TEST_POINTS), 0), bool))


@pytest.fixture(scope="module")
def process():
    return fit_process(evaluate_ridge_model(POINTS))


def test_fit_recovers_the_subspace_and_the_warps(process):
    hyperparameters = process.hyperparameters
    scale, _, origin = hyperparameters.warp
    slopes = scale / np.abs(origin)  # of the warps at the box's midpoint, which is 1.25
    expected_gradients = WEIGHTS[:2] / np.where(np.arange(PARAMETER_COUNT) < 12, 1.25, 1.0)
    assert subspace_angles((hyperparameters.projection[:2] * slopes).T, expected_gradients.T).max() < 0.005
    np.testing.assert_allclose(-1 / origin, np.repeat([0.6, 0.0], [12, 4]), atol=0.02)  # 0.6 puts the origin at 0
    errors = predict_test_outputs(process, evaluate_ridge_model(POINTS)) - evaluate_ridge_model(TEST_POINTS)
    assert np.median(np.abs(errors)) < 0.005


def test_restart_recovers_a_direction_that_the_previous_fit_left_out(process):
    outputs = evaluate_ridge_model(POINTS, third_weight=0.1)
    predictions = predict_test_outputs(fit_process(outputs, process.hyperparameter_vector), outputs)
    assert np.median(np.abs(predictions - evaluate_ridge_model(TEST_POINTS, third_weight=0.1))[:, 2]) < 0.03


def test_kernel_matches_numpy_for_blocks_with_and_without_a_projection(process):
    outputs = evaluate_ridge_model(POINTS)
    diagonal_vector = np.r_[np.zeros(3 * PARAMETER_COUNT), process.hyperparameter_vector[-10:]]
    processes = [process, GaussianProcess(process.inputs, diagonal_vector)]
    blocks = [
        OutputBlock(
            cells=3 * index + np.arange(3),
            coefficients=own.compute_coefficients(outputs),
            centres=own.warped_points,
            warp=own.hyperparameters.warp,
            projection=own.hyperparameters.projection,
        )
        for index, own in enumerate(processes)
    ]
    expected = np.hstack([predict_test_outputs(own, outputs) for own in processes])
    np.testing.assert_allclose(Surrogate(BASIS, blocks)(TEST_POINTS), expected, atol=1e-4)


def test_conversion_to_another_box_keeps_the_metric(process):
    new_box = np.tile([0.9, 1.3], (PARAMETER_COUNT, 1))
    vector = convert_hyperparameters(process.hyperparameter_vector, BOX, new_box)
    warped_points = Hyperparameters.from_vector(vector, PARAMETER_COUNT).warp_points((POINTS - 1.1) / 0.2)
    np.testing.assert_allclose(warped_points, process.warped_points, atol=1e-6)


def test_constant_outputs_are_fitted_exactly():
    outputs = np.full((100, 2), 3.0)
    np.testing.assert_allclose(predict_test_outputs(fit_process(outputs), outputs), 3.0)
