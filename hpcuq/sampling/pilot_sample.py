"""A small sample of a surrogate's posterior, from the warm-up alone, for active learning and cross-validation."""

from dataclasses import dataclass, replace

import numpy as np

from hpcuq.probability.position import get_value_slice
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.runtime.mpi import Executor
from hpcuq.runtime.signals import raise_if_stopping
from hpcuq.sampling import settings
from hpcuq.sampling.chain_pool import ChainPool
from hpcuq.sampling.warmup.stages import run_next_stage
from hpcuq.sampling.warmup.state import WarmupState
from hpcuq.surrogate.model import Surrogate
from hpcuq.surrogate.settings import MAX_PARAMETERS_WITHOUT_SUBSPACE


@dataclass(frozen=True)
class PilotSample:
    """Each array of draws is `(n, variables)`, in random order."""

    posterior: np.ndarray
    all_stages: np.ndarray  # from the prior and from every tempered stage
    stage_draws: list[np.ndarray]  # the same, by stage
    inverse_temperatures: np.ndarray  # (stages,), increasing from 0

    def get_tempered_draws(self, max_inverse_temperature: float) -> np.ndarray:
        """The draws of the last stage that is at least this wide."""
        return self.stage_draws[np.flatnonzero(self.inverse_temperatures <= max_inverse_temperature)[-1]]


def draw_pilot_sample(
    target: TargetDistribution, surrogate: Surrogate, executor: Executor, seed: list[int]
) -> PilotSample:
    """Run the warm-up on `surrogate`, and keep particles from its tempered stages and from the posterior."""
    pool = ChainPool(executor, target.build_density(surrogate))
    state = run_next_stage(None, target, pool, seed)
    # With many parameters, a warm-up as thorough as that of the chains would dominate each round.
    is_high_dimensional = len(target.study.priors) > MAX_PARAMETERS_WITHOUT_SUBSPACE and not target.is_hierarchical
    if is_high_dimensional:
        particle_count = max(settings.PILOT_DRAW_COUNT, settings.PILOT_PARTICLES_PER_VARIABLE * target.variable_count)
        state = replace(state, positions=state.positions[:particle_count])
    tempered_stages = [state]
    while not (state.is_finished or (is_high_dimensional and _has_reached_posterior(state))):
        raise_if_stopping()
        state = run_next_stage(state, target, pool, seed)
        if state.inverse_temperature < 1:
            tempered_stages.append(state)

    value_columns = get_value_slice(target.variable_count)
    posterior = _draw_posterior(state, target, pool, seed)
    rng = np.random.default_rng(seed)
    stage_draws = [
        rng.permutation(stage.positions[:, value_columns])[: settings.PILOT_DRAWS_PER_STAGE]
        for stage in tempered_stages
    ]
    return PilotSample(
        posterior=rng.permutation(posterior)[: settings.MAX_PILOT_DRAWS],
        all_stages=rng.permutation(np.vstack(stage_draws))[: settings.MAX_PILOT_DRAWS],
        stage_draws=stage_draws,
        inverse_temperatures=np.array([stage.inverse_temperature for stage in tempered_stages]),
    )


def _has_reached_posterior(state: WarmupState) -> bool:
    """Whether only the tuning of the mixture for long chains remains, and the pilot's few steps can do without it."""
    return state.inverse_temperature == 1 and not state.is_drifting and state.efficiency > settings.MIN_PILOT_EFFICIENCY


def _draw_posterior(state: WarmupState, target: TargetDistribution, pool: ChainPool, seed: list[int]) -> np.ndarray:
    """Move the particles of a finished warm-up repeatedly, and stack their values after each move."""
    max_steps = settings.MAX_HIERARCHICAL_PILOT_STEPS if target.is_hierarchical else settings.MAX_PILOT_STEPS
    required_steps = settings.PILOT_ESS_PER_MOVE / max(state.efficiency, settings.MIN_EFFICIENCY)
    step_count = int(np.clip(required_steps, settings.MIN_PILOT_STEPS, max_steps))
    positions = state.positions
    draws: list[np.ndarray] = []
    while len(draws) * len(positions) < settings.PILOT_DRAW_COUNT:
        move_seed = [*seed, 0, len(draws)]  # the warm-up's stages are numbered from 1
        positions = pool.move_particles(
            state.proposal, positions, inverse_temperature=1.0, step_count=step_count, seed=move_seed
        ).positions
        draws.append(positions[:, get_value_slice(target.variable_count)])
    return np.vstack(draws)
