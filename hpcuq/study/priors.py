"""Univariate priors.

Each is a truncated location-scale family on a *coordinate*: the variable itself, or its natural logarithm for the
lognormal and loguniform priors.

A run is identified by the exact bits of its point. So exp, log and tan here are the C library's, called through SciPy
or `math`: NumPy's own round differently on processors with AVX-512.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import atan, copysign, exp, inf, log, tan, ulp
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from hpcuq.records.summary import PriorSummary
from hpcuq.study import settings

# Family codes. They are plain integers for the compiled kernels, and their values are part of the file format.
FLAT = 0
NORMAL = 1
GAMMA = 2
CAUCHY = 3


@dataclass(frozen=True)
class Prior:
    """The distribution of `coordinate = location + scale * t`, truncated to `[lower, upper]`.

    Attributes:
        family: The distribution of the standardized variable t: `FLAT` (on [0, 1]), `NORMAL`, `GAMMA` or `CAUCHY`.
        logarithmic: Whether the coordinate is the natural logarithm of the value.
        location, scale, lower, upper: All in units of the coordinate.
        shape: The shape parameter of the gamma family; 1 for the others.
    """

    family: int
    logarithmic: bool = False
    location: float = 0.0
    scale: float = 1.0
    shape: float = 1.0
    lower: float = -inf
    upper: float = inf

    @classmethod
    def from_study_keys(cls, keys: Mapping[str, Any]) -> Prior:
        """Build a prior from validated study keys, such as `{"prior": "normal", "mean": 0, "sd": 1}`."""
        name = keys["prior"]
        lower = keys.get("lower", -inf)
        upper = keys.get("upper", inf)
        logarithmic = name.startswith("log")
        if logarithmic:
            lower = _compute_log_bound(lower, inward_direction=inf)
            upper = _compute_log_bound(upper, inward_direction=-inf)
        if name.endswith("uniform"):
            return cls(FLAT, logarithmic, location=lower, scale=upper - lower, lower=lower, upper=upper)
        if name == "gamma":
            return cls(GAMMA, scale=keys["scale"], shape=keys["shape"], lower=max(lower, 0.0), upper=upper)
        if name == "cauchy":
            return cls(CAUCHY, location=keys["location"], scale=keys["scale"], lower=lower, upper=upper)
        location = keys["log_mean" if logarithmic else "mean"]
        scale = keys["log_sd" if logarithmic else "sd"]
        return cls(NORMAL, logarithmic, location=location, scale=scale, lower=lower, upper=upper)

    @classmethod
    def from_record(cls, record: PriorSummary) -> Prior:
        """Rebuild a prior from its entry in `findings.priors`."""
        return cls(
            family=record["family"],
            logarithmic=record["logarithmic"],
            location=record["location"],
            scale=record["scale"],
            shape=record["shape"],
            lower=record["lower"],
            upper=record["upper"],
        )

    def to_record(self) -> PriorSummary:
        # These keys and their order are part of the file format, and of the digests of stored work.
        return {
            "family": self.family,
            "logarithmic": self.logarithmic,
            "location": self.location,
            "scale": self.scale,
            "shape": self.shape,
            "lower": self.lower,
            "upper": self.upper,
        }

    def to_digest_fields(self) -> dict[str, object]:
        return dict(self.to_record())

    def to_coordinate(self, values: ArrayLike) -> np.ndarray:
        # The Box-Cox transform with exponent 0 is the C library's log.
        return special.boxcox(values, 0.0) if self.logarithmic else np.asarray(values, float)

    def from_coordinate(self, coordinates: ArrayLike) -> np.ndarray:
        return special.inv_boxcox(coordinates, 0.0) if self.logarithmic else np.asarray(coordinates, float)

    @property
    def bounds(self) -> tuple[float, float]:
        """The support, in units of the value."""
        return (exp(self.lower), exp(self.upper)) if self.logarithmic else (self.lower, self.upper)

    @property
    def truncated_mass(self) -> float:
        """The probability of `[lower, upper]` under the untruncated distribution."""
        return float(abs(self._compute_tail_probability(self.upper) - self._compute_tail_probability(self.lower)))

    @property
    def grid_bounds(self) -> tuple[float, float]:
        """The sparse grid's interval, in the coordinate: the prior's bounds, unless they lie far out in a tail."""
        tail_probability = settings.GRID_TAIL_PROBABILITY
        if self.family == FLAT:
            tail_probability = 0.0
        elif self.family == CAUCHY:
            tail_probability = settings.CAUCHY_GRID_TAIL_PROBABILITY
        grid_lower, grid_upper = self.to_coordinate(self.quantile([tail_probability, 1 - tail_probability]))
        margin = settings.GRID_BOUND_MARGIN * (grid_upper - grid_lower)
        excludes_lower_bound = self.family == GAMMA and self.lower == 0
        if self.lower > grid_lower - margin and not excludes_lower_bound:
            grid_lower = self.lower
        if self.upper < grid_upper + margin:
            grid_upper = self.upper
        return float(grid_lower), float(grid_upper)

    @property
    def sd(self) -> float:
        """The standard deviation of the value; for a Cauchy prior, the scale."""
        if self.family == CAUCHY:
            return self.scale
        probabilities = (np.arange(settings.SD_QUANTILE_COUNT) + 0.5) / settings.SD_QUANTILE_COUNT
        return float(np.std(self.quantile(probabilities)))

    @property
    def log_normalizer(self) -> float:
        """The constant c for which exp(c) k(t) is the density of the coordinate.

        The kernel k(t) is 1 (flat), exp(-t²/2) (normal), t^(shape-1) exp(-t) (gamma) or 1/(1+t²) (Cauchy).
        """
        log_kernel_integrals = {
            FLAT: 0.0,
            NORMAL: log(2 * np.pi) / 2,
            GAMMA: special.gammaln(self.shape),
            CAUCHY: log(np.pi),
        }
        return -float(log_kernel_integrals[self.family]) - log(self.scale * self.truncated_mass)

    def compute_log_kernel(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the log density of the coordinate, up to a constant and ignoring the bounds."""
        standard = (coordinates - self.location) / self.scale
        if self.family == NORMAL:
            return -(standard**2) / 2
        if self.family == GAMMA:
            return (self.shape - 1) * np.log(np.maximum(standard, 1e-300)) - standard
        return -np.log1p(standard**2) if self.family == CAUCHY else np.zeros(np.shape(standard))

    def quantile(self, probabilities: ArrayLike) -> np.ndarray:
        """The inverse of `cdf`, elementwise."""
        at_lower = self._compute_tail_probability(self.lower)
        at_upper = self._compute_tail_probability(self.upper)
        tail_probabilities = at_lower + np.asarray(probabilities, float) * (at_upper - at_lower)
        standardized = self._invert_tail_probability(tail_probabilities)
        return self.from_coordinate(np.clip(self.location + self.scale * standardized, self.lower, self.upper))

    def cdf(self, values: ArrayLike) -> np.ndarray:
        """The cumulative distribution function of the value, elementwise."""
        at_lower = self._compute_tail_probability(self.lower)
        at_upper = self._compute_tail_probability(self.upper)
        at_values = self._compute_tail_probability(self.to_coordinate(values))
        return np.clip((at_values - at_lower) / (at_upper - at_lower), 0, 1)

    def compute_population_quantiles(self, means: np.ndarray, sds: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Return quantiles of a hierarchical population: normal in the coordinate, truncated to this prior's bounds.

        Args:
            means: The population's locations, in units of the value.
            sds: Its standard deviations before truncation, in units of the coordinate.
            probabilities: The cumulative probabilities. The three arrays broadcast against each other.
        """
        centers = self.to_coordinate(means)
        at_lower = special.ndtr((self.lower - centers) / sds)
        at_upper = special.ndtr((self.upper - centers) / sds)
        coordinates = centers + sds * special.ndtri(at_lower + probabilities * (at_upper - at_lower))
        return self.from_coordinate(np.clip(coordinates, self.lower, self.upper))

    @property
    def _uses_survival_function(self) -> bool:
        """Whether the prior is truncated to its upper tail, where the CDF is too close to 1 to be precise."""
        return self.family != FLAT and self.lower > self.location + self.scale * self.shape

    def _compute_tail_probability(self, coordinates: ArrayLike) -> np.ndarray:
        """Evaluate the untruncated CDF, or the survival function if `_uses_survival_function`."""
        standardized = (np.asarray(coordinates, float) - self.location) / self.scale
        if self.family == FLAT:
            return standardized
        if self.family == GAMMA:
            function = special.gammaincc if self._uses_survival_function else special.gammainc
            return function(self.shape, standardized)
        if self._uses_survival_function:
            standardized = -standardized
        if self.family == NORMAL:
            return special.ndtr(standardized)
        return 0.5 + np.vectorize(atan, "d")(standardized) / np.pi

    def _invert_tail_probability(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the standardized variable t at which `_compute_tail_probability` gives `probabilities`."""
        if self.family == FLAT:
            return probabilities
        if self.family == GAMMA:
            function = special.gammainccinv if self._uses_survival_function else special.gammaincinv
            return function(self.shape, probabilities)
        if self.family == NORMAL:
            standardized = special.ndtri(probabilities)
        else:
            standardized = np.vectorize(tan, "d")(np.pi * (probabilities - 0.5))
        return -standardized if self._uses_survival_function else standardized


def compute_quantiles(priors: list[Prior], probabilities: np.ndarray) -> np.ndarray:
    """Map `(n, len(priors))` probabilities to values of the same shape, each column through its own prior."""
    return np.column_stack([prior.quantile(column) for prior, column in zip(priors, probabilities.T)])


def find_supported_points(priors: list[Prior], points: np.ndarray) -> np.ndarray:
    """Return an `(n,)` mask of the `(n, len(priors))` points that lie within the priors' bounds."""
    lower, upper = np.reshape([prior.bounds for prior in priors], (-1, 2)).T
    return ((points >= lower) & (points <= upper)).all(axis=1)


def _compute_log_bound(bound: float, inward_direction: float) -> float:
    """Return log(bound), rounded inwards so that its exponential respects `bound`: exp(log(10)) exceeds 10."""
    if bound <= 0:
        return -inf
    coordinate = log(bound)
    while coordinate < settings.MAX_LOG_BOUND and (exp(coordinate) - bound) * inward_direction < 0:
        coordinate += copysign(ulp(max(abs(coordinate), 1)), inward_direction)
    return coordinate
