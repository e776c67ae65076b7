"""Importance weights, the adaptive temperature schedule and resampling, for sequential Monte Carlo."""

import numpy as np

from hpcuq.sampling.warmup import settings


def compute_tempering_weights(log_likelihoods: np.ndarray, increment: float) -> np.ndarray:
    """Compute the unnormalized weights likelihood^`increment` of a rise in the inverse temperature."""
    return np.exp(increment * (log_likelihoods - log_likelihoods.max()))


def choose_inverse_temperature(log_likelihoods: np.ndarray, current: float) -> float:
    """Find, by bisection, the largest inverse temperature up to 1 that keeps MIN_ESS_FRACTION of the particles."""
    finite = log_likelihoods[np.isfinite(log_likelihoods)]

    def has_enough_ess(increment: float) -> bool:
        weights = compute_tempering_weights(finite, increment)
        return bool(weights.sum() ** 2 > settings.MIN_ESS_FRACTION * len(finite) * (weights @ weights))

    if has_enough_ess(1 - current):
        return 1.0
    log_lower = np.log(max(current, settings.MIN_INVERSE_TEMPERATURE) * settings.MIN_RELATIVE_INCREMENT)
    log_upper = np.log(1 - current)
    while log_upper - log_lower > settings.LOG_INCREMENT_TOLERANCE:
        log_middle = (log_lower + log_upper) / 2
        if has_enough_ess(np.exp(log_middle)):
            log_lower = log_middle
        else:
            log_upper = log_middle
    return min(current + float(np.exp(log_lower)), 1.0)


def resample_systematically(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return as many particle indices as there are weights, in random order."""
    particle_count = len(weights)
    cumulative = np.cumsum(weights)
    return np.searchsorted(
        cumulative, (rng.permutation(particle_count) + rng.random()) / particle_count * cumulative[-1]
    )
