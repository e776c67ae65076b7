"""Gaussian mixtures, and their maximum-likelihood fit to a sample that is truncated to a known region."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpcuq.study import settings

type Region = Callable[[np.ndarray], np.ndarray]  # (n, variables) points -> (n,) mask of those inside


@dataclass(frozen=True)
class GaussianMixture:
    weights: np.ndarray  # (components,), which sum to 1
    means: np.ndarray  # (components, variables)
    covariances: np.ndarray  # (components, variables, variables)

    @property
    def whitening_matrices(self) -> np.ndarray:
        """The inverse of each covariance's lower Cholesky factor."""
        return np.tril(np.linalg.inv(np.linalg.cholesky(self.covariances)))

    @property
    def log_peak_densities(self) -> np.ndarray:
        """The logarithm of each weighted component at its mean."""
        return np.log(self.weights) - np.linalg.slogdet(2 * np.pi * self.covariances)[1] / 2

    def compute_component_log_densities(self, points: np.ndarray) -> np.ndarray:
        """Return the `(components, n)` weighted log densities at `(n, variables)` points."""
        columns = np.ascontiguousarray(points.T)
        squared_distances = np.empty((len(self.weights), len(points)))
        for index, (mean, whitening) in enumerate(zip(self.means, self.whitening_matrices)):
            whitened = whitening @ (columns - mean[:, None])
            squared_distances[index] = np.einsum("in,in->n", whitened, whitened)
        return self.log_peak_densities[:, None] - squared_distances / 2

    def compute_log_densities(self, points: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(self.compute_component_log_densities(points), axis=0)

    def sample(self, draw_count: int, rng: np.random.Generator) -> np.ndarray:
        labels = rng.choice(len(self.weights), draw_count, p=self.weights)
        draws = rng.standard_normal((draw_count, self.means.shape[1]))
        for index, (mean, factor) in enumerate(zip(self.means, np.linalg.cholesky(self.covariances))):
            draws[labels == index] = mean + draws[labels == index] @ factor.T
        return draws

    def marginalize(self, kept_indices: list[int]) -> GaussianMixture:
        covariances = self.covariances[:, kept_indices][:, :, kept_indices]
        return GaussianMixture(self.weights, self.means[:, kept_indices], covariances)

    def append_variables(self, covariance: np.ndarray) -> GaussianMixture:
        """Add zero-mean Gaussian variables that are independent of the present ones."""
        padding = (0, len(covariance))
        covariances = np.pad(self.covariances, [(0, 0), padding, padding])
        covariances[:, self.means.shape[1] :, self.means.shape[1] :] = covariance
        return GaussianMixture(self.weights, np.pad(self.means, [(0, 0), padding]), covariances)


def fit_truncated_mixture(points: np.ndarray, region: Region) -> tuple[GaussianMixture, float]:
    """Fit a mixture whose restriction to `region` has the density of `(n, variables)` points, in chain order.

    The number of components doubles while that improves the likelihood of the last points, which are held out.

    Returns:
        The mixture, fitted to all points, and the mean held-out log density by which it was selected.
    """
    training_points, held_out_points = np.split(points, [int((1 - settings.MIXTURE_HELD_OUT_FRACTION) * len(points))])
    memberships = np.ones((1, len(training_points)))
    best_mixture = _estimate_components(training_points, memberships, len(training_points))
    best_score = -np.inf
    failure_count = 0
    for _ in range(settings.MAX_MIXTURE_DOUBLINGS + 1):
        mixture = _estimate_components(training_points, memberships, len(training_points))
        mixture = _run_em(mixture, training_points, region)
        mass = region(mixture.sample(settings.PRIOR_MASS_DRAW_COUNT, np.random.default_rng(0))).mean()
        score = mixture.compute_log_densities(held_out_points).mean() - np.log(mass)
        if score > best_score + settings.MIN_MIXTURE_GAIN:
            best_mixture = mixture
            best_score = score
            failure_count = 0
        else:
            failure_count += 1
        if failure_count == settings.MAX_FAILED_DOUBLINGS:
            break
        memberships = _split_components(training_points, _compute_memberships(mixture, training_points))
    return _run_em(best_mixture, points, region), float(best_score)


def _run_em(mixture: GaussianMixture, points: np.ndarray, region: Region) -> GaussianMixture:
    """Expectation-maximization, in which draws of the mixture outside `region` stand for the truncated points."""
    for _ in range(settings.MIXTURE_ITERATIONS):
        draws = mixture.sample(settings.MIXTURE_IMPUTED_DRAW_COUNT, np.random.default_rng(0))
        outside_draws = draws[~region(draws)]
        inside_count = len(draws) - len(outside_draws)
        if inside_count < settings.MIN_MIXTURE_MASS * len(draws):
            break
        completed_points = np.vstack([points, outside_draws])
        memberships = _compute_memberships(mixture, completed_points)
        memberships[:, len(points) :] *= len(points) / inside_count
        mixture = _estimate_components(completed_points, memberships, len(points))
        if len(mixture.weights) == 1 and not len(outside_draws):
            break
    return mixture


def _compute_memberships(mixture: GaussianMixture, points: np.ndarray) -> np.ndarray:
    """Return the `(components, n)` probabilities that a point belongs to a component."""
    log_densities = mixture.compute_component_log_densities(points)
    memberships = np.exp(np.maximum(log_densities - log_densities.max(axis=0), settings.MIN_LOG_MEMBERSHIP))
    return memberships / memberships.sum(axis=0)


def _estimate_components(points: np.ndarray, memberships: np.ndarray, observed_count: int) -> GaussianMixture:
    """The M step. A component with too few of the first `observed_count` points for a covariance is dropped."""
    dimension = points.shape[1]
    counts = memberships[:, :observed_count].sum(axis=1)
    memberships = memberships[counts >= min(settings.MIN_POINTS_PER_DIMENSION * (dimension + 1), counts.max())]
    masses = memberships.sum(axis=1)
    columns = np.ascontiguousarray(points.T)
    means = memberships @ points / masses[:, None]
    covariances = np.empty((len(masses), dimension, dimension))
    for index, mean in enumerate(means):
        deviations = columns - mean[:, None]
        covariances[index] = (deviations * memberships[index]) @ deviations.T / masses[index]
    covariances += np.diag(settings.MIXTURE_VARIANCE_JITTER * columns.var(axis=1))
    return GaussianMixture(masses / masses.sum(), means, covariances)


def _split_components(points: np.ndarray, memberships: np.ndarray) -> np.ndarray:
    """Halve each component across its least Gaussian coordinate or principal axis, by the Jarque-Bera statistic."""
    halves = []
    for membership in memberships:
        component = _estimate_components(points, membership[None], len(points))
        sds = np.sqrt(np.diag(component.covariances[0]))
        variances, axes = np.linalg.eigh(component.covariances[0] / np.outer(sds, sds))
        standardized = (points - component.means[0]) / sds
        projections = np.hstack([standardized, standardized @ axes / np.sqrt(variances)])
        squares = projections**2
        skewness = membership @ (squares * projections) / membership.sum()
        excess_kurtosis = membership @ squares**2 / membership.sum() - 3
        is_above = projections[:, np.argmax(skewness**2 + excess_kurtosis**2 / 4)] > 0
        halves += [membership * is_above, membership * ~is_above]
    return np.array(halves)
