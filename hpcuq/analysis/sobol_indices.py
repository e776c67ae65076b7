"""Sobol' indices from the coefficients of a polynomial chaos expansion (Sudret 2008), under any of the priors."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse, special

from hpcuq.study.priors import CAUCHY, Prior

NEGLIGIBLE_BASIS_WEIGHT = 1e-13  # a smaller entry of the change of basis is rounding error
NEGLIGIBLE_RELATIVE_SD = 1e-11  # of the largest coefficient; a smaller sd is rounding error in the fit
MAX_NORMAL_SCORE = 7.5  # the quadrature over a prior omits tails of probability 3e-14
QUADRATURE_NODE_COUNT = 3001  # resolves polynomials of the highest degree that a grid has


@dataclass(frozen=True)
class SobolIndices:
    main: np.ndarray  # (cells, parameters): first-order indices; NaN for a constant cell
    total: np.ndarray  # (cells, parameters): total-effect indices
    variance: np.ndarray  # (cells,), over the prior


def compute_sobol_indices(
    priors: list[Prior], box: np.ndarray, degrees: np.ndarray, coefficients: np.ndarray
) -> SobolIndices:
    """Decompose the variance of an expansion in products of Legendre polynomials.

    Legendre polynomials are orthogonal only under flat priors, so each axis is first rewritten in functions that are
    orthonormal under its own prior. Each squared coefficient is then its term's contribution to the variance.

    Args:
        priors: The independent prior of each parameter.
        box: `(parameters, 2)` intervals, in the priors' coordinates, that are mapped to [-1, 1].
        degrees: `(terms, parameters)` degrees of the polynomials.
        coefficients: `(terms, cells)`.
    """
    max_coefficients = np.abs(coefficients).max(axis=0)
    for axis, prior in enumerate(priors):
        basis_change = _compute_basis_change(prior, box[axis], int(degrees[:, axis].max()))
        degrees, coefficients = _change_axis_basis(degrees, coefficients, axis, basis_change)
    has_parameter = degrees > 0
    has_only_parameter = has_parameter & (has_parameter.sum(axis=1, keepdims=True) == 1)
    term_variances = coefficients.T**2
    variance = term_variances @ has_parameter.any(axis=1)
    variance[variance <= (NEGLIGIBLE_RELATIVE_SD * max_coefficients) ** 2] = 0.0
    divisor = np.where(variance > 0, variance, np.nan)[:, None]
    return SobolIndices(
        main=term_variances @ has_only_parameter / divisor,
        total=term_variances @ has_parameter / divisor,
        variance=variance,
    )


def truncate_heavy_tails(prior: Prior) -> Prior:
    """Return the prior that the indices refer to. A Cauchy prior has no variance, so it is truncated to the grid."""
    if prior.family != CAUCHY:
        return prior
    lower, upper = prior.grid_bounds
    return replace(prior, lower=lower, upper=upper)


def _change_axis_basis(
    degrees: np.ndarray, coefficients: np.ndarray, axis: int, basis_change: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Expand each term along `axis` in the new basis, and sum the terms of equal degrees."""
    source_terms, axis_degrees = np.nonzero(np.abs(basis_change[:, degrees[:, axis]].T) > NEGLIGIBLE_BASIS_WEIGHT)
    expanded_degrees = degrees[source_terms]
    expanded_degrees[:, axis] = axis_degrees
    weights = basis_change[axis_degrees, degrees[source_terms, axis]]
    new_degrees, target_terms = np.unique(expanded_degrees, axis=0, return_inverse=True)
    transform = sparse.csr_array((weights, (target_terms, source_terms)), (len(new_degrees), len(coefficients)))
    return new_degrees, transform @ coefficients


def _compute_basis_change(prior: Prior, interval: np.ndarray, max_degree: int) -> np.ndarray:
    """Return the triangular R in P_k = Σ_j R[j, k] ψ_j. The ψ_j are orthonormal under the prior, and ψ_0 is constant.

    Outside `interval`, each Legendre polynomial P_k is extrapolated linearly. An unbounded prior's tails then count,
    but a high power that no run supports there cannot dominate the variance.
    """
    normal_scores = np.linspace(-MAX_NORMAL_SCORE, MAX_NORMAL_SCORE, QUADRATURE_NODE_COUNT)
    nodes = prior.to_coordinate(truncate_heavy_tails(prior).quantile(special.ndtr(normal_scores)))
    weights = np.exp(-0.5 * normal_scores**2)[np.isfinite(nodes)]
    nodes = nodes[np.isfinite(nodes)]
    standard_nodes = (2 * nodes - interval[0] - interval[1]) / (interval[1] - interval[0])
    clipped_nodes = np.clip(standard_nodes, -1, 1)
    slopes = legendre.legval(clipped_nodes, legendre.legder(np.eye(max_degree + 1))).T
    values = legendre.legvander(clipped_nodes, max_degree) + (standard_nodes - clipped_nodes)[:, None] * slopes
    return np.linalg.qr(np.sqrt(weights / weights.sum())[:, None] * values).R
