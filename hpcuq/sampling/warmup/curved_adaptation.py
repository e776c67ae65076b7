"""The warm-up's fits where a mixture of Gaussians fails: on thin curved ridges and in funnels.

Tempering can abandon a narrow part of a ridge that holds much of the posterior. A curved component extrapolates along
the ridge, so each fit at the posterior leads the particles further into that part. The fits end at equilibrium.
"""

from dataclasses import replace

import numpy as np

from hpcuq.probability.position import LOG_LIKELIHOOD, get_unconstrained_slice
from hpcuq.sampling.chain_pool import ChainPool
from hpcuq.sampling.curved_fitting import count_terms, fit_curved_mixture
from hpcuq.sampling.proposals.mixture import MixtureProposal
from hpcuq.sampling.warmup import settings
from hpcuq.sampling.warmup.mutation import compute_excess_ratios, mutate_particles
from hpcuq.sampling.warmup.state import WarmupState


def have_gaussians_failed(state: WarmupState) -> bool:
    """Test whether the last moves were slow, or whether tail components keep leaving points that trap a chain."""
    variable_count = len(state.uses_affine_transform)
    if variable_count > settings.HIGH_DIMENSION:
        is_slow = 0 < state.efficiency < settings.HIGH_DIMENSION_FAILED_EFFICIENCY
        return is_slow and variable_count <= settings.MAX_CURVED_DIMENSION
    if 0 < state.efficiency < settings.FAILED_EFFICIENCY:
        return True
    if state.tail_fit_count < settings.MIN_FAILED_TAIL_FITS:
        return False
    return bool(compute_excess_ratios(state.visited_points).mean() > settings.FAILED_EXCESS_RATIO)


def fit_coarse_curves(points: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> MixtureProposal:
    """Fit the curved mixture of a tempering stage to `(n, variables)` points."""
    component_count = _choose_component_count(points, settings.MAX_COARSE_CURVED_COMPONENTS)
    mixture = fit_curved_mixture(points, weights, component_count, settings.COARSE_CURVED_ITERATIONS, rng)
    return _add_elongated_components(mixture, points, weights, rng)


def refit_curves(state: WarmupState, tempered_points: np.ndarray, pool: ChainPool, seed: list[int]) -> WarmupState:
    """Fit a curved mixture to the visited points, with more weight where the last one was too light, and move."""
    rng = np.random.default_rng(seed)
    excess_ratios = compute_excess_ratios(state.visited_points)
    points, weights = _select_points(state.visited_points[:, 1:], 1 + excess_ratios, 2 * len(state.positions), rng)
    component_count = _choose_component_count(points, settings.MAX_CURVED_COMPONENTS)
    proposal = fit_curved_mixture(points, weights, component_count, settings.CURVED_ITERATIONS, rng)
    proposal = _add_elongated_components(proposal, points, weights, rng)
    tempered_points = tempered_points[: settings.TRIAL_PARTICLE_COUNT]
    tempered_mixture = fit_curved_mixture(
        tempered_points, np.ones(len(tempered_points)), settings.TRIAL_COMPONENTS, settings.TRIAL_ITERATIONS, rng
    )
    proposal = proposal.add_components(tempered_mixture, settings.TEMPERED_COMPONENT_WEIGHT)

    step_count = settings.DIRECT_TAIL_SEARCH_STEPS if pool.is_direct else settings.CURVED_SEARCH_STEPS
    new_state = mutate_particles(replace(state, proposal=proposal), pool, seed, step_count)
    excess_ratio = compute_excess_ratios(new_state.visited_points).mean()
    has_stalled = excess_ratio > settings.STALLED_EXCESS_FACTOR * excess_ratios.mean()
    is_final = has_stalled or excess_ratio < settings.ACCEPTABLE_EXCESS_RATIO
    is_stationary = not new_state.is_drifting and not _have_means_shifted(state, new_state, pool.density.variable_count)
    fit_count = state.tail_fit_count + 1
    is_finished = is_final and is_stationary and fit_count >= settings.MIN_CURVED_FITS
    return replace(
        new_state,
        is_drifting=False,
        tail_fit_count=fit_count,
        is_finished=bool(is_finished or fit_count >= settings.MAX_CURVED_FITS),
    )


def _add_elongated_components(
    mixture: MixtureProposal, points: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> MixtureProposal:
    """Add a few components that extend beyond the ends of the points' ridge, and are no wider across it."""
    coarse = fit_curved_mixture(points, weights, settings.ELONGATED_COMPONENTS, settings.TRIAL_ITERATIONS, rng)
    elongated = MixtureProposal.from_components(
        coarse.weights, coarse.means, coarse.cholesky_factors, coarse.maps.elongate(settings.ELONGATION_FACTOR)
    )
    return mixture.add_components(elongated, settings.ELONGATED_WEIGHT)


def _choose_component_count(points: np.ndarray, max_count: int) -> int:
    supported_count = len(points) // (settings.CURVED_POINTS_PER_TERM * count_terms(points.shape[1]))
    return int(np.clip(supported_count, 1, max_count))


def _select_points(
    points: np.ndarray, weights: np.ndarray, max_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Select distinct points by priority sampling (Duffield et al. 2007), which keeps all points of large weight."""
    _, indices, inverse = np.unique(points[:, 0], return_index=True, return_inverse=True)
    weights = np.bincount(inverse, weights)
    priorities = weights / (1 - rng.random(len(weights)))
    order = np.argsort(-priorities)[:max_count]
    threshold = priorities[order[-1]]
    return points[indices[order]], weights[order].clip(threshold, settings.MAX_RELATIVE_WEIGHT * threshold)


def _have_means_shifted(old_state: WarmupState, new_state: WarmupState, variable_count: int) -> bool:
    """Test whether the moves changed the mean of the log likelihood or of a variable significantly."""
    columns = np.r_[LOG_LIKELIHOOD, get_unconstrained_slice(variable_count)]
    shifts = new_state.positions[:, columns] - old_state.positions[:, columns]
    standard_errors = shifts.std(axis=0) / len(shifts) ** 0.5
    return bool((abs(shifts.mean(axis=0)) > settings.SHIFT_STANDARD_ERRORS * standard_errors).any())
