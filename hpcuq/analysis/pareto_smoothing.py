"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024).

The tests compare it with arviz-stats, whose import would add a second to every calibration.
"""

from math import ceil, sqrt

import numpy as np
from scipy.special import boxcox, softmax

MIN_TAIL_SIZE = 5  # with fewer weights, the tail cannot be fitted
SHAPE_PRIOR_COUNT = 10  # the paper shrinks the shape towards 0.5 by this many observations


def smooth_log_weights(log_weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Replace the largest of the `(draws,)` weights by the quantiles of a generalized Pareto fit to them.

    Returns:
        The unnormalized log weights, and the fit's shape k. Above about 0.7, importance sampling is unreliable.
    """
    log_weights = log_weights - log_weights.max()
    tail_size = ceil(min(len(log_weights) / 5, 3 * sqrt(len(log_weights))))
    if tail_size < MIN_TAIL_SIZE or not np.isfinite(log_weights).all():
        return log_weights, np.inf
    order = np.argsort(log_weights)
    tail_indices = order[-tail_size:]
    threshold = np.exp(log_weights[order[-tail_size - 1]])
    excesses = np.exp(log_weights[tail_indices]) - threshold
    first_quartile = excesses[int(tail_size / 4 + 0.5) - 1]
    if first_quartile < np.finfo(float).eps:  # the tail's weights are equal, or all but a few of them vanish
        return log_weights, 0.0 if threshold > 0.5 else np.inf
    shape, scale = _fit_generalized_pareto(excesses, first_quartile)
    survival_probabilities = 1 - (np.arange(tail_size) + 0.5) / tail_size
    quantiles = scale * boxcox(1 / survival_probabilities, shape)
    log_weights[tail_indices] = np.minimum(np.log(threshold + quantiles), 0.0)
    return log_weights, shape


def _fit_generalized_pareto(excesses: np.ndarray, first_quartile: float) -> tuple[float, float]:
    """Estimate the shape and the scale from sorted values, by the quadrature of Zhang and Stephens (2009)."""
    count = len(excesses)
    node_count = 30 + int(sqrt(count))
    rates = 1 / excesses[-1] + (1 - np.sqrt(node_count / (np.arange(node_count) + 0.5))) / (3 * first_quartile)
    shapes = np.log1p(-rates[:, None] * excesses).mean(axis=1)
    rate = softmax(count * (np.log(-rates / shapes) - shapes - 1)) @ rates
    shape = np.log1p(-rate * excesses).mean()
    return float((count * shape + SHAPE_PRIOR_COUNT / 2) / (count + SHAPE_PRIOR_COUNT)), float(-shape / rate)
