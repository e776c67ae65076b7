"""The error of the posterior's moments that comes from uncertain boundaries, and the points that most reduce it.

A *branch* is the smooth response on one side of every step, continued past the boundaries. An importance sample covers
the posterior and the best fit of each neighbouring branch, which is where another flow regime would have its mode.
Reweighting it for boundaries drawn from the classifiers gives the distribution of the moments.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from hpcuq.active_learning import settings
from hpcuq.active_learning.acquisition.search import compute_cloud_factor, list_damped_steps
from hpcuq.active_learning.fitting import BlockFit
from hpcuq.active_learning.geometry import LaplaceApproximation
from hpcuq.active_learning.posterior_view import PosteriorView


class BoundaryAnalysis:
    """Attributes:
    points: the importance sample.
    step_error: an upper bound on the shift of a score that the steps' positions cause, in posterior sd.
    failure_errors: lower and upper bounds on the shift that comes from excluding the region where runs fail.
    """

    def __init__(self, fit: BlockFit, view: PosteriorView, rng: np.random.Generator) -> None:
        self._fit = fit
        self.points, log_weights = draw_importance_sample(fit, view, rng)
        points = self.points
        step_count = len(fit.step_classifiers)
        sample_count = settings.BOUNDARY_SAMPLE_COUNT
        # The first of the samples is the surrogate itself.
        labels = np.zeros((1 + sample_count, len(points), step_count + 1), bool)
        labels[0] = np.column_stack([fit.predict_labels(points), fit.predict_failures(points)])
        for index, classifier in enumerate([*fit.step_classifiers, fit.failure_classifier]):
            if classifier is not None:
                labels[1:, :, index] = classifier.sample_labels(points, sample_count, rng)
        self._labels = labels[1:]

        log_densities = log_weights - self._compute_chi_squares(labels[:, :, :-1]) / 2
        step_shifts = self._compute_shifts(np.where(labels[0, :, -1], -np.inf, log_densities))
        masked_log_densities = np.where(labels[:, :, -1], -np.inf, log_densities[0])
        failure_shifts = self._compute_shifts(np.vstack([log_densities[0], masked_log_densities]))
        self._shifts = np.hstack([step_shifts, failure_shifts[1:]])

        confidence = 1 - settings.SIGNIFICANCE_LEVEL / 2
        self.step_error = float(np.quantile(np.abs(step_shifts).max(axis=1), confidence))
        failure_errors = np.abs(failure_shifts).max(axis=1)
        lower, upper = np.quantile(failure_errors[1:], [1 - confidence, confidence])
        self.failure_errors = (float(lower), float(max(upper, failure_errors[0])))

    def select_points(self, point_count: int, pending_points: np.ndarray) -> np.ndarray:
        """Query by committee: the points whose labels explain most of the variance of the shifts between samples."""
        if point_count <= 0:
            return self.points[:0]
        shifts = np.arcsinh(self._shifts / settings.ERROR_TOLERANCE)  # so that no single sample dominates
        shifts -= shifts.mean(axis=0)
        frequencies = self._labels.mean(axis=0)
        point_indices, label_indices = np.nonzero((frequencies > 0) & (frequencies < 1))
        features = self._labels[:, point_indices, label_indices] - frequencies[point_indices, label_indices]
        selected: list[int] = []
        # The labels of pending points are not sampled, so those nearest to them stand in.
        whitened_points = self._fit.laplace.whiten(self.points[point_indices])
        known_columns = [
            int(np.linalg.norm(whitened_points - point, axis=1).argmin())
            for point in self._fit.laplace.whiten(pending_points)[: settings.BOUNDARY_SAMPLE_COUNT // 8]
            if len(point_indices)
        ]
        while len(selected) < point_count and features.size:
            norms = (features**2).sum(axis=0) + settings.BOUNDARY_QUERY_RIDGE * len(features)
            gains = ((shifts.T @ features) ** 2).sum(axis=0) / norms
            gains[np.isin(point_indices, selected)] = 0
            if known_columns:
                column = known_columns.pop()
            elif gains.max() > 0:
                column = int(gains.argmax())
                selected.append(int(point_indices[column]))
            else:
                break
            direction = features[:, column] / (np.linalg.norm(features[:, column]) + 1e-9)
            shifts -= np.outer(direction, direction @ shifts)
            features -= np.outer(direction, direction @ features)
        return self.points[selected]

    def _compute_chi_squares(self, labels: np.ndarray) -> np.ndarray:
        """`(samples, points)`, for `(samples, points, steps)` labels."""
        mean = self._fit.residual_mean
        residuals = mean.predict(self.points, labels[0])
        changes = np.where(labels[0].T[:, :, None], -1, 1) * mean.predict_jumps(self.points)
        is_flipped = (labels != labels[0]).astype(float)
        linear_terms = np.einsum("pk,spk->ps", residuals, changes)
        quadratic_terms = np.einsum("spk,tpk->pst", changes, changes)
        increments = 2 * linear_terms + np.einsum("nps,pst->npt", is_flipped, quadratic_terms)
        chi_squares = (residuals**2).sum(axis=1) + (is_flipped * increments).sum(axis=2)
        # Leaving a sentinel's side cancels all digits, so those few entries are computed directly.
        for point in np.flatnonzero(((residuals**2).sum(axis=1) > 1e10) & is_flipped.any(axis=(0, 2))):
            distinct_labels, rows = np.unique(labels[:, point], axis=0, return_inverse=True)
            repeated_points = np.tile(self.points[point], (len(distinct_labels), 1))
            chi_squares[:, point] = (mean.predict(repeated_points, distinct_labels) ** 2).sum(axis=1)[rows]
        return chi_squares

    def _compute_shifts(self, log_densities: np.ndarray) -> np.ndarray:
        """For each row but the first: the shifts of the means, and the relative changes of the sds, from the first."""
        weights = softmax(np.maximum(log_densities, -1e300), axis=1)
        offsets = self.points - weights[0] @ self.points
        means = weights @ offsets
        sds = np.sqrt(np.maximum(weights @ offsets**2 - means**2, 0)) + 1e-12
        return np.hstack([means[1:] / np.minimum(sds[0], sds[1:]), np.log(sds[1:] / sds[0])])


@np.errstate(over="ignore")  # the chi-square of a sentinel's branch may be infinite
def draw_importance_sample(
    fit: BlockFit, view: PosteriorView, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Points from a Gaussian mixture, and the logarithm of the prior's density over the mixture's."""
    parameter_count = view.draws.shape[1]
    draw_labels = fit.predict_labels(view.draws)
    branches, counts = np.unique(draw_labels, axis=0, return_counts=True)
    main_labels = branches[counts.argmax()]
    components = [
        fit_gaussian(view.draws[(draw_labels == labels).all(axis=1)])
        for labels in branches[counts > 20 * parameter_count]
    ]
    start = components[int(counts[counts > 20 * parameter_count].argmax())].centre if components else view.draws[0]
    if fit.step_classifiers or not components:
        neighbours = main_labels ^ np.eye(len(main_labels), dtype=bool)
        for labels in np.unique(np.vstack([branches, neighbours]), axis=0):
            laplace = approximate_branch(fit, labels, start)
            residuals = fit.residual_mean.predict(laplace.centre[None], labels[None])
            if (residuals**2).sum() < view.max_chi_square + settings.IRRELEVANT_BRANCH_CHI_SQUARE or not components:
                components.append(laplace)

    scales = 1 + np.array(settings.BOUNDARY_SAMPLE_WIDENINGS) / parameter_count**0.5
    components = [
        LaplaceApproximation(component.centre, component.precision_factor / scale)
        for component in components
        for scale in scales
    ]
    shape = (settings.BOUNDARY_POINT_COUNT // len(components), parameter_count)
    points = np.vstack(
        [component.centre + component.compute_offsets(rng.standard_normal(shape)) for component in components]
    )
    points = points[fit.prior.contains(points)]
    log_densities = logsumexp([component.compute_log_densities(points) for component in components], axis=0)
    return points, -fit.prior.compute_penalties(points) / 2 - log_densities


def fit_gaussian(points: np.ndarray) -> LaplaceApproximation:
    covariance = np.atleast_2d(np.cov(points.T))
    lower_factor = np.linalg.cholesky(covariance + np.diag(1e-12 * np.diag(covariance) + 1e-30))
    return LaplaceApproximation(points.mean(axis=0), np.linalg.qr(np.linalg.inv(lower_factor), mode="r"))


def approximate_branch(fit: BlockFit, labels: np.ndarray, start: np.ndarray) -> LaplaceApproximation:
    """The Gaussian about the best fit of a branch, on whichever side of the boundaries that lies."""
    point = start
    cloud_factor = compute_cloud_factor(fit, start)
    for _ in range(settings.BRANCH_ITERATIONS):
        candidates = np.clip(
            point + list_damped_steps(fit, point, labels, cloud_factor), fit.prior.lower, fit.prior.upper
        )
        residuals = fit.residual_mean.predict(candidates, np.tile(labels, (len(candidates), 1)))
        point = candidates[((residuals**2).sum(axis=1) + fit.prior.compute_penalties(candidates)).argmin()]
    return LaplaceApproximation.from_jacobian(point, fit.residual_mean.compute_jacobian(point, labels), fit.prior)
