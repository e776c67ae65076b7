"""Estimate the hyperparameters of the Gaussian process by maximizing its marginal likelihood times a weak prior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, qr

from hpcuq.surrogate import settings
from hpcuq.surrogate.gaussian_process import GaussianProcess, TrainingInputs
from hpcuq.surrogate.hyperparameters import (
    LOG_MATERN_VARIANCE,
    LOG_NUGGETS,
    LOG_OUTPUT_VARIANCES,
    LOG_TREND_VARIANCES,
    LOG_VARIANCE_COUNT,
    make_default_hyperparameters,
)


class HyperparameterEstimate(NamedTuple):
    negative_log_posterior: float
    vector: np.ndarray


def fit_hyperparameters(
    inputs: TrainingInputs,
    outputs: np.ndarray,
    output_count: int,
    previous_vector: np.ndarray,
    *,
    restart: bool = True,
) -> HyperparameterEstimate:
    """Return the maximum a posteriori hyperparameters.

    Args:
        outputs: `(n, outputs)` finite training outputs, in units of the measurement sd.
        output_count: the number of outputs before any rotation to fewer columns, which limits the nugget.
        previous_vector: a vector to start from, or an empty one.
        restart: whether to start from the defaults as well, and return the better optimum.
    """
    subset = select_hyperparameter_points(inputs)
    optimizer = HyperparameterOptimizer(inputs.select_points(subset), outputs[subset], output_count)
    if not len(previous_vector):
        return optimizer.minimize(optimizer.prior_mean, settings.FIRST_FIT_ITERATIONS)
    estimates = [optimizer.minimize(make_warm_start(previous_vector), settings.WARM_START_ITERATIONS)]
    if restart:
        estimates.append(optimizer.minimize(optimizer.prior_mean, settings.RESTART_ITERATIONS))
    return min(estimates, key=lambda estimate: estimate.negative_log_posterior)


def select_hyperparameter_points(inputs: TrainingInputs) -> np.ndarray:
    """The indices of a subset of the points: mostly near ones, evenly through the order in which they were run."""
    point_count, parameter_count = inputs.standard_points.shape
    max_count = np.clip(settings.HYPERPARAMETER_POINTS_PER_PARAMETER * parameter_count, *settings.HYPERPARAMETER_POINTS)
    if point_count <= max_count:
        return np.arange(point_count)
    order = np.argsort(inputs.excess_chi_square, kind="stable")
    max_far_count = int(settings.FAR_POINT_FRACTION * max_count)
    near, far = np.split(order, [max((inputs.excess_chi_square == 0).sum(), max_count - max_far_count)])
    far_count = min(len(far), max_far_count)
    near_positions = np.linspace(0, len(near) - 1, max_count - far_count).astype(int)
    far_positions = np.linspace(0, len(far) - 1, far_count).astype(int)
    return np.r_[near[near_positions], far[far_positions]]


def make_warm_start(estimate: np.ndarray) -> np.ndarray:
    """A copy of a hyperparameter vector in which collapsed variances are large enough to have a gradient."""
    start = estimate.copy()
    min_log_trend_variance = estimate[LOG_MATERN_VARIANCE] - settings.MAX_WARM_START_LOG_RATIO
    start[LOG_TREND_VARIANCES] = np.maximum(estimate[LOG_TREND_VARIANCES], min_log_trend_variance)
    start[LOG_NUGGETS] = np.maximum(estimate[LOG_NUGGETS], settings.MIN_WARM_START_LOG_NUGGET)
    return start


class HyperparameterOptimizer:
    """L-BFGS-B on the negative log posterior of the hyperparameter vector, whose prior is normal about the defaults."""

    def __init__(self, inputs: TrainingInputs, outputs: np.ndarray, output_count: int) -> None:
        self.inputs = inputs
        point_count = len(outputs)
        self.outputs = outputs - inputs.get_prior_mean(outputs)
        if outputs.shape[1] > point_count:  # the likelihood depends only on Y Yᵀ, which a square factor reproduces
            self.outputs = qr(self.outputs.T, mode="r")[0][:point_count].T
        squared_norms = (self.outputs**2).sum(axis=1)

        parameter_count = inputs.standard_points.shape[1]
        search_ranges = build_search_ranges(parameter_count, output_count, squared_norms.max())
        self.lower_bounds, self.upper_bounds, prior_sds, self.steps = search_ranges.T
        self.prior_mean = make_default_hyperparameters(inputs.basis, estimate_output_variance(squared_norms))
        self.prior_precision = build_prior_precision(parameter_count, prior_sds)

    def minimize(self, start: np.ndarray, max_iterations: int) -> HyperparameterEstimate:
        """Find a local minimum."""
        start = np.clip(start, self.lower_bounds, self.upper_bounds)
        return minimize_within_bounds(
            self._evaluate_objective,
            self.rescale_variances(start, GaussianProcess(self.inputs, start)),
            bounds=(self.lower_bounds, self.upper_bounds),
            steps=self.steps,
            max_iterations=max_iterations,
        )

    def rescale_variances(self, vector: np.ndarray, process: GaussianProcess) -> np.ndarray:
        """Multiply all variances of `process`, with which `vector` ends, by their best common factor, yᵀ C⁻¹ y / n.

        Started at the wrong scale, the optimizer distorts the warp to compensate.
        """
        quadratic_form = process.solve(self.outputs).quadratic_form
        rescaled = vector.copy()
        rescaled[LOG_OUTPUT_VARIANCES] += np.log(quadratic_form / len(self.outputs) + 1e-30)
        return rescaled

    def _evaluate_objective(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and the gradient."""
        value, gradient = compute_negative_log_likelihood(GaussianProcess(self.inputs, vector), self.outputs)
        deviation = vector - self.prior_mean
        penalty = deviation @ self.prior_precision @ deviation / 2
        return value + penalty, gradient + self.prior_precision @ deviation


