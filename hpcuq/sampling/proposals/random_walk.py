"""The paper's algorithms 0 to 3: a Gaussian random walk whose covariance each chain adapts independently.

    x' ~ N(x, λ Σ)
    μ ← μ + γ (w x' + (1 - w) x - μ)
    Σ ← Σ + γ (w (x' - μ)(x' - μ)ᵀ + (1 - w) (x - μ)(x - μ)ᵀ - Σ)
    log λ ← log λ + γ (α - 0.234)

In `am` (adaptive Metropolis), w is 1 if the candidate x' is accepted and 0 otherwise. In `rb-am` (Rao-Blackwellized)
and `scaled-am`, w is the acceptance probability α. Only `scaled-am` adapts λ, and `metropolis` adapts nothing.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from hpcuq.probability.density import Workspace
from hpcuq.probability.position import FIRST_VALUE, LOG_JACOBIAN
from hpcuq.runtime.jit_cache import kernel
from hpcuq.runtime.simd import broadcast, exp, load, store
from hpcuq.runtime.simd_linalg import factorize_cholesky
from hpcuq.sampling.proposals.protocol import ProposalDefinition, Tree

# These values are stored in checkpoints.
METROPOLIS = 0
ADAPTIVE = 1
RAO_BLACKWELLIZED = 2
SCALED = 3

# For a Gaussian target in d dimensions, λ = 2.38² / d is optimal, and its acceptance rate tends to 0.234.
OPTIMAL_SCALE = 2.38
OPTIMAL_ACCEPTANCE = 0.234

# The gain at step i is γ = (1.5 + 5 / (1 + i / 2000)) / (i + 80 d). The initial excess discounts the starting point
# quickly, and the offset keeps the first updates from making Σ singular.
_ASYMPTOTIC_GAIN = 1.5
_INITIAL_EXCESS_GAIN = 5
_EXCESS_GAIN_STEPS = 2000
_GAIN_OFFSET_PER_VARIABLE = 80

# Rows of the adaptation state: log λ, then the d rows of μ, then the d² rows of Σ.
_LOG_SCALE = 0
_FIRST_MEAN = 1


class AdaptiveRandomWalk(NamedTuple):
    """Implements `Proposal`."""

    algorithm: int
    initial_sds: np.ndarray  # per variable

    @property
    def scratch_row_count(self) -> int:
        return len(self.initial_sds) ** 2

    @property
    def extra_uniform_count(self) -> int:
        return 0

    def create_adaptation_state(self, values: np.ndarray) -> np.ndarray:
        variable_count, lane_count = values.shape
        scale = OPTIMAL_SCALE**2 / variable_count
        covariance = np.diag(self.initial_sds**2 / scale)
        return np.vstack([np.full(lane_count, np.log(scale)), values, np.tile(covariance.reshape(-1, 1), lane_count)])

    def with_zero_step(self) -> AdaptiveRandomWalk:
        return self


@kernel
def propose_candidate(
    proposal: AdaptiveRandomWalk,
    priors: np.ndarray,
    current: np.ndarray,
    adaptation_state: np.ndarray,
    workspace: Workspace,
    step: int,
) -> None:
    size = len(proposal.initial_sds)
    factor = workspace.proposal_scratch
    for i in range(size):
        for entry in range(i * size, i * size + i + 1):
            store(factor, entry, load(adaptation_state, _FIRST_MEAN + size + entry))
    factorize_cholesky(factor, size)
    root_scale = exp(0.5 * load(adaptation_state, _LOG_SCALE))
    for i in range(size):
        increment = broadcast(0.0)
        for j in range(i + 1):
            increment += load(factor, i * size + j) * load(workspace.normals, j)
        store(workspace.candidate, FIRST_VALUE + i, load(current, FIRST_VALUE + i) + root_scale * increment)
    store(workspace.candidate, LOG_JACOBIAN, 0.0)
    store(workspace.log_hastings_ratio, 0, 0.0)


@kernel
def adapt_covariance(
    proposal: AdaptiveRandomWalk,
    current: np.ndarray,
    adaptation_state: np.ndarray,
    workspace: Workspace,
    uniforms: np.ndarray,
    step: int,
) -> None:
    if proposal.algorithm == METROPOLIS:
        return
    size = len(proposal.initial_sds)
    acceptance = load(workspace.acceptance_probability, 0)
    gain_factor = _ASYMPTOTIC_GAIN + _INITIAL_EXCESS_GAIN / (1 + step / _EXCESS_GAIN_STEPS)
    gain = gain_factor / (step + _GAIN_OFFSET_PER_VARIABLE * size)
    weight = load(uniforms, 0) < acceptance if proposal.algorithm == ADAPTIVE else acceptance
    if proposal.algorithm == SCALED:
        log_scale = load(adaptation_state, _LOG_SCALE)
        store(adaptation_state, _LOG_SCALE, log_scale + gain * (acceptance - OPTIMAL_ACCEPTANCE))
    for i in range(size - 1, -1, -1):  # descending, so that Σ is updated with the old μ
        mean_i = load(adaptation_state, _FIRST_MEAN + i)
        candidate_term = weight * (load(workspace.candidate, FIRST_VALUE + i) - mean_i)
        current_term = (1 - weight) * (load(current, FIRST_VALUE + i) - mean_i)
        for j in range(i + 1):
            row = _FIRST_MEAN + size + i * size + j
            mean_j = load(adaptation_state, _FIRST_MEAN + j)
            candidate_product = candidate_term * (load(workspace.candidate, FIRST_VALUE + j) - mean_j)
            outer_product = candidate_product + current_term * (load(current, FIRST_VALUE + j) - mean_j)
            covariance = load(adaptation_state, row)
            store(adaptation_state, row, covariance + gain * (outer_product - covariance))
        store(adaptation_state, _FIRST_MEAN + i, mean_i + gain * (candidate_term + current_term))


def serialize_random_walk(proposal: AdaptiveRandomWalk) -> Tree:
    """The keys are part of the file format."""
    return {"algorithm": proposal.algorithm, "sds": proposal.initial_sds}


def deserialize_random_walk(tree: Tree) -> AdaptiveRandomWalk:
    return AdaptiveRandomWalk(algorithm=tree["algorithm"], initial_sds=tree["sds"])


DEFINITION = ProposalDefinition(
    proposal_type=AdaptiveRandomWalk,
    propose=propose_candidate,
    adapt=adapt_covariance,
    type_tag="Walk",
    serialize=serialize_random_walk,
    deserialize=deserialize_random_walk,
    algorithms={
        "metropolis": partial(AdaptiveRandomWalk, METROPOLIS),
        "am": partial(AdaptiveRandomWalk, ADAPTIVE),
        "rb-am": partial(AdaptiveRandomWalk, RAO_BLACKWELLIZED),
        "scaled-am": partial(AdaptiveRandomWalk, SCALED),
    },
)
