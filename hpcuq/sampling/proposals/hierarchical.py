"""The proposal of `auto` where parameters differ between experiments: Metropolis within Gibbs, in two moves.

The first moves the shared variables with a `MixtureProposal` at fixed offsets ε (see `reparameterization`), so every
experiment's parameters follow. The second moves all ε by a preconditioned Crank-Nicolson step, which each experiment
accepts or rejects independently. Both are exact; the quality of the Gaussian approximations affects only efficiency.
"""

from typing import NamedTuple

import numpy as np

from hpcuq.probability.density import Density, Workspace, evaluate_candidate, get_variable_count
from hpcuq.probability.position import (
    FIRST_VALUE,
    LOG_JACOBIAN,
    LOG_LIKELIHOOD,
    LOG_PRIOR,
    get_block_terms,
    get_unconstrained_rows,
    sum_log_densities,
)
from hpcuq.runtime.jit_cache import inline_kernel, kernel
from hpcuq.runtime.simd import broadcast, exp, load, minimum, store, where
from hpcuq.sampling.proposals import mixture
from hpcuq.sampling.proposals.protocol import ProposalDefinition, Tree
from hpcuq.sampling.reparameterization import ExperimentApproximations, transform_offsets


class HierarchicalProposal(NamedTuple):
    """Implements `Proposal`. The adaptation state is that of `shared`, then each experiment's sum of acceptances."""

    shared: mixture.MixtureProposal
    approximations: ExperimentApproximations
    offset_step_sizes: np.ndarray  # per experiment

    @property
    def scratch_row_count(self) -> int:
        return max(self.shared.scratch_row_count, self.approximations.scratch_row_count)

    @property
    def extra_uniform_count(self) -> int:
        return len(self.offset_step_sizes)

    def create_adaptation_state(self, values: np.ndarray) -> np.ndarray:
        return np.zeros((len(self.shared.step_sizes) + len(self.offset_step_sizes), values.shape[1]))

    def with_zero_step(self) -> HierarchicalProposal:
        return self._replace(shared=self.shared.with_zero_step(), offset_step_sizes=0 * self.offset_step_sizes)


@kernel
def propose_shared_variables(
    proposal: HierarchicalProposal,
    priors: np.ndarray,
    current: np.ndarray,
    adaptation_state: np.ndarray,
    workspace: Workspace,
    step: int,
) -> None:
    variable_count = get_variable_count(workspace)
    candidate = workspace.candidate
    mixture.propose_candidate(proposal.shared, priors, current, adaptation_state, workspace, step)
    for offset_row in range(FIRST_VALUE + variable_count + len(priors), FIRST_VALUE + 2 * variable_count):
        store(candidate, offset_row, load(current, offset_row))
    transform_offsets(proposal.approximations, priors, candidate, variable_count, workspace.proposal_scratch, np.False_)
    experiments_log_jacobian = sum_log_densities(get_block_terms(candidate, variable_count, LOG_JACOBIAN))
    store(candidate, LOG_JACOBIAN, load(candidate, LOG_JACOBIAN) + experiments_log_jacobian)


@inline_kernel
def accumulate_shared_acceptance(
    proposal: HierarchicalProposal,
    current: np.ndarray,
    adaptation_state: np.ndarray,
    workspace: Workspace,
    uniforms: np.ndarray,
    step: int,
) -> None:
    mixture.accumulate_acceptance(proposal.shared, current, adaptation_state, workspace, uniforms, step)


@inline_kernel
def move_offsets(
    proposal: HierarchicalProposal,
    density: Density,
    current: np.ndarray,
    adaptation_state: np.ndarray,
    workspace: Workspace,
    uniforms: np.ndarray,
    inverse_temperature: float,
) -> None:
    _propose_offsets(proposal, density.priors, current, workspace)
    evaluate_candidate(density, workspace)
    acceptance_sums = adaptation_state[len(proposal.shared.step_sizes) :]
    _accept_offsets(proposal, len(density.priors), current, acceptance_sums, workspace, uniforms, inverse_temperature)


