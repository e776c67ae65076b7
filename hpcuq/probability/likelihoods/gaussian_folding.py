"""The fast path of the Gaussian likelihood: the tables for its kernel, and the folding of data into a surrogate.

A surrogate is linear in its features f, so the whitened residuals are W (C f - y) = M f for one fixed matrix M. Rows of
equal variance enter the likelihood only through their sum of squares, so a QR factorization replaces them with no more
rows than their rank. The cost of a step is then independent of the number of measurements.
"""

from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from hpcuq.probability.likelihoods.gaussian_kernel import (
    DENSE_TERM_DTYPE,
    FIXED,
    ROW_RANGE_DTYPE,
    SERIES_DTYPE,
    GaussianTables,
)
from hpcuq.probability.likelihoods.protocol import Standardizer
from hpcuq.probability.settings import NEGLIGIBLE_CHI_SQUARE, SMALLEST_AMPLITUDE_QUANTILE
from hpcuq.probability.whitening import Whitening, build_whitening
from hpcuq.study.covariance_term import CovarianceTerm, Hyperparameter
from hpcuq.study.noise import Noise
from hpcuq.surrogate.evaluation import TILE_SIZE
from hpcuq.surrogate.model import Surrogate


class _VarianceGroup(NamedTuple):
    """Consecutive residual rows of equal variance."""

    coefficients: np.ndarray  # a row of `Whitening.variance_coefficients`
    row_count: int
    measurement_count: int  # exceeds `row_count` after rank reduction


class _BlockLayout(NamedTuple):
    """The residual rows of one block: its variance groups, followed by its series and its dense sets."""

    first_row: int
    groups: list[_VarianceGroup]


