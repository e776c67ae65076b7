"""Compiled log densities of the priors, and of the population distribution of a hierarchical model."""

import math

import numpy as np

from hpcuq.runtime.jit_cache import inline_kernel
from hpcuq.runtime.simd import LANE_COUNT, Lanes, broadcast, load, log, store, where
from hpcuq.study.priors import FLAT, GAMMA, NORMAL, Prior

# The attributes of `Prior` that kernels read.
PRIOR_DTYPE = np.dtype(
    [
        ("family", "i8"),
        ("logarithmic", "i8"),
        ("location", "f8"),
        ("scale", "f8"),
        ("shape", "f8"),
        ("lower", "f8"),
        ("upper", "f8"),
        ("log_normalizer", "f8"),
    ]
)


def pack_priors(priors: list[Prior]) -> np.ndarray:
    """Convert priors to the structured array of `PRIOR_DTYPE` that kernels take."""
    field_names = PRIOR_DTYPE.names or ()
    return np.array([tuple(getattr(prior, name) for name in field_names) for prior in priors], PRIOR_DTYPE)


@inline_kernel
def compute_log_prior(priors: np.ndarray, values: np.ndarray) -> Lanes:
    """Sum the normalized log densities of independent priors; the result is -inf outside their support.

    Args:
        priors: From `pack_priors`.
        values: `(variables, LANE_COUNT)`, with one row for each prior first.
    """
    log_density = broadcast(0.0)
    for index in range(len(priors)):
        prior = priors[index]
        coordinate = load(values, index)
        if prior.logarithmic:
            coordinate = log(coordinate)
            log_density -= coordinate
        standard = (coordinate - prior.location) * (1 / prior.scale)
        if prior.family == NORMAL:
            log_density -= 0.5 * standard * standard
        elif prior.family != FLAT:  # gamma and Cauchy share one inlined `log`
            logarithm = log(standard if prior.family == GAMMA else 1 + standard * standard)
            log_density += (prior.shape - 1) * logarithm - standard if prior.family == GAMMA else -logarithm
        is_in_support = (coordinate >= prior.lower) * (coordinate <= prior.upper) * (log_density < np.inf)
        log_density = where(is_in_support, log_density + prior.log_normalizer, -np.inf)
    return log_density


@inline_kernel
def compute_population_log_densities(
    priors: np.ndarray, spread_indices: np.ndarray, values: np.ndarray, log_densities: np.ndarray
) -> None:
    """Compute the log density of each experiment's parameters, given the population's means and sds.

    An experiment's value of a parameter X is N(X, X_spread²) in the prior's coordinate, truncated to X's bounds. These
    values are followed by the errors of its conditions, which are standard normal.

    Args:
        priors: From `pack_priors`. The last `len(spread_indices)` are those of the population sds.
        spread_indices: The parameters that differ between experiments.
        values: `(variables, LANE_COUNT)`: the variables with a prior, then the values of each experiment, and no other.
        log_densities: `(experiments, LANE_COUNT)`, overwritten with the result.
    """
    spread_count = len(spread_indices)
    local_count = (len(values) - len(priors)) // len(log_densities)
    for experiment in range(len(log_densities)):
        log_density = broadcast(-0.5 * math.log(2 * math.pi) * (local_count - spread_count))
        for index in range(spread_count, local_count):
            error = load(values, len(priors) + experiment * local_count + index)
            log_density -= 0.5 * error * error
        store(log_densities, experiment, log_density)
    for spread in range(spread_count):
        mean_row = spread_indices[spread]
        sd_row = len(priors) - spread_count + spread
        prior = priors[mean_row]
        mean = load(values, mean_row)
        sd = load(values, sd_row)
        mean = log(mean) if prior.logarithmic else mean

        for lane in range(LANE_COUNT):  # scalar code, since there is no SIMD erf
            lane_mean = math.log(values[mean_row, lane]) if prior.logarithmic else values[mean_row, lane]
            width = math.sqrt(2) * values[sd_row, lane]
            mass = (math.erf((prior.upper - lane_mean) / width) - math.erf((prior.lower - lane_mean) / width)) / 2
            log_normalizer = math.log(math.sqrt(math.pi) * width * mass)
            for experiment in range(len(log_densities)):
                log_densities[experiment, lane] -= log_normalizer

        half_precision = 0.5 / (sd * sd)
        for experiment in range(len(log_densities)):
            coordinate = load(values, len(priors) + experiment * local_count + spread)
            log_density = load(log_densities, experiment)
            if prior.logarithmic:
                coordinate = log(coordinate)
                log_density -= coordinate
            log_density -= half_precision * (coordinate - mean) * (coordinate - mean)
            is_in_support = (coordinate >= prior.lower) * (coordinate <= prior.upper) * (log_density < np.inf)
            store(log_densities, experiment, where(is_in_support, log_density, -np.inf))
