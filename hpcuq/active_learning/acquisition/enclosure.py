"""Surround the posterior with runs that the fit predicts well, so that no step nearby can go unnoticed.

A step at D posterior sd can hide a mode only if it changes the residuals by about D. If the step is a plane, or curves
gently, some run beyond D in its direction lies on its far side, and is then mispredicted by that much. So for each of
a few distances D, every direction needs a run beyond D that is predicted to within a fraction of D. The run must not
be far beyond D, because a smooth fit absorbs a step as curvature over a long gap. Such a fit is confident between its
runs, so its variance would never ask for these points.
"""

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.fitting import BlockFit
from hpcuq.active_learning.posterior_view import PosteriorView
from hpcuq.records.design import PointRole


def select_enclosure_points(
    fit: BlockFit, view: PosteriorView, max_count: int, pending_points: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Cover the directions that lack such a run. Returns no points if the posterior is enclosed."""
    mean = view.draws.mean(axis=0)
    covariance = np.atleast_2d(np.cov(view.draws.T))
    whitening = np.linalg.inv(np.linalg.cholesky(covariance + np.diag(1e-12 * np.diag(covariance) + 1e-30)))
    directions = rng.standard_normal((settings.ENCLOSURE_DIRECTION_COUNT, len(mean)))
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True) @ whitening

    def project(points: np.ndarray) -> np.ndarray:
        return (points - mean) @ directions.T

    def find_covered_directions(points: np.ndarray, reaches: np.ndarray, distance: float) -> np.ndarray:
        """`(points, directions)`. A point far off to the side may miss a step whose surface is curved."""
        limit = settings.ENCLOSURE_MAX_OVERSHOOT * distance
        is_near = (((points - mean) @ whitening.T) ** 2).mean(axis=1) < limit**2
        projections = project(points)
        return (projections > reaches) & (projections < limit) & is_near[:, None]

    run_errors = np.zeros(len(fit.task.runs.points))  # a failed run hides no mode
    run_errors[fit.training.rows] = np.maximum(
        np.linalg.norm(fit.left_out_errors, axis=1), np.sqrt(fit.left_out_variances)
    )
    run_points = fit.task.basis.to_standard(fit.task.runs.points)
    run_errors[fit.state.is_outlier.any(axis=1) | (fit.task.runs.roles == PointRole.STENCIL)] = np.inf
    candidates = view.all_stages[: settings.ENCLOSURE_CANDIDATE_COUNT]
    noise_variance = fit.process.hyperparameters.nugget
    excess = np.maximum(fit.predict_chi_squares(candidates) - fit.training.near_chi_square, 0)
    candidate_sds = np.sqrt(fit.predict_variances(candidates) + fit.process.hyperparameters.compute_nuggets(excess))

    max_open_count = int(settings.MAX_OPEN_DIRECTION_FRACTION * len(directions))
    selected = select_midpoints(run_points, run_errors, pending_points, mean, whitening)[:max_count]
    selected = fit.prior.clip(selected) if len(selected) else selected
    max_count -= settings.RESERVED_MIDPOINT_COUNT
    for distance in settings.ENCLOSURE_DISTANCES:
        tempered_draws = view.get_tempered_draws(settings.ENCLOSURE_TEMPERING / distance**2)
        reaches = np.minimum(np.quantile(project(tempered_draws), settings.ENCLOSURE_QUANTILE, axis=0), distance)
        max_error = settings.ENCLOSURE_ERROR_FRACTION * distance + 2 * np.sqrt(noise_variance)
        covering_points = np.vstack([run_points[run_errors < max_error], pending_points, selected])
        is_open = ~find_covered_directions(covering_points, reaches, distance).any(axis=0)
        is_covered_by = find_covered_directions(candidates, reaches, distance)
        preferences = 1 / (1 + (candidate_sds / max_error) ** 2)
        rows = select_cover(is_covered_by[:, is_open], preferences, max_open_count, max_count - len(selected))
        selected = np.vstack([selected, candidates[rows]])
    return selected


def select_midpoints(
    run_points: np.ndarray, run_errors: np.ndarray, pending_points: np.ndarray, mean: np.ndarray, whitening: np.ndarray
) -> np.ndarray:
    """Points halfway from the posterior to each run that is predicted far worse than the others around the posterior.

    Such a run may be the only one beyond a step, and the step's mode then lies between the two.
    """
    offsets = (np.vstack([run_points, pending_points]) - mean) @ whitening.T
    radii = np.linalg.norm(offsets[: len(run_points)], axis=1)
    is_around = (radii > min(settings.ENCLOSURE_DISTANCES)) & (radii < settings.MAX_BISECTED_DISTANCE)
    is_around &= np.isfinite(run_errors)
    if not is_around.any():
        return run_points[:0]
    threshold = max(settings.MIN_BISECTED_ERROR, settings.BISECTED_ERROR_RATIO * np.median(run_errors[is_around]))
    rows = []
    for row in np.flatnonzero(is_around & (run_errors > threshold)):
        midpoint = offsets[row] / 2
        if np.linalg.norm(offsets - midpoint, axis=1).min() > settings.MIDPOINT_SEPARATION * radii[row]:
            rows.append(row)
            offsets = np.vstack([offsets, midpoint])
    return (run_points[rows] + mean) / 2


def select_cover(is_covered_by: np.ndarray, preferences: np.ndarray, max_open_count: int, max_count: int) -> list[int]:
    """Choose few rows of a `(candidates, directions)` mask, so that at most `max_open_count` directions stay open.

    The choice is greedy. After each addition, every chosen row is exchanged for the best one given the others.
    """
    coverage = is_covered_by.astype(np.float32)

    def compute_gains(other_rows: list[int]) -> np.ndarray:
        return coverage @ ~is_covered_by[other_rows].any(axis=0) * preferences

    rows: list[int] = []
    while (~is_covered_by[rows].any(axis=0)).sum() > max_open_count and len(rows) < max_count:
        gains = compute_gains(rows)
        if not gains.any():
            break
        rows.append(int(gains.argmax()))
        for index in range(len(rows)):
            rows[index] = int(compute_gains(rows[:index] + rows[index + 1 :]).argmax())
    return rows
