"""Estimate how much posterior mass lies where a directly called model fails.

The chains reject such points, so their draws say nothing about that mass. Nor does the rate of failed proposals, which
depends on the proposal's width. Instead each draw x gets a probe x' = m + ρ (x - m) + √(1 - ρ²) e, where m is the mean
and e has the posterior's covariance. That move preserves a normal posterior, so the fraction of probes that fail is a
lower estimate of the missing mass.
"""

import numpy as np

from hpcuq.probability.position import LOG_LIKELIHOOD, LOG_PRIOR
from hpcuq.sampling import settings
from hpcuq.sampling.chain_pool import ChainPool
from hpcuq.sampling.chain_state import create_positions
from hpcuq.sampling.proposals.registry import create_proposal


def estimate_truncated_mass(pool: ChainPool, draws: np.ndarray, rng: np.random.Generator) -> float:
    """Return the fraction of probes around `(n, all variables)` posterior `draws` that enter a region of failures."""
    origins, first, second = draws[rng.integers(len(draws), size=(3, settings.TRUNCATION_PROBE_COUNT))]
    mean = draws.mean(axis=0)
    correlation = settings.TRUNCATION_PROBE_CORRELATION
    probes = mean + correlation * (origins - mean) + np.sqrt((1 - correlation**2) / 2) * (first - second)
    min_log_density = _evaluate_values(pool, origins)[0].min()

    # An isolated failure removes no region, so points just beyond the probe must fail too.
    steps = probes - origins
    for length in settings.TRUNCATION_PROBE_LENGTHS:
        _, has_failed = _evaluate_values(pool, origins + length * steps)
        origins = origins[has_failed]
        steps = steps[has_failed]
        if not len(origins):
            return 0.0

    # A probe can jump over a gap between modes, or off a curved ridge. So bisect for the boundary of the failures,
    # and count the probe only if the density there is like that of the draws.
    log_densities, _ = _evaluate_values(pool, origins)
    for _ in range(settings.TRUNCATION_BISECTION_COUNT):
        steps /= 2
        midpoint_log_densities, _ = _evaluate_values(pool, origins + steps)
        has_succeeded = midpoint_log_densities > -np.inf
        origins[has_succeeded] += steps[has_succeeded]
        log_densities[has_succeeded] = midpoint_log_densities[has_succeeded]
    return float((log_densities >= min_log_density).sum() / settings.TRUNCATION_PROBE_COUNT)


def _evaluate_values(pool: ChainPool, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log posterior density, and whether the model failed within the prior's support."""
    proposal = create_proposal("metropolis", np.ones(values.shape[1]))  # it evaluates the values without a transform
    positions = pool.evaluate_positions(proposal, create_positions(pool.density, [], values))
    is_in_support = positions[:, LOG_PRIOR] > -np.inf
    log_densities = np.where(is_in_support, positions[:, LOG_PRIOR] + positions[:, LOG_LIKELIHOOD], -np.inf)
    return log_densities, is_in_support & (log_densities == -np.inf)
