"""The mutation step of sequential Monte Carlo: Metropolis-Hastings moves that also tune the step sizes."""

from dataclasses import replace

import numpy as np

from hpcuq.probability.position import FIRST_VALUE, LOG_JACOBIAN, LOG_LIKELIHOOD, LOG_PRIOR, LOG_PROPOSAL
from hpcuq.sampling.chain_pool import ChainPool
from hpcuq.sampling.proposals.mixture import MixtureProposal
from hpcuq.sampling.warmup import settings
from hpcuq.sampling.warmup.state import WarmupState
from hpcuq.sampling.warmup.step_size import adapt_step_size, compute_decorrelation

_CYCLE_STEPS = 3  # an independence step, a step of whichever kind decorrelates better, and a local step


def mutate_particles(state: WarmupState, pool: ChainPool, seed: list[int], min_recorded_steps: int) -> WarmupState:
    """Move the particles until they are decorrelated from their starting points.

    Args:
        state: Its proposal must be a `MixtureProposal`.
        pool: Runs the steps.
        seed: The stage's seed.
        min_recorded_steps: If positive, at least this many steps are made, and `visited_points` is replaced.
    """
    assert isinstance(state.proposal, MixtureProposal)
    mixture = state.proposal._replace(uses_affine_transform=state.uses_affine_transform)
    variable_count = pool.density.variable_count
    unconstrained_rows = FIRST_VALUE + variable_count + np.arange(variable_count)
    recorded_rows = np.r_[LOG_PRIOR, LOG_LIKELIHOOD, LOG_JACOBIAN, LOG_PROPOSAL, unconstrained_rows]
    max_steps = settings.MAX_DIRECT_MUTATION_STEPS if pool.is_direct else settings.MAX_MUTATION_STEPS

    positions = state.positions
    local_size = state.local_step_size
    preferred_size = 1.0
    total_decorrelation = 0.0
    step_count = 0
    traces = []
    while step_count < min_recorded_steps or (
        total_decorrelation < settings.TARGET_DECORRELATION and step_count < max_steps
    ):
        if step_count < settings.INITIAL_TUNING_STEPS:
            cycle_count = max(1, min_recorded_steps // _CYCLE_STEPS)
        else:
            cycle_count = settings.CYCLES_PER_MOVE
        step_sizes = np.array([1.0, preferred_size, local_size])
        positions, acceptance_sums, trace = pool.move_particles(
            mixture._replace(step_sizes=step_sizes),
            positions,
            inverse_temperature=state.inverse_temperature,
            step_count=_CYCLE_STEPS * cycle_count,
            seed=[*seed, step_count],
            recorded_rows=recorded_rows if min_recorded_steps else (),
        )
        traces.append(trace)
        del traces[: -settings.RECORDED_MOVE_COUNT]
        acceptance_rates = acceptance_sums / cycle_count
        decorrelations = compute_decorrelation(step_sizes, acceptance_rates)
        independence_rate, _, local_decorrelation = decorrelations
        total_decorrelation += cycle_count * decorrelations.sum()
        step_count += _CYCLE_STEPS * cycle_count
        local_size = float(adapt_step_size(local_size, acceptance_rates[-1]))
        prefers_independence = independence_rate > settings.INDEPENDENCE_ADVANTAGE * local_decorrelation
        preferred_size = 1.0 if prefers_independence else local_size

    schedule = _choose_step_schedule(independence_rate, preferred_size, local_size)
    decorrelation = max(total_decorrelation / step_count, independence_rate * schedule.count(1.0) / len(schedule))
    is_drifting = _is_log_density_rising(state.positions, positions, state.inverse_temperature)
    return replace(
        state,
        positions=positions,
        proposal=mixture._replace(step_sizes=np.array(schedule)),
        visited_points=_collect_visited_points(traces) if min_recorded_steps else state.visited_points,
        local_step_size=local_size,
        efficiency=float(decorrelation / (2 - decorrelation)),  # (1 - ρ) / (1 + ρ), as for an AR(1) process
        is_drifting=is_drifting and state.stage < settings.MAX_STAGES,
    )


def compute_excess_ratios(visited_points: np.ndarray) -> np.ndarray:
    """Compute by how much each importance ratio, relative to the median, exceeds TOLERATED_IMPORTANCE_RATIO."""
    log_ratios = visited_points[:, 0] - np.median(visited_points[:: settings.MEDIAN_STRIDE, 0])
    ratios = np.exp(np.minimum(log_ratios, settings.MAX_LOG_IMPORTANCE_RATIO))
    return np.maximum(ratios - settings.TOLERATED_IMPORTANCE_RATIO, 0)


def _choose_step_schedule(independence_rate: float, preferred_size: float, local_size: float) -> list[float]:
    """Choose the cycle of step sizes for the chains, from the acceptance rate of independence steps."""
    if independence_rate > settings.HIGH_INDEPENDENCE_RATE:
        return [1.0] * settings.INDEPENDENCE_STEPS_PER_CYCLE + [local_size / 2]
    schedule = [1.0, preferred_size, preferred_size, local_size]
    if independence_rate < settings.LOW_INDEPENDENCE_RATE:
        schedule += [1.0, preferred_size, local_size, local_size / 3]
    return schedule


def _collect_visited_points(traces: list[np.ndarray]) -> np.ndarray:
    """Convert `(particles, steps, recorded rows)` traces to `WarmupState.visited_points`."""
    trace = np.concatenate(traces, axis=1)
    trace = trace.reshape(-1, trace.shape[2])
    log_prior, log_likelihood, log_jacobian, log_proposal = trace[:, :4].T
    return np.column_stack([log_prior + log_likelihood + log_jacobian - log_proposal, trace[:, 4:]])


def _is_log_density_rising(old_positions: np.ndarray, new_positions: np.ndarray, inverse_temperature: float) -> bool:
    """Test whether the moves raised the mean log density, which they would not do at equilibrium."""
    old, new = (
        positions[:, LOG_PRIOR] + inverse_temperature * positions[:, LOG_LIKELIHOOD] + positions[:, LOG_JACOBIAN]
        for positions in (old_positions, new_positions)
    )
    threshold = settings.DRIFT_SDS * new.std() + settings.DRIFT_STANDARD_ERRORS * new.std() / len(new) ** 0.5
    return bool(new.mean() - old.mean() > threshold)
