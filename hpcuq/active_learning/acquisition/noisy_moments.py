"""The error of the posterior's moments that comes from fitting noisy runs, and the points that most reduce it.

An error e(x) of the residuals r(x) changes the log likelihood by -r·e, and so the posterior mean of a score g by
-Cov(g, r·e). That is a linear functional of e, whose variance follows from the predictive covariance. Most of it is
due to the slope of e, which runs far outside the posterior determine best.
"""

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.acquisition.variance_reduction import CandidateCovariance, list_known_points, select_greedily
from hpcuq.active_learning.error_bound import compute_scores
from hpcuq.active_learning.fitting import BlockFit
from hpcuq.active_learning.posterior_view import PosteriorView
from hpcuq.active_learning.solver_noise import scale_noise_errors
from hpcuq.surrogate.predictive_mean import PredictiveMean


def compute_score_weights(draws: np.ndarray) -> np.ndarray:
    """`(scores, draws)`: applied to a function's values, these give its covariance with each score."""
    scores = compute_scores(draws)
    return (scores - scores.mean(axis=0)).T / len(draws)


def build_functionals(fit: BlockFit, draws: np.ndarray) -> np.ndarray:
    """`(scores, directions, draws)`: the weights of independent copies of the process in the shift of each score."""
    # The leave-one-out errors show how the variance of the process is distributed over the residuals.
    is_near = fit.process.nuggets < 2 * fit.process.hyperparameters.nugget
    error_factor = fit.left_out_errors[is_near] / np.sqrt(fit.left_out_variances[is_near, None] * is_near.sum())
    loadings, singular_values, _ = np.linalg.svd(fit.predict_residuals(draws) @ error_factor.T, full_matrices=False)
    return compute_score_weights(draws)[:, None] * (loadings * singular_values)[:, : draws.shape[1] + 2].T


class NoisyMoments:
    """The covariances of the scores' shifts, `(scores, scores)` in posterior sd.

    Attributes:
        fit_covariance: from the Gaussian process.
        subspace_covariance: from denoising. The directions that it keeps are themselves estimated from noisy runs.
    """

    def __init__(self, fit: BlockFit, view: PosteriorView) -> None:
        self._fit = fit
        self._view = view
        self._draws = view.draws[: settings.CANDIDATE_COUNT]
        labels = fit.predict_labels(self._draws)
        self._functionals = build_functionals(fit, self._draws)
        products = self._functionals @ fit.process.predict_covariance(self._draws, labels)
        self.fit_covariance = np.einsum("gki,hki->gh", products, self._functionals)

        training = fit.training
        self._run_weights = np.zeros((len(self._functionals), len(training.rows)))
        if training.smoother is not None:
            influences = PredictiveMean.from_process(fit.process, fit.process.compute_coefficients(training.smoother))
            self._run_weights = compute_score_weights(self._draws) @ influences.predict(self._draws, labels)
        noise_variance = training.removed_variance * view.median_chi_square / training.residual_count
        self.subspace_covariance = noise_variance * self._run_weights @ self._run_weights.T

    def sample_largest_shifts(self, rng: np.random.Generator) -> np.ndarray:
        variances, axes = np.linalg.eigh(self.fit_covariance + self.subspace_covariance)
        normal_draws = rng.standard_normal((settings.NOISE_SHIFT_SAMPLE_COUNT, len(variances)))
        return np.abs(normal_draws * np.sqrt(np.maximum(variances, 0)) @ axes.T).max(axis=1)

    def select_points(self, point_count: int, pending_points: np.ndarray) -> np.ndarray:
        """Divide the points between the two covariances, in proportion to their traces."""
        fit = self._fit
        candidate_count = max(settings.CANDIDATE_COUNT, 2 * point_count)
        wide_candidates = np.unique(self._view.all_stages, axis=0)
        traces = np.array([np.trace(self.subspace_covariance), np.trace(self.fit_covariance)])
        wide_points = self._reduce_subspace_variance(wide_candidates, int(point_count * traces[0] / traces.sum()))
        candidates = np.vstack([self._view.draws[-candidate_count // 4 :], self._view.all_stages[:candidate_count]])
        candidates = np.unique(candidates, axis=0)
        covariance = CandidateCovariance(
            fit,
            candidates=candidates,
            known_points=list_known_points(fit, np.vstack([pending_points, wide_points])),
            targets=self._draws,
            functionals=self._functionals.reshape(-1, len(self._draws)),
        )
        return np.vstack([wide_points, candidates[select_greedily(covariance, point_count - len(wide_points))]])

    def _reduce_subspace_variance(self, candidates: np.ndarray, point_count: int) -> np.ndarray:
        """A greedy c-optimal design: the runs' weights are the shortest that combine them into the response's slope."""
        fit = self._fit
        if point_count == 0 or fit.training.smoother is None:
            return candidates[:0]
        mean = fit.training.residuals.mean(axis=0)
        vectors, singular_values, directions = np.linalg.svd(fit.training.residuals - mean, full_matrices=False)
        rank = round(np.trace(fit.training.smoother)) - 1
        # In these coordinates the information matrix of the runs so far is the identity.
        features = (fit.predict_residuals(candidates) - mean) @ directions[:rank].T / singular_values[:rank]
        slopes = self._run_weights @ vectors[:, :rank]
        inverse_information = np.eye(rank)
        selected: list[int] = []
        while len(selected) < min(point_count, len(candidates)):
            products = features @ inverse_information
            leverages = (products * features).sum(axis=1)
            gains = ((products @ slopes.T) ** 2).sum(axis=1) / (1 + leverages)
            gains[selected] = -1
            selected.append(int(gains.argmax()))
            best_products = products[selected[-1]]
            inverse_information -= np.outer(best_products, best_products) / (1 + leverages[selected[-1]])
        return candidates[selected]


def estimate_noise_bias(fit: BlockFit, added_sds: np.ndarray) -> float:
    """The relative error of a posterior sd if the errors hold `added_sds` per cell, and not the solver's true noise.

    The two differ if that noise is correlated between cells, and so concentrated where the outputs respond.
    """
    centre = fit.laplace.centre
    jacobian = fit.residual_mean.compute_jacobian(centre, fit.predict_labels(centre[None])[0])
    directions = np.linalg.svd(jacobian, full_matrices=False)[0]
    errors = scale_noise_errors(fit.process, fit.left_out_errors @ directions, fit.left_out_variances)
    observations = fit.task.observations
    added_variances = (added_sds / observations.error_sds)[observations.is_measured] ** 2
    return max(float((errors**2).sum() / directions.shape[1] - np.quantile(added_variances, 0.75)), 0) / 2