class CompiledGaussian:
    """Implements `CompiledLikelihood`; `Likelihood.compile_for_data` describes the arguments."""

    def __init__(
        self,
        noise: Noise,
        measurements: np.ndarray,
        fitted_mask: np.ndarray,
        block_cells: list[np.ndarray],
        first_noise_index: int,
    ) -> None:
        self._noise = noise
        self._measurements = measurements
        self._fitted_measurements = np.where(fitted_mask, measurements, 0.0)
        self._block_cells = block_cells
        self._fitted_cells = [cells[fitted_mask[cells]] for cells in block_cells]
        self._first_noise_index = first_noise_index
        self._whitenings = [build_whitening(noise, cells) for cells in self._fitted_cells]

        self._row_orders = []  # per block, the permutation that makes rows of equal variance consecutive
        self.residual_count = 0
        layouts = []
        for whitening in self._whitenings:
            equal_variances = _group_rows_by_variance(whitening)
            trailing_rows = np.arange(whitening.diagonal_row_count, whitening.row_count)
            self._row_orders.append(np.concatenate([*(rows for _, rows in equal_variances), trailing_rows]))
            groups = [_VarianceGroup(coefficients, len(rows), len(rows)) for coefficients, rows in equal_variances]
            layouts.append(_BlockLayout(self.residual_count, groups))
            self.residual_count += whitening.row_count
        self.tables = self._build_tables(layouts)

    def compute_residuals(self, outputs: np.ndarray) -> np.ndarray:
        residuals = (outputs - self._fitted_measurements).T
        if residuals.ndim == 1:
            return self._whiten_blocks(residuals[:, None])[:, 0]
        return self._whiten_blocks(residuals)

    def fold_surrogate(
        self, surrogate: Surrogate, appended_cells: list[np.ndarray] | None = None
    ) -> tuple[GaussianTables, list[np.ndarray]]:
        """Each block's rows end with the predictions at its `appended_cells`, which must not be fitted here."""
        appended_cells = appended_cells or [np.zeros(0, int)] * len(surrogate.blocks)
        min_squares = [prior.quantile(SMALLEST_AMPLITUDE_QUANTILE) ** 2 for prior in self._noise.priors.values()]
        min_variance_factors = np.array([1.0, *min_squares])
        matrices = []
        layouts = []
        first_row = 0
        for whitening, block, cells in zip(self._whitenings, surrogate.blocks, appended_cells):
            residual_matrix = np.zeros((len(self._measurements), len(block.coefficients)))
            residual_matrix[block.cells] = block.coefficients.T
            residual_matrix[:, 0] -= self._fitted_measurements  # the first feature is the constant 1
            whitened = whitening.whiten_residuals(residual_matrix)

            triangles = []
            groups = []
            for coefficients, rows in _group_rows_by_variance(whitening):
                triangles.append(_reduce_rank(whitened[rows], min_variance=coefficients @ min_variance_factors))
                groups.append(_VarianceGroup(coefficients, len(triangles[-1]), len(rows)))
            matrices.append(np.vstack([*triangles, whitened[whitening.diagonal_row_count :], residual_matrix[cells]]))
            layouts.append(_BlockLayout(first_row, groups))
            first_row += count_padded_rows(matrices[-1])
        return self._build_tables(layouts), matrices

    def build_standardizers(self, noise_values: dict[str, float]) -> list[Standardizer]:
        # The surrogate must be accurate in a block without fitted cells too, so its held-out cells are used instead.
        scored_cells = [
            fitted_cells if len(fitted_cells) else cells[np.isfinite(self._measurements[cells])]
            for fitted_cells, cells in zip(self._fitted_cells, self._block_cells)
        ]
        whitenings = self._whitenings
        if self._noise.priors or not all(map(len, self._fitted_cells)):
            fixed_noise = self._noise.fix_hyperparameters(noise_values)
            whitenings = [build_whitening(fixed_noise, cells) for cells in scored_cells]
        return [
            partial(_standardize_outputs, whitening, self._measurements, cells) if len(scored) else np.nan_to_num
            for whitening, cells, scored in zip(whitenings, self._block_cells, scored_cells)
        ]

    def _whiten_blocks(self, residuals: np.ndarray) -> np.ndarray:
        pairs = zip(self._whitenings, self._row_orders)
        return np.concatenate([whitening.whiten_residuals(residuals)[order] for whitening, order in pairs])

    def _build_tables(self, layouts: list[_BlockLayout]) -> GaussianTables:
        groups = []
        coefficients = []
        series = []
        dense_sets = []
        for block, (whitening, layout) in enumerate(zip(self._whitenings, layouts)):
            row = layout.first_row
            for group in layout.groups:
                groups.append((block, row, row + group.row_count, group.measurement_count))
                coefficients.append(group.coefficients)
                row += group.row_count
            for term in whitening.series:
                amplitude = get_variable_index(self._noise, term.amplitude, self._first_noise_index)
                length = get_variable_index(self._noise, term.length, self._first_noise_index)
                series.append((block, row, row + len(term.cells), amplitude, length))
                row += len(term.cells)
            for cells in whitening.dense_sets:
                dense_sets.append((block, row, row + len(cells), len(cells)))
                row += len(cells)

        series_table = np.array(series, SERIES_DTYPE)
        dense_cells = [cells for whitening in self._whitenings for cells in whitening.dense_sets]
        dense_terms, dense_entries = tabulate_dense_terms(self._noise, dense_cells, self._first_noise_index)
        return GaussianTables(
            log_normalizers=np.array([whitening.log_normalizer for whitening in self._whitenings]),
            first_noise_index=self._first_noise_index,
            variance_groups=np.array(groups, ROW_RANGE_DTYPE),
            variance_coefficients=np.reshape(coefficients, (len(groups), 1 + len(self._noise.priors))),
            series=series_table,
            time_steps=self._tabulate_time_steps(series_table),
            dense_sets=np.array(dense_sets, ROW_RANGE_DTYPE),
            dense_terms=dense_terms,
            dense_entries=dense_entries,
        )

    def _tabulate_time_steps(self, series_table: np.ndarray) -> np.ndarray:
        time_steps = np.zeros(series_table["stop"].max(initial=0))
        terms = [term for whitening in self._whitenings for term in whitening.series]
        for series, term in zip(series_table, terms):
            assert term.positions is not None
            time_steps[series["start"] : series["stop"]] = np.diff(term.positions[:, 0], prepend=-np.inf)
        return time_steps


