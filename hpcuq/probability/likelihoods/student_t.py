"""Independent Student-t errors at some cells, and Gaussian errors at the others.

The covariance terms give the square of the scale s. With ν degrees of freedom, a residual r has the weight
(ν + 1) / (ν + r² / s²) in the fit, so an outlier has almost none (Lange, Little and Taylor 1989).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, ndtr, ndtri, stdtr

from hpcuq.probability.covariance import (
    NoiseDraws,
    compute_marginal_sds,
    get_hyperparameter_draws,
    sample_normal_errors,
)
from hpcuq.probability.likelihoods.gaussian import GaussianLikelihood
from hpcuq.probability.likelihoods.mixed_folding import CompiledMixed
from hpcuq.probability.likelihoods.protocol import CompiledLikelihood, GroupEvaluation, ResidualScores
from hpcuq.probability.settings import MAX_DEGREES_OF_FREEDOM
from hpcuq.study.noise import Noise


@dataclass(frozen=True)
class StudentLikelihood:
    """Implements `Likelihood`, where the arguments are described."""

    noise: Noise

    def evaluate_groups(
        self,
        measurements: np.ndarray,
        predictions: np.ndarray,
        noise_draws: NoiseDraws,
        known_cells: np.ndarray,
        groups: list[np.ndarray],
    ) -> list[GroupEvaluation]:
        log_densities = np.zeros(predictions.shape)
        scores = np.zeros(predictions.shape)
        for cells, freedom in self._iterate_student_cells(noise_draws, known_cells):
            scales = self.compute_marginal_sds(predictions, noise_draws, cells)
            ratios = (measurements[cells] - predictions[:, cells]) / scales
            log_densities[:, cells] = _compute_log_densities(ratios, scales, freedom)
            scores[:, cells] = _convert_to_normal_scores(ratios, freedom)

        is_normal = ~self.noise.student_mask
        normal_groups = [group[is_normal[group]] for group in groups]
        normal_evaluations = GaussianLikelihood(self.noise).evaluate_groups(
            measurements, predictions, noise_draws, known_cells[is_normal[known_cells]], normal_groups
        )
        evaluations = []
        for group, normal_group, normal in zip(groups, normal_groups, normal_evaluations):
            scores[:, normal_group] = normal.standardized_residuals
            evaluation = GroupEvaluation(
                log_density=normal.log_density + log_densities[:, group].sum(axis=1),
                cdf=ndtr(scores[:, group]),
                standardized_residuals=scores[:, group],
            )
            evaluations.append(evaluation)
        return evaluations

    def compute_pointwise_log_densities(
        self, measurements: np.ndarray, predictions: np.ndarray, noise_draws: NoiseDraws, cells: np.ndarray
    ) -> np.ndarray:
        log_densities = np.zeros(predictions.shape)
        for student_cells, freedom in self._iterate_student_cells(noise_draws, cells):
            scales = self.compute_marginal_sds(predictions, noise_draws, student_cells)
            ratios = (measurements[student_cells] - predictions[:, student_cells]) / scales
            log_densities[:, student_cells] = _compute_log_densities(ratios, scales, freedom)
        normal_cells = cells[~self.noise.student_mask[cells]]
        log_densities[:, normal_cells] = GaussianLikelihood(self.noise).compute_pointwise_log_densities(
            measurements, predictions, noise_draws, normal_cells
        )
        return log_densities[:, cells]

    def score_residuals(
        self, measurements: np.ndarray, predictions: np.ndarray, noise_values: dict[str, float], cells: np.ndarray
    ) -> ResidualScores:
        scores = GaussianLikelihood(self.noise).score_residuals(measurements, predictions, noise_values, cells)
        noise_draws = {name: np.array([value]) for name, value in noise_values.items()}
        for student_cells, freedom in self._iterate_student_cells(noise_draws, cells):
            normal_scores = _convert_to_normal_scores(scores.sequential[:, student_cells], freedom)
            scores.sequential[:, student_cells] = normal_scores
            scores.conditional[:, student_cells] = normal_scores
        return scores

    def sample_measurements(
        self, predictions: np.ndarray, noise_draws: NoiseDraws, cells: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        errors = sample_normal_errors(self.noise, noise_draws, predictions, cells, rng)
        for student_cells, freedom in self._iterate_student_cells(noise_draws, cells):
            chi_squares = rng.chisquare(freedom, (len(predictions), len(student_cells)))
            errors[:, student_cells] *= np.sqrt(freedom / np.maximum(chi_squares, np.finfo(float).eps))
        return predictions + errors

    def compute_marginal_sds(self, predictions: np.ndarray, noise_draws: NoiseDraws, cells: np.ndarray) -> np.ndarray:
        return compute_marginal_sds(self.noise, noise_draws, predictions, cells)

    def compile_for_data(
        self, measurements: np.ndarray, fitted_mask: np.ndarray, block_cells: list[np.ndarray], first_noise_index: int
    ) -> CompiledLikelihood:
        return CompiledMixed(self.noise, measurements, fitted_mask, block_cells, first_noise_index)

    def _iterate_student_cells(
        self, noise_draws: NoiseDraws, cells: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each group's share of `cells`, and its `(n, 1)` or `(1, 1)` degrees of freedom."""
        for group in self.noise.student_groups:
            freedom = get_hyperparameter_draws(group.degrees_of_freedom, noise_draws)
            yield np.intersect1d(group.cells, cells), np.minimum(freedom, MAX_DEGREES_OF_FREEDOM)


def _compute_log_densities(ratios: np.ndarray, scales: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """`ratios` are the residuals over their `scales`."""
    log_normalizers = -betaln(freedom / 2, 0.5) - np.log(scales * np.sqrt(freedom))
    return log_normalizers - (freedom + 1) / 2 * np.log1p(ratios**2 / freedom)


def _convert_to_normal_scores(ratios: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Return the standard normal quantiles with the tail probabilities of these Student-t variables."""
    tail_probabilities = np.maximum(stdtr(freedom, -np.abs(ratios)), np.finfo(float).tiny)
    return -np.sign(ratios) * ndtri(tail_probabilities)
