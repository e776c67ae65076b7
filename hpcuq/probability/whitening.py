"""A fixed linear map of the residuals that removes as much of their correlation as is known before sampling.

After the map, rows are independent, with variances that are linear in the squares of the inferred amplitudes. That is
possible wherever the covariance is a combination of at most two fixed matrices, since two can be diagonalized
simultaneously. Two cases remain for the kernel: a time series with an inferred correlation time, which is only scaled,
and a *dense* set of cells, with an inferred length or three amplitudes, which is factorized at every step.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from hpcuq.errors import InputError
from hpcuq.probability.settings import UNIT_EIGENVALUE_TOLERANCE
from hpcuq.study.covariance_term import CovarianceTerm, resolve_hyperparameter
from hpcuq.study.limits import MAX_FACTORIZED_MEASUREMENTS
from hpcuq.study.noise import Noise


@dataclass(frozen=True)
class Whitening:
    """The map for one output block. Its rows follow the order of the fields: independent, correlated, series, dense."""

    independent_cells: np.ndarray
    inverse_sds: np.ndarray  # the factor for each independent cell
    correlated_sets: list[tuple[np.ndarray, np.ndarray]]  # cells, and the matrix that decorrelates them
    series: list[CovarianceTerm]  # each sorted by time, with any fixed amplitude moved into its scale
    dense_sets: list[np.ndarray]  # cells, which the map leaves unchanged
    # (diagonal rows, 1 + noise variables): each row's fixed variance, then the factor of each variable's square.
    variance_coefficients: np.ndarray
    log_normalizer: float  # the log determinant of the map, minus log(2π) / 2 per cell

    @property
    def diagonal_row_count(self) -> int:
        """The number of rows that are independent after the map."""
        return len(self.variance_coefficients)

    @property
    def row_count(self) -> int:
        series_row_count = sum(len(term.cells) for term in self.series)
        return self.diagonal_row_count + series_row_count + sum(map(len, self.dense_sets))

    def whiten_residuals(self, residuals: np.ndarray) -> np.ndarray:
        """Map `(cells of the whole table, n)` residuals to `(row_count, n)`."""
        rows = [self.inverse_sds[:, None] * residuals[self.independent_cells]]
        rows += [matrix @ residuals[cells] for cells, matrix in self.correlated_sets]
        rows += [residuals[term.cells] / term.scale[:, None] for term in self.series]
        rows += [residuals[cells] for cells in self.dense_sets]
        return np.vstack(rows) if len(rows) > 1 else rows[0]


def build_whitening(noise: Noise, cells: np.ndarray) -> Whitening:
    """Build the map for the sorted `cells`. If no noise is inferred, the rows are then standard normal.

    Raises:
        InputError: If a dense set has more than `MAX_FACTORIZED_MEASUREMENTS` cells.
    """
    medians = noise.get_prior_medians()
    independent_cells, cell_sets = noise.split_into_blocks(cells)

    # Each row is scaled to unit variance at the prior medians, and that variance is apportioned to the amplitudes.
    components = np.zeros((len(independent_cells), 1 + len(medians)))
    for term, term_indices, cell_indices in noise.find_overlapping_terms(independent_cells):
        sds = resolve_hyperparameter(term.amplitude, medians) * term.scale[term_indices]
        components[cell_indices, _get_amplitude_column(noise, term)] += sds**2
    variances = components.sum(axis=1)
    variance_fractions = [components / variances[:, None]]
    log_normalizer = -0.5 * (np.log(variances).sum() + len(cells) * np.log(2 * np.pi))

    correlated_sets = []
    series = []
    dense_sets = []
    for cell_set in cell_sets:
        overlaps = noise.find_overlapping_terms(cell_set)
        terms = [term for term, _, _ in overlaps]
        columns = sorted({_get_amplitude_column(noise, term) for term in terms})
        has_inferred_length = any(isinstance(term.length, str) for term in terms)
        if len(terms) == 1 and has_inferred_length and not terms[0].is_discrepancy:
            term, term_indices, _ = overlaps[0]
            series.append(_sort_by_time(term, term_indices))
            log_normalizer -= np.log(series[-1].scale).sum()
        elif len(columns) > 2 or has_inferred_length:
            _check_dense_size(len(cell_set))
            dense_sets.append(cell_set)
        else:
            matrix, fractions, log_determinant = _diagonalize_covariance(noise, cell_set, columns, medians)
            correlated_sets.append((cell_set, matrix))
            variance_fractions.append(fractions)
            log_normalizer += log_determinant

    return Whitening(
        independent_cells=independent_cells,
        inverse_sds=variances**-0.5,
        correlated_sets=correlated_sets,
        series=series,
        dense_sets=dense_sets,
        variance_coefficients=np.vstack(variance_fractions) / np.array([1.0, *medians.values()]) ** 2,
        log_normalizer=log_normalizer,
    )


def _get_amplitude_column(noise: Noise, term: CovarianceTerm) -> int:
    """Return the column of `Whitening.variance_coefficients` to which `term` contributes."""
    return 1 + list(noise.priors).index(term.amplitude) if isinstance(term.amplitude, str) else 0


def _diagonalize_covariance(
    noise: Noise, cells: np.ndarray, columns: list[int], medians: dict[str, float]
) -> tuple[np.ndarray, np.ndarray, float]:
    """Diagonalize a covariance that has the one or two amplitudes in `columns`.

    Returns:
        The whitening matrix, the fraction of each row's variance that is due to each amplitude, and the log
        determinant of the matrix.
    """
    factor = cholesky(noise.compute_covariance(cells, medians), lower=True)
    matrix = solve_triangular(factor, np.eye(len(cells)), lower=True)
    first_fraction = np.zeros(len(cells))
    if len(columns) == 2:
        second_amplitude = list(noise.priors)[columns[1] - 1]
        first_covariance = noise.compute_covariance(cells, medians | {second_amplitude: 0.0})
        eigenvalues, eigenvectors = np.linalg.eigh(matrix @ first_covariance @ matrix.T)
        matrix = eigenvectors.T @ matrix
        first_fraction = np.where(eigenvalues > 1 - UNIT_EIGENVALUE_TOLERANCE, 1.0, eigenvalues.clip(0))
    fractions = np.zeros((len(cells), 1 + len(medians)))
    fractions[:, columns[0]] += first_fraction
    fractions[:, columns[-1]] += 1 - first_fraction
    return matrix, fractions, -np.log(np.diag(factor)).sum()


def _sort_by_time(term: CovarianceTerm, term_indices: np.ndarray) -> CovarianceTerm:
    assert term.positions is not None
    order = term_indices[np.argsort(term.positions[term_indices, 0])]
    fixed_amplitude = 1 if isinstance(term.amplitude, str) else term.amplitude
    return replace(
        term, cells=term.cells[order], scale=term.scale[order] * fixed_amplitude, positions=term.positions[order]
    )


def _check_dense_size(cell_count: int) -> None:
    if cell_count > MAX_FACTORIZED_MEASUREMENTS:
        raise InputError(
            f"noise: the covariance of {cell_count} correlated measurements would be factorised at every step; the "
            f"limit is {MAX_FACTORIZED_MEASUREMENTS}. Set `length` and `correlation_time` to numbers, and infer at "
            "most one sd in addition to fixed ones, or two sds with no fixed ones."
        )