@kernel
def _propose_offsets(
    proposal: HierarchicalProposal, priors: np.ndarray, current: np.ndarray, workspace: Workspace
) -> None:
    variable_count = get_variable_count(workspace)
    shared_count = len(priors)
    candidate = workspace.candidate
    current_offsets = get_unconstrained_rows(current, variable_count)
    candidate_offsets = get_unconstrained_rows(candidate, variable_count)
    for row in range(FIRST_VALUE, FIRST_VALUE + shared_count):
        store(candidate, row, load(current, row))
    for row in range(shared_count, variable_count):
        experiment = (row - shared_count) // proposal.approximations.slopes.shape[1]
        step_size = proposal.offset_step_sizes[experiment]
        persistence = np.sqrt(1 - step_size * step_size)
        offset = persistence * load(current_offsets, row) + step_size * load(workspace.normals, row)
        store(candidate_offsets, row, offset)
    transform_offsets(proposal.approximations, priors, candidate, variable_count, workspace.proposal_scratch, np.False_)


@kernel
def _accept_offsets(
    proposal: HierarchicalProposal,
    shared_count: int,
    current: np.ndarray,
    acceptance_sums: np.ndarray,
    workspace: Workspace,
    uniforms: np.ndarray,
    inverse_temperature: float,
) -> None:
    variable_count = get_variable_count(workspace)
    local_count = proposal.approximations.slopes.shape[1]
    experiment_count = len(proposal.offset_step_sizes)
    candidate = workspace.candidate
    for experiment in range(experiment_count):
        first_value_row = FIRST_VALUE + shared_count + experiment * local_count
        first_offset_row = first_value_row + variable_count
        first_term_row = FIRST_VALUE + 2 * variable_count + experiment

        # The step is reversible for the standard normal, so each density is taken relative to that.
        current_log_density = broadcast(0.0)
        candidate_log_density = broadcast(0.0)
        for term in (LOG_PRIOR, LOG_LIKELIHOOD, LOG_JACOBIAN):
            power = inverse_temperature if term == LOG_LIKELIHOOD else 1.0
            current_log_density += power * load(current, first_term_row + term * experiment_count)
            candidate_log_density += power * load(candidate, first_term_row + term * experiment_count)
        for row in range(first_offset_row, first_offset_row + local_count):
            current_log_density += 0.5 * load(current, row) * load(current, row)
            candidate_log_density += 0.5 * load(candidate, row) * load(candidate, row)

        acceptance = exp(minimum(candidate_log_density - current_log_density, 0.0))
        acceptance = where(candidate_log_density > -np.inf, where(current_log_density > -np.inf, acceptance, 1.0), 0.0)
        is_accepted = load(uniforms, experiment) < acceptance
        store(acceptance_sums, experiment, load(acceptance_sums, experiment) + acceptance)

        for term in (LOG_PRIOR, LOG_LIKELIHOOD, LOG_JACOBIAN):
            term_row = first_term_row + term * experiment_count
            old_term = load(current, term_row)
            new_term = where(is_accepted, load(candidate, term_row), old_term)
            store(current, term, load(current, term) + (new_term - old_term))
            store(current, term_row, new_term)
        for index in range(local_count):
            for row in (first_value_row + index, first_offset_row + index):
                store(current, row, where(is_accepted, load(candidate, row), load(current, row)))


def serialize_hierarchical(proposal: HierarchicalProposal) -> Tree:
    """The keys are part of the file format."""
    return {
        "shared": {"type": mixture.DEFINITION.type_tag} | mixture.serialize_mixture(proposal.shared),
        "spreads": proposal.approximations.spread_indices,
        "curvatures": proposal.approximations.curvatures,
        "slopes": proposal.approximations.slopes,
        "sizes": proposal.offset_step_sizes,
    }


def deserialize_hierarchical(tree: Tree) -> HierarchicalProposal:
    return HierarchicalProposal(
        shared=mixture.deserialize_mixture(tree["shared"]),
        approximations=ExperimentApproximations(
            spread_indices=tree["spreads"], curvatures=tree["curvatures"], slopes=tree["slopes"]
        ),
        offset_step_sizes=tree["sizes"],
    )


DEFINITION = ProposalDefinition(
    proposal_type=HierarchicalProposal,
    propose=propose_shared_variables,
    adapt=accumulate_shared_acceptance,
    extra_move=move_offsets,
    type_tag="Population",
    serialize=serialize_hierarchical,
    deserialize=deserialize_hierarchical,
)
