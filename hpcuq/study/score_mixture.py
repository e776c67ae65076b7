"""Dependence between variables, as a Gaussian mixture q of their normal scores z.

The joint density is the product of the variables' own priors, times q(z) / N(z; 0, I). With one component of unit
variances, that is a Gaussian copula.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hpcuq.study import settings
from hpcuq.study.gaussian_mixture import GaussianMixture
from hpcuq.study.priors import NORMAL, Prior


@dataclass(frozen=True)
class ScoreTransform:
    """A piecewise linear, increasing map from a prior's coordinate to a score. The outer pieces are extrapolated.

    Attributes:
        coordinates, scores: The knots.
        mass: The standard normal probability of the scores of the prior's support.
    """

    prior: Prior
    coordinates: np.ndarray
    scores: np.ndarray
    mass: float = 1.0

    @classmethod
    def from_cdf(cls, prior: Prior) -> ScoreTransform:
        """z = Φ⁻¹(F(x)), which maps the support to the real line."""
        if prior.family == NORMAL and prior.truncated_mass == 1:
            return cls.from_location_and_scale(prior)
        scores = np.linspace(-settings.MAX_TABULATED_SCORE, settings.MAX_TABULATED_SCORE, settings.SCORE_KNOT_COUNT)
        coordinates = prior.to_coordinate(prior.quantile(special.ndtr(scores)))
        # Near a bound, neighbouring quantiles can round to the same number.
        is_distinct = np.diff(np.maximum.accumulate(coordinates), prepend=-np.inf) > settings.MIN_KNOT_SPACING
        return cls(prior, coordinates[is_distinct], scores[is_distinct])

    @classmethod
    def from_location_and_scale(cls, prior: Prior) -> ScoreTransform:
        """z = (x - location) / scale for a normal prior, whose bounds then truncate the scores."""
        coordinates = np.array([prior.location, prior.location + prior.scale])
        return cls(prior, coordinates, np.array([0.0, 1.0]), prior.truncated_mass)

    def to_scores(self, values: np.ndarray) -> np.ndarray:
        return _interpolate(self.prior.to_coordinate(values), self.coordinates, self.scores)

    def to_values(self, scores: np.ndarray) -> np.ndarray:
        coordinates = _interpolate(scores, self.scores, self.coordinates)
        if len(self.scores) > 2:  # every score belongs to the support
            coordinates = np.clip(coordinates, self.prior.lower, self.prior.upper)
        return self.prior.from_coordinate(coordinates)

    def compute_log_slopes(self, values: np.ndarray) -> np.ndarray:
        """Return log(dz / d coordinate)."""
        pieces = _find_pieces(self.prior.to_coordinate(values), self.coordinates)
        return np.log(np.diff(self.scores) / np.diff(self.coordinates))[pieces]


@dataclass(frozen=True)
class ScoreMixture:
    """In every method, `values` is `(n, len(transforms))`."""

    transforms: dict[str, ScoreTransform]
    mixture: GaussianMixture

    def compute_log_densities(self, values: np.ndarray) -> np.ndarray:
        """Return the log density of the priors' coordinates, before any truncation."""
        log_slopes = [own.compute_log_slopes(column) for own, column in zip(self.transforms.values(), values.T)]
        return self.mixture.compute_log_densities(to_scores(self.transforms, values)) + np.sum(log_slopes, axis=0)

    def compute_log_factors(self, values: np.ndarray) -> np.ndarray:
        """Return log(q(z) / N(z; 0, I)), up to a constant."""
        scores = to_scores(self.transforms, values)
        return self.mixture.compute_log_densities(scores) + (scores**2).sum(axis=1) / 2

    def sample(self, draw_count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw values, which may lie beyond the bounds of a variable whose transform is affine."""
        return to_values(self.transforms, self.mixture.sample(draw_count, rng))

    def marginalize(self, kept_names: list[str]) -> ScoreMixture | None:
        """Return the distribution of those variables that are in `kept_names`, if there are any."""
        indices = [index for index, name in enumerate(self.transforms) if name in kept_names]
        transforms = {name: transform for name, transform in self.transforms.items() if name in kept_names}
        return ScoreMixture(transforms, self.mixture.marginalize(indices)) if indices else None


def to_scores(transforms: dict[str, ScoreTransform], values: np.ndarray) -> np.ndarray:
    return np.column_stack([transform.to_scores(column) for transform, column in zip(transforms.values(), values.T)])


def to_values(transforms: dict[str, ScoreTransform], scores: np.ndarray) -> np.ndarray:
    return np.column_stack([transform.to_values(column) for transform, column in zip(transforms.values(), scores.T)])


def _find_pieces(points: np.ndarray, knots: np.ndarray) -> np.ndarray:
    return np.searchsorted(knots[1:-1], points, side="right")


def _interpolate(points: np.ndarray, knots: np.ndarray, knot_values: np.ndarray) -> np.ndarray:
    pieces = _find_pieces(points, knots)
    return knot_values[pieces] + (points - knots[pieces]) * (np.diff(knot_values) / np.diff(knots))[pieces]
