"""The state of the chains, arranged in groups of `LANE_COUNT` for the kernels."""

from collections.abc import Container, Iterable
from typing import NamedTuple

import numpy as np

from hpcuq.probability.density import Density
from hpcuq.probability.position import LOG_PRIOR, get_unconstrained_slice, get_value_slice
from hpcuq.probability.shear import convert_to_sheared
from hpcuq.probability.transforms import unconstrain_values
from hpcuq.runtime.simd import LANE_COUNT
from hpcuq.sampling.proposals.protocol import Proposal
from hpcuq.study.priors import Prior

# Rows of `ChainState.counters`.
ACCEPTED_COUNT = 0
FAILED_COUNT = 1  # candidates within the prior's support at which the model failed


class ChainState(NamedTuple):
    """Each array is `(groups, rows, LANE_COUNT)`. There is no generator state: each block of steps has its own seed."""

    positions: np.ndarray
    adaptation_states: np.ndarray
    counters: np.ndarray

    @classmethod
    def from_positions(cls, positions: np.ndarray, proposal: Proposal, variable_count: int) -> ChainState:
        """Create the initial state at grouped `positions`."""
        value_rows = get_value_slice(variable_count)
        adaptation_states = np.array([proposal.create_adaptation_state(group[value_rows]) for group in positions])
        return cls(positions, adaptation_states, counters=np.zeros((len(positions), 2, LANE_COUNT)))

    def select_groups(self, start: int, stop: int) -> ChainState:
        return ChainState(*(array[start:stop] for array in self))


def concatenate_states(states: Iterable[ChainState]) -> ChainState:
    return ChainState(*map(np.concatenate, zip(*states)))


def group_chains(chains: np.ndarray) -> np.ndarray:
    """Rearrange `(chains, rows)` as `(groups, rows, LANE_COUNT)`. The last group is padded with duplicates."""
    chain_indices = np.arange(0, len(chains), LANE_COUNT)[:, None] + np.arange(LANE_COUNT)
    return np.ascontiguousarray(chains[chain_indices % len(chains)].transpose(0, 2, 1))


def ungroup_chains(groups: np.ndarray) -> np.ndarray:
    """Rearrange `(groups, ..., LANE_COUNT)` as `(groups · LANE_COUNT, ...)`."""
    return np.moveaxis(groups, -1, 1).reshape(len(groups) * LANE_COUNT, *groups.shape[1:-1])


def create_positions(
    density: Density, priors: list[Prior], values: np.ndarray, affine_indices: Container[int] = ()
) -> np.ndarray:
    """Create `(n, rows)` positions whose log densities are not yet evaluated.

    Args:
        density: Determines the layout.
        priors: Those of the first variables, which also get unconstrained values.
        values: `(n, variables)`.
        affine_indices: The variables that use the affine transform.
    """
    positions = np.zeros((len(values), density.position_row_count))
    positions[:, LOG_PRIOR] = -np.inf
    positions[:, get_value_slice(density.variable_count)] = values
    unconstrained = positions[:, get_unconstrained_slice(density.variable_count)]
    is_sheared = len(density.shear.directions) > 0
    for index, prior in enumerate(priors):
        is_affine = index in affine_indices and not is_sheared
        unconstrained[:, index] = unconstrain_values(prior, values[:, index], is_affine)
    if is_sheared:
        unconstrained[:] = convert_to_sheared(density.shear, density.priors, unconstrained)
    return positions
