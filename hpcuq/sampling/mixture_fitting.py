"""Fit a Gaussian mixture to weighted points by expectation-maximization (EM)."""

import numpy as np

from hpcuq.sampling import settings
from hpcuq.sampling.proposals.mixture import MixtureProposal


def fit_mixture(
    points: np.ndarray, weights: np.ndarray, component_count: int, iteration_count: int, rng: np.random.Generator
) -> MixtureProposal:
    """Fit a mixture, and append a defensive component that is wider than the whole sample.

    Args:
        points: `(n, variables)`.
        weights: `(n,)`, not necessarily normalized.
        component_count: The initial number of components; those that retain too few points are dropped.
        iteration_count: The number of EM iterations.
        rng: For the k-means++ initialization.
    """
    dimension = points.shape[1]
    weights = weights / weights.sum()
    effective_size = 1 / (weights @ weights)
    overall_mean = weights @ points
    deviations = points - overall_mean
    covariance = (deviations.T * weights) @ deviations
    overall_factor = np.linalg.cholesky(covariance + compute_jitter(overall_mean, covariance))
    whitened = np.linalg.inv(overall_factor) @ deviations.T

    if component_count == 1:
        masses = np.ones(1)
        means = np.zeros((1, dimension))
        covariances = np.eye(dimension)[None]
    else:
        memberships = initialize_memberships(whitened, weights, component_count, rng)
        masses, means, covariances = _run_em(whitened, weights, memberships, iteration_count)

    # Inflate each covariance for the error of estimating it from its share of the points.
    covariances = covariances * (1 + (dimension + 1) / (masses * effective_size))[:, None, None]
    defensive_covariance = settings.DEFENSIVE_VARIANCE_FACTOR * np.eye(dimension)[None]
    return MixtureProposal.from_components(
        weights=np.append(masses * (1 - settings.DEFENSIVE_WEIGHT) / masses.sum(), settings.DEFENSIVE_WEIGHT),
        means=overall_mean + np.vstack([means, np.zeros(dimension)]) @ overall_factor.T,
        cholesky_factors=overall_factor @ np.linalg.cholesky(np.concatenate([covariances, defensive_covariance])),
    )


def compute_jitter(mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Compute the diagonal matrix that makes the `covariance` of degenerate points positive definite."""
    return np.diag(settings.VARIANCE_JITTER * np.diag(covariance) + settings.SQUARED_MEAN_JITTER * (1 + mean**2))


def initialize_memberships(
    points: np.ndarray, weights: np.ndarray, component_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Assign `(variables, n)` points to the nearest k-means++ centre; return `(components, n)` weighted memberships."""
    min_squared_distances = np.full(len(weights), np.inf)
    labels = np.zeros(len(weights), int)
    selection_weights = weights
    for component in range(component_count):
        cumulative = np.cumsum(selection_weights)
        centre_index = np.searchsorted(cumulative, rng.random() * cumulative[-1])
        deviations = points - points[:, centre_index, None]
        squared_distances = np.einsum("in,in->n", deviations, deviations)
        labels[squared_distances < min_squared_distances] = component
        min_squared_distances = np.minimum(min_squared_distances, squared_distances)
        selection_weights = weights * min_squared_distances
    return (labels == np.arange(component_count)[:, None]) * weights


def _run_em(
    points: np.ndarray, weights: np.ndarray, memberships: np.ndarray, iteration_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the components' masses, means and covariances for whitened `(variables, n)` points.

    The sufficient statistics of a point x are the pairwise products of (1, x). With those, the E step and the M step
    are one matrix product each.
    """
    dimension = len(points)
    effective_size = 1 / (weights @ weights)
    min_mass = settings.MIN_COMPONENT_SIZE_FACTOR * (dimension + 2) / effective_size
    rows, columns = np.tril_indices(dimension + 1)
    augmented = np.vstack([np.ones(len(weights)), points])
    statistics = augmented[rows] * augmented[columns]
    for iteration in range(iteration_count + 1):
        # M step: the second moments of (1, x) in each component.
        sums = memberships @ statistics.T
        sums = sums[sums[:, 0] >= min(min_mass, sums[:, 0].max())]
        masses = sums[:, 0]
        moments = np.zeros((len(sums), dimension + 1, dimension + 1))
        moments[:, rows, columns] = sums / masses[:, None]
        moments[:, columns, rows] = moments[:, rows, columns]
        moments[:, 1:, 1:] += settings.COMPONENT_JITTER * np.eye(dimension)
        if iteration == iteration_count:
            break
        # E step. The quadratic form of the inverse moments is 1 + the squared Mahalanobis distance, and the
        # determinant of the moments equals that of the covariance.
        coefficients = np.linalg.inv(moments)[:, rows, columns] * np.where(rows == columns, -0.5, -1.0)
        coefficients[:, 0] += np.log(masses) - 0.5 * np.linalg.slogdet(moments)[1]
        log_memberships = coefficients @ statistics
        log_memberships -= log_memberships.max(axis=0)
        np.maximum(log_memberships, settings.MIN_LOG_RESPONSIBILITY, out=log_memberships)
        memberships = np.exp(log_memberships, out=log_memberships)
        memberships *= weights / memberships.sum(axis=0)
    means = moments[:, 1:, 0]
    return masses, means, moments[:, 1:, 1:] - means[:, :, None] * means[:, None]
