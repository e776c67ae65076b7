"""Descend on the model itself, where the Gaussian process cannot follow it.

In a thin valley that runs obliquely across the prior, or among poles, a stationary process sees only rapid variation,
and its steps become tiny. Then the search falls back on Levenberg-Marquardt: one round measures the Jacobian at the
best run with a forward-difference *stencil*, and the next tries steps of two lengths. It keeps no state.
"""

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.fitting import BlockFit
from hpcuq.active_learning.training_set import get_chi_square_margin
from hpcuq.records.design import PointRole


class GaussNewtonSearch:
    """Works in the logarithm of each positive parameter with a wide range, in which valleys tend to be straight."""

    def __init__(self, fit: BlockFit) -> None:
        task = fit.task
        self._fit = fit
        self._roles = task.runs.roles
        box = np.array([prior.from_coordinate(prior.grid_bounds) for prior in task.priors])
        bounds = np.array([prior.bounds for prior in task.priors])
        is_wide = (bounds[:, 0] > 0) & (box[:, 1] > settings.LOGARITHMIC_RANGE_RATIO * box[:, 0])
        self._is_logarithmic = is_wide | task.basis.logarithmic
        self._widths = np.ptp(box, axis=1) / 4  # so that a unit is comparable to one of a logarithm
        with np.errstate(divide="ignore", invalid="ignore"):
            self._lower, self._upper = self._to_coordinates(bounds.T)
            self._points = self._to_coordinates(task.runs.points)
        self._residuals = task.observations.standardize(task.runs.outputs)
        standard_points = task.basis.to_standard(task.runs.points)
        is_usable = (self._roles != PointRole.STENCIL) & ~fit.state.is_outlier.any(axis=1)
        is_usable &= fit.prior.contains(standard_points) | (self._roles != PointRole.STORED)
        chi_squares = np.nan_to_num((self._residuals**2).sum(axis=1), nan=np.inf)
        self._chi_squares = np.where(is_usable, chi_squares, np.inf)
        self._best = int(self._chi_squares.argmin())

    def select_points(self, rng: np.random.Generator) -> tuple[PointRole, np.ndarray] | None:
        """The role and the standard points of the next round; None if this search is not needed, or has converged."""
        parameter_count = self._points.shape[1]
        best_chi_square = self._chi_squares[self._best]
        tolerance = settings.LOCATED_MARGINS * get_chi_square_margin(parameter_count)
        stencil_rows = np.flatnonzero(self._roles == PointRole.STENCIL)
        stencils = stencil_rows[len(stencil_rows) % parameter_count :].reshape(-1, parameter_count)
        if not tolerance < best_chi_square - self._residuals.shape[1] < np.inf:
            return self._surround_best_run(stencils[-1], rng) if self._has_just_arrived() else None
        if not len(stencils):
            return self._create_stencil() if self._has_stalled() else None

        bases = [self._find_base(stencil) for stencil in stencils[-2:]]
        trial_points = self._create_trial_points(stencils[-1], bases)
        if trial_points is None:  # converged there; start again only from a much better run
            is_better = best_chi_square < settings.NEW_DESCENT_RATIO * self._chi_squares[bases[-1]]
            return self._create_stencil() if is_better and self._has_stalled() else None
        return (PointRole.DESCENT, trial_points) if bases[-1] == self._best else self._create_stencil()

    def _has_just_arrived(self) -> bool:
        """Whether the last round was a step of the descent, and few runs are near the best."""
        is_near = self._chi_squares < 2 * self._chi_squares[self._best] + get_chi_square_margin(self._points.shape[1])
        has_arrived = PointRole.DESCENT in self._roles[-len(settings.DESCENT_FACTORS) :]
        return bool(has_arrived and is_near.sum() < 2 * self._points.shape[1] + 2)

    def _has_stalled(self) -> bool:
        """Whether the points of the last few rounds have failed to halve the best chi-square."""
        window = settings.DESCENT_STALL_POINTS * (self._points.shape[1] + 2)
        is_initial = np.isin(self._roles[-window:], (PointRole.GRID, PointRole.PRIOR_SAMPLE, PointRole.STORED))
        return not is_initial.any() and 2 * self._chi_squares[self._best] > self._chi_squares[:-window].min(
            initial=np.inf
        )

    def _find_base(self, stencil: np.ndarray) -> int:
        distances = np.abs(self._points - self._points[stencil[0]]).sum(axis=1)
        return int(np.where(self._roles == PointRole.STENCIL, np.inf, np.nan_to_num(distances, nan=np.inf)).argmin())

    def _compute_jacobian(self, stencil: np.ndarray) -> np.ndarray:
        """A parameter whose run failed gets a zero column."""
        base = self._find_base(stencil)
        differences = np.nan_to_num(self._residuals[stencil] - self._residuals[base])
        return np.linalg.lstsq(self._points[stencil] - self._points[base], differences)[0].T

    def _surround_best_run(self, stencil: np.ndarray, rng: np.random.Generator) -> tuple[PointRole, np.ndarray]:
        """Hand over to the Gaussian process, with draws from the Laplace approximation to give it the local shape."""
        parameter_count = len(stencil)
        factor = np.vstack([self._compute_jacobian(stencil), settings.SURROUNDING_SD * np.eye(parameter_count)])
        normal_draws = rng.standard_normal((parameter_count, 3 * parameter_count + 3))
        offsets = settings.SURROUNDING_SD * np.linalg.solve(np.linalg.qr(factor, mode="r"), normal_draws).T
        return PointRole.SEARCH, self._fit.prior.reflect(self._to_standard(self._points[self._best] + offsets))

    def _create_stencil(self) -> tuple[PointRole, np.ndarray]:
        base = self._points[self._best]
        steps = np.where(base + settings.STENCIL_STEP < self._upper, settings.STENCIL_STEP, -settings.STENCIL_STEP)
        return PointRole.STENCIL, self._to_standard(base + np.diag(steps))

    def _create_trial_points(self, stencil: np.ndarray, bases: list[int]) -> np.ndarray | None:
        """Steps from the last base, or None if no step from there is worth a run."""
        base = self._points[bases[-1]]
        residuals = self._residuals[bases[-1]]
        jacobian = self._compute_jacobian(stencil)
        scales = np.linalg.norm(jacobian, axis=0)
        if not scales.any():
            return None
        scales = np.maximum(scales, 1e-6 * scales.max())
        scales /= np.exp(np.log(scales).mean())

        radius = np.linalg.norm((base - self._points[bases[0]]) * scales) or settings.FIRST_DESCENT_RADIUS
        trial_rows = stencil[-1] + np.flatnonzero(self._roles[stencil[-1] :] == PointRole.DESCENT)
        if len(trial_rows) and self._chi_squares[trial_rows].min() >= self._chi_squares[bases[-1]]:
            radius = (
                settings.DESCENT_SHRINKAGE * np.linalg.norm((self._points[trial_rows] - base) * scales, axis=1).min()
            )
        steps = [
            self._solve_step(base, jacobian, residuals, scales, factor * radius) for factor in settings.DESCENT_FACTORS
        ]
        predicted_gain = residuals @ residuals - ((residuals + jacobian @ steps[-1]) ** 2).sum()
        if predicted_gain < settings.MIN_DESCENT_GAIN * (residuals @ residuals):
            return None
        return self._to_standard(base + np.unique(steps, axis=0))

    def _solve_step(
        self, base: np.ndarray, jacobian: np.ndarray, residuals: np.ndarray, scales: np.ndarray, radius: float
    ) -> np.ndarray:
        """The least damped step within the radius. A parameter that would cross its bound is held there."""
        step = np.zeros(len(base))
        is_free = np.ones(len(base), bool)
        while is_free.any():
            vectors, values, directions = np.linalg.svd(jacobian[:, is_free] / scales[is_free], full_matrices=False)
            projections = vectors.T @ (residuals + jacobian[:, ~is_free] @ step[~is_free])
            dampings = (values[0] + 1e-100) ** 2 * np.geomspace(1e-20, 1e10, 300)
            weights = values * projections / (values**2 + dampings[:, None])
            index = min((np.linalg.norm(weights, axis=1) > radius).sum(), len(weights) - 1)
            step[is_free] = -(weights[index] @ directions) / scales[is_free]
            is_outside = (base + step < self._lower - 1e-12) | (base + step > self._upper + 1e-12)
            step = np.clip(base + step, self._lower, self._upper) - base
            if not (is_outside & is_free).any():
                break
            is_free &= ~is_outside
        return step

    def _to_coordinates(self, values: np.ndarray) -> np.ndarray:
        return np.log(values, out=values / self._widths, where=self._is_logarithmic)

    def _to_standard(self, coordinates: np.ndarray) -> np.ndarray:
        values = np.exp(coordinates, out=coordinates * self._widths, where=self._is_logarithmic)
        return self._fit.task.basis.to_standard(values)
