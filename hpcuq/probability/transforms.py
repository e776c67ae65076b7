"""Bijections between the support of a prior and the real line, where the mixture proposals operate.

With z unconstrained and u the prior's coordinate (the value, or its logarithm):

    two bounds      u = lower + (upper - lower) logistic(a z + b z³)
    one bound       u = lower + scale exp(z), or upper - scale exp(z)
    Cauchy          u = location + 2 scale sinh(z)
    otherwise       u = location + scale z

A variable can be told to use the last, affine, transform whatever its prior. Proposals beyond its bounds are then
rejected.
"""

import math

import numpy as np

from hpcuq.runtime.jit_cache import inline_kernel
from hpcuq.runtime.simd import Lanes, broadcast, exp, load, log, store, where
from hpcuq.study.priors import CAUCHY, Prior

# a and b: logistic(a z + b z³) approximates the normal CDF, so a uniform prior becomes nearly standard normal.
_LINEAR_COEFFICIENT = 1.5976
_CUBIC_COEFFICIENT = 0.0706
_MIN_BOUND_DISTANCE = 1e-100  # keeps z finite for a value on a bound


@inline_kernel
def constrain_values(
    priors: np.ndarray, uses_affine_transform: np.ndarray, unconstrained: np.ndarray, values: np.ndarray
) -> Lanes:
    """Transform `unconstrained` into `values`, and return the log Jacobian up to a constant.

    Args:
        priors: From `pack_priors`.
        uses_affine_transform: One boolean per prior.
        unconstrained: `(variables, LANE_COUNT)`.
        values: `(variables, LANE_COUNT)`; one row per prior is overwritten.
    """
    log_jacobian = broadcast(0.0)
    for index in range(len(priors)):
        prior = priors[index]
        z = load(unconstrained, index)
        has_lower = prior.lower > -np.inf and not uses_affine_transform[index]
        has_upper = prior.upper < np.inf and not uses_affine_transform[index]
        if has_lower and has_upper:
            abs_logit = abs(z) * (_LINEAR_COEFFICIENT + _CUBIC_COEFFICIENT * z * z)
            odds = exp(-abs_logit)
            logistic = 1 / (1 + odds)
            bound_distance = (prior.upper - prior.lower) * odds * logistic
            coordinate = where(z < 0, prior.lower + bound_distance, prior.upper - bound_distance)
            logit_slope = _LINEAR_COEFFICIENT + 3 * _CUBIC_COEFFICIENT * z * z
            log_jacobian += log(logit_slope * logistic * logistic) - abs_logit
        elif has_lower or has_upper or (prior.family == CAUCHY and not uses_affine_transform[index]):
            exp_z = exp(z)
            if has_lower or has_upper:
                coordinate = prior.lower + prior.scale * exp_z if has_lower else prior.upper - prior.scale * exp_z
                log_jacobian += z
            else:
                coordinate = prior.location + prior.scale * (exp_z - 1 / exp_z)
                log_jacobian += log(exp_z + 1 / exp_z)
        else:
            coordinate = prior.location + prior.scale * z
        store(values, index, exp(coordinate) if prior.logarithmic else coordinate)
        if prior.logarithmic:
            log_jacobian += coordinate
    return log_jacobian


def compute_log_jacobian_constant(priors: list[Prior], uses_affine_transform: np.ndarray) -> float:
    """Return the constant that `constrain_values` omits."""
    constant = 0.0
    for prior, is_affine in zip(priors, uses_affine_transform):
        width = prior.upper - prior.lower
        constant += math.log(width if width < np.inf and not is_affine else prior.scale)
    return constant


def unconstrain_values(prior: Prior, values: np.ndarray, uses_affine_transform: bool) -> np.ndarray:
    """Invert `constrain_values` for the `(n,)` values of one variable."""
    coordinates = prior.to_coordinate(values)
    standard = (coordinates - prior.location) / prior.scale
    if uses_affine_transform:
        return standard
    log_lower_distance = np.log(np.maximum(coordinates - prior.lower, _MIN_BOUND_DISTANCE))
    log_upper_distance = np.log(np.maximum(prior.upper - coordinates, _MIN_BOUND_DISTANCE))
    if prior.lower > -np.inf and prior.upper < np.inf:
        # The real root of a z + b z³ = logit, in hyperbolic form.
        logit = log_lower_distance - log_upper_distance
        root_scale = math.sqrt(_LINEAR_COEFFICIENT / (3 * _CUBIC_COEFFICIENT))
        return 2 * root_scale * np.sinh(np.arcsinh(1.5 * logit / (_LINEAR_COEFFICIENT * root_scale)) / 3)
    if prior.lower > -np.inf or prior.upper < np.inf:
        return np.minimum(log_lower_distance, log_upper_distance) - math.log(prior.scale)
    return np.arcsinh(standard / 2) if prior.family == CAUCHY else standard
