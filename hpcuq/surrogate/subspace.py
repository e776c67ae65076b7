"""Estimate the hyperparameters for many parameters, which usually act through a few combinations.

A length scale per parameter cannot express that, so the Matérn kernel gets a full metric PᵀP on the warped parameters.
Its d² entries are too many for L-BFGS-B. Instead, each iteration

1. takes a Gauss-Newton step in the shape of each parameter's warp, which spans linear to logarithmic and beyond;
2. sets the metric to a power of the mean outer product of the fit's gradients, whose leading eigenvectors span the
   *active subspace* of the standardized residuals;
3. maximizes the marginal likelihood over the variances and one length scale.

A direction in which the fit hardly varies gets a longer length scale, so the next fit varies even less there. No rank
is chosen: a direction keeps the weight that the runs give it.
"""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hpcuq.surrogate import settings
from hpcuq.surrogate.gaussian_process import GaussianProcess, TrainingInputs
from hpcuq.surrogate.hyperparameters import (
    LOG_DISCOUNTS,
    LOG_MATERN_VARIANCE,
    LOG_NUGGET,
    LOG_TREND_VARIANCES,
    LOG_VARIANCE_COUNT,
    Hyperparameters,
    get_projection,
)
from hpcuq.surrogate.marginal_likelihood import (
    HyperparameterEstimate,
    HyperparameterOptimizer,
    compute_variance_gradient,
    minimize_within_bounds,
    select_hyperparameter_points,
    weight_matern_slopes,
)


@dataclass(frozen=True)
class Metric:
    """The warp is w(x) = log(1 + κ x) / κ, where x spans -1 to 1 over the runs and the box, and κ = tanh(skew)."""

    skews: np.ndarray  # (parameters,): half the logarithm of the ratio of the warp's slopes at the two ends
    projection: np.ndarray  # (directions, parameters)
    log_variances: np.ndarray  # the end of the hyperparameter vector


class ScoredMetric(NamedTuple):
    objective: float  # the negative log likelihood, after multiplying the variances by `variance_factor`
    metric: Metric
    process: GaussianProcess
    variance_factor: float


get_objective = attrgetter("objective")

# Each is a step in the logarithm of the projection's norm, and the log variances that change.
SEARCH_DIRECTIONS = ((settings.LOG_METRIC_NORM_STEP, slice(0)), (0.0, LOG_NUGGET), (0.0, LOG_DISCOUNTS))


def fit_subspace_hyperparameters(
    inputs: TrainingInputs, outputs: np.ndarray, output_count: int, previous_vector: np.ndarray, *, restart: bool
) -> HyperparameterEstimate:
    """The counterpart of `fit_hyperparameters`, whose vector includes a projection."""
    optimizer = SubspaceOptimizer(inputs, outputs, output_count)
    previous_metric = optimizer.read_metric(previous_vector)
    starts = [previous_metric] if previous_metric else []
    if restart or not starts:
        starts.append(optimizer.make_isotropic_metric())
    return optimizer.add_trend(min(map(optimizer.iterate, starts), key=get_objective).metric)


