"""The choice between the affine and the logistic transform for each bounded variable; see `constrain_values`.

The logistic transform suits a variable that is vague or concentrated at a bound, where it acts like a logarithm. But it
bends a ridge that is straight in the variables' values.
"""

from dataclasses import replace

import numpy as np

from hpcuq.probability.position import get_unconstrained_slice, get_value_slice
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.sampling.chain_pool import ChainPool
from hpcuq.sampling.chain_state import create_positions
from hpcuq.sampling.curved_fitting import fit_curved_mixture
from hpcuq.sampling.proposals.mixture import MixtureProposal
from hpcuq.sampling.warmup import settings
from hpcuq.sampling.warmup.state import WarmupState


def update_transforms(state: WarmupState, target: TargetDistribution, pool: ChainPool) -> WarmupState:
    """Switch to the affine transform for bounded variables that the data or the other variables determine closely."""
    return _apply_transforms(state, state.uses_affine_transform | _find_narrow_variables(state, target), target, pool)


def select_transforms(state: WarmupState, target: TargetDistribution, pool: ChainPool, seed: list[int]) -> WarmupState:
    """Compare the current transforms, those of `update_transforms`, all logistic and all affine.

    Select the candidate under which a small curved mixture has the highest acceptance rate.
    """
    current = state.uses_affine_transform
    updated = current | _find_narrow_variables(state, target)
    candidates = np.unique([current, updated, np.zeros_like(current), _find_bounded_variables(target)], axis=0)
    if len(candidates) == 1:
        return state
    subset = replace(state, positions=state.positions[: settings.TRIAL_PARTICLE_COUNT])
    rates = []
    for candidate in candidates:
        positions = _apply_transforms(subset, candidate, target, pool).positions
        points = positions[:, get_unconstrained_slice(target.variable_count)]
        rng = np.random.default_rng(seed)
        mixture = fit_curved_mixture(
            points, np.ones(len(points)), settings.TRIAL_COMPONENTS, settings.TRIAL_ITERATIONS, rng
        )
        move = pool.move_particles(
            mixture._replace(uses_affine_transform=candidate),
            positions,
            inverse_temperature=state.inverse_temperature,
            step_count=1,
            seed=[*seed, 0, 0, 1],  # distinct from the streams of `mutate_particles`
        )
        rates.append(move.mean_adaptation_state[0])
    return _apply_transforms(state, candidates[np.argmax(rates)], target, pool)


def _find_narrow_variables(state: WarmupState, target: TargetDistribution) -> np.ndarray:
    """Return the mask of the bounded variables that lie on a ridge, or that the data determine."""
    mixture = state.proposal
    assert isinstance(mixture, MixtureProposal)
    conditional_sds = np.exp(-0.5 * mixture.weights @ np.log((mixture.inverse_factors**2).sum(axis=1)))
    marginal_sds = state.positions[:, get_unconstrained_slice(target.variable_count)].std(axis=0)
    is_narrow = conditional_sds < settings.RIDGE_SD_RATIO * marginal_sds
    if state.inverse_temperature > settings.LOW_INVERSE_TEMPERATURE:
        is_narrow |= marginal_sds < settings.INFORMED_SD
    return np.asarray(is_narrow & _find_bounded_variables(target))


def _find_bounded_variables(target: TargetDistribution) -> np.ndarray:
    return np.array([np.isfinite(prior.upper - prior.lower) for prior in target.priors])


def _apply_transforms(
    state: WarmupState, uses_affine_transform: np.ndarray, target: TargetDistribution, pool: ChainPool
) -> WarmupState:
    """Return `state` with the same particles in these transforms. Its proposal must then be fitted again."""
    if np.array_equal(uses_affine_transform, state.uses_affine_transform):
        return state
    assert isinstance(state.proposal, MixtureProposal)
    values = state.positions[:, get_value_slice(target.variable_count)]
    positions = create_positions(pool.density, target.priors, values, np.flatnonzero(uses_affine_transform))
    positions = pool.evaluate_positions(state.proposal._replace(uses_affine_transform=uses_affine_transform), positions)
    return replace(state, positions=positions, uses_affine_transform=uses_affine_transform)