def minimize_within_bounds(
    evaluate_objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    *,
    bounds: tuple[np.ndarray, np.ndarray],
    steps: np.ndarray,
    max_iterations: int,
) -> HyperparameterEstimate:
    """Run L-BFGS-B in units of `steps`. `evaluate_objective` returns a value and its gradient."""
    from scipy.optimize import minimize

    def evaluate_scaled_objective(scaled_vector: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = evaluate_objective(scaled_vector * steps)
        return value, gradient * steps

    result = minimize(
        evaluate_scaled_objective,
        np.clip(start, *bounds) / steps,
        jac=True,
        bounds=np.column_stack(bounds) / steps[:, None],
        options={
            "maxiter": max_iterations,
            "maxfun": max_iterations + settings.EXTRA_EVALUATIONS,
            "ftol": settings.OBJECTIVE_TOLERANCE,
            "maxcor": settings.LBFGS_MEMORY,
        },
    )
    return HyperparameterEstimate(result.fun, result.x * steps)


def estimate_output_variance(squared_norms: np.ndarray) -> float:
    """A robust estimate of the outputs' total variance, from each point's squared distance to the prior mean."""
    if not squared_norms.any():
        return 0.0
    is_nonzero = squared_norms > 1e-9 * min(squared_norms.max(), 1)
    return float(np.quantile(squared_norms[is_nonzero], settings.OUTPUT_VARIANCE_QUANTILE))


def build_search_ranges(parameter_count: int, output_count: int, max_squared_norm: float) -> np.ndarray:
    """`(hyperparameters, 4)`: the `SearchRange` of each entry of the vector."""

    def shift_upper_bound(search_range: settings.SearchRange, shift: float) -> settings.SearchRange:
        return search_range._replace(upper=search_range.upper + shift)

    max_log_square = np.log(max_squared_norm + 1e-6)
    max_log_nugget = np.log(settings.MAX_NUGGET_PER_OUTPUT * output_count)
    ranges_and_counts = [
        (settings.LOG_WARP_SCALE_RANGE, parameter_count),
        (settings.LOG_WARP_CURVATURE_RANGE, parameter_count),
        (settings.WARP_ORIGIN_RANGE, parameter_count),
        (shift_upper_bound(settings.LOG_TREND_VARIANCE_RANGE, max_log_square), settings.TREND_GROUP_COUNT),
        (shift_upper_bound(settings.LOG_MATERN_VARIANCE_RANGE, max_log_square), 1),
        (shift_upper_bound(settings.LOG_NUGGET_RANGE, max_log_nugget), 1),
        (settings.LOG_NUGGET_SCALE_RANGE, 1),
        (settings.LOG_NUGGET_GROWTH_RANGE, 1),
        (settings.LOG_STEP_VARIANCE_RANGE, 2),
    ]
    ranges, counts = zip(*ranges_and_counts)
    return np.repeat(ranges, counts, axis=0)


def build_prior_precision(parameter_count: int, prior_sds: np.ndarray) -> np.ndarray:
    """The prior precision of the vector. Parameters tend to need similar warps, so those share a common component."""
    common_component = np.kron(np.eye(3), np.ones((parameter_count, parameter_count)))
    unit_covariance = block_diag(np.eye(3 * parameter_count) + common_component, np.eye(LOG_VARIANCE_COUNT))
    return np.linalg.inv(unit_covariance) / np.outer(prior_sds, prior_sds)


def compute_negative_log_likelihood(process: GaussianProcess, outputs: np.ndarray) -> tuple[float, np.ndarray]:
    """Return (tr(Yᵀ C⁻¹ Y) + log det C) / 2 for `(n, outputs)` Y, and its gradient in the hyperparameter vector.

    The determinant enters once, not once per output, so C is the sum of the outputs' covariances. The gradient follows
    Rasmussen and Williams, Gaussian Processes for Machine Learning, section 5.4.1.
    """
    value, variance_gradient, covariance_gradient = compute_variance_gradient(process, outputs)
    return value, np.r_[compute_warp_gradient(process, covariance_gradient), variance_gradient]


def compute_variance_gradient(process: GaussianProcess, outputs: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the negative log likelihood, its gradient in the log variances, and its gradient in the entries of C."""
    hyperparameters = process.hyperparameters
    trend_weights, dual_weights, whitened_residuals = process.solve(outputs)
    value = ((whitened_residuals**2).sum() + (trend_weights**2).sum() + process.log_determinant) / 2

    covariance_gradient = (process.compute_precision() - dual_weights @ dual_weights.T) / 2
    term_gradients = (1 - (process.inverse_trend_r**2).sum(axis=1) - (trend_weights**2).sum(axis=1)) / 2
    group_gradients = np.bincount(process.trend_groups, term_gradients, settings.TREND_GROUP_COUNT + 3)
    excess = process.inputs.excess_chi_square
    odds = hyperparameters.compute_nugget_odds(excess)
    odds_gradients = np.diag(covariance_gradient) * excess / (1 + odds) / (1 + odds)
    gradient = np.r_[
        group_gradients[: settings.TREND_GROUP_COUNT],
        (covariance_gradient * process.matern_covariance).sum(),
        hyperparameters.nugget * np.trace(covariance_gradient),
        hyperparameters.nugget_scale * odds_gradients.sum(),
        odds_gradients @ (hyperparameters.nugget_growth * excess),
        group_gradients[-2:],
    ]
    return value, gradient, covariance_gradient


def weight_matern_slopes(process: GaussianProcess, weights: np.ndarray | float) -> np.ndarray:
    """`weights` times σ² Matérn'(r) / r = -σ² (3 + 3r + r²) exp(-r) / 15, for each pair of training points."""
    distances = process.distances
    factor = -process.hyperparameters.matern_variance / 15
    return weights * factor * (3 + distances * (3 + distances)) * np.exp(-distances)


def compute_warp_gradient(process: GaussianProcess, covariance_gradient: np.ndarray) -> np.ndarray:
    """Apply the chain rule from the entries of C, through the warped points, to the warp's entries of the vector."""
    warped_points = process.warped_points
    scale, curvature, origin = process.hyperparameters.warp

    pair_weights = weight_matern_slopes(process, covariance_gradient)
    warped_point_gradient = 2 * (warped_points * pair_weights.sum(axis=1)[:, None] - pair_weights @ warped_points)
    offsets = process.inputs.standard_points - origin
    offset_gradient = warped_point_gradient * scale * curvature / np.hypot(1, curvature * offsets)

    log_scale_gradient = (warped_point_gradient * warped_points).sum(axis=0)
    normalization_term = log_scale_gradient * curvature / np.hypot(1, curvature) / np.arcsinh(curvature)
    log_curvature_gradient = (offset_gradient * offsets).sum(axis=0) - normalization_term
    origin_gradient = -offset_gradient.sum(axis=0)
    return np.r_[log_scale_gradient, log_curvature_gradient, origin_gradient]
