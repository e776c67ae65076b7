"""Fit a curved mixture (see `proposals/triangular_map.py`) to weighted points by expectation-maximization (EM)."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from hpcuq.runtime.jit_cache import kernel
from hpcuq.runtime.simd import allocate_lanes, load, log, store
from hpcuq.sampling import settings
from hpcuq.sampling.chain_state import group_chains, ungroup_chains
from hpcuq.sampling.mixture_fitting import compute_jitter, initialize_memberships
from hpcuq.sampling.proposals.mixture import MixtureProposal, compute_curved_distances
from hpcuq.sampling.proposals.triangular_map import TriangularMaps


class _Component(NamedTuple):
    """The fields are as in `MixtureProposal` and `TriangularMaps`."""

    mean: np.ndarray
    factor: np.ndarray
    coefficients: np.ndarray
    sds: np.ndarray
    width_slopes: np.ndarray


def fit_curved_mixture(
    points: np.ndarray, weights: np.ndarray, component_count: int, iteration_count: int, rng: np.random.Generator
) -> MixtureProposal:
    """Fit a curved mixture that ends with a defensive component. The arguments are those of `fit_mixture`."""
    # Duplicates would count as evidence for a polynomial that merely interpolates them.
    _, first_occurrences, inverse = np.unique(points[:, 0], return_index=True, return_inverse=True)
    points = points[first_occurrences]
    weights = np.bincount(inverse, weights) / weights.sum()
    groups = group_chains(points)
    columns = np.ascontiguousarray(points.T)
    min_mass = settings.MIN_POINTS_PER_TERM * count_terms(len(columns)) * (weights @ weights)

    # Unlike whitened distances, these divide a ridge along its length.
    memberships = initialize_memberships(columns, weights, component_count, rng)
    for iteration in range(iteration_count + 1):
        masses = memberships.sum(axis=1)
        is_kept = masses >= min(min_mass, masses.max())
        masses = masses[is_kept] / masses[is_kept].sum()
        components = [_fit_component(columns, row) for row in memberships[is_kept]]
        if iteration == iteration_count or len(memberships) == 1:
            break
        memberships = _compute_responsibilities(_assemble_mixture(masses, components), groups, len(points)) * weights

    mean, factor = _find_principal_axes(columns, weights)
    defensive = _Component(
        mean=mean,
        factor=factor,
        coefficients=np.zeros_like(components[0].coefficients),
        sds=np.full(len(mean), settings.DEFENSIVE_VARIANCE_FACTOR**0.5),
        width_slopes=np.zeros_like(factor),
    )
    masses = np.append(masses * (1 - settings.DEFENSIVE_WEIGHT), settings.DEFENSIVE_WEIGHT)
    return _assemble_mixture(masses, [*components, defensive])


def count_terms(dimension: int) -> int:
    """Count the coefficients of the largest polynomial of a map, which is that of the last coordinate."""
    return int(_list_terms(dimension)[1][-2])


@cache
def _list_terms(dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `TriangularMaps.term_factors` and `linear_terms`: products of two coordinates, and the leading cubes."""
    factors = [(0, 0)]
    linear_terms = []
    for index in range(dimension):
        linear_terms.append(len(factors))
        factors.append((0, 0))
        if index < min(dimension - 1, settings.MAX_QUADRATIC_COORDINATES):
            factors += [(term, linear_terms[-1]) for term in linear_terms]
        if index < min(dimension - 1, settings.MAX_CUBIC_COORDINATES):
            factors.append((len(factors) - 1, linear_terms[-1]))
    return np.array(factors), np.array([*linear_terms, len(factors)])