class SubspaceOptimizer:
    """The iterations use a constant trend: a polynomial would hide directions from the gradients of the Matérn part."""

    def __init__(self, inputs: TrainingInputs, outputs: np.ndarray, output_count: int) -> None:
        lower = inputs.standard_points.min(axis=0, initial=-1)
        upper = inputs.standard_points.max(axis=0, initial=1)
        self._midpoints = (lower + upper) / 2
        self._half_widths = (upper - lower) / 2
        subset = select_hyperparameter_points(inputs)
        self._inputs = inputs.select_points(subset)
        # Steps need the linear terms; the trend's own get the least variance.
        linear_basis = replace(inputs.basis, degrees=inputs.basis.degrees[: len(lower) + 1])
        self._linear_inputs = replace(self._inputs, basis=linear_basis)
        self._defaults = HyperparameterOptimizer(self._inputs, outputs[subset], output_count)
        self._outputs = self._defaults.outputs

    def make_isotropic_metric(self) -> Metric:
        parameter_count = len(self._midpoints)
        return Metric(
            skews=np.zeros(parameter_count),
            projection=np.eye(parameter_count) * settings.INITIAL_METRIC_NORM / np.sqrt(parameter_count),
            log_variances=remove_trend(self._defaults.prior_mean),
        )

    def read_metric(self, vector: np.ndarray) -> Metric | None:
        """Invert `_build_vector`, also for another box or other runs. Returns None if `vector` has no projection."""
        parameter_count = len(self._midpoints)
        projection = get_projection(vector, parameter_count)
        if projection is None:
            return None
        scale, _, origin = Hyperparameters.from_vector(vector, parameter_count).warp
        bends = self._half_widths / (self._midpoints - origin)
        max_bend = np.tanh(settings.MAX_WARP_SKEW)
        return Metric(
            skews=np.arctanh(np.clip(bends, -max_bend, max_bend)),
            projection=projection * scale * np.minimum(np.abs(bends), 1),
            log_variances=remove_trend(vector),
        )

    def iterate(self, metric: Metric) -> ScoredMetric:
        """Return the best metric that the iterations reach."""
        best = self._search_scales(metric)
        current = best
        idle_count = 0
        for _ in range(settings.MAX_SUBSPACE_ITERATIONS):
            current = self._search_scales(self._update_projection(self._update_skews(current)))
            has_gained = current.objective < best.objective - settings.MIN_SUBSPACE_GAIN * len(self._outputs)
            idle_count = 0 if has_gained else idle_count + 1
            best = min(best, current, key=get_objective)
            if idle_count == settings.MAX_IDLE_SUBSPACE_ITERATIONS:
                break
        return best

    def add_trend(self, metric: Metric) -> HyperparameterEstimate:
        """Fit the variances with the whole basis, both from a negligible trend and from the default one."""
        log_variances = metric.log_variances.copy()
        log_variances[LOG_TREND_VARIANCES] = self._defaults.prior_mean[LOG_TREND_VARIANCES]
        estimates = map(self._fit_variances, (metric, replace(metric, log_variances=log_variances)))
        return min(estimates, key=lambda estimate: estimate.negative_log_posterior)

    def _build_vector(self, metric: Metric) -> np.ndarray:
        """With a large curvature, the asinh warp is logarithmic about its origin, which lies at x = -1 / κ."""
        bends = compute_bends(metric.skews)
        return np.r_[
            metric.projection.ravel(),
            np.log(np.arcsinh(settings.LOGARITHMIC_CURVATURE) / np.abs(bends)),
            np.full(len(bends), np.log(settings.LOGARITHMIC_CURVATURE)),
            self._midpoints - self._half_widths / bends,
            metric.log_variances,
        ]

    def _update_skews(self, current: ScoredMetric) -> ScoredMetric:
        """Moving a run's warped point changes its error by the fit's gradient. Minimize the whitened errors."""
        _, metric, process, variance_factor = current
        solution = process.solve(self._outputs)
        rotation = np.linalg.svd(solution.whitened_residuals, full_matrices=False)[2][: settings.WARP_OUTPUT_COUNT].T
        gradients = compute_gradients(process, solution.dual_weights @ rotation, slice(None))
        points = (self._inputs.standard_points - self._midpoints) / self._half_widths
        upper, lower = (compute_bends(metric.skews + offset) for offset in (1e-4, -1e-4))
        warp_derivatives = (np.log1p(upper * points) / upper - np.log1p(lower * points) / lower) / 2e-4
        jacobian = (process.inverse_cholesky @ (gradients * warp_derivatives)).reshape(-1, len(metric.skews))
        residuals = (solution.whitened_residuals @ rotation).T.ravel()
        prior_precision = variance_factor / settings.WARP_SKEW_PRIOR_SD**2
        step = np.linalg.solve(
            jacobian.T @ jacobian + prior_precision * np.eye(len(metric.skews)),
            jacobian.T @ residuals - prior_precision * metric.skews,
        )
        trial_skews = metric.skews + np.outer(settings.WARP_STEP_FACTORS, step)
        trial_skews = np.clip(trial_skews, -settings.MAX_WARP_SKEW, settings.MAX_WARP_SKEW)
        candidates = [replace(metric, skews=skews) for skews in trial_skews]
        return min(current, *map(self._score_metric, candidates), key=get_objective)

    def _score_metric(self, metric: Metric) -> ScoredMetric:
        """Maximize the likelihood over a common factor on the variances."""
        process = GaussianProcess(self._linear_inputs, self._build_vector(metric))
        point_count = len(self._outputs)
        variance_factor = process.solve(self._outputs).quadratic_form / point_count + 1e-30
        objective = (point_count * np.log(variance_factor) + process.log_determinant) / 2
        return ScoredMetric(objective, metric, process, variance_factor)

    def _search_scales(self, metric: Metric) -> ScoredMetric:
        """A coordinate search in the length scale, the nugget, and the discount of the runs far from the posterior."""
        best = self._score_metric(metric)
        for log_norm_step, variance_indices in SEARCH_DIRECTIONS:
            for sign in (-1, 1):
                start = best
                for _ in range(settings.MAX_SCALE_STEPS):
                    log_variances = best.metric.log_variances.copy()
                    log_variances[variance_indices] += sign * settings.LOG_NUGGET_STEP
                    projection = best.metric.projection * np.exp(sign * log_norm_step)
                    candidate = self._score_metric(Metric(metric.skews, projection, log_variances))
                    if candidate.objective > best.objective - settings.MIN_SCALE_GAIN:
                        break
                    best = candidate
                if best is not start:
                    break
        return best

    def _update_projection(self, current: ScoredMetric) -> Metric:
        _, metric, process, _ = current
        parameter_count = len(metric.skews)
        dual_weights = process.solve(self._outputs).dual_weights
        if dual_weights.shape[1] > parameter_count + settings.SPARE_GRADIENT_OUTPUTS:
            rotation = np.linalg.svd(self._outputs, full_matrices=False)[2]
            dual_weights = dual_weights @ rotation[: parameter_count + settings.SPARE_GRADIENT_OUTPUTS].T
        stride = max(len(dual_weights) // settings.GRADIENT_POINT_COUNT, 1)
        gradients = compute_gradients(process, dual_weights, slice(None, None, stride))
        squared_norms = (gradients**2).sum(axis=(0, 2))
        if not np.median(squared_norms) > 0:
            return metric
        gradients /= np.sqrt(squared_norms + np.median(squared_norms))[:, None]  # so that no steep region dominates
        gradients = gradients.reshape(-1, parameter_count)
        eigenvalues, eigenvectors = np.linalg.eigh(gradients.T @ gradients)
        weights = np.maximum(eigenvalues / eigenvalues[-1], settings.MIN_GRADIENT_EIGENVALUE) ** settings.METRIC_POWER
        weights *= (metric.projection**2).sum() / weights.sum()
        return replace(metric, projection=(eigenvectors * np.sqrt(weights)).T[::-1])

    def _fit_variances(self, metric: Metric) -> HyperparameterEstimate:
        """L-BFGS-B in the logarithm of the projection's norm, followed by the log variances."""
        defaults = self._defaults
        tail = slice(-LOG_VARIANCE_COUNT, None)
        norm = np.linalg.norm(metric.projection)
        lower_bounds = np.r_[settings.LOG_WARP_SCALE_RANGE.lower, defaults.lower_bounds[tail]]
        upper_bounds = np.r_[settings.LOG_WARP_SCALE_RANGE.upper, defaults.upper_bounds[tail]]
        prior_mean = np.r_[np.log(settings.INITIAL_METRIC_NORM), defaults.prior_mean[tail]]
        prior_precisions = np.r_[settings.LOG_WARP_SCALE_RANGE.prior_sd**-2, np.diag(defaults.prior_precision)[tail]]

        def expand_vector(vector: np.ndarray) -> np.ndarray:
            return self._build_vector(Metric(metric.skews, metric.projection * np.exp(vector[0]) / norm, vector[1:]))

        def evaluate_objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
            process = GaussianProcess(self._inputs, expand_vector(vector))
            value, variance_gradient, covariance_gradient = compute_variance_gradient(process, self._outputs)
            norm_gradient = (weight_matern_slopes(process, covariance_gradient) * process.distances**2).sum()
            deviation = vector - prior_mean
            penalty = prior_precisions @ deviation**2 / 2
            return value + penalty, np.r_[norm_gradient, variance_gradient] + prior_precisions * deviation

        start = np.r_[np.log(norm), metric.log_variances]
        start = defaults.rescale_variances(start, GaussianProcess(self._inputs, expand_vector(start)))
        objective, vector = minimize_within_bounds(
            evaluate_objective,
            start,
            bounds=(lower_bounds, upper_bounds),
            steps=np.r_[settings.LOG_METRIC_NORM_STEP, defaults.steps[tail]],
            max_iterations=settings.TREND_ITERATIONS,
        )
        return HyperparameterEstimate(objective, expand_vector(vector))


def remove_trend(vector: np.ndarray) -> np.ndarray:
    """The log variances of `vector`, with a negligible trend beyond the constant."""
    log_variances = vector[-LOG_VARIANCE_COUNT:].copy()
    log_variances[LOG_TREND_VARIANCES] = vector[LOG_MATERN_VARIANCE] + np.array(settings.NO_TREND_LOG_OFFSETS)
    return log_variances


def compute_bends(skews: np.ndarray) -> np.ndarray:
    """κ, kept away from 0, where the warp's origin would be infinite."""
    return np.copysign(np.maximum(np.abs(np.tanh(skews)), settings.MIN_WARP_BEND), skews)


def compute_gradients(process: GaussianProcess, dual_weights: np.ndarray, rows: slice) -> np.ndarray:
    """`(outputs, rows, parameters)`: those of the mean's Matérn part in the warped parameters, at training points."""
    points = process.warped_points - process.warped_points.mean(axis=0)
    slopes = weight_matern_slopes(process, 1.0)[rows]
    gradients = [points[rows] * (slopes @ column)[:, None] - (slopes * column) @ points for column in dual_weights.T]
    return np.array(gradients) @ process.hyperparameters.projection
