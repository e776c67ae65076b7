"""The sampler: warm up, run blocks of steps, checkpoint, and extend the chains until they pass the diagnostics."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import ceil
from pathlib import Path
from time import perf_counter

import numpy as np

from hpcuq.io.chain_store import ChainStore
from hpcuq.probability.density import Density
from hpcuq.probability.position import FIRST_VALUE, LOG_LIKELIHOOD, LOG_PRIOR
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.records.lazy_arrays import LazyArrays
from hpcuq.records.summary import SamplerSummary, VariableSummary
from hpcuq.runtime.logging import create_progress_bar
from hpcuq.runtime.mpi import Executor
from hpcuq.runtime.random_streams import CHAIN_START_STREAM, REFIT_STREAM, TRUNCATION_STREAM, WARMUP_STREAM
from hpcuq.runtime.signals import raise_if_stopping
from hpcuq.runtime.simd import LANE_COUNT
from hpcuq.sampling import settings
from hpcuq.sampling.blocks import BlockRunner
from hpcuq.sampling.chain_pool import ChainPool
from hpcuq.sampling.chain_state import (
    ACCEPTED_COUNT,
    FAILED_COUNT,
    ChainState,
    concatenate_states,
    create_positions,
    group_chains,
    ungroup_chains,
)
from hpcuq.sampling.checkpoint import Checkpoint, deserialize_checkpoint, serialize_checkpoint
from hpcuq.sampling.proposals.protocol import Proposal
from hpcuq.sampling.proposals.registry import create_proposal
from hpcuq.sampling.schedule import SamplerSettings
from hpcuq.sampling.truncation import estimate_truncated_mass
from hpcuq.sampling.warmup.smc import count_particles, restart_warmup
from hpcuq.sampling.warmup.stages import run_next_stage
from hpcuq.sampling.warmup.state import WarmupState

logger = logging.getLogger(__name__)

# Columns of the stored trace.
_LOG_PRIOR_COLUMN = 0
_LOG_LIKELIHOOD_COLUMN = 1
_FIRST_VARIABLE_COLUMN = 2

type ConvergenceSummary = dict[str, VariableSummary]
# From the draws to their summary and the *shortfall*, the factor by which the chains are too short; below 1 they pass.
type Diagnose = Callable[[LazyArrays], tuple[ConvergenceSummary, float]]


@dataclass(frozen=True)
class SamplingResult:
    variables: Mapping[str, np.ndarray]  # (chains, draws) per variable name, read on access
    sample_stats: Mapping[str, np.ndarray]  # the same for "lp" and "total_log_likelihood"
    snapshots: np.ndarray  # (n, all variables), including the experiments' values
    sampler_summary: SamplerSummary
    summary: ConvergenceSummary
    converged: bool
    proposal: Proposal | None = None  # of the chains
    truncated_mass: float = 0.0  # a lower estimate of the posterior mass where a directly called model fails


class Sampler:
    """Draws from a posterior, and resumes from a checkpoint if its study settings and `model_digest` are unchanged.

    Args:
        target: The posterior.
        density: From `target.build_density`.
        executor: Provides the ranks.
        directory: Holds the checkpoint and the draws. With None, they stay in memory.
        model_digest: Identifies the model or the surrogate in `density`.
    """

    def __init__(
        self,
        target: TargetDistribution,
        density: Density,
        executor: Executor,
        directory: Path | None,
        model_digest: str = "",
    ) -> None:
        self.settings = SamplerSettings(target, density.is_direct)
        self._target = target
        self._executor = executor
        self._pool = ChainPool(executor, density)
        self._store = ChainStore(directory, self.settings.chain_count)
        self._recorded_rows = np.r_[LOG_PRIOR, LOG_LIKELIHOOD, FIRST_VALUE + np.arange(len(target.variable_names))]
        self._checkpoint = self._restore_checkpoint(self.settings.build_checkpoint_key(model_digest))
        self._saved_seconds = 0.0

    def run(self, diagnose: Diagnose) -> SamplingResult:
        """Sample until `diagnose` passes the draws, or until the study's `steps` or the step limit is reached."""
        self._prepare_chains()
        checkpoint = self._checkpoint
        fixed_step_count = self.settings.fixed_step_count
        checkpoint.planned_steps = fixed_step_count or checkpoint.planned_steps
        while True:
            self._run_until_block(ceil(checkpoint.planned_steps / self.settings.block_steps))
            summary, shortfall = diagnose(self._get_variables())
            converged = shortfall < 1
            is_at_limit = checkpoint.planned_steps >= self.settings.compute_max_steps(checkpoint.thinning)
            if converged or fixed_step_count or is_at_limit:
                self._save_checkpoint()
                return self._build_result(summary, converged)
            if (
                self.settings.can_extend_burn_in
                and max(row["rhat"] for row in summary.values()) > settings.BURN_IN_RHAT
            ):
                if self.settings.algorithm == "auto" and not self._target.is_hierarchical:
                    self._refit_proposal()
                checkpoint.discarded_draws = self._get_draw_range().stop
            checkpoint.planned_steps = self.settings.plan_extended_steps(
                checkpoint.planned_steps, shortfall, checkpoint.thinning
            )

    def _restore_checkpoint(self, key: dict[str, int | str]) -> Checkpoint:
        tree = self._store.read_checkpoint()
        if not tree:
            return Checkpoint(key)
        if tree["key"] != key:
            changed_names = [name for name, value in key.items() if tree["key"].get(name) != value]
            logger.info("Starting new chains, since these changed: %s.", ", ".join(changed_names))
            return Checkpoint(key)
        self._store.draw_count = tree["draws"]
        checkpoint = deserialize_checkpoint(tree)
        state = checkpoint.chain_state
        if state and len(state.positions) > ceil(self.settings.chain_count / LANE_COUNT):
            # Format 1 gave each chain of a direct model a group of its own, in lane 0.
            checkpoint.chain_state = ChainState(*(group_chains(array[:, :, 0]) for array in state))
        return checkpoint

    def _prepare_chains(self) -> None:
        """Start the chains unless they were restored, and plan their thinning and initial length."""
        if self._checkpoint.chain_state is None:
            self._start_chains()
        thinning = self.settings.choose_thinning(self._checkpoint.efficiency)
        if thinning == self._checkpoint.thinning:
            return
        if self._checkpoint.thinning:  # draws that were stored with another thinning cannot be extended
            self._checkpoint = Checkpoint(self._checkpoint.key)
            self._store.draw_count = 0
            self._start_chains()
        self._checkpoint.thinning = thinning
        self._checkpoint.planned_steps = self.settings.plan_initial_steps(self._checkpoint.efficiency)
        self._save_checkpoint()

    def _start_chains(self) -> None:
        """Start at particles of the warm-up for `auto`, and otherwise at draws from the prior."""
        checkpoint = self._checkpoint
        target = self._target
        chain_count = self.settings.chain_count
        rng = np.random.default_rng([self.settings.seed, CHAIN_START_STREAM])
        if self.settings.algorithm == "auto":
            warmup_state = self._run_warmup()
            proposal = warmup_state.proposal
            checkpoint.efficiency = warmup_state.efficiency
            checkpoint.warmup_state = None
            positions = warmup_state.select_starting_positions(chain_count, rng)
        else:
            proposal = create_proposal(self.settings.algorithm, self.settings.compute_initial_sds())
            with self._record_cost(self._pool):
                positions = create_positions(self._pool.density, target.priors, target.sample_prior(chain_count, rng))
                positions = self._pool.evaluate_positions(proposal, positions)
        checkpoint.proposal = proposal
        groups = group_chains(positions)
        checkpoint.chain_state = ChainState.from_positions(groups, proposal, target.variable_count)

    def _run_warmup(self) -> WarmupState:
        logger.info("Warming up, from the prior to the posterior")
        pool = ChainPool(self._executor, self._pool.density)
        state = self._checkpoint.warmup_state
        while state is None or not state.is_finished:
            with self._record_cost(pool):
                state = run_next_stage(state, self._target, pool, [self.settings.seed, WARMUP_STREAM])
            self._checkpoint.warmup_state = state
            self._save_or_stop_if_due()
        return state

    def _refit_proposal(self) -> None:
        """Repeat the end of the warm-up from the chains' draws, which include any region where chains were trapped.

        The draws so far must then be discarded. A job that stops meanwhile resumes before this call.
        """
        checkpoint = self._checkpoint
        assert checkpoint.chain_state is not None
        logger.info("The chains disagree after %d steps; fitting the proposal again", checkpoint.planned_steps)
        seed = [self.settings.seed, REFIT_STREAM, checkpoint.completed_blocks]
        rng = np.random.default_rng(seed)
        pool = ChainPool(self._executor, self._pool.density)
        with self._record_cost(pool):
            state = restart_warmup(self._select_draws(count_particles(pool), rng), self._target, pool, seed)
        while not state.is_finished:
            self._save_or_stop_if_due()
            with self._record_cost(pool):
                state = run_next_stage(state, self._target, pool, seed)
        groups = group_chains(state.select_starting_positions(self.settings.chain_count, rng))
        chain_state = ChainState.from_positions(groups, state.proposal, self._target.variable_count)
        checkpoint.chain_state = chain_state._replace(counters=checkpoint.chain_state.counters)
        checkpoint.proposal = state.proposal

    def _run_until_block(self, final_block: int) -> None:
        """Run the blocks before `final_block`, in batches that grow until each takes about BATCH_SECONDS."""
        checkpoint = self._checkpoint
        block_steps = self.settings.block_steps
        unthinned_block_values = self._count_block_evaluations() * len(self._recorded_rows)
        max_batch_size = max(1, settings.MAX_TRACE_VALUES * checkpoint.thinning // unthinned_block_values)
        batch_size = 1
        initial_steps = min(checkpoint.completed_blocks, final_block) * block_steps
        with create_progress_bar("Sampling", final_block * block_steps, "step", initial_steps) as progress_bar:
            while checkpoint.completed_blocks < final_block:
                batch_size = min(batch_size, max_batch_size, final_block - checkpoint.completed_blocks)
                start_time = perf_counter()
                self._run_batch(
                    range(checkpoint.completed_blocks, checkpoint.completed_blocks + batch_size), final_block
                )
                progress_bar.update(batch_size * block_steps)
                if perf_counter() - start_time < settings.BATCH_SECONDS:
                    batch_size *= settings.BATCH_GROWTH_FACTOR
                self._save_or_stop_if_due()

    def _run_batch(self, blocks: range, final_block: int) -> None:
        """Run `blocks` for all groups, and store the draws."""
        checkpoint = self._checkpoint
        assert checkpoint.chain_state is not None and checkpoint.proposal is not None
        runner = BlockRunner(
            proposal=checkpoint.proposal,
            recorded_rows=self._recorded_rows,
            seed=self.settings.seed,
            block_steps=self.settings.block_steps,
            burn_in_steps=self.settings.burn_in_steps,
            thinning=checkpoint.thinning,
        )
        group_count = len(checkpoint.chain_state.positions)
        with self._record_cost(self._pool):
            results = self._pool.run_tasks(
                partial(runner.run_blocks, blocks),
                [(group, checkpoint.chain_state.select_groups(group, group + 1)) for group in range(group_count)],
                checkpoint.proposal,
                chain_count=self.settings.chain_count,
                evaluation_count=len(blocks) * self._count_block_evaluations(),
                future_evaluation_count=(final_block - blocks.stop) * self._count_block_evaluations(),
            )
        chains = slice(self.settings.chain_count)  # the last group may be padded
        self._store.append_draws(np.concatenate([result.trace for result in results], axis=2)[:, :, chains])
        new_snapshots = np.concatenate([result.snapshots for result in results], axis=2).mT[:, chains]
        old_snapshots = checkpoint.snapshots.reshape(-1, *new_snapshots.shape[1:])
        checkpoint.snapshots = np.concatenate([old_snapshots, new_snapshots])[-settings.SNAPSHOT_COUNT :]
        checkpoint.chain_state = concatenate_states(result.state for result in results)
        checkpoint.completed_blocks = blocks.stop

    def _count_block_evaluations(self) -> int:
        evaluations_per_step = 2 if self._target.is_hierarchical else 1
        return self.settings.block_steps * self.settings.chain_count * evaluations_per_step

    def _get_draw_range(self) -> range:
        """Return the indices of the stored draws that belong to the result."""
        checkpoint = self._checkpoint
        start = 0 if self.settings.fixed_step_count else checkpoint.discarded_draws
        return range(start, (checkpoint.planned_steps - self.settings.burn_in_steps) // checkpoint.thinning)

    def _read_column(self, column: int) -> np.ndarray:
        draws = self._get_draw_range()
        return self._store.read_draws(column, draws.start, draws.stop)

    def _get_variables(self) -> LazyArrays:
        names = self._target.variable_names
        return LazyArrays(names, lambda name: self._read_column(_FIRST_VARIABLE_COLUMN + names.index(name)))

    def _read_sample_stat(self, name: str) -> np.ndarray:
        log_likelihood = self._read_column(_LOG_LIKELIHOOD_COLUMN)
        return log_likelihood + self._read_column(_LOG_PRIOR_COLUMN) if name == "lp" else log_likelihood

    def _build_result(self, summary: ConvergenceSummary, converged: bool) -> SamplingResult:
        checkpoint = self._checkpoint
        assert checkpoint.chain_state is not None
        counters = ungroup_chains(checkpoint.chain_state.counters)[: self.settings.chain_count]
        rates = counters.mean(axis=0) / checkpoint.completed_blocks / self.settings.block_steps
        snapshots = checkpoint.snapshots
        if checkpoint.completed_blocks < 2 * settings.SNAPSHOT_COUNT and self.settings.burn_in_steps > 0:
            snapshots = snapshots[len(snapshots) // 2 :]  # the earlier ones may lie within the burn-in
        return SamplingResult(
            variables=self._get_variables(),
            sample_stats=LazyArrays(["lp", "total_log_likelihood"], self._read_sample_stat),
            snapshots=snapshots.reshape(-1, self._target.variable_count),
            sampler_summary=SamplerSummary(
                algorithm=self.settings.algorithm,
                chains=self.settings.chain_count,
                steps=checkpoint.planned_steps,
                thin=checkpoint.thinning,
                burn_in=self.settings.burn_in_steps + self._get_draw_range().start * checkpoint.thinning,
                acceptance=rates[ACCEPTED_COUNT],
                failed=rates[FAILED_COUNT],
                evaluations=checkpoint.evaluation_count,
                seconds=checkpoint.seconds,
            ),
            summary=summary,
            converged=converged,
            proposal=checkpoint.proposal,
            truncated_mass=self._estimate_truncated_mass(snapshots) if rates[FAILED_COUNT] else 0.0,
        )

    def _estimate_truncated_mass(self, snapshots: np.ndarray) -> float:
        if not self._pool.is_direct:
            return 0.0
        rng = np.random.default_rng([self.settings.seed, TRUNCATION_STREAM])
        if self._target.is_hierarchical:  # only the snapshots have the experiments' values
            return estimate_truncated_mass(self._pool, snapshots.reshape(-1, self._target.variable_count), rng)
        return estimate_truncated_mass(self._pool, self._select_draws(settings.TRUNCATION_PROBE_COUNT, rng), rng)

    def _select_draws(self, draw_count: int, rng: np.random.Generator) -> np.ndarray:
        """Select `(draw_count, variables)` stored draws at random."""
        indices = rng.integers(self.settings.chain_count * len(self._get_draw_range()), size=draw_count)
        return np.column_stack([column.ravel()[indices] for column in self._get_variables().values()])

    @contextmanager
    def _record_cost(self, pool: ChainPool) -> Iterator[None]:
        """Add the evaluations and the time of the enclosed work, except for loading kernels, to the checkpoint."""
        start_time = perf_counter() - pool.kernel_loading_seconds
        initial_evaluation_count = pool.evaluation_count
        yield
        self._checkpoint.seconds += perf_counter() - pool.kernel_loading_seconds - start_time
        self._checkpoint.evaluation_count += pool.evaluation_count - initial_evaluation_count

    def _save_or_stop_if_due(self) -> None:
        """Save the checkpoint if enough work is unsaved. If a stop was requested, save it and raise."""
        try:
            raise_if_stopping()
        except BaseException:
            self._save_checkpoint()
            raise
        if self._checkpoint.seconds - self._saved_seconds > settings.CHECKPOINT_SECONDS:
            self._save_checkpoint()

    def _save_checkpoint(self) -> None:
        self._store.write_checkpoint(serialize_checkpoint(self._checkpoint), len(self._recorded_rows))
        self._saved_seconds = self._checkpoint.seconds
