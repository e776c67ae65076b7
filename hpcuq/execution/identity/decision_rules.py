"""Decide from repeated outputs whether a model has changed or keeps state. Nothing here runs a model."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from hpcuq.execution.identity import settings


class Decision(Enum):
    CONSISTENT = auto()  # equal outputs, scatter, or an isolated corrupt run
    UNDECIDED = auto()  # more repeats are required
    SHIFTED = auto()
    FIRST_CALL_DIFFERS = auto()
    DRIFTS = auto()


class Finding(NamedTuple):
    decision: Decision
    cell: int = 0  # the index of the cell that shows it most clearly


def are_equal(values: np.ndarray, reference: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Compare along the last axis, which holds the cells."""
    return np.asarray((np.abs(values - reference) <= tolerance).all(axis=-1))


def detect_shift(stored: np.ndarray, repeats: Sequence[np.ndarray], tolerance: np.ndarray, is_last: bool) -> Finding:
    """Test whether stored outputs come from the same distribution as their repeats.

    In each cell, an F test compares the mean square of (stored - mean of the repeats) / sqrt(1 + 1 / repeat count) with
    the pooled variance of the repeats. Both omit their largest term. The level has Bonferroni's correction.

    Args:
        stored: (points, cells) outputs of one experiment.
        repeats: Per point, the (repeats, cells) outputs of at least one repeat.
        tolerance: (cells,) differences that count as zero.
        is_last: Whether no more repeats will follow, so that the result must not be UNDECIDED.
    """
    from scipy.special import fdtrc

    repeat_counts = np.array([len(values) for values in repeats])
    shifts = stored - np.array([values.mean(axis=0) for values in repeats])
    shifts[np.abs(shifts) <= tolerance] = 0
    shifts[[are_equal(values, row, tolerance).any() for values, row in zip(repeats, stored)]] = 0
    has_scatter = np.array([np.ptp(values, axis=0) > tolerance for values in repeats])
    sums_of_squares = has_scatter * np.array([len(values) * values.var(axis=0) for values in repeats])

    trimmed_count = int(len(stored) >= settings.MIN_POINTS_TO_TRIM)
    kept_count = len(stored) - trimmed_count
    squares = np.sort(shifts**2 / (1 + 1 / repeat_counts[:, None]), axis=0)[:kept_count]
    mean_square = squares.mean(axis=0)
    degrees_of_freedom = int(np.sort(repeat_counts - 1)[:kept_count].sum())
    if not mean_square.any():
        return Finding(Decision.CONSISTENT)
    if not degrees_of_freedom:
        return Finding(Decision.CONSISTENT if is_last else Decision.UNDECIDED)
    variance = np.sort(sums_of_squares, axis=0)[:kept_count].sum(axis=0) / degrees_of_freedom
    ratio = np.divide(mean_square, variance, out=np.where(mean_square > 0, np.inf, 0), where=variance > 0)
    is_shifted = fdtrc(kept_count, degrees_of_freedom, ratio) * len(ratio) < settings.SIGNIFICANCE_LEVEL
    is_shifted &= np.median(squares, axis=0) >= settings.MIN_SHIFT_RATIO * variance  # unlike a heavy tail's outliers

    # A few repeats of discrete noise can be equal by chance, so a cell without variance needs further evidence.
    differs_everywhere = shifts.all(axis=0)
    if is_last:
        is_deterministic = has_scatter.any(axis=1).sum() <= trimmed_count
        is_shifted &= (variance > 0) | differs_everywhere | is_deterministic
    else:
        is_shifted &= (variance > 0) | (differs_everywhere & ~has_scatter.any())

    if is_shifted.any():
        sizes = np.sqrt(mean_square) / np.maximum(tolerance, np.finfo(float).eps)
        return Finding(Decision.SHIFTED, int(np.argmax(np.where(is_shifted, sizes, -1))))
    is_small = degrees_of_freedom >= settings.MIN_DEGREES_OF_FREEDOM and ratio.max() <= settings.MIN_SHIFT_RATIO
    return Finding(Decision.CONSISTENT if is_small or is_last else Decision.UNDECIDED)


def detect_state(calls: np.ndarray, tolerance: np.ndarray) -> Finding:
    """Test whether the (calls, cells) outputs at one point depend on the order of the calls.

    The first row is the first call of its process. The second may have followed other points, in any process.
    """
    first_call = calls[0]
    later_calls = calls[2:]
    if are_equal(calls[1:], first_call, tolerance).any():
        return Finding(Decision.CONSISTENT)
    steps = np.diff(np.vstack([first_call, later_calls]), axis=0)
    is_monotonic = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    distances = np.abs(calls[-1] - first_call)
    may_drift = is_monotonic & (distances > tolerance)
    is_constant = bool(are_equal(later_calls, calls[-1], tolerance).all())
    if len(calls) < settings.STATE_CALL_COUNT:
        return Finding(Decision.UNDECIDED if may_drift.any() or is_constant else Decision.CONSISTENT)
    drifts = may_drift & (np.count_nonzero(steps, axis=0) >= settings.MIN_DRIFT_STEP_COUNT)
    excess = distances - settings.FIRST_CALL_TOLERANCE_FACTOR * tolerance
    if is_constant and excess.max() > 0:
        return Finding(Decision.FIRST_CALL_DIFFERS, int(excess.argmax()))
    if drifts.any() and not is_constant:
        return Finding(Decision.DRIFTS, int(drifts.argmax()))
    return Finding(Decision.CONSISTENT)
