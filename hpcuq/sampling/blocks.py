"""The task that a rank runs while sampling: consecutive blocks of steps for one group of chains.

Each block has its own random stream, so the draws do not depend on how blocks are batched or where a job resumes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcuq.probability.density import Density
from hpcuq.probability.position import get_value_slice
from hpcuq.runtime.random_streams import CHAIN_STEP_STREAM
from hpcuq.sampling.chain_state import ChainState
from hpcuq.sampling.metropolis import NOT_RECORDED, MetropolisTransition
from hpcuq.sampling.proposals.protocol import Proposal
from hpcuq.sampling.settings import SNAPSHOT_COUNT


class BlockResult(NamedTuple):
    state: ChainState
    trace: np.ndarray  # (recorded rows, draws, LANE_COUNT)
    snapshots: np.ndarray  # (blocks, variables, LANE_COUNT), at the ends of the last SNAPSHOT_COUNT blocks


@dataclass(frozen=True)
class BlockRunner:
    proposal: Proposal
    recorded_rows: np.ndarray
    seed: int
    block_steps: int
    burn_in_steps: int
    thinning: int

    def run_blocks(self, blocks: range, density: Density, task: tuple[int, ChainState]) -> BlockResult:
        """Run the `blocks` for a task that consists of a group's index and its state."""
        group, state = task
        transition = MetropolisTransition(density, self.proposal, recorded_rows=self.recorded_rows)
        value_rows = get_value_slice(density.variable_count)
        traces = []
        snapshots = []
        for block in blocks:
            first_step = block * self.block_steps
            seed = [self.seed, CHAIN_STEP_STREAM, group, block]
            state, trace = transition.run_steps(state, seed, first_step, self._get_trace_indices(first_step))
            traces.append(trace[0].transpose(1, 0, 2))
            if block in blocks[-SNAPSHOT_COUNT:]:
                snapshots.append(state.positions[0, value_rows])
        return BlockResult(state, np.concatenate(traces, axis=1), np.array(snapshots))

    def _get_trace_indices(self, first_step: int) -> np.ndarray:
        steps_after_burn_in = np.arange(1, self.block_steps + 1) + first_step - self.burn_in_steps
        is_kept = (steps_after_burn_in > 0) & (steps_after_burn_in % self.thinning == 0)
        return np.where(is_kept, is_kept.cumsum() - 1, NOT_RECORDED)
