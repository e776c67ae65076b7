import numpy as np
import pytest

from hpcuq.surrogate.boundary import Boundary
from hpcuq.surrogate.gaussian_process import GaussianProcess, TrainingInputs
from hpcuq.surrogate.hyperparameters import make_default_hyperparameters
from hpcuq.surrogate.marginal_likelihood import compute_negative_log_likelihood
from hpcuq.surrogate.matern import evaluate_matern
from hpcuq.surrogate.model import OutputBlock, Surrogate
from hpcuq.surrogate.sparse_grid import SparseGrid
from tests.unit.surrogate.helpers import evaluate_smooth_model, make_priors


class TrainingSet:
    """40 random points in three parameters, half with an extra nugget; a curved step; random hyperparameters."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.basis = SparseGrid(make_priors(3), "leja", 2).basis
        self.points = rng.uniform(*self.basis.box.T, (40, 3))
        self.outputs = evaluate_smooth_model(self.points)
        self.excess_chi_square = np.where(np.arange(40) > 20, rng.random(40), 0.0)
        self.hyperparameters = make_default_hyperparameters(self.basis, 1.0) + rng.normal(0, 0.3, 19)
        self.step = Boundary(rng.normal(size=(3, 4)), rng.normal(size=(5, 3)), np.r_[0, rng.normal(size=8)])
        self.outputs += self.get_labels(self.points) * np.array([1.0, -2.0, 0.5])

    def get_labels(self, points):
        return self.step.compute_scores(self.basis.to_standard(points))[:, None] > 0

    def build_process(self, point_count=40, hyperparameter_offset=0):
        inputs = TrainingInputs(
            basis=self.basis,
            standard_points=self.basis.to_standard(self.points),
            excess_chi_square=self.excess_chi_square,
            step_labels=self.get_labels(self.points),
            step_heights=np.array([2.0]),
        )
        return GaussianProcess(
            inputs.select_points(np.arange(point_count)), self.hyperparameters + hyperparameter_offset
        )

    def build_surrogate(self, point_count=40):
        process = self.build_process(point_count)
        block = OutputBlock(
            cells=np.arange(3),
            coefficients=process.compute_coefficients(self.outputs[:point_count]),
            centres=process.warped_points,
            warp=process.hyperparameters.warp,
            steps=(self.step,),
        )
        return Surrogate(self.basis, [block])


@pytest.fixture
def training():
    return TrainingSet()


def test_predictions_match_the_dense_formula(training):
    process = training.build_process()
    hyperparameters = process.hyperparameters
    test_points = training.points[:5] + 0.3
    all_points = training.basis.to_standard(np.vstack([training.points, test_points]))
    labels = training.get_labels(np.vstack([training.points, test_points]))
    assert 0 < labels[:40].sum() < 40
    polynomials = training.basis.evaluate(all_points)
    trend = np.hstack([polynomials, labels * polynomials]) * process.trend_sds
    warped_points = hyperparameters.warp_points(all_points)
    distances = np.linalg.norm(warped_points[:, None] - warped_points, axis=2)
    prior_covariance = trend @ trend.T + hyperparameters.matern_variance * evaluate_matern(distances)
    nuggets = hyperparameters.compute_nuggets(training.excess_chi_square)
    kriging_weights = np.linalg.solve(prior_covariance[:40, :40] + np.diag(nuggets), prior_covariance[:40, 40:])

    expected_mean = training.outputs[0] + kriging_weights.T @ (training.outputs - training.outputs[0])
    expected_covariance = prior_covariance[40:, 40:] - prior_covariance[40:, :40] @ kriging_weights
    np.testing.assert_allclose(training.build_surrogate()(test_points), expected_mean, atol=1e-7)
    np.testing.assert_allclose(process.predict_covariance(all_points[40:], labels[40:]), expected_covariance, atol=1e-7)


def test_cross_validation_matches_a_fit_without_the_point(training):
    expected = training.build_surrogate(point_count=39)(training.points[39])[0]
    errors, _ = training.build_process().cross_validate(training.outputs)
    np.testing.assert_allclose(training.outputs[39] - errors[39], expected, atol=1e-7)


def test_imputation_matches_a_fit_without_the_point(training):
    expected = training.build_surrogate(point_count=39)(training.points[39])[0, 1]
    training.outputs[39, 1] = np.nan
    assert training.build_process().impute_missing(training.outputs)[39, 1] == pytest.approx(expected, abs=1e-4)


def test_marginal_likelihood_gradient_matches_finite_differences(training):
    def evaluate_objective(offset):
        return compute_negative_log_likelihood(training.build_process(hyperparameter_offset=offset), training.outputs)

    expected = [(evaluate_objective(step)[0] - evaluate_objective(-step)[0]) / 2e-5 for step in 1e-5 * np.eye(19)]
    np.testing.assert_allclose(evaluate_objective(0)[1], expected, atol=1e-4)
