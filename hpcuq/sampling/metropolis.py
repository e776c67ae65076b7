"""The Metropolis-Hastings transition that all algorithms share, and the compiled loop over steps."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hpcuq.probability.density import Density, Workspace, allocate_workspace, bind_model, evaluate_candidate
from hpcuq.probability.position import LOG_JACOBIAN, LOG_LIKELIHOOD, LOG_PRIOR
from hpcuq.runtime.jit_cache import inline_kernel, kernel
from hpcuq.runtime.simd import (
    LANE_COUNT,
    Lanes,
    allocate_lanes,
    broadcast,
    exp,
    load,
    log,
    maximum,
    minimum,
    sqrt,
    store,
    where,
)
from hpcuq.sampling.chain_state import ACCEPTED_COUNT, FAILED_COUNT, ChainState
from hpcuq.sampling.proposals.protocol import Proposal
from hpcuq.sampling.proposals.registry import adapt_proposal, propose_candidate, run_extra_move

NOT_RECORDED = -1  # in place of a step's index in the trace

# Rows of the uniform draws of one step. After those for the normals come the proposal's extra uniforms.
_ACCEPTANCE_UNIFORM = 0
_PROPOSAL_UNIFORM = 1
_FIRST_NORMAL_UNIFORM = 2

_SINE_COEFFICIENTS = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(9, -1, -1))  # the Taylor series


@dataclass(frozen=True)
class MetropolisTransition:
    """A Markov transition that leaves prior · likelihood^`inverse_temperature` invariant."""

    density: Density
    proposal: Proposal
    inverse_temperature: float = 1.0
    recorded_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # of a position, for the trace

    def run_steps(
        self, state: ChainState, seed: list[int] | None, first_step: int, trace_indices: np.ndarray
    ) -> tuple[ChainState, np.ndarray]:
        """Advance all groups of chains by `len(trace_indices)` steps.

        Args:
            state: The initial state, which is not modified.
            seed: Seeds these steps. With None, all random draws are zero.
            first_step: The number of steps that the chains have already made.
            trace_indices: For each step, its index in the trace, or NOT_RECORDED.

        Returns:
            The new state and the `(groups, draws, recorded rows, LANE_COUNT)` trace.
        """
        group_count = len(state.positions)
        uniform_count = _count_common_uniforms(self.density.variable_count) + self.proposal.extra_uniform_count
        shape = (group_count, len(trace_indices), uniform_count, LANE_COUNT)
        uniforms = np.zeros(shape) if seed is None else np.random.Generator(np.random.SFC64(seed)).random(shape)
        state = ChainState(*(np.add(array, 0.0, out=allocate_lanes(*array.shape[:2])) for array in state))  # copies
        trace = np.empty((group_count, trace_indices.max() + 1, len(self.recorded_rows), LANE_COUNT))
        workspace = allocate_workspace(self.density, self.proposal.scratch_row_count)
        with bind_model(self.density, workspace) as density:
            _run_loop(
                density,
                self.proposal,
                state,
                workspace,
                uniforms,
                first_step,
                self.inverse_temperature,
                trace_indices,
                self.recorded_rows,
                trace,
            )
        return state, trace


def evaluate_positions(density: Density, proposal: Proposal, positions: np.ndarray) -> np.ndarray:
    """Return grouped `positions` with their log densities, by accepting a step of length zero."""
    proposal = proposal.with_zero_step()
    positions[:, LOG_PRIOR] = -np.inf
    state = ChainState.from_positions(positions, proposal, density.variable_count)
    state, _ = MetropolisTransition(density, proposal).run_steps(
        state, seed=None, first_step=0, trace_indices=np.array([NOT_RECORDED])
    )
    return state.positions


@inline_kernel
def _count_common_uniforms(variable_count: int) -> int:
    return _FIRST_NORMAL_UNIFORM + variable_count + variable_count % 2  # normals are generated in pairs


@kernel
def _run_loop(
    density: Density,
    proposal: Any,
    state: ChainState,
    workspace: Workspace,
    uniforms: np.ndarray,
    first_step: int,
    inverse_temperature: float,
    trace_indices: np.ndarray,
    recorded_rows: np.ndarray,
    trace: np.ndarray,
) -> None:
    candidate = workspace.candidate
    acceptance = workspace.acceptance_probability
    first_extra_uniform = _count_common_uniforms(density.variable_count)
    for group in range(len(state.positions)):
        current = state.positions[group]
        adaptation_state = state.adaptation_states[group]
        for index in range(len(trace_indices)):
            step = first_step + index
            step_uniforms = uniforms[group, index]
            extra_uniforms = step_uniforms[first_extra_uniform:]
            _generate_proposal_draws(step_uniforms, workspace.normals, workspace.proposal_uniform)
            propose_candidate(proposal, density.priors, current, adaptation_state, workspace, step)
            evaluate_candidate(density, workspace)
            compute_acceptance_probability(
                current, candidate, workspace.log_hastings_ratio, inverse_temperature, acceptance
            )
            adapt_proposal(proposal, current, adaptation_state, workspace, step_uniforms, step)
            _accept_or_reject(current, candidate, acceptance, step_uniforms, state.counters[group])
            run_extra_move(proposal, density, current, adaptation_state, workspace, extra_uniforms, inverse_temperature)
            if trace_indices[index] != NOT_RECORDED:
                _record_draw(current, recorded_rows, trace[group, trace_indices[index]])


@kernel
def _generate_proposal_draws(uniforms: np.ndarray, normals: np.ndarray, proposal_uniform: np.ndarray) -> None:
    """Fill `proposal_uniform`, and fill `normals` by the Box-Muller transform."""
    store(proposal_uniform, 0, load(uniforms, _PROPOSAL_UNIFORM))
    for row in range(0, len(normals) - 1, 2):
        radius = sqrt(abs(2 * log(1 - load(uniforms, _FIRST_NORMAL_UNIFORM + row))))
        half_angle = np.pi * (load(uniforms, _FIRST_NORMAL_UNIFORM + row + 1) - 0.5)
        sine = broadcast(_SINE_COEFFICIENTS[0])
        for index in range(1, len(_SINE_COEFFICIENTS)):
            sine = sine * (half_angle * half_angle) + _SINE_COEFFICIENTS[index]
        sine *= half_angle
        # The double-angle formulas give the cosine and the sine of the full angle.
        store(normals, row, radius * (1 - 2 * sine * sine))
        store(normals, row + 1, radius * 2 * sine * sqrt(maximum(1 - sine * sine, 0.0)))


@inline_kernel
def _compute_tempered_log_density(position: np.ndarray, inverse_temperature: float) -> Lanes:
    tempered = load(position, LOG_PRIOR) + inverse_temperature * load(position, LOG_LIKELIHOOD)
    return tempered + load(position, LOG_JACOBIAN)


@kernel
def compute_acceptance_probability(
    current: np.ndarray,
    candidate: np.ndarray,
    log_hastings_ratio: np.ndarray,
    inverse_temperature: float,
    result: np.ndarray,
) -> None:
    """Store min(1, π(x') q(x | x') / (π(x) q(x' | x))) in `result`, for the current x and the candidate x'.

    A chain at zero density accepts any candidate within the prior's support.
    """
    log_denominator = _compute_tempered_log_density(current, inverse_temperature)
    log_numerator = _compute_tempered_log_density(candidate, inverse_temperature) + load(log_hastings_ratio, 0)
    probability = where(log_numerator > -np.inf, exp(minimum(log_numerator - log_denominator, 0.0)), 0.0)
    store(result, 0, where(log_denominator > -np.inf, probability, load(candidate, LOG_PRIOR) > -np.inf))


@kernel
def _accept_or_reject(
    current: np.ndarray, candidate: np.ndarray, acceptance: np.ndarray, uniforms: np.ndarray, counters: np.ndarray
) -> None:
    is_accepted = load(uniforms, _ACCEPTANCE_UNIFORM) < load(acceptance, 0)
    has_failed = (load(candidate, LOG_PRIOR) > -np.inf) * (load(candidate, LOG_LIKELIHOOD) <= -np.inf)
    store(counters, ACCEPTED_COUNT, load(counters, ACCEPTED_COUNT) + is_accepted)
    store(counters, FAILED_COUNT, load(counters, FAILED_COUNT) + has_failed)
    for row in range(len(current)):
        store(current, row, where(is_accepted, load(candidate, row), load(current, row)))


@kernel
def _record_draw(current: np.ndarray, recorded_rows: np.ndarray, draw: np.ndarray) -> None:
    for index in range(len(recorded_rows)):
        store(draw, index, load(current, recorded_rows[index]))
