"""The warm-up by tempered sequential Monte Carlo (SMC), for models without spreads. It has three phases:

1. Tempering. Each stage raises the inverse temperature, fits a mixture to the weighted particles, resamples them, and
   moves them with that mixture.
2. At the posterior, a larger mixture is fitted to the visited points until its efficiency stops improving.
3. Components are added where the mixture's tails are too light. The chains then use the mixture unchanged.

Once Gaussian components have failed, all later ones are curved, and `curved_adaptation` replaces phases 2 and 3.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hpcuq.errors import HpcuqError
from hpcuq.probability.position import LOG_LIKELIHOOD, LOG_PRIOR, get_unconstrained_slice, get_value_slice
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.runtime.simd import LANE_COUNT
from hpcuq.sampling.chain_pool import ChainPool
from hpcuq.sampling.chain_state import create_positions
from hpcuq.sampling.mixture_fitting import fit_mixture
from hpcuq.sampling.proposals.mixture import MixtureProposal
from hpcuq.sampling.warmup import settings
from hpcuq.sampling.warmup.curved_adaptation import fit_coarse_curves, have_gaussians_failed, refit_curves
from hpcuq.sampling.warmup.mutation import compute_excess_ratios, mutate_particles
from hpcuq.sampling.warmup.state import WarmupState
from hpcuq.sampling.warmup.tempering import (
    choose_inverse_temperature,
    compute_tempering_weights,
    resample_systematically,
)
from hpcuq.sampling.warmup.transform_choice import select_transforms, update_transforms

type FitProposal = Callable[[np.ndarray, np.ndarray, np.random.Generator], MixtureProposal]  # from points and weights


def count_particles(pool: ChainPool) -> int:
    variable_count = pool.density.variable_count
    if pool.is_direct:
        group_count = np.clip(settings.DIRECT_GROUPS_PER_VARIABLE * variable_count, *settings.DIRECT_GROUP_COUNT_RANGE)
    else:
        group_count = np.clip(settings.GROUPS_PER_VARIABLE * variable_count, *settings.GROUP_COUNT_RANGE)
    return LANE_COUNT * int(group_count)


def initialize_particles(target: TargetDistribution, pool: ChainPool, seed: list[int]) -> WarmupState:
    """Draw the particles from the prior, and evaluate them.

    Raises:
        HpcuqError: If the likelihood is finite at fewer than 2 particles.
    """
    state = _create_state(target.sample_prior(count_particles(pool), np.random.default_rng(seed)), target, pool)
    finite_count = np.isfinite(state.positions[:, LOG_LIKELIHOOD]).sum()
    if finite_count < 2:
        raise HpcuqError(
            f"Cannot start sampling: the model gave a finite result at {finite_count} of {len(state.positions)} draws "
            "from the prior; at least 2 are required. Run `hpcuq check`, and narrow the priors to where the model "
            "succeeds."
        )
    return state


def restart_warmup(draws: np.ndarray, target: TargetDistribution, pool: ChainPool, seed: list[int]) -> WarmupState:
    """Run a first stage from `(particles, variables)` draws of chains that mixed slowly. `run_stage` continues."""
    rng = np.random.default_rng(seed)
    state = _create_state(draws, target, pool)
    points = state.positions[:, get_unconstrained_slice(target.variable_count)]
    state = replace(
        state,
        proposal=_fit_coarse_mixture(points, np.ones(len(points)), rng),
        inverse_temperature=1.0,
        tempered_values=target.sample_prior(len(draws), rng),
    )
    stage_seed = [*seed, state.stage]
    if target.variable_count > settings.MAX_CURVED_DIMENSION:
        return _run_tempering_stage(update_transforms(state, target, pool), _fit_coarse_mixture, pool, stage_seed)
    return _run_tempering_stage(select_transforms(state, target, pool, stage_seed), fit_coarse_curves, pool, stage_seed)


def _create_state(values: np.ndarray, target: TargetDistribution, pool: ChainPool) -> WarmupState:
    """Evaluate `(particles, variables)` values, in the default transforms."""
    proposal = MixtureProposal.from_standard_normal(target.variable_count)
    positions = pool.evaluate_positions(proposal, create_positions(pool.density, target.priors, values))
    positions[~np.isfinite(positions[:, LOG_PRIOR]), LOG_LIKELIHOOD] = -np.inf
    return WarmupState(
        positions=positions,
        proposal=proposal,
        visited_points=np.zeros((0, 1 + target.variable_count)),
        uses_affine_transform=proposal.uses_affine_transform,
    )


def run_stage(state: WarmupState, target: TargetDistribution, pool: ChainPool, seed: list[int]) -> WarmupState:
    """Run one stage of the phase that `state` has reached."""
    assert isinstance(state.proposal, MixtureProposal)
    is_curved = state.proposal.is_curved
    state = replace(state, stage=state.stage + 1)
    stage_seed = [*seed, state.stage]
    if is_curved and state.inverse_temperature == 1:
        return refit_curves(state, _get_tempered_points(state, target, pool), pool, stage_seed)
    if is_curved or have_gaussians_failed(state):
        if not is_curved or state.stage % settings.STAGES_PER_TRIAL == 0:
            state = select_transforms(state, target, pool, stage_seed)
        return _run_tempering_stage(replace(state, tail_fit_count=0), fit_coarse_curves, pool, stage_seed)

    if state.inverse_temperature < 1 and state.stage > 1:
        state = update_transforms(state, target, pool)
    if state.inverse_temperature < 1 or state.is_drifting:
        return _run_tempering_stage(state, _fit_coarse_mixture, pool, stage_seed)
    if not state.is_mixture_final:
        return _refit_mixture(state, target, pool, stage_seed)
    return _add_tail_components(state, pool, stage_seed)


def _run_tempering_stage(
    state: WarmupState, fit_proposal: FitProposal, pool: ChainPool, seed: list[int]
) -> WarmupState:
    rng = np.random.default_rng(seed)
    variable_count = pool.density.variable_count
    log_likelihoods = state.positions[:, LOG_LIKELIHOOD]
    if state.stage >= settings.MAX_STAGES:
        inverse_temperature = 1.0
    elif state.is_drifting:
        inverse_temperature = state.inverse_temperature
    else:
        inverse_temperature = choose_inverse_temperature(log_likelihoods, state.inverse_temperature)
    weights = compute_tempering_weights(log_likelihoods, inverse_temperature - state.inverse_temperature)
    proposal = fit_proposal(state.positions[:, get_unconstrained_slice(variable_count)], weights, rng)
    if state.inverse_temperature < settings.LOW_INVERSE_TEMPERATURE:
        state = replace(state, tempered_values=state.positions[:, get_value_slice(variable_count)])
    state = replace(
        state,
        positions=state.positions[resample_systematically(weights, rng)],
        proposal=proposal,
        inverse_temperature=inverse_temperature,
        is_mixture_final=False,
    )
    return mutate_particles(state, pool, seed, settings.RECORDED_STEPS if inverse_temperature == 1 else 0)


def _refit_mixture(state: WarmupState, target: TargetDistribution, pool: ChainPool, seed: list[int]) -> WarmupState:
    rng = np.random.default_rng(seed)
    stride = max(1, len(state.visited_points) // (settings.REFIT_POINTS_PER_PARTICLE * len(state.positions)))
    points = state.visited_points[::-stride, 1:]
    is_nearly_gaussian = state.efficiency > settings.NEARLY_GAUSSIAN_EFFICIENCY
    component_count = _choose_component_count(
        points,
        settings.REFIT_POINTS_PER_COEFFICIENT,
        min_count=settings.MIN_REFIT_COMPONENTS,
        max_count=settings.MIN_REFIT_COMPONENTS if is_nearly_gaussian else settings.MAX_REFIT_COMPONENTS,
    )
    iteration_count = settings.SHORT_REFIT_ITERATIONS if is_nearly_gaussian else settings.REFIT_ITERATIONS
    proposal = fit_mixture(points, np.ones(len(points)), component_count, iteration_count, rng)

    tempered_points = _get_tempered_points(state, target, pool)
    tempered_mixture = _fit_coarse_mixture(tempered_points, np.ones(len(tempered_points)), rng)
    proposal = proposal.add_components(tempered_mixture, settings.TEMPERED_COMPONENT_WEIGHT)

    new_state = mutate_particles(replace(state, proposal=proposal), pool, seed, settings.RECORDED_STEPS)
    is_sufficient = new_state.efficiency > settings.SUFFICIENT_EFFICIENCY
    has_stalled = new_state.efficiency < settings.MIN_EFFICIENCY_GAIN * state.efficiency
    return replace(new_state, is_mixture_final=is_sufficient or has_stalled)


def _add_tail_components(state: WarmupState, pool: ChainPool, seed: list[int]) -> WarmupState:
    """Add components where posterior / mixture is large, since an independence sampler rarely leaves such points."""
    assert isinstance(state.proposal, MixtureProposal)
    if (
        state.tail_fit_count == settings.MAX_TAIL_FITS
        or state.efficiency < settings.MIN_TAIL_FIT_EFFICIENCY
        or compute_excess_ratios(state.visited_points).mean() < settings.NEGLIGIBLE_EXCESS_RATIO
    ):
        return replace(state, is_finished=True)

    step_count = settings.DIRECT_TAIL_SEARCH_STEPS if pool.is_direct else settings.TAIL_SEARCH_STEPS
    new_state = mutate_particles(state, pool, seed, step_count)
    points = new_state.visited_points[:, 1:]
    excess_ratios = compute_excess_ratios(new_state.visited_points)

    # A rejected step repeats its point, so merge duplicates into weights.
    indices = np.flatnonzero(excess_ratios)
    _, first_occurrences, multiplicities = np.unique(points[indices, 0], return_index=True, return_counts=True)
    stride = 1 + len(first_occurrences) // settings.MAX_TAIL_POINTS
    indices = indices[first_occurrences[::stride]]
    weights = excess_ratios[indices] * multiplicities[::stride]

    points_per_component = settings.TAIL_POINTS_PER_COEFFICIENT * _count_component_coefficients(points.shape[1])
    component_count = min(len(indices) // points_per_component, settings.MAX_TAIL_COMPONENTS)
    if component_count == 0:
        return replace(new_state, is_finished=True)
    rng = np.random.default_rng(seed)
    tail_mixture = fit_mixture(points[indices], weights, component_count, settings.TAIL_ITERATIONS, rng)
    proposal = state.proposal.add_components(tail_mixture, settings.TAIL_COMPONENT_WEIGHT, settings.TAIL_SD_FACTOR)
    return replace(
        new_state,
        proposal=proposal._replace(
            step_sizes=state.proposal.step_sizes, uses_affine_transform=state.uses_affine_transform
        ),
        tail_fit_count=state.tail_fit_count + 1,
        is_finished=bool(state.tail_fit_count > 0 and excess_ratios.mean() < settings.ACCEPTABLE_EXCESS_RATIO),
    )


def _get_tempered_points(state: WarmupState, target: TargetDistribution, pool: ChainPool) -> np.ndarray:
    """Return unconstrained points from a low inverse temperature, which cover modes too small to hold a particle."""
    assert state.tempered_values is not None
    affine_indices = np.flatnonzero(state.uses_affine_transform)
    positions = create_positions(pool.density, target.priors, state.tempered_values, affine_indices)
    return positions[:, get_unconstrained_slice(target.variable_count)]


def _fit_coarse_mixture(points: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> MixtureProposal:
    component_count = _choose_component_count(
        points,
        settings.COARSE_POINTS_PER_COEFFICIENT,
        min_count=settings.MIN_COARSE_COMPONENTS,
        max_count=settings.MAX_COARSE_COMPONENTS,
    )
    return fit_mixture(points, weights, component_count, settings.COARSE_ITERATIONS, rng)


def _choose_component_count(points: np.ndarray, points_per_coefficient: int, min_count: int, max_count: int) -> int:
    """Choose as many components as the `(n, variables)` points can determine."""
    point_count, dimension = points.shape
    if dimension > settings.HIGH_DIMENSION:
        min_count = 1
    supported_count = point_count // (points_per_coefficient * _count_component_coefficients(dimension))
    return int(np.clip(supported_count, min_count, max_count))


def _count_component_coefficients(dimension: int) -> int:
    """Count the free coefficients of one component: its weight, mean and covariance."""
    return (dimension + 1) * (dimension + 2) // 2
