"""Turn posterior draws back into the sampler's positions, and obtain more draws of the experiments' values."""

from math import ceil

import numpy as np

from hpcuq.analysis import settings
from hpcuq.probability.density import Density
from hpcuq.probability.position import get_value_slice
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.runtime.random_streams import SNAPSHOT_STREAM
from hpcuq.runtime.simd import allocate_lanes
from hpcuq.sampling.chain_pool import ChainPool
from hpcuq.sampling.chain_state import create_positions, group_chains, ungroup_chains
from hpcuq.sampling.driver import SamplingResult
from hpcuq.sampling.proposals.hierarchical import HierarchicalProposal
from hpcuq.sampling.proposals.mixture import MixtureProposal
from hpcuq.sampling.reparameterization import transform_offsets

type WarmupProposal = MixtureProposal | HierarchicalProposal


def get_mixture(proposal: WarmupProposal) -> MixtureProposal:
    return proposal.shared if isinstance(proposal, HierarchicalProposal) else proposal


def restore_positions(
    target: TargetDistribution, density: Density, proposal: WarmupProposal, draws: np.ndarray
) -> np.ndarray:
    """Return the unevaluated positions that represent `(n, variable_count)` values under `proposal`."""
    affine_indices = np.flatnonzero(get_mixture(proposal).uses_affine_transform)
    positions = create_positions(density, target.priors, draws, affine_indices)
    if not isinstance(proposal, HierarchicalProposal):
        return positions
    groups = group_chains(positions)
    scratch = allocate_lanes(proposal.approximations.scratch_row_count)
    for group in groups:
        transform_offsets(proposal.approximations, density.priors, group, density.variable_count, scratch, True)
    return ungroup_chains(groups)[: len(draws)]


def extend_snapshots(
    target: TargetDistribution, pool: ChainPool, chains: SamplingResult, draw_count: int
) -> np.ndarray:
    """Return the snapshots of a hierarchical model and, towards `draw_count`, draws that continue from each of them."""
    snapshots = chains.snapshots
    move_count = min(ceil(draw_count / len(snapshots)) - 1, settings.MAX_SNAPSHOT_MOVES)
    proposal = chains.proposal
    if move_count < 1 or not isinstance(proposal, HierarchicalProposal):  # a random walk would hardly move
        return snapshots
    positions = pool.evaluate_positions(proposal, restore_positions(target, pool.density, proposal, snapshots))
    draws = [snapshots]
    for move in range(move_count):
        positions = pool.move_particles(
            proposal,
            positions,
            inverse_temperature=1.0,
            step_count=len(proposal.shared.step_sizes),
            seed=[target.study.spec.seed, SNAPSHOT_STREAM, move],
        ).positions
        draws.append(positions[: len(snapshots), get_value_slice(target.variable_count)])
    return np.vstack(draws)
