"""The compiled Gaussian log likelihood (the paper's Eq. 4, with any covariance) of whitened residuals."""

from typing import NamedTuple

import numpy as np

from hpcuq.runtime.jit_cache import inline_kernel
from hpcuq.runtime.simd import Lanes, broadcast, exp, load, log, store, where
from hpcuq.runtime.simd_linalg import factorize_cholesky, solve_lower_triangular

FIXED = -1  # in place of a variable's index, where the quantity is not inferred

# `start` and `stop` delimit residual rows of an output `block`; `amplitude` and `length` are indices of variables.
ROW_RANGE_DTYPE = np.dtype([(name, "i8") for name in ("block", "start", "stop", "measurement_count")])
SERIES_DTYPE = np.dtype([(name, "i8") for name in ("block", "start", "stop", "amplitude", "length")])
DENSE_TERM_DTYPE = np.dtype([(name, "i8") for name in ("dense_set", "amplitude", "length", "is_matern", "offset")])


class GaussianTables(NamedTuple):
    """The distribution of the residual rows, which are of the three kinds that `whitening` produces."""

    log_normalizers: np.ndarray  # per block
    first_noise_index: int  # among the sampled variables
    variance_groups: np.ndarray  # ROW_RANGE_DTYPE: independent rows of equal variance
    variance_coefficients: np.ndarray  # (groups, 1 + noise variables), as in `Whitening`
    series: np.ndarray  # SERIES_DTYPE: rows sorted by time, with an inferred correlation time
    time_steps: np.ndarray  # per row: the time since the previous row of its series; inf for the first
    dense_sets: np.ndarray  # ROW_RANGE_DTYPE: rows whose covariance is factorized at every step
    dense_terms: np.ndarray  # DENSE_TERM_DTYPE: the summands of those covariances
    dense_entries: np.ndarray  # (2, n): from each term's `offset`, the lower triangles of its scales and distances

    @property
    def block_count(self) -> int:
        return len(self.log_normalizers)

    @property
    def scratch_row_count(self) -> int:
        return int(self.dense_sets["measurement_count"].max(initial=0)) ** 2

    def add_log_normalizers(self, offsets: np.ndarray) -> GaussianTables:
        return self._replace(log_normalizers=self.log_normalizers + offsets)


@inline_kernel
def compute_block_log_likelihoods(
    tables: GaussianTables, values: np.ndarray, residuals: np.ndarray, scratch: np.ndarray, result: np.ndarray
) -> None:
    """Compute log L = -(rᵀ Σ⁻¹ r + log det Σ + n log 2π) / 2 for each block.

    Args:
        tables: Describe Σ.
        values: `(variables, LANE_COUNT)` values of the sampled variables.
        residuals: `(rows, LANE_COUNT)`; the rows of dense sets are overwritten.
        scratch: `(tables.scratch_row_count, LANE_COUNT)`.
        result: `(blocks, LANE_COUNT)`, overwritten.
    """
    for block in range(len(result)):
        store(result, block, tables.log_normalizers[block])
    for index in range(len(tables.variance_groups)):
        block = tables.variance_groups[index].block
        store(result, block, load(result, block) - 0.5 * _compute_group_deviance(tables, index, values, residuals))
    for index in range(len(tables.series)):
        block = tables.series[index].block
        store(result, block, load(result, block) - 0.5 * _compute_series_deviance(tables, index, values, residuals))
    for index in range(len(tables.dense_sets)):
        dense_set = tables.dense_sets[index]
        size = dense_set.stop - dense_set.start
        for row in range(size * size):
            store(scratch, row, 0.0)
        add_dense_terms(tables.dense_terms, tables.dense_entries, index, size, values, scratch)
        add_dense_log_density(scratch, size, residuals[dense_set.start :], result, dense_set.block)


@inline_kernel
def add_dense_log_density(matrix: np.ndarray, size: int, rows: np.ndarray, result: np.ndarray, block: int) -> None:
    """Add -(rᵀ Σ⁻¹ r + log det Σ) / 2 to a block's result. Σ in `matrix` and r in `rows` are overwritten."""
    factorize_cholesky(matrix, size)
    solve_lower_triangular(matrix, size, rows)
    for i in range(size):
        half_deviance = 0.5 * load(rows, i) * load(rows, i) + log(load(matrix, i * size + i))
        store(result, block, load(result, block) - half_deviance)


@inline_kernel
def _compute_group_deviance(tables: GaussianTables, index: int, values: np.ndarray, residuals: np.ndarray) -> Lanes:
    """Compute rᵀ Σ⁻¹ r + log det Σ for independent rows of equal variance, which is 1 if no noise is inferred."""
    group = tables.variance_groups[index]
    coefficients = tables.variance_coefficients
    deviance = broadcast(0.0)
    for row in range(group.start, group.stop):
        deviance += load(residuals, row) * load(residuals, row)
    if coefficients.shape[1] > 1:
        variance = broadcast(coefficients[index, 0])
        for column in range(1, coefficients.shape[1]):
            amplitude = load(values, tables.first_noise_index + column - 1)
            variance += coefficients[index, column] * amplitude * amplitude
        deviance = deviance / variance + group.measurement_count * log(variance)
    return deviance


@inline_kernel
def _compute_series_deviance(tables: GaussianTables, index: int, values: np.ndarray, residuals: np.ndarray) -> Lanes:
    """Compute rᵀ Σ⁻¹ r + log det Σ for an Ornstein-Uhlenbeck process, in linear time by its Markov property."""
    series = tables.series[index]
    amplitude = load(values, series.amplitude) if series.amplitude != FIXED else broadcast(1.0)
    negative_rate = -1 / load(values, series.length)
    previous_residual = broadcast(0.0)
    deviance = broadcast(0.0)
    for row in range(series.start, series.stop):
        correlation = exp(tables.time_steps[row] * negative_rate)
        innovation = load(residuals, row) - correlation * previous_residual
        variance = amplitude * amplitude * (1 - correlation * correlation)
        deviance += innovation * innovation / variance + log(variance)
        previous_residual = load(residuals, row)
    return deviance


@inline_kernel
def add_dense_terms(
    terms: np.ndarray, entries: np.ndarray, dense_set: int, size: int, values: np.ndarray, matrix: np.ndarray
) -> None:
    """Add the terms of a dense set to the lower triangle of `matrix`. The tables are as in `GaussianTables`."""
    for index in range(len(terms)):
        term = terms[index]
        if term.dense_set != dense_set:
            continue
        amplitude = load(values, term.amplitude) if term.amplitude != FIXED else broadcast(1.0)
        inverse_length = where(term.length != FIXED, 1 / load(values, max(term.length, 0)), 0.0)
        entry = term.offset
        for i in range(size):
            for j in range(i + 1):
                covariance = entries[0, entry] * amplitude * amplitude
                if term.length != FIXED:
                    distance = entries[1, entry] * inverse_length
                    covariance *= (1 + term.is_matern * distance) * exp(-distance)
                store(matrix, i * size + j, load(matrix, i * size + j) + covariance)
                entry += 1