def _find_principal_axes(columns: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of `(variables, n)` points and a factor of their covariance, with the longest axis first."""
    mean = columns @ weights
    deviations = columns - mean[:, None]
    covariance = (deviations * weights) @ deviations.T
    axes, sds, _ = np.linalg.svd(np.linalg.cholesky(covariance + compute_jitter(mean, covariance)))
    return mean, axes * np.maximum(sds, np.finfo(float).eps * sds[0])


def _fit_component(columns: np.ndarray, memberships: np.ndarray) -> _Component:
    """The M step: regress each principal coordinate of `(variables, n)` points on the terms before it."""
    is_member = memberships > settings.MIN_RELATIVE_MEMBERSHIP * memberships.max()
    columns = columns[:, is_member]
    weights = memberships[is_member] / memberships[is_member].sum()
    mean, factor = _find_principal_axes(columns, weights)
    coordinates = np.linalg.inv(factor) @ (columns - mean[:, None])

    term_factors, linear_terms = _list_terms(len(mean))
    terms = np.ones((len(term_factors), len(weights)))
    for coordinate, start, stop in zip(coordinates, linear_terms, linear_terms[1:]):
        terms[start] = coordinate
        for term in range(start + 1, stop):
            np.multiply(terms[term_factors[term, 0]], coordinate, out=terms[term])

    # Row t of the inverse Cholesky factor of the Gram matrix gives the residual of term t on all earlier terms.
    weighted_terms = terms * np.sqrt(weights)
    gram = weighted_terms @ weighted_terms.T
    gram += np.diag(settings.COMPONENT_JITTER * (1 + np.diag(gram)))
    rows = linear_terms[:-1]
    inverse_factor = dtrtri(np.linalg.cholesky(gram), lower=True)[0]
    residual_coefficients = inverse_factor[rows] / inverse_factor[rows, rows][:, None]
    sds, width_slopes = _fit_widths(residual_coefficients @ terms, weights)

    # Inflate each sd for the error of the regression. With too few points, it returns to the marginal sd of 1.
    leverages = np.minimum(rows * (weights @ weights), settings.MAX_LEVERAGE)
    sds = np.where(leverages < settings.MAX_LEVERAGE, sds * (1 + leverages) ** 0.5 / (1 - leverages), 1.0)
    return _Component(mean, factor, -residual_coefficients, sds, width_slopes)


def _fit_widths(residuals: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit σ and h to `(variables, n)` residuals. For h, one step of Fisher scoring from zero suffices."""
    dimension = len(residuals)
    sds = np.zeros(dimension)
    slopes = np.zeros((dimension, dimension))
    latents = np.zeros_like(residuals)
    for index, residual in enumerate(residuals):
        variance = weights @ residual**2 + settings.COMPONENT_JITTER
        scores = latents[:index] @ (weights * (residual**2 / variance - 1)) / 2
        slopes[index, :index] = scores.clip(-settings.MAX_WIDTH_SLOPE, settings.MAX_WIDTH_SLOPE)
        arguments = slopes[index, :index] @ latents[:index]
        scaled = residual * (np.sqrt(1 + arguments**2) - arguments)
        sds[index] = np.sqrt(weights @ scaled**2 + settings.COMPONENT_JITTER)
        latents[index] = scaled / sds[index]
    return sds, slopes


def _assemble_mixture(masses: np.ndarray, components: list[_Component]) -> MixtureProposal:
    means, factors, coefficients, sds, width_slopes = map(np.array, zip(*components))
    term_factors, linear_terms = _list_terms(means.shape[1])
    maps = TriangularMaps(
        term_factors=term_factors,
        linear_terms=linear_terms,
        coefficients=np.ascontiguousarray(coefficients),
        sds=sds,
        width_slopes=width_slopes,
    )
    return MixtureProposal.from_components(masses, means, factors, maps)


def _compute_responsibilities(mixture: MixtureProposal, groups: np.ndarray, point_count: int) -> np.ndarray:
    """The E step: return the `(components, point_count)` probabilities of the components for grouped points."""
    results = allocate_lanes(len(groups), len(mixture.weights))
    _compute_component_log_densities(mixture, groups, allocate_lanes(mixture.scratch_row_count), results)
    log_densities = np.nan_to_num(ungroup_chains(results)[:point_count].T, nan=-np.inf)
    densities = np.exp(np.maximum(log_densities - log_densities.max(axis=0), settings.MIN_LOG_RESPONSIBILITY))
    return np.asarray(densities / densities.sum(axis=0))


@kernel
def _compute_component_log_densities(
    mixture: MixtureProposal, groups: np.ndarray, scratch: np.ndarray, results: np.ndarray
) -> None:
    for group in range(len(groups)):
        compute_curved_distances(mixture, groups[group], scratch)
        for k in range(len(mixture.weights)):
            log_peak = log(mixture.peak_densities[k] * load(scratch, 2 * k + 1))
            store(results[group], k, log_peak - 0.5 * load(scratch, 2 * k))
