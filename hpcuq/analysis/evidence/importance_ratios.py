"""The ratio of prior · likelihood to the density q of the warm-up's mixture, at draws from either.

In a hierarchical model q covers only the shared variables. Given those, the experiments are independent, so each one's
offsets (see `sampling.reparameterization`) are integrated out by importance sampling of its own. The product of these
averages is an unbiased estimate of the ratio. Its log variance is the sum of the experiments', where joint draws would
need a number that grows exponentially. At a posterior draw, the chain's offsets are one of the draws of each average,
which keeps bridge sampling exact (Andrieu, Doucet and Holenstein 2010).
"""

from typing import NamedTuple

import numpy as np

from hpcuq.analysis import settings
from hpcuq.analysis.posterior_positions import WarmupProposal, get_mixture, restore_positions
from hpcuq.probability.density import allocate_workspace
from hpcuq.probability.position import (
    LOG_JACOBIAN,
    LOG_LIKELIHOOD,
    LOG_PRIOR,
    LOG_PROPOSAL,
    get_block_terms,
    get_unconstrained_slice,
)
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.probability.transforms import compute_log_jacobian_constant
from hpcuq.runtime.signals import raise_if_stopping
from hpcuq.runtime.simd import LANE_COUNT, allocate_lanes
from hpcuq.sampling.chain_pool import ChainPool
from hpcuq.sampling.chain_state import group_chains, ungroup_chains
from hpcuq.sampling.proposals.mixture import propose_candidate


class LogRatios(NamedTuple):
    values: np.ndarray  # (n,)
    offset_variances: np.ndarray  # (n,): what the finite number of offset draws adds to the variance of each


