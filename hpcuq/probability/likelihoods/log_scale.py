"""Errors that apply to the natural logarithm at some cells: another likelihood, after a change of variables.

Densities are of the measurements in the data's units, so they include the Jacobian 1 / y, and can be compared with
those of additive errors.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hpcuq.probability.covariance import NoiseDraws
from hpcuq.probability.likelihoods.protocol import (
    CompiledLikelihood,
    GroupEvaluation,
    Likelihood,
    LikelihoodTables,
    ResidualScores,
    Standardizer,
)
from hpcuq.probability.settings import SMALLEST_PREDICTION
from hpcuq.study.noise import Noise
from hpcuq.surrogate.model import Surrogate


@dataclass(frozen=True)
class LogScaleLikelihood:
    """Implements `Likelihood`. `additive` is the likelihood of the logarithms at `noise.log_cells`."""

    noise: Noise
    additive: Likelihood

    def evaluate_groups(
        self,
        measurements: np.ndarray,
        predictions: np.ndarray,
        noise_draws: NoiseDraws,
        known_cells: np.ndarray,
        groups: list[np.ndarray],
    ) -> list[GroupEvaluation]:
        transform = partial(_take_logarithms, self.noise.log_cells)
        evaluations = self.additive.evaluate_groups(
            transform(measurements), transform(predictions), noise_draws, known_cells, groups
        )
        log_jacobians = self._compute_log_jacobians(measurements)
        return [
            replace(evaluation, log_density=evaluation.log_density + log_jacobians[group].sum())
            for evaluation, group in zip(evaluations, groups)
        ]

    def compute_pointwise_log_densities(
        self, measurements: np.ndarray, predictions: np.ndarray, noise_draws: NoiseDraws, cells: np.ndarray
    ) -> np.ndarray:
        transform = partial(_take_logarithms, self.noise.log_cells)
        log_densities = self.additive.compute_pointwise_log_densities(
            transform(measurements), transform(predictions), noise_draws, cells
        )
        return log_densities + self._compute_log_jacobians(measurements)[cells]

    def score_residuals(
        self, measurements: np.ndarray, predictions: np.ndarray, noise_values: dict[str, float], cells: np.ndarray
    ) -> ResidualScores:
        transform = partial(_take_logarithms, self.noise.log_cells)
        return self.additive.score_residuals(transform(measurements), transform(predictions), noise_values, cells)

    def sample_measurements(
        self, predictions: np.ndarray, noise_draws: NoiseDraws, cells: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        log_cells = self.noise.log_cells
        centres = predictions.copy()
        centres[:, log_cells] = 0.0
        samples = self.additive.sample_measurements(centres, noise_draws, cells, rng)
        with np.errstate(over="ignore"):  # a Student-t error can exceed the range of exp
            samples[:, log_cells] = predictions[:, log_cells] * np.exp(samples[:, log_cells])
        return samples

    def compute_marginal_sds(self, predictions: np.ndarray, noise_draws: NoiseDraws, cells: np.ndarray) -> np.ndarray:
        sds = self.additive.compute_marginal_sds(predictions, noise_draws, cells)
        return np.where(np.isin(cells, self.noise.log_cells), sds * np.abs(predictions[:, cells]), sds)

    def compile_for_data(
        self, measurements: np.ndarray, fitted_mask: np.ndarray, block_cells: list[np.ndarray], first_noise_index: int
    ) -> CompiledLikelihood:
        log_cells = self.noise.log_cells
        log_measurements = _take_logarithms(log_cells, measurements)
        log_jacobians = np.where(fitted_mask, self._compute_log_jacobians(measurements), 0.0)
        return _CompiledLogScale(
            additive=self.additive.compile_for_data(log_measurements, fitted_mask, block_cells, first_noise_index),
            log_cells=log_cells,
            block_cells=block_cells,
            log_jacobians=np.array([log_jacobians[cells].sum() for cells in block_cells]),
        )

    def _compute_log_jacobians(self, measurements: np.ndarray) -> np.ndarray:
        log_jacobians = np.zeros(len(measurements))
        log_jacobians[self.noise.log_cells] = -np.log(measurements[self.noise.log_cells])
        return log_jacobians


@dataclass(frozen=True)
class _CompiledLogScale:
    """Implements `CompiledLikelihood`."""

    additive: CompiledLikelihood
    log_cells: np.ndarray
    block_cells: list[np.ndarray]
    log_jacobians: np.ndarray  # per block

    @property
    def tables(self) -> LikelihoodTables:
        return self.additive.tables.add_log_normalizers(self.log_jacobians)

    @property
    def residual_count(self) -> int:
        return self.additive.residual_count

    def compute_residuals(self, outputs: np.ndarray) -> np.ndarray:
        return self.additive.compute_residuals(_take_logarithms(self.log_cells, outputs))

    def fold_surrogate(self, surrogate: Surrogate) -> tuple[LikelihoodTables, list[np.ndarray]]:
        tables, matrices = self.additive.fold_surrogate(surrogate)
        return tables.add_log_normalizers(self.log_jacobians), matrices

    def build_standardizers(self, noise_values: dict[str, float]) -> list[Standardizer]:
        return [
            partial(_standardize_logarithms, standardize, np.flatnonzero(np.isin(cells, self.log_cells)))
            for standardize, cells in zip(self.additive.build_standardizers(noise_values), self.block_cells)
        ]


def _take_logarithms(log_cells: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A non-positive value gets a finite logarithm, so that it is a very poor fit and not a failed run."""
    transformed = values.copy()
    transformed[..., log_cells] = np.log(np.maximum(values[..., log_cells], SMALLEST_PREDICTION))
    return transformed


def _standardize_logarithms(standardize: Standardizer, log_cells: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return standardize(_take_logarithms(log_cells, outputs))
