"""Descend towards a posterior that is far narrower than the distance between the runs so far.

The expected chi-square of the model is |predicted residuals|² + predictive variance. Minimizing it is a trust-region
Gauss-Newton method whose region is wherever the Gaussian process is accurate. A smaller weight on the variance gives a
longer step.
"""

from dataclasses import dataclass

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.acquisition.variance_reduction import reduce_integrated_variance
from hpcuq.active_learning.fitting import BlockFit
from hpcuq.active_learning.geometry import find_best_point
from hpcuq.active_learning.training_set import get_chi_square_margin


@dataclass(frozen=True)
class SearchPath:
    """Minima of the expected chi-square, for each of `settings.SEARCH_VARIANCE_WEIGHTS` in turn."""

    start: np.ndarray  # (parameters,)
    points: np.ndarray  # (weights, parameters)
    objectives: np.ndarray  # (weights,): with the prior's penalty
    start_chi_square: float


def compute_objectives(fit: BlockFit, points: np.ndarray, variance_weight: float) -> np.ndarray:
    objectives = fit.predict_chi_squares(points) + fit.prior.compute_penalties(points)
    if variance_weight:
        objectives += variance_weight * fit.predict_variances(points)
    return np.where(fit.predict_failures(points) | np.isnan(objectives), np.inf, objectives)


def find_nearest_runs(fit: BlockFit, point: np.ndarray) -> np.ndarray:
    """The indices of twice as many training points as determine a slope, the nearest first."""
    process = fit.process
    distances = np.linalg.norm(process.warped_points - process.hyperparameters.warp_points(point), axis=1)
    return np.argsort(distances)[: 2 * len(point) + 2]


def compute_cloud_factor(fit: BlockFit, point: np.ndarray) -> np.ndarray:
    """A factor R of the inverse second moment, RᵀR, of the displacements from `point` to the runs nearest to it."""
    offsets = fit.training.inputs.standard_points[find_nearest_runs(fit, point)] - point
    moment = offsets.T @ offsets / len(offsets)
    return np.linalg.inv(np.linalg.cholesky(moment + np.diag(1e-8 * np.diag(moment) + 1e-20)))


def list_damped_steps(fit: BlockFit, point: np.ndarray, labels: np.ndarray, cloud_factor: np.ndarray) -> np.ndarray:
    """Levenberg-Marquardt steps from `point`, for a range of dampings in two metrics."""
    prior = fit.prior
    jacobian = fit.residual_mean.compute_jacobian(point, labels)
    offsets = 1e-4 * np.diag(prior.sds)
    prior_gradient = (prior.compute_penalties(point + offsets) - prior.compute_penalties(point - offsets)) / 4e-4
    gradient = jacobian.T @ fit.residual_mean.predict(point[None], labels[None])[0]
    gradient += np.nan_to_num(prior_gradient) / prior.sds
    is_free = ~(((point <= prior.lower) & (gradient > 0)) | ((point >= prior.upper) & (gradient < 0)))
    factor = np.vstack([jacobian, np.diag(1 / prior.sds)])[:, is_free]
    steps = [np.zeros((1, len(point)))]
    if is_free.any():
        for metric in (np.linalg.qr(cloud_factor[:, is_free], mode="r"), np.diag(np.linalg.norm(factor, axis=0))):
            inverse_metric = np.linalg.inv(metric)
            _, singular_values, directions = np.linalg.svd(factor @ inverse_metric, full_matrices=False)
            directions = directions @ inverse_metric.T
            dampings = np.geomspace(singular_values[-1] / 3, singular_values[0] * 10, settings.DAMPING_COUNT) ** 2
            weights = directions @ gradient[is_free] / (singular_values**2 + np.r_[0, dampings][:, None])
            steps.append(np.zeros((len(weights), len(point))))
            steps[-1][:, is_free] = -weights @ directions
    return np.vstack(steps)


def minimize_objective(
    fit: BlockFit, start: np.ndarray, variance_weight: float, cloud_factor: np.ndarray
) -> tuple[np.ndarray, float]:
    """The local minimum of `compute_objectives`, and the value there."""
    point = start
    for _ in range(settings.MAX_SEARCH_ITERATIONS):
        steps = list_damped_steps(fit, point, fit.predict_labels(point[None])[0], cloud_factor)
        candidates = fit.prior.clip(point + steps)
        objectives = compute_objectives(fit, candidates, variance_weight)
        point = candidates[objectives.argmin()]
        if not objectives.min() < objectives[0] - settings.SEARCH_TOLERANCE * (100 + abs(objectives.min())):
            break
    return point, float(objectives.min())


