"""Linear algebra for kernels, on one small matrix per SIMD lane. Entry (i, j) is row `i * size + j` of an array."""

import numpy as np

from hpcuq.runtime.jit_cache import inline_kernel
from hpcuq.runtime.simd import load, maximum, sqrt, store

# A squared pivot is at least this fraction of its diagonal entry, plus this constant, so rounding cannot make it zero.
_MIN_RELATIVE_PIVOT = 1e-14
_MIN_PIVOT = 1e-300


@inline_kernel
def factorize_cholesky(matrix: np.ndarray, size: int) -> None:
    """Overwrite the lower triangle of `matrix` with its Cholesky factor L."""
    for i in range(size):
        for j in range(i + 1):
            entry = load(matrix, i * size + j)
            remainder = entry
            for k in range(j):
                remainder -= load(matrix, i * size + k) * load(matrix, j * size + k)
            if i == j:
                store(matrix, i * size + i, sqrt(maximum(remainder, _MIN_RELATIVE_PIVOT * entry + _MIN_PIVOT)))
            else:
                store(matrix, i * size + j, remainder / load(matrix, j * size + j))


@inline_kernel
def solve_lower_triangular(factor: np.ndarray, size: int, vector: np.ndarray) -> None:
    """Overwrite `vector` with L⁻¹ `vector`, where L is a `factor` from `factorize_cholesky`."""
    for i in range(size):
        remainder = load(vector, i)
        for j in range(i):
            remainder -= load(factor, i * size + j) * load(vector, j)
        store(vector, i, remainder / load(factor, i * size + i))