class RatioEvaluator:
    """Evaluates log(prior · likelihood / q). All random draws come from `rng`, on this rank."""

    def __init__(
        self, target: TargetDistribution, pool: ChainPool, proposal: WarmupProposal, rng: np.random.Generator
    ) -> None:
        self._target = target
        self._pool = pool
        self._proposal = proposal
        self._rng = rng
        mixture = get_mixture(proposal)
        self._mixture = mixture._replace(step_sizes=np.ones(1))  # independent draws
        unconstrained_rows = get_unconstrained_slice(target.variable_count)
        self._offset_rows = slice(unconstrained_rows.start + len(target.priors), unconstrained_rows.stop)
        shear = pool.density.shear
        is_affine = (shear if len(shear.directions) else mixture).uses_affine_transform
        self._log_constant = mixture.log_normalizer + compute_log_jacobian_constant(target.priors, is_affine)

    def evaluate_mixture_draws(self, draw_count: int, offset_draw_count: int) -> LogRatios:
        chunks = []
        for indices in self._split_into_chunks(draw_count):
            _, positions = self._run_mixture(np.zeros((len(indices), self._pool.density.position_row_count)))
            chunks.append(self._average_over_offsets(positions, offset_draw_count, keeps_offsets=False))
        return LogRatios(*map(np.concatenate, zip(*chunks)))

    def evaluate_posterior_draws(self, draws: np.ndarray, offset_draw_count: int) -> LogRatios:
        """`draws` are `(n, variable_count)` values."""
        chunks = []
        for indices in self._split_into_chunks(len(draws)):
            positions = restore_positions(self._target, self._pool.density, self._proposal, draws[indices])
            positions, _ = self._run_mixture(positions)
            chunks.append(self._average_over_offsets(positions, offset_draw_count, keeps_offsets=True))
        return LogRatios(*map(np.concatenate, zip(*chunks)))

    def _split_into_chunks(self, draw_count: int) -> list[np.ndarray]:
        group_count = 1 + settings.MAX_EVIDENCE_CHUNK_VALUES // (LANE_COUNT * self._pool.density.position_row_count)
        chunk_size = group_count * LANE_COUNT
        return np.split(np.arange(draw_count), range(chunk_size, draw_count, chunk_size))

    def _run_mixture(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `positions` and as many independent draws from q, each with its LOG_PROPOSAL."""
        density = self._pool.density
        workspace = allocate_workspace(density, self._mixture.scratch_row_count)
        adaptation_state = allocate_lanes(1)
        groups = group_chains(positions)
        candidates = np.empty_like(groups)
        for group, candidate in zip(groups, candidates):
            self._rng.standard_normal(out=workspace.normals[: len(density.priors)])
            self._rng.random(out=workspace.proposal_uniform)
            propose_candidate(self._mixture, density.priors, group, adaptation_state, workspace, 0)
            candidate[:] = workspace.candidate
        return ungroup_chains(groups)[: len(positions)], ungroup_chains(candidates)[: len(positions)]

    def _average_over_offsets(self, positions: np.ndarray, offset_draw_count: int, keeps_offsets: bool) -> LogRatios:
        """With `keeps_offsets`, the offsets in `positions` are the first of the draws."""
        block_count = len(self._target.block_cells)
        offset_shape = (len(positions), block_count, len(self._target.local_inputs))
        shared_terms = np.full(len(positions), -np.inf)
        log_sums = np.full((len(positions), block_count), -np.inf)
        log_squared_sums = log_sums.copy()
        for index in range(offset_draw_count):
            raise_if_stopping()
            if index > 0 or not keeps_offsets:
                positions[:, self._offset_rows] = _sample_offsets(offset_shape, self._rng).reshape(len(positions), -1)
            own_shared_terms, block_terms = self._evaluate_terms(positions)
            block_terms -= _compute_offset_log_densities(positions[:, self._offset_rows].reshape(offset_shape))
            shared_terms = np.maximum(shared_terms, own_shared_terms)  # they are equal wherever they are finite
            log_sums = np.logaddexp(log_sums, block_terms)
            log_squared_sums = np.logaddexp(log_squared_sums, 2 * block_terms)

        log_averages = log_sums - np.log(offset_draw_count)
        with np.errstate(invalid="ignore"):
            relative_variances = np.nan_to_num(np.exp(log_squared_sums - 2 * log_sums) - 1 / offset_draw_count)
        return LogRatios(
            values=shared_terms + log_averages.sum(axis=1) - positions[:, LOG_PROPOSAL] + self._log_constant,
            offset_variances=relative_variances.sum(axis=1),
        )

    def _evaluate_terms(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log density of the unconstrained variables, as `(n,)` shared terms and `(n, blocks)` others."""
        rows = self._pool.evaluate_positions(self._proposal, positions).T
        variable_count = self._target.variable_count
        is_supported = rows[LOG_PRIOR] > -np.inf
        with np.errstate(invalid="ignore"):
            block_priors = sum(get_block_terms(rows, variable_count, term) for term in (LOG_PRIOR, LOG_JACOBIAN))
            shared_terms = rows[LOG_PRIOR] + rows[LOG_JACOBIAN] - np.sum(block_priors, axis=0)
            block_terms = block_priors + get_block_terms(rows, variable_count, LOG_LIKELIHOOD)
        return (
            np.where(is_supported & np.isfinite(shared_terms), shared_terms, -np.inf),
            np.where(is_supported & np.isfinite(block_terms), block_terms, -np.inf).T,
        )


def _sample_offsets(shape: tuple[int, int, int], rng: np.random.Generator) -> np.ndarray:
    """Draw `(n, blocks, local inputs)` offsets: standard normal, or wider with a small probability for each block."""
    is_wide = rng.random((*shape[:2], 1)) < settings.WIDE_OFFSET_WEIGHT
    return rng.standard_normal(shape) * np.where(is_wide, settings.WIDE_OFFSET_SD, 1.0)


def _compute_offset_log_densities(offsets: np.ndarray) -> np.ndarray:
    """Return the `(n, blocks)` log densities of `_sample_offsets`; zero if there are no local inputs."""
    dimension = offsets.shape[2]
    half_squares = (offsets**2).sum(axis=2) / 2
    wide_sd = settings.WIDE_OFFSET_SD
    core_terms = np.log1p(-settings.WIDE_OFFSET_WEIGHT) - half_squares
    wide_terms = np.log(settings.WIDE_OFFSET_WEIGHT) - dimension * np.log(wide_sd) - half_squares / wide_sd**2
    return np.logaddexp(core_terms, wide_terms) - dimension * np.log(2 * np.pi) / 2