def trace_search_path(fit: BlockFit, training_index: int | None = None) -> SearchPath:
    """Descend from a training point; by default, from the best."""
    index = find_best_point(fit.training, fit.prior) if training_index is None else training_index
    start = np.clip(fit.training.inputs.standard_points[index], fit.prior.lower, fit.prior.upper)
    cloud_factor = compute_cloud_factor(fit, start)
    minima = [(start, 0.0)]
    for variance_weight in settings.SEARCH_VARIANCE_WEIGHTS:
        minima.append(minimize_objective(fit, minima[-1][0], variance_weight, cloud_factor))
    points, objectives = zip(*minima[1:])
    return SearchPath(start, np.array(points), np.array(objectives), float(fit.training.chi_squares[index]))


def is_posterior_located(fit: BlockFit, path: SearchPath) -> bool:
    """Whether longer steps promise little more than the cautious one, by a fit that knows the slope."""
    margin = get_chi_square_margin(len(path.start))
    tolerance = settings.LOCATED_MARGINS * margin
    misfit = max(fit.predict_chi_squares(path.points[-1:])[0] - fit.training.residual_count, 0)
    if path.objectives[0] - path.objectives[-1] > tolerance + settings.LOCATED_MISFIT_FRACTION * misfit:
        return False
    if misfit < tolerance:
        return True
    rows = find_nearest_runs(fit, path.start)
    differences = np.linalg.norm(fit.training.residuals[rows] - fit.training.residuals[rows[0]], axis=1)
    errors = np.linalg.norm(fit.left_out_errors[rows], axis=1)
    noise_sd = np.sqrt(margin + 4 * fit.process.hyperparameters.nugget)
    return bool(np.median(errors / (settings.MAX_LOCAL_ERROR_RATIO * differences + noise_sd)) < 1)


def select_search_points(
    fit: BlockFit, path: SearchPath, point_count: int, pending_points: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The steps of the path, and points around them that make the next steps longer."""
    parameter_count = len(path.start)
    cloud_factor = compute_cloud_factor(fit, path.start)
    steps = drop_repeats(path.points[:-1], np.vstack([path.start, pending_points]), cloud_factor)

    # The surroundings of a step: where the chi-square is lower than at the start, within reach of the runs.
    centre = path.points[1]
    jacobian = fit.residual_mean.compute_jacobian(centre, fit.predict_labels(centre[None])[0])
    chi_square_range = max(path.start_chi_square - fit.predict_chi_squares(centre[None])[0], parameter_count)
    reach = max(np.linalg.norm(cloud_factor @ (centre - path.start)) / parameter_count**0.5, settings.MIN_SEARCH_REACH)
    factor = np.linalg.qr(
        np.vstack([jacobian * (parameter_count / chi_square_range) ** 0.5, cloud_factor / reach]), "r"
    )
    offsets = np.linalg.solve(
        factor, rng.standard_normal((parameter_count, max(settings.CANDIDATE_COUNT, 2 * point_count)))
    )
    candidates = fit.prior.reflect(path.points[rng.integers(len(path.points), size=offsets.shape[1])] + offsets.T)
    candidates = candidates[~fit.predict_failures(candidates)]
    extra_points = reduce_integrated_variance(
        fit,
        targets=candidates,
        target_weights=np.ones(len(candidates)),
        candidates=candidates,
        pending_points=np.vstack([pending_points, steps]),
        point_count=point_count - len(steps),
    )
    return np.vstack([steps, extra_points])[:point_count]


def drop_repeats(points: np.ndarray, known_points: np.ndarray, cloud_factor: np.ndarray) -> np.ndarray:
    """The points that differ from the known ones and from each other."""
    known_count = len(known_points)
    for point in points:
        if np.linalg.norm((known_points - point) @ cloud_factor.T, axis=1).min() > settings.MIN_SEARCH_SEPARATION:
            known_points = np.vstack([known_points, point])
    return known_points[known_count:]
