"""Distribute groups of chains over the MPI ranks. The results do not depend on which rank computes a group."""

from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import NamedTuple

import numpy as np

from hpcuq.probability.density import Density
from hpcuq.runtime.mpi import Executor
from hpcuq.runtime.simd import LANE_COUNT
from hpcuq.sampling import settings
from hpcuq.sampling.chain_state import ChainState, concatenate_states, group_chains, ungroup_chains
from hpcuq.sampling.direct_tasks import run_direct_tasks
from hpcuq.sampling.metropolis import MetropolisTransition, evaluate_positions
from hpcuq.sampling.proposals.protocol import Proposal


class ParticleMove(NamedTuple):
    positions: np.ndarray  # (particles, rows)
    mean_adaptation_state: np.ndarray  # (adaptation rows,), averaged over the particles
    trace: np.ndarray  # (particles, steps, recorded rows)


class ChainPool:
    """Runs tasks on this rank, or on all ranks once the work outweighs the communication.

    Args:
        executor: Provides the ranks.
        density: What the tasks evaluate.
    """

    def __init__(self, executor: Executor, density: Density) -> None:
        self.is_direct = density.is_direct
        self.density = density
        self.evaluation_count = 0
        self.kernel_loading_seconds = 0.0
        self._executor = executor
        groups_per_task = np.clip(settings.VARIABLES_PER_TASK // density.variable_count, 1, settings.MAX_TASK_GROUPS)
        self._groups_per_task = 1 if self.is_direct else int(groups_per_task)
        self._seconds_per_evaluation = np.inf if self.is_direct else 0.0
        self._is_root_loaded = False
        self._are_workers_loaded = False

    def run_tasks[Task, Result](
        self,
        function: Callable[[Density, Task], Result],
        tasks: list[Task],
        proposal: Proposal,
        *,
        chain_count: int,
        evaluation_count: int,
        future_evaluation_count: int = 0,
    ) -> list[Result]:
        """Apply `function` to the density and each task.

        Args:
            function: Runs the kernels of `proposal`. It returns an array, or nested tuples of them, with lanes last.
            tasks: Its arguments, each for consecutive groups of chains.
            proposal: Determines which kernels must be loaded.
            chain_count: The chains of all tasks. Further lanes of the last group are padding, with arbitrary results.
            evaluation_count: How often the tasks evaluate the density, in total.
            future_evaluation_count: How many evaluations later calls are known to make.
        """
        self.evaluation_count += evaluation_count
        task_count = chain_count if self.is_direct else len(tasks)
        self._load_kernels(proposal, task_count, evaluation_count + future_evaluation_count)
        expected_seconds = self._seconds_per_evaluation * evaluation_count
        is_distributed = self._are_workers_loaded and expected_seconds > settings.MIN_DISTRIBUTED_SECONDS
        start_time = perf_counter()
        if self.is_direct:
            executor = self._executor if is_distributed else Executor()
            results = run_direct_tasks(executor, function, self.density, tasks, chain_count)
        elif is_distributed:
            # The sampler stops at a checkpoint, and not between tasks.
            return self._executor.map(partial(function, self.density), tasks, is_stoppable=False)
        else:
            results = [function(self.density, task) for task in tasks]
        if not is_distributed:
            self._seconds_per_evaluation = (perf_counter() - start_time) / evaluation_count
        return results

    def evaluate_positions(self, proposal: Proposal, positions: np.ndarray) -> np.ndarray:
        """Return `(n, rows)` positions with their log densities."""
        groups = group_chains(positions)
        tasks = [groups[start : start + self._groups_per_task] for start in self._get_task_starts(groups)]
        results = self.run_tasks(
            partial(_evaluate_groups, proposal),
            tasks,
            proposal,
            chain_count=len(positions),
            evaluation_count=len(positions),
        )
        return ungroup_chains(np.concatenate(results))[: len(positions)]

    def move_particles(
        self,
        proposal: Proposal,
        positions: np.ndarray,
        *,
        inverse_temperature: float,
        step_count: int,
        seed: list[int],
        recorded_rows: Sequence[int] | np.ndarray = (),
    ) -> ParticleMove:
        """Advance `(particles, rows)` positions by `step_count` steps, from a new adaptation state."""
        groups = group_chains(positions)
        state = ChainState.from_positions(groups, proposal, self.density.variable_count)
        tasks = [
            (state.select_groups(start, start + self._groups_per_task), [*seed, start])
            for start in self._get_task_starts(groups)
        ]
        results = self.run_tasks(
            partial(_run_recorded_steps, proposal, inverse_temperature, np.array(recorded_rows, int), step_count),
            tasks,
            proposal,
            chain_count=len(groups) * LANE_COUNT,
            evaluation_count=step_count * len(positions),
        )
        states, traces = zip(*results)
        state = concatenate_states(states)
        return ParticleMove(
            positions=ungroup_chains(state.positions),
            mean_adaptation_state=state.adaptation_states.mean(axis=(0, 2)),
            trace=ungroup_chains(np.concatenate(traces)),
        )

    def _get_task_starts(self, groups: np.ndarray) -> range:
        return range(0, len(groups), self._groups_per_task)

    def _load_kernels(self, proposal: Proposal, task_count: int, remaining_evaluation_count: int) -> None:
        """Load the kernels on this rank first, so that the other ranks find them in the cache."""
        start_time = perf_counter()
        load_kernels = partial(_run_empty_step, self.density, proposal)
        if not self._is_root_loaded:
            load_kernels(0)
            self._is_root_loaded = True
        remaining_seconds = self._seconds_per_evaluation * remaining_evaluation_count
        is_worthwhile = self._executor.size > 1 and remaining_seconds > settings.WORKER_LOADING_SECONDS
        if is_worthwhile and not self._are_workers_loaded:
            self._executor.map(load_kernels, range(min(task_count, self._executor.size)), is_stoppable=False)
            self._are_workers_loaded = True
        self.kernel_loading_seconds += perf_counter() - start_time


def _evaluate_groups(proposal: Proposal, density: Density, groups: np.ndarray) -> np.ndarray:
    return evaluate_positions(density, proposal, groups)


def _run_recorded_steps(
    proposal: Proposal,
    inverse_temperature: float,
    recorded_rows: np.ndarray,
    step_count: int,
    density: Density,
    task: tuple[ChainState, list[int]],
) -> tuple[ChainState, np.ndarray]:
    state, seed = task
    transition = MetropolisTransition(density, proposal, inverse_temperature, recorded_rows)
    return transition.run_steps(state, seed, first_step=0, trace_indices=np.arange(step_count))


def _run_empty_step(density: Density, proposal: Proposal, task_index: int) -> None:
    """Compile the kernels, or load them from the cache, without calling a Python model."""
    positions = np.zeros((1, density.position_row_count, LANE_COUNT))
    evaluate_positions(density.with_active_lanes(range(0)), proposal, positions)
