"""Additive Gaussian errors, y ~ N(prediction, Σ), where Σ is the sum of the covariance terms of a `Noise`.

This module serves prediction and cross-validation. The samplers use the fast path in `gaussian_folding.py` and
`gaussian_kernel.py` or, where Σ depends on the prediction, `mixed_folding.py` and `mixed_kernel.py`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr

from hpcuq.probability.covariance import (
    NoiseDraws,
    batch_noise_draws,
    compute_marginal_sds,
    sample_normal_errors,
    stack_covariances,
)
from hpcuq.probability.likelihoods.gaussian_folding import CompiledGaussian
from hpcuq.probability.likelihoods.mixed_folding import CompiledMixed
from hpcuq.probability.likelihoods.protocol import CompiledLikelihood, GroupEvaluation, ResidualScores
from hpcuq.probability.settings import INVERSION_COST_FACTOR, MAX_STACKED_ENTRIES
from hpcuq.study.noise import Noise


@dataclass(frozen=True)
class GaussianLikelihood:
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
        residuals = measurements - predictions
        standardized = np.zeros(residuals.shape)
        log_terms = np.zeros(residuals.shape)  # their sum over a group is its log density, except for log(2π)

        independent_cells, cell_sets = self.noise.split_into_blocks(known_cells)
        sds = self.compute_marginal_sds(predictions, noise_draws, independent_cells)
        standardized[:, independent_cells] = residuals[:, independent_cells] / sds
        log_terms[:, independent_cells] = -0.5 * standardized[:, independent_cells] ** 2 - np.log(sds)

        for cells in cell_sets:
            overlaps = [np.flatnonzero(np.isin(cells, group)) for group in groups]
            overlaps = [indices for indices in overlaps if len(indices)]
            if not overlaps:
                continue
            for draws, precision in self._iterate_precisions(predictions, noise_draws, cells, len(cell_sets)):
                weighted_residuals = (precision @ residuals[draws, cells, None])[..., 0]
                for indices in overlaps:
                    conditional_residuals, log_term = _condition_on_other_cells(precision, weighted_residuals, indices)
                    standardized[draws, cells[indices]] = conditional_residuals
                    log_terms[draws, cells[indices[0]]] = log_term

        return [
            GroupEvaluation(
                log_density=log_terms[:, group].sum(axis=1) - len(group) * np.log(2 * np.pi) / 2,
                cdf=ndtr(standardized[:, group]),
                standardized_residuals=standardized[:, group],
            )
            for group in groups
        ]

    def compute_pointwise_log_densities(
        self, measurements: np.ndarray, predictions: np.ndarray, noise_draws: NoiseDraws, cells: np.ndarray
    ) -> np.ndarray:
        residuals = measurements - predictions
        precisions = np.ones(residuals.shape)  # of each cell, given the others
        independent_cells, cell_sets = self.noise.split_into_blocks(cells)
        precisions[:, independent_cells] = self.compute_marginal_sds(predictions, noise_draws, independent_cells) ** -2
        for cell_set in cell_sets:
            for draws, precision in self._iterate_precisions(predictions, noise_draws, cell_set, len(cell_sets)):
                precisions[draws, cell_set] = np.diagonal(precision, axis1=1, axis2=2)
                stacked_residuals = residuals[draws, cell_set].reshape(len(precision), -1, len(cell_set))
                weighted_residuals = (stacked_residuals @ precision).reshape(-1, len(cell_set))
                residuals[draws, cell_set] = weighted_residuals / precisions[draws, cell_set]
        precisions = precisions[:, cells]
        return (np.log(precisions / (2 * np.pi)) - precisions * residuals[:, cells] ** 2) / 2

    def score_residuals(
        self, measurements: np.ndarray, predictions: np.ndarray, noise_values: dict[str, float], cells: np.ndarray
    ) -> ResidualScores:
        noise = self.noise.fix_hyperparameters(noise_values)
        residuals = measurements - predictions
        independent_cells, cell_sets = noise.split_into_blocks(cells)
        sequential = np.full(residuals.shape, np.nan)
        sds = compute_marginal_sds(noise, {}, predictions, independent_cells)
        sequential[:, independent_cells] = residuals[:, independent_cells] / sds
        conditional = sequential.copy()
        for cell_set in cell_sets:
            for batch in batch_noise_draws(noise, {}, predictions, len(cell_set), len(cell_sets)):
                factor = np.linalg.cholesky(batch.noise.compute_covariance(cell_set, {}))
                inverse_factor = solve_triangular(factor, np.eye(len(cell_set)), lower=True)
                whitened = residuals[batch.draws, cell_set] @ inverse_factor.T
                sequential[batch.draws, cell_set] = whitened
                conditional[batch.draws, cell_set] = whitened @ inverse_factor / np.linalg.norm(inverse_factor, axis=0)
        return ResidualScores(sequential, conditional)

    def sample_measurements(
        self, predictions: np.ndarray, noise_draws: NoiseDraws, cells: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return predictions + sample_normal_errors(self.noise, noise_draws, predictions, cells, rng)

    def compute_marginal_sds(self, predictions: np.ndarray, noise_draws: NoiseDraws, cells: np.ndarray) -> np.ndarray:
        return compute_marginal_sds(self.noise, noise_draws, predictions, cells)

    def compile_for_data(
        self, measurements: np.ndarray, fitted_mask: np.ndarray, block_cells: list[np.ndarray], first_noise_index: int
    ) -> CompiledLikelihood:
        compiled_type = CompiledMixed if self.noise.has_relative_terms else CompiledGaussian
        return compiled_type(self.noise, measurements, fitted_mask, block_cells, first_noise_index)

    def _iterate_precisions(
        self, predictions: np.ndarray, noise_draws: NoiseDraws, cells: np.ndarray, set_count: int
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield ranges of draws with the precision of one of `set_count` correlated sets: per draw, or one for all."""
        noise = replace(self.noise, terms=[term for term, _, _ in self.noise.find_overlapping_terms(cells)])
        batches = batch_noise_draws(noise, noise_draws, predictions, len(cells), INVERSION_COST_FACTOR * set_count)
        for stack in batched(batches, 1 + MAX_STACKED_ENTRIES // len(cells) ** 2, strict=False):
            draws = slice(stack[0].draws.start, stack[-1].draws.stop)
            yield draws, np.linalg.inv(stack_covariances(noise, stack, cells))


def _condition_on_other_cells(
    precision: np.ndarray, weighted_residuals: np.ndarray, indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the standardized residuals and the log density, except for log(2π), of `indices` given the other cells.

    With precision Q and residuals r, the subset g has the conditional covariance (Q_gg)⁻¹, and its residuals from the
    conditional mean are (Q_gg)⁻¹ (Q r)_g.

    Args:
        precision: Q, as `(n, cells, cells)` or `(1, cells, cells)`.
        weighted_residuals: Q r, as `(n, cells)`.
        indices: g.
    """
    covariance = np.linalg.inv(precision[:, indices[:, None], indices])
    residuals = (covariance @ weighted_residuals[:, indices, None])[..., 0]
    sds = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    chi_square = (residuals * weighted_residuals[:, indices]).sum(axis=1)
    return residuals / sds, -0.5 * (chi_square + np.linalg.slogdet(covariance)[1])
