"""Checks of a posterior against its prior, and of the residuals against the error model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from hpcuq.analysis import settings
from hpcuq.study.data import Data
from hpcuq.study.priors import Prior

UNIFORM_SD = 12**-0.5  # of the uniform distribution on [0, 1]


@dataclass(frozen=True)
class ResidualCorrelation:
    """The correlation between the residuals of adjacent cells."""

    value: float
    # Sorted by a column; the same, but mostly tied in it; consecutive rows; adjacent outputs of a row.
    direction: Literal["column", "group", "rows", "outputs"]
    column_name: str = ""  # if the direction is "column" or "group"


def is_close_to_prior(prior: Prior, draws: np.ndarray, prior_draws: np.ndarray | None = None) -> bool:
    """Return whether the prior's CDF at the `(draws,)` has about the mean and sd of a uniform variable."""
    if prior_draws is None:
        probabilities = prior.cdf(draws)
    else:
        probabilities = np.searchsorted(np.sort(prior_draws, axis=None), draws) / prior_draws.size
    is_as_wide = probabilities.std() > settings.UNINFORMED_MIN_SD_RATIO * UNIFORM_SD
    is_centred = abs(probabilities.mean() - 0.5) < settings.UNINFORMED_MAX_MEAN_SHIFT
    return bool(is_as_wide and is_centred)


def find_active_bounds(prior: Prior, draws: np.ndarray) -> dict[str, float]:
    """Return the prior's bounds at which the `(draws,)` accumulate, by side: "lower" or "upper"."""
    coordinates = prior.to_coordinate(draws)
    margin = settings.BOUND_MARGIN * coordinates.std()
    active_bounds = {}
    for side, bound_coordinate, bound in zip(("lower", "upper"), (prior.lower, prior.upper), prior.bounds):
        if (np.abs(coordinates - bound_coordinate) < margin).mean() > settings.MIN_FRACTION_AT_BOUND:
            active_bounds[side] = bound
    return active_bounds


def find_residual_correlation(data: Data, residuals: np.ndarray) -> ResidualCorrelation | None:
    """Return the largest significant lag-one correlation of the residuals, over several orderings of the cells.

    Args:
        data: The table, whose numeric columns define the orderings.
        residuals: `(rows, outputs)` residuals of the mean prediction in noise sd; NaN where a cell is not fitted.
    """
    candidates = [
        ResidualCorrelation(_compute_significant_correlation(residuals[:, 1:], residuals[:, :-1]), "outputs"),
        ResidualCorrelation(_compute_significant_correlation(residuals[1:], residuals[:-1]), "rows"),
    ]
    for name, column in data.columns.items():
        if column.dtype.kind in "iuf" and np.ptp(column) > 0:
            order = np.lexsort([column, data.row_experiment_indices] if name == data.time else [column])
            value = _compute_significant_correlation(residuals[order[1:]], residuals[order[:-1]])
            is_mostly_tied = np.median(np.abs(np.diff(column[order]))) == 0
            candidates.append(ResidualCorrelation(value, "group" if is_mostly_tied else "column", name))
    # Equal correlations are ranked "rows", "outputs", "group", "column", and then by the last column name.
    strongest = max(candidates, key=lambda candidate: (candidate.value, candidate.direction, candidate.column_name))
    return strongest if strongest.value > 0 else None


def _compute_significant_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return the uncentred correlation of the finite pairs, or 0 unless it is significantly positive."""
    is_finite = np.isfinite(first + second)
    first = first[is_finite]
    second = second[is_finite]
    # The tiny terms avoid a division by zero when there is no pair.
    correlation = first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-300)
    critical_value = settings.RESIDUAL_CORRELATION_Z_SCORE / np.sqrt(is_finite.sum() + 1e-9)
    return float(correlation) if correlation > max(settings.MIN_RESIDUAL_CORRELATION, critical_value) else 0.0


def find_inactive_parameters(names: list[str], points: np.ndarray, outputs: np.ndarray) -> list[str]:
    """Return the parameters that were varied with all others equal, and never changed an output.

    `points` is `(points, parameters)` and `outputs` is `(points, cells)`, with NaN for failed runs.
    """
    has_output = np.isfinite(outputs).any(axis=1)
    points = points[has_output]
    outputs = outputs[has_output]
    inactive_names = []
    for axis, name in enumerate(names):
        # The column of zeros keeps the array nonempty when there is only one parameter.
        other_coordinates = np.column_stack([np.zeros(len(points)), np.delete(points, axis, axis=1)])
        _, first_indices, group_indices = np.unique(other_coordinates, axis=0, return_index=True, return_inverse=True)
        was_varied = len(first_indices) < len(points)
        if was_varied and not (np.abs(outputs - outputs[first_indices[group_indices.ravel()]]) > 0).any():
            inactive_names.append(name)
    return inactive_names