def tabulate_dense_terms(
    noise: Noise, dense_sets: list[np.ndarray], first_noise_index: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return `GaussianTables.dense_terms` and `dense_entries`."""
    terms = []
    entries = [np.zeros((2, 0))]
    offset = 0
    for index, cells in enumerate(dense_sets):
        for term, term_indices, cell_indices in noise.find_overlapping_terms(cells):
            variables = [get_variable_index(noise, value, first_noise_index) for value in (term.amplitude, term.length)]
            terms.append((index, *variables, term.is_discrepancy, offset))
            entries.append(_tabulate_entries(len(cells), term, term_indices, cell_indices))
            offset += entries[-1].shape[1]
    return np.array(terms, DENSE_TERM_DTYPE), np.ascontiguousarray(np.hstack(entries))


def get_variable_index(noise: Noise, hyperparameter: Hyperparameter, first_noise_index: int) -> int:
    """Return the index of a hyperparameter among the sampled variables, or FIXED."""
    return first_noise_index + list(noise.priors).index(hyperparameter) if isinstance(hyperparameter, str) else FIXED


def count_padded_rows(matrix: np.ndarray) -> int:
    """Return the number of residual rows that a block's folded matrix occupies."""
    return ceil(len(matrix) / TILE_SIZE) * TILE_SIZE


def _group_rows_by_variance(whitening: Whitening) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each distinct row of the variance coefficients, with the indices of the rows that equal it."""
    distinct, labels, counts = np.unique(
        whitening.variance_coefficients, axis=0, return_inverse=True, return_counts=True
    )
    return list(zip(distinct, np.split(np.argsort(labels.ravel(), kind="stable"), np.cumsum(counts)[:-1])))


def _reduce_rank(matrix: np.ndarray, min_variance: float) -> np.ndarray:
    """Return an upper triangular R with |R f| = |matrix f|, up to a negligible chi-square for features f of order 1."""
    if len(matrix) <= TILE_SIZE:
        return matrix
    triangle, pivots = qr(matrix, mode="r", pivoting=True)
    is_significant = (triangle**2).sum(axis=1) * matrix.shape[1] > NEGLIGIBLE_CHI_SQUARE * min_variance
    return np.asarray(np.linalg.qr(triangle[is_significant][:, np.argsort(pivots)], mode="r"))


def _tabulate_entries(
    size: int, term: CovarianceTerm, term_indices: np.ndarray, cell_indices: np.ndarray
) -> np.ndarray:
    """Return the lower triangles of a term's scales and distances in a dense set. Fixed factors join the scales."""
    matrices = np.zeros((2, size, size))
    scales, distances = matrices
    submatrix = np.ix_(cell_indices, cell_indices)
    if isinstance(term.length, str):
        scales[submatrix] = np.outer(term.scale[term_indices], term.scale[term_indices])
        distances[submatrix] = term.compute_distances(term_indices, term_indices)
    else:
        scales[submatrix] = term.compute_unit_covariance(term_indices, term.length)
    if not isinstance(term.amplitude, str):
        scales *= term.amplitude**2
    return matrices[:, *np.tril_indices(size)]


def _standardize_outputs(
    whitening: Whitening, measurements: np.ndarray, cells: np.ndarray, outputs: np.ndarray
) -> np.ndarray:
    residuals = np.zeros((len(measurements), len(outputs)))
    residuals[cells] = (outputs - measurements[cells]).T
    return whitening.whiten_residuals(residuals).T
