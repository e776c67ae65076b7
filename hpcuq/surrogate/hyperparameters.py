"""The hyperparameters of the Gaussian process, and the unconstrained vector in which they are optimized and stored.

With d parameters, the vector holds in order: d log warp scales, d log warp curvatures, d warp origins, and the
logarithms of the trend variances, σ², η, ρ, κ and the step variances. If there is a projection, its rows come before
all of these. This order is part of the file format.
"""

from dataclasses import dataclass

import numpy as np

from hpcuq.surrogate import settings
from hpcuq.surrogate.basis import PolynomialBasis

LOG_VARIANCE_COUNT = settings.TREND_GROUP_COUNT + 6

# Indices into the vector.
LOG_TREND_VARIANCES = slice(-LOG_VARIANCE_COUNT, -6)
LOG_MATERN_VARIANCE = -6
LOG_NUGGET = slice(-5, -4)  # η
LOG_DISCOUNTS = slice(-4, -2)  # ρ and κ
LOG_NUGGETS = slice(-5, -3)  # η and ρ
LOG_STEP_VARIANCES = slice(-2, None)
LOG_OUTPUT_VARIANCES = slice(-LOG_VARIANCE_COUNT, -2)  # those that scale with the outputs


@dataclass(frozen=True)
class Hyperparameters:
    """The symbols are those of `hpcuq.surrogate.gaussian_process`."""

    warp: np.ndarray  # (3, parameters): scale, curvature and origin of w; see `OutputBlock`
    projection: np.ndarray | None  # (directions, parameters): P; None stands for the identity
    trend_variances: np.ndarray  # a_k, by group of total degree
    matern_variance: float  # σ²
    nugget: float  # η
    nugget_scale: float  # ρ
    nugget_growth: float  # κ
    step_variances: np.ndarray  # b_k for total degrees 1 and 2; that of the constant is 1

    @classmethod
    def from_vector(cls, vector: np.ndarray, parameter_count: int) -> Hyperparameters:
        log_scale, log_curvature, origin = vector[:-LOG_VARIANCE_COUNT].reshape(-1, parameter_count)[-3:]
        curvature = np.exp(log_curvature)
        # Dividing by asinh(curvature) makes exp(log_scale) the warped length of a unit step from the origin: an
        # inverse length scale that does not depend on the curvature.
        scale = np.exp(log_scale) / np.arcsinh(curvature)
        matern_variance, nugget, nugget_scale, nugget_growth = np.exp(vector[LOG_MATERN_VARIANCE:-2])
        return cls(
            warp=np.array([scale, curvature, origin]),
            projection=get_projection(vector, parameter_count),
            trend_variances=np.exp(vector[LOG_TREND_VARIANCES]),
            matern_variance=matern_variance,
            nugget=nugget,
            nugget_scale=nugget_scale,
            nugget_growth=nugget_growth,
            step_variances=np.exp(vector[LOG_STEP_VARIANCES]),
        )

    def warp_points(self, standard_points: np.ndarray) -> np.ndarray:
        return warp_points(self.warp, standard_points, self.projection)

    def compute_nugget_odds(self, excess_chi_square: np.ndarray) -> np.ndarray:
        """q."""
        return self.nugget_scale + self.nugget_growth * excess_chi_square

    def compute_nuggets(self, excess_chi_square: np.ndarray) -> np.ndarray:
        odds = self.compute_nugget_odds(excess_chi_square)
        return self.nugget + excess_chi_square * (odds / (1 + odds))

    def list_trend_sds(self, basis: PolynomialBasis, step_heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each column of F, its variance group and its prior sd. The steps' three groups follow the trend's."""
        last_group = settings.TREND_GROUP_COUNT - 1
        groups = np.minimum(basis.total_degrees, last_group)
        decay = settings.TREND_VARIANCE_DECAY ** np.maximum(basis.total_degrees - last_group, 0)
        step_degrees = basis.total_degrees[: basis.step_term_count]
        step_sds = np.outer(step_heights, np.sqrt(np.r_[1.0, self.step_variances][step_degrees]))
        step_groups = np.tile(settings.TREND_GROUP_COUNT + step_degrees, len(step_heights))
        return np.r_[groups, step_groups], np.r_[np.sqrt(self.trend_variances[groups] * decay), step_sds.ravel()]


def get_projection(vector: np.ndarray, parameter_count: int) -> np.ndarray | None:
    rows = vector[:-LOG_VARIANCE_COUNT].reshape(-1, parameter_count)[:-3]
    return rows if len(rows) else None


def warp_points(warp: np.ndarray, standard_points: np.ndarray, projection: np.ndarray | None) -> np.ndarray:
    """Map `(n, parameters)` standard points to the coordinates in which the Matérn kernel is isotropic."""
    scale, curvature, origin = warp
    warped_points = scale * np.arcsinh(curvature * (standard_points - origin))
    return warped_points if projection is None else warped_points @ projection.T


def convert_hyperparameters(vector: np.ndarray, old_box: np.ndarray, new_box: np.ndarray) -> np.ndarray:
    """The vector that gives the same warp, and a similar trend, in the standard coordinates of another box."""
    old_half_widths = np.ptp(old_box, axis=1) / 2
    slopes = np.ptp(new_box, axis=1) / 2 / old_half_widths  # old t = slope * new t + intercept
    intercepts = (new_box.mean(axis=1) - old_box.mean(axis=1)) / old_half_widths
    scale, curvature, origin = Hyperparameters.from_vector(vector, len(old_box)).warp
    converted = vector.copy()
    converted[-3 * len(old_box) - LOG_VARIANCE_COUNT : -LOG_VARIANCE_COUNT] = np.r_[
        np.log(scale * np.arcsinh(curvature * slopes)), np.log(curvature * slopes), (origin - intercepts) / slopes
    ]
    converted[LOG_TREND_VARIANCES] += 2 * np.log(slopes).mean() * np.arange(settings.TREND_GROUP_COUNT)
    return converted


def make_default_hyperparameters(basis: PolynomialBasis, output_variance: float) -> np.ndarray:
    """The hyperparameter vector to start from, for outputs whose variances sum to `output_variance`.

    A positive parameter with a wide range starts with a nearly logarithmic warp about its value 0.
    """
    lower, upper = basis.box.T
    is_wide_positive = ~basis.logarithmic & (lower >= 0) & (upper > settings.WIDE_RANGE_RATIO * lower)
    log_scales = np.zeros(len(lower))
    log_curvatures = np.where(is_wide_positive, settings.LOGARITHMIC_LOG_CURVATURE, settings.LINEAR_LOG_CURVATURE)
    origins = np.where(is_wide_positive, -(upper + lower) / (upper - lower), 0.0)
    log_variance = np.log(output_variance + 1e-12)
    return np.r_[
        log_scales,
        log_curvatures,
        origins,
        log_variance + np.array(settings.TREND_LOG_VARIANCE_OFFSETS),
        log_variance + settings.MATERN_LOG_VARIANCE_OFFSET,
        min(log_variance + settings.NUGGET_LOG_OFFSET, settings.MAX_DEFAULT_LOG_NUGGET),
        settings.DEFAULT_LOG_NUGGET_SCALE,
        settings.NUGGET_GROWTH_LOG_OFFSET - log_variance,
        settings.DEFAULT_LOG_STEP_VARIANCES,
    ]
