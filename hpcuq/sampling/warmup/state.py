"""The state of a warm-up between two stages."""

from dataclasses import dataclass

import numpy as np

from hpcuq.probability.position import LOG_LIKELIHOOD
from hpcuq.sampling.proposals.protocol import Proposal
from hpcuq.sampling.warmup.settings import INITIAL_STEP_SIZE


@dataclass(frozen=True, kw_only=True)
class WarmupState:
    positions: np.ndarray  # (particles, rows)
    proposal: Proposal
    # The last recorded moves. SMC: (n, 1 + variables), the log importance ratio log(posterior / mixture) and then the
    # unconstrained variables. Annealing: (n, shared variables), unconstrained.
    visited_points: np.ndarray
    uses_affine_transform: np.ndarray  # per variable with a prior; see `constrain_values`
    stage: int = 0
    inverse_temperature: float = 0.0  # the power of the likelihood; in annealing, it counts further stages above 1
    local_step_size: float = INITIAL_STEP_SIZE
    efficiency: float = 0.0  # the estimated effective sample size per step
    is_finished: bool = False

    # Only SMC uses the rest.
    tempered_values: np.ndarray | None = None  # the particles' values at the last low inverse temperature
    is_drifting: bool = False  # whether the mean log density was still rising, as it does in a funnel
    is_mixture_final: bool = False  # whether refitting the whole mixture would gain little
    tail_fit_count: int = 0  # with a curved mixture, the number of its fits at the posterior

    def select_starting_positions(self, chain_count: int, rng: np.random.Generator) -> np.ndarray:
        """Select `(chain_count, rows)` particles of positive density, distinct ones if there are enough."""
        particles = self.positions[np.isfinite(self.positions[:, LOG_LIKELIHOOD])]
        return np.asarray(particles[np.resize(rng.permutation(len(particles)), chain_count)])
