"""Conversion of the explicit matrix in `noise.covariance` to covariance terms."""

from pathlib import Path

import numpy as np

from hpcuq.errors import InputError
from hpcuq.io.tables.reading import read_matrix
from hpcuq.study import settings
from hpcuq.study.covariance_term import CovarianceTerm
from hpcuq.study.data import Data


def build_matrix_terms(source: str | Path | np.ndarray, data: Data, directory: Path) -> list[CovarianceTerm]:
    """Validate a covariance matrix and split it into its diagonal blocks.

    Args:
        source: The matrix, or its file. It has a row for each cell of the user's table, measured or not.
        data: The measurements.
        directory: The base of a relative path.

    Returns:
        One term for all uncorrelated measurements, then one for each block of correlated measurements.
    """
    from scipy.sparse.csgraph import connected_components

    if isinstance(source, str | Path):
        location = f"noise.covariance ({source})"
        matrix = read_matrix(directory / source)
    else:
        location = "noise.covariance"
        matrix = np.asarray(source, float)
    cells = np.flatnonzero(data.measured)
    sds, correlation = _decompose_covariance(_select_cells(matrix, cells, data, location), location)

    block_count, labels = connected_components(correlation != 0)
    block_sizes = np.bincount(labels)
    is_independent = block_sizes[labels] == 1
    terms = [CovarianceTerm(cells[is_independent], sds[is_independent])]
    for label in range(block_count):
        if block_sizes[label] > 1:
            in_block = labels == label
            block = correlation[np.ix_(in_block, in_block)]
            terms.append(CovarianceTerm(cells[in_block], sds[in_block], matrix=(block + block.T) / 2))
    return terms


def _select_cells(matrix: np.ndarray, cells: np.ndarray, data: Data, location: str) -> np.ndarray:
    """Return the submatrix for `cells`, whose numbering skips the excluded rows that `matrix` still has."""
    is_included = np.repeat(data.included_rows, len(data.outputs))
    size = len(is_included)
    if matrix.shape != (size, size):
        raise InputError(
            f"{location}: found shape {matrix.shape}. Give {size} rows and columns without a header, one for "
            "each data row and output (missing and excluded ones too), ordered by row and then by output."
        )
    indices = np.flatnonzero(is_included)[cells]
    return matrix[np.ix_(indices, indices)]


def _decompose_covariance(matrix: np.ndarray, location: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the standard deviations and the correlation matrix of a valid covariance matrix."""
    if not np.isfinite(matrix).all() or (np.diag(matrix) <= 0).any():
        raise InputError(f"{location}: an entry is empty, or a variance is not positive. Fill in every measurement.")
    sds = np.sqrt(np.diag(matrix))
    correlation = matrix / np.outer(sds, sds)
    if np.abs(correlation - correlation.T).max() > settings.SYMMETRY_TOLERANCE:
        raise InputError(f"{location}: the matrix is not symmetric. Give both triangles, to the same digits.")
    if np.linalg.eigvalsh(correlation)[0] < -settings.NEGATIVE_EIGENVALUE_TOLERANCE:
        raise InputError(f"{location}: the matrix is not positive definite. Check its order and give more digits.")
    return sds, correlation
