"""A partially non-centred parameterization of the experiments' parameters in a hierarchical model.

Each experiment's parameters θ are written as a function of the shared variables and of *offsets* ε. If the experiment's
likelihood were exactly its Gaussian approximation, and θ had no bounds, ε would be standard normal and independent of
the shared variables. The offsets occupy the experiments' rows among the unconstrained variables of a position.

θ holds the parameters that have a spread, and then the errors of the conditions, whose population is standard normal.
"""

from typing import NamedTuple

import numpy as np

from hpcuq.probability.position import FIRST_VALUE, LOG_JACOBIAN, get_block_terms, get_unconstrained_rows
from hpcuq.runtime.jit_cache import inline_kernel, kernel
from hpcuq.runtime.simd import Lanes, broadcast, exp, load, log, maximum, minimum, store, where
from hpcuq.runtime.simd_linalg import factorize_cholesky, solve_lower_triangular

_LOGISTIC_SLOPE = 1.7  # a logistic distribution with this slope approximates the standard normal
_MAX_LOGISTIC_ARGUMENT = 100.0  # products of two odds then cannot overflow
_MAX_MEAN_EXCESS = 3  # sds by which a conditional mean may exceed a bound, so that the interval keeps some mass
_MAX_INITIAL_OFFSET = 6.0  # a value on a bound would otherwise get an infinite offset
_MIN_ODDS_GAP = 1e-30  # keeps the logarithm defined for a value on a bound


class ExperimentApproximations(NamedTuple):
    """For each experiment, log L(θ) ≈ -θᵀ H θ / 2 + θᵀ (h + C x), where x holds the shared parameters.

    θ and x are in their priors' coordinates.
    """

    spread_indices: np.ndarray  # the parameters in θ
    curvatures: np.ndarray  # H: (experiments, len(θ), len(θ))
    slopes: np.ndarray  # h and C: (experiments, len(θ), 1 + parameters)

    @property
    def scratch_row_count(self) -> int:
        local_count = self.slopes.shape[1]
        return self.slopes.shape[2] + local_count * (local_count + 2)


@kernel
def transform_offsets(
    approximations: ExperimentApproximations,
    priors: np.ndarray,
    position: np.ndarray,
    variable_count: int,
    scratch: np.ndarray,
    from_values: np.bool_,
) -> None:
    """Set each experiment's θ and log Jacobian in `position` from its ε. With `from_values`, first set ε from θ."""
    spread_indices = approximations.spread_indices
    spread_count = len(spread_indices)
    local_count = approximations.slopes.shape[1]
    shared_count = len(priors)
    column_count = approximations.slopes.shape[2]
    values = position[FIRST_VALUE:]
    offsets = get_unconstrained_rows(position, variable_count)
    log_jacobians = get_block_terms(position, variable_count, LOG_JACOBIAN)
    regressors = scratch  # 1, then x
    population_precisions = scratch[column_count:]
    solution = population_precisions[local_count:]
    factor = population_precisions[2 * local_count :]

    store(regressors, 0, 1.0)
    for j in range(column_count - 1):
        store(regressors, 1 + j, log(load(values, j)) if priors[j].logarithmic else load(values, j))
    for i in range(spread_count):
        population_sd = load(values, shared_count - spread_count + i)
        store(population_precisions, i, 1 / (population_sd * population_sd))
    for i in range(spread_count, local_count):
        store(population_precisions, i, 1.0)

    for experiment in range(len(approximations.slopes)):
        # The population times the approximate likelihood is a Gaussian with precision L Lᵀ and mean (L Lᵀ)⁻¹ b.
        for i in range(local_count):
            linear_term = broadcast(0.0)
            if i < spread_count:
                linear_term = load(population_precisions, i) * load(regressors, 1 + spread_indices[i])
            for j in range(column_count):
                linear_term += approximations.slopes[experiment, i, j] * load(regressors, j)
            store(solution, i, linear_term)
            for j in range(i + 1):
                prior_precision = where(j == i, load(population_precisions, i), 0.0)
                store(factor, i * local_count + j, approximations.curvatures[experiment, i, j] + prior_precision)
        factorize_cholesky(factor, local_count)
        solve_lower_triangular(factor, local_count, solution)

        # Back substitution gives each coordinate's distribution given the later ones; `solution` becomes θ.
        log_jacobian = broadcast(0.0)
        for i in range(local_count - 1, -1, -1):
            row = shared_count + experiment * local_count + i
            sd = 1 / load(factor, i * local_count + i)
            mean = load(solution, i)
            for j in range(i + 1, local_count):
                mean -= load(factor, j * local_count + i) * load(solution, j)
            if i >= spread_count:  # an error has no bounds
                if from_values:
                    store(offsets, row, load(values, row) / sd - mean)
                store(solution, i, sd * (mean + load(offsets, row)))
                store(values, row, load(solution, i))
                log_jacobian += log(sd)
                continue
            prior = priors[spread_indices[i]]
            mean = maximum(mean * sd, prior.lower - _MAX_MEAN_EXCESS * sd)
            mean = minimum(mean, prior.upper + _MAX_MEAN_EXCESS * sd)
            lower = (prior.lower - mean) / sd
            upper = (prior.upper - mean) / sd
            if from_values:
                coordinate = log(load(values, row)) if prior.logarithmic else load(values, row)
                store(offsets, row, _map_from_interval((coordinate - mean) / sd, lower, upper))
            standard, derivative = _map_to_interval(load(offsets, row), lower, upper)
            coordinate = mean + sd * standard
            store(solution, i, coordinate)
            store(values, row, exp(coordinate) if prior.logarithmic else coordinate)
            log_jacobian += log(derivative * sd) + prior.logarithmic * coordinate
        store(log_jacobians, experiment, log_jacobian)


@inline_kernel
def _compute_odds(standard: Lanes) -> Lanes:
    return exp(_LOGISTIC_SLOPE * minimum(maximum(standard, -_MAX_LOGISTIC_ARGUMENT), _MAX_LOGISTIC_ARGUMENT))


@inline_kernel
def _map_to_interval(offset: Lanes, lower: Lanes, upper: Lanes) -> tuple[Lanes, Lanes]:
    """Map a logistic quantile to that of the logistic truncated to (`lower`, `upper`); also return the derivative.

    Far from both bounds, the map is the identity.
    """
    odds = _compute_odds(offset)
    a = _compute_odds(lower)
    b = 1 / _compute_odds(upper)
    numerator = a * (1 + b) + odds * (1 + a)
    denominator = 1 + b + odds * b * (1 + a)
    derivative = odds * (1 + a) / numerator * (1 + b) * (1 - a * b) / denominator
    derivative = where(abs(offset) < _MAX_LOGISTIC_ARGUMENT, derivative, 0.0)
    return log(numerator / denominator) * (1 / _LOGISTIC_SLOPE), derivative


@inline_kernel
def _map_from_interval(standard: Lanes, lower: Lanes, upper: Lanes) -> Lanes:
    """Invert `_map_to_interval`."""
    odds = _compute_odds(standard)
    a = _compute_odds(lower)
    b = 1 / _compute_odds(upper)
    numerator = maximum(odds - a, _MIN_ODDS_GAP) * (1 + b)
    denominator = maximum(1 - odds * b, _MIN_ODDS_GAP) * (1 + a)
    offset = log(numerator / denominator) * (1 / _LOGISTIC_SLOPE)
    return minimum(maximum(offset, -_MAX_INITIAL_OFFSET), _MAX_INITIAL_OFFSET)
