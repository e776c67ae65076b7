"""Gaussian process classification of points by the side of a boundary on which they lie.

The latent score is linear in the features of a `Boundary`. A label is the sign of the score, but is wrong with a given
probability. The posterior of the weights is approximated by expectation propagation (EP: Rasmussen and Williams,
Gaussian Processes for Machine Learning, section 3.6), once for each of several priors that range from a plane to a
strongly curved surface. Predictions average over these in proportion to their marginal likelihoods.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, cholesky, solve_triangular
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, ndtr, softmax

from hpcuq.surrogate import settings
from hpcuq.surrogate.boundary import Boundary, evaluate_boundary_features
from hpcuq.surrogate.matern import evaluate_matern


@dataclass(frozen=True)
class LatentPosterior:
    """The Gaussian posterior of the score under one prior. Its weights are `basis` times standardized weights."""

    boundary: Boundary  # of the posterior mean
    basis: np.ndarray  # (features, rank): a factor of the weights' prior covariance
    covariance_factor: np.ndarray  # (rank, rank), of the standardized weights
    matern_variance: float
    log_evidence: float

    def predict_scores(self, standard_points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `(n,)` means of the scores, and an `(n, rank + 1)` factor of their covariance."""
        features = evaluate_boundary_features(self.boundary.transform, self.boundary.centres, standard_points)
        reduced_features = features @ self.basis
        linear_count = self.boundary.transform.shape[1]
        # The part of the Matérn variance that the centres do not span is treated as fully correlated.
        spanned_variances = (reduced_features[:, linear_count:] ** 2).sum(axis=1)
        remainder_sds = np.sqrt(np.maximum(self.matern_variance - spanned_variances, 0))
        factor = np.column_stack([reduced_features @ self.covariance_factor, remainder_sds])
        return features @ self.boundary.weights, factor


@dataclass(frozen=True)
class Classifier:
    posteriors: list[LatentPosterior]

    @property
    def log_evidence(self) -> float:
        """The log probability of the labels."""
        return float(logsumexp([posterior.log_evidence for posterior in self.posteriors], b=1 / len(self.posteriors)))

    @property
    def boundary(self) -> Boundary:
        """The posterior mean under the most probable prior."""
        return max(self.posteriors, key=lambda posterior: posterior.log_evidence).boundary

    def predict_probabilities(self, standard_points: np.ndarray) -> np.ndarray:
        """The probability that each point lies beyond the boundary."""
        probabilities = np.zeros(len(standard_points))
        for posterior, weight in self._list_probable_posteriors():
            means, factor = posterior.predict_scores(standard_points)
            probabilities += weight * ndtr(means / np.linalg.norm(factor, axis=1))
        return probabilities

    def sample_labels(self, standard_points: np.ndarray, sample_count: int, rng: np.random.Generator) -> np.ndarray:
        """`(samples, n)`: the labels of the points under boundaries drawn from the posterior."""
        posteriors, weights = zip(*self._list_probable_posteriors())
        labels = []
        for posterior, count in zip(posteriors, rng.multinomial(sample_count, weights)):
            means, factor = posterior.predict_scores(standard_points)
            labels.append(means + rng.standard_normal((count, factor.shape[1])) @ factor.T > 0)
        return rng.permutation(np.vstack(labels))

    def _list_probable_posteriors(self) -> list[tuple[LatentPosterior, float]]:
        weights = softmax([posterior.log_evidence for posterior in self.posteriors])
        weights[weights < settings.MIN_BOUNDARY_PRIOR_WEIGHT] = 0
        return [pair for pair in zip(self.posteriors, weights / weights.sum()) if pair[1] > 0]


def fit_classifier(
    standard_points: np.ndarray, labels: np.ndarray, error_probabilities: np.ndarray, local_transform: np.ndarray
) -> Classifier:
    """Infer the boundary between two classes of points.

    Args:
        standard_points: `(n, parameters)`.
        labels: `(n,)`, true beyond the boundary.
        error_probabilities: `(n,)`, the probability that each label is wrong.
        local_transform: as in `Boundary`, to coordinates whose unit is the posterior sd.
    """
    parameter_count = standard_points.shape[1]
    global_transform = np.eye(parameter_count, 1 + parameter_count, k=1)
    posteriors = []
    for prior in settings.BOUNDARY_PRIORS:
        transform = (local_transform if prior.is_local else global_transform) / prior.length
        coordinates = transform[:, 0] + standard_points @ transform[:, 1:].T
        centres = select_centres(coordinates, labels) if prior.matern_sd else coordinates[:0]
        basis = block_diag(prior.offset_sd, np.eye(parameter_count), prior.matern_sd * whiten_matern(centres))
        features = evaluate_boundary_features(transform, centres, standard_points) @ basis
        signed_features = np.where(labels, 1.0, -1.0)[:, None] * features
        resolution = settings.BOUNDARY_RESOLUTION / prior.length * prior.is_local
        means, covariance_factor, log_evidence = run_expectation_propagation(
            signed_features, error_probabilities, resolution
        )
        posterior = LatentPosterior(
            boundary=Boundary(transform, centres, basis @ means),
            basis=basis,
            covariance_factor=covariance_factor,
            matern_variance=prior.matern_sd**2,
            log_evidence=log_evidence,
        )
        posteriors.append(posterior)
    return Classifier(posteriors)


