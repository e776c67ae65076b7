"""The layout of a *position*: the variables of a chain, and the log densities that were computed at them.

For a group of chains, a position is a `(rows, LANE_COUNT)` array. With d variables and b output blocks, its rows are:

    LOG_PRIOR, LOG_LIKELIHOOD, LOG_JACOBIAN    the terms of the log density, summed over the blocks
    LOG_PROPOSAL                               the log density of a mixture proposal
    d rows from FIRST_VALUE                    the values of the variables
    d rows                                     the same variables, unconstrained
    3 b rows                                   each of the three terms, block by block

Outside kernels, n positions are an `(n, rows)` array. The layout is part of the checkpoint's file format.
"""

import numpy as np

from hpcuq.runtime.jit_cache import inline_kernel, inline_view
from hpcuq.runtime.simd import Lanes, broadcast, load, where

LOG_PRIOR = 0
LOG_LIKELIHOOD = 1
LOG_JACOBIAN = 2
LOG_PROPOSAL = 3
FIRST_VALUE = 4

_TERM_COUNT = 3


def count_position_rows(variable_count: int, block_count: int) -> int:
    return FIRST_VALUE + 2 * variable_count + _TERM_COUNT * block_count


def get_value_slice(variable_count: int) -> slice:
    return slice(FIRST_VALUE, FIRST_VALUE + variable_count)


def get_unconstrained_slice(variable_count: int) -> slice:
    return slice(FIRST_VALUE + variable_count, FIRST_VALUE + 2 * variable_count)


@inline_view
def get_unconstrained_rows(position: np.ndarray, variable_count: int) -> np.ndarray:
    """Return a view that starts at the unconstrained variables."""
    return position[FIRST_VALUE + variable_count :]


@inline_view
def get_block_terms(position: np.ndarray, variable_count: int, term: int) -> np.ndarray:
    """Return a view with one row per block of `term`, which is LOG_PRIOR, LOG_LIKELIHOOD or LOG_JACOBIAN."""
    block_count = (len(position) - FIRST_VALUE - 2 * variable_count) // _TERM_COUNT
    return position[FIRST_VALUE + 2 * variable_count + term * block_count :][:block_count]


@inline_kernel
def sum_log_densities(rows: np.ndarray) -> Lanes:
    """Sum the rows. A sum of NaN or +inf becomes -inf, a density of zero."""
    total = broadcast(0.0)
    for row in range(len(rows)):
        total += load(rows, row)
    return where(total < np.inf, total, -np.inf)
