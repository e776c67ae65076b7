"""The joint prior of a study's parameters: their own priors, times a dependence factor, within the constraints."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcuq.errors import InputError
from hpcuq.study import settings
from hpcuq.study.constraints import Constraint, find_feasible_points
from hpcuq.study.priors import Prior, compute_quantiles, find_supported_points
from hpcuq.study.score_mixture import ScoreMixture


@dataclass(frozen=True)
class JointPrior:
    """Points are `(n, len(priors))` values.

    Attributes:
        priors: By variable. The constraints read the first columns, which are the study's inferred parameters.
        dependence: The correlations and the earlier posterior, if there are any.
    """

    priors: dict[str, Prior]
    dependence: ScoreMixture | None
    constraints: list[Constraint]

    @property
    def dependent_indices(self) -> list[int]:
        """The column of each variable of `dependence`."""
        return [list(self.priors).index(name) for name in self.dependence.transforms] if self.dependence else []

    @cached_property
    def feasible_mass(self) -> float:
        """A Monte Carlo estimate of the probability of the bounds and constraints, before truncation to them."""
        draws = self._sample_untruncated(settings.PRIOR_MASS_DRAW_COUNT, np.random.default_rng(0))
        return float(self.contains(draws).mean())

    @property
    def log_normalizer(self) -> float:
        """The constant that normalizes the product of the priors and q(z) / N(z; 0, I)."""
        masses = [transform.mass for transform in self.dependence.transforms.values()] if self.dependence else []
        return float(np.log(masses).sum() - np.log(self.feasible_mass))

    @property
    def log_normalizer_error(self) -> float:
        """The standard error of `log_normalizer`."""
        return float(np.sqrt((1 / self.feasible_mass - 1) / settings.PRIOR_MASS_DRAW_COUNT))

    @cached_property
    def reference_points(self) -> np.ndarray:
        """A fixed sample."""
        return self.sample(settings.REFERENCE_POINT_COUNT, np.random.default_rng(0))

    def contains(self, points: np.ndarray) -> np.ndarray:
        is_supported = find_supported_points(list(self.priors.values()), points)
        return is_supported & find_feasible_points(self.constraints, points)

    def compute_log_factors(self, points: np.ndarray) -> np.ndarray:
        """Return the log density minus that of the independent priors, up to a constant and ignoring constraints."""
        if self.dependence is None:
            return np.zeros(len(points))
        return self.dependence.compute_log_factors(points[:, self.dependent_indices])

    def sample(self, draw_count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw exactly, by rejection."""
        batches = [np.zeros((0, len(self.priors)))]
        while (missing_count := draw_count - sum(map(len, batches))) > 0:
            batch_size = min(int(missing_count / self.feasible_mass) + 1, settings.PRIOR_MASS_DRAW_COUNT)
            draws = self._sample_untruncated(batch_size, rng)
            batches.append(draws[self.contains(draws)])
        return np.vstack(batches)[:draw_count]

    def sample_given(self, known_values: dict[str, float], rng: np.random.Generator) -> np.ndarray | None:
        """Draw the other variables so that the constraints hold, ignoring their dependence on the known ones.

        Returns:
            One point, or None if none was found.
        """
        indices = [list(self.priors).index(name) for name in known_values]
        unknown_priors = [prior for name, prior in self.priors.items() if name not in known_values]
        for batch_size in settings.CONDITIONAL_BATCH_SIZES:
            draws = self._sample_untruncated(batch_size, rng)
            draws[:, indices] = list(known_values.values())
            is_valid = find_supported_points(unknown_priors, np.delete(draws, indices, axis=1))
            is_valid &= find_feasible_points(self.constraints, draws)
            if is_valid.any():
                return draws[is_valid.argmax()]
        return None

    def find_central_point(self, known_values: dict[str, float]) -> np.ndarray | None:
        """Return a feasible point with `known_values` and otherwise near the median, or None if none is found."""
        points = self.reference_points.copy()
        points[:, [list(self.priors).index(name) for name in known_values]] = list(known_values.values())
        points = points[self.contains(points)]
        if not len(points):
            return self.sample_given(known_values, np.random.default_rng(0))
        candidates = np.vstack([np.median(points, axis=0), points])
        candidates = candidates[self.contains(candidates)]
        offsets = self.standardize(candidates) - np.median(self.standardize(points), axis=0)
        return candidates[np.linalg.norm(offsets, axis=1).argmin()]

    def move_inside(self, points: np.ndarray, overshoot: float) -> np.ndarray:
        """Move each point that violates a constraint towards the nearest feasible one of `points` or of the prior.

        It crosses the boundary, and continues by `overshoot` times the distance to it: 1 is a reflection.
        """
        from scipy.spatial.distance import cdist

        is_feasible = find_feasible_points(self.constraints, points)
        if is_feasible.all():
            return points
        anchors = np.vstack([points[is_feasible][: settings.REFERENCE_POINT_COUNT], self.reference_points])
        outside = points[~is_feasible]
        inside = anchors[cdist(self.standardize(outside), self.standardize(anchors), "sqeuclidean").argmin(axis=1)]
        starts = outside.copy()
        ends = inside.copy()
        for _ in range(settings.BOUNDARY_BISECTION_COUNT):
            midpoints = (outside + inside) / 2
            is_inside = find_feasible_points(self.constraints, midpoints)[:, None]
            inside = np.where(is_inside, midpoints, inside)
            outside = np.where(is_inside, outside, midpoints)
        overshot = np.clip(inside + overshoot * (inside - starts), np.minimum(starts, ends), np.maximum(starts, ends))
        moved_points = points.copy()
        moved_points[~is_feasible] = np.where(self.contains(overshot)[:, None], overshot, inside)
        return moved_points

    def standardize(self, points: np.ndarray) -> np.ndarray:
        """Return the coordinates, in units of the width of each prior's grid."""
        return (
            np.column_stack(
                [marginal_prior.to_coordinate(row) for marginal_prior, row in zip(self.priors.values(), points.T)]
            )
            / self._widths
        )

    def marginalize(self, kept_names: list[str]) -> JointPrior:
        """Return the prior of `kept_names`, which must start with the study's inferred parameters."""
        dependence = self.dependence and self.dependence.marginalize(kept_names)
        return JointPrior({name: self.priors[name] for name in kept_names}, dependence, self.constraints)

    def check_feasible_mass(self) -> None:
        if self.feasible_mass < settings.MIN_FEASIBLE_MASS:
            raise InputError(
                f"joint_prior.constraints: they hold in {100 * self.feasible_mass:.2g} % of the prior; at least "
                f"{100 * settings.MIN_FEASIBLE_MASS:g} % is required. Correct them, narrow the priors, or infer a "
                "difference in place of one of the parameters."
            )

    @cached_property
    def _widths(self) -> np.ndarray:
        return np.array([np.ptp(prior.grid_bounds) for prior in self.priors.values()])

    def _sample_untruncated(self, draw_count: int, rng: np.random.Generator) -> np.ndarray:
        draws = compute_quantiles(list(self.priors.values()), rng.random((draw_count, len(self.priors))))
        if self.dependence is not None:
            draws[:, self.dependent_indices] = self.dependence.sample(draw_count, rng)
        return draws