def select_centres(coordinates: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The points that are nearest to a point of the other class."""
    distances = np.where(labels[:, None] == labels, np.inf, cdist(coordinates, coordinates))
    return coordinates[np.argsort(distances.min(axis=1), kind="stable")[: settings.MAX_BOUNDARY_CENTRES]]


def whiten_matern(centres: np.ndarray) -> np.ndarray:
    """The `(centres, rank)` map from Matérn features to ones whose weights are independent (Nyström's method)."""
    eigenvalues, eigenvectors = np.linalg.eigh(evaluate_matern(cdist(centres, centres)))
    is_resolved = eigenvalues > settings.MIN_BOUNDARY_EIGENVALUE
    return eigenvectors[:, is_resolved] / np.sqrt(eigenvalues[is_resolved])


def run_expectation_propagation(
    features: np.ndarray, error_probabilities: np.ndarray, resolution: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Condition standard normal weights w on `features @ w > 0`, by parallel EP with damping.

    The likelihood of point i is ε_i + (1 - 2 ε_i) Φ(features_i · w / resolution).

    Returns:
        The posterior mean of w, a factor of its covariance, and the log marginal likelihood.
    """
    norms = np.linalg.norm(features, axis=1)
    features = features / norms[:, None]
    noise_variances = (resolution / norms) ** 2 + settings.MIN_LATENT_VARIANCE
    identity = np.eye(features.shape[1])
    site_precisions = np.zeros(len(features))
    site_shifts = np.zeros(len(features))  # precision times mean
    previous_log_evidence = np.inf
    for _ in range(settings.EP_ITERATIONS):
        precision_factor = cholesky(identity + (features.T * site_precisions) @ features, check_finite=False)
        covariance_factor = solve_triangular(precision_factor, identity, check_finite=False)
        whitened_features = features @ covariance_factor
        whitened_mean = site_shifts @ whitened_features
        variances = (whitened_features**2).sum(axis=1)
        means = whitened_features @ whitened_mean

        cavity_variances = variances / np.maximum(1 - site_precisions * variances, 1e-12)
        cavity_means = cavity_variances * (means / variances - site_shifts)
        total_sds = np.sqrt(cavity_variances + noise_variances)
        z_scores = cavity_means / total_sds
        normalizers = error_probabilities + (1 - 2 * error_probabilities) * ndtr(z_scores)
        slopes = (1 - 2 * error_probabilities) * np.exp(-(z_scores**2) / 2) / np.sqrt(2 * np.pi)
        slopes /= normalizers * total_sds
        # The likelihood is not log-concave. Clipping keeps every site's precision positive.
        curvatures = np.maximum(slopes * (slopes + z_scores / total_sds), 0)

        site_terms = np.log(cavity_variances / variances) + cavity_means**2 / cavity_variances - means**2 / variances
        log_evidence = float(
            np.log(normalizers).sum()
            + (site_terms.sum() + whitened_mean @ whitened_mean) / 2
            - np.log(np.diag(precision_factor)).sum()
        )
        if abs(log_evidence - previous_log_evidence) < settings.EP_TOLERANCE:
            break
        previous_log_evidence = log_evidence

        variance_ratios = np.maximum(1 - cavity_variances * curvatures, settings.MIN_EP_VARIANCE_RATIO)
        new_precisions = (1 / variance_ratios - 1) / cavity_variances
        new_shifts = new_precisions * cavity_means + slopes / variance_ratios
        site_precisions += settings.EP_DAMPING * (new_precisions - site_precisions)
        site_shifts += settings.EP_DAMPING * (new_shifts - site_shifts)
    return covariance_factor @ whitened_mean, covariance_factor, log_evidence
