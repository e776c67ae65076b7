"""The prior and the local shape of the posterior, in the standard coordinates of a basis."""

from dataclasses import dataclass

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.training_set import TrainingSet
from hpcuq.study.constraints import find_feasible_points
from hpcuq.study.joint_prior import JointPrior
from hpcuq.study.priors import Prior
from hpcuq.surrogate.basis import PolynomialBasis
from hpcuq.surrogate.predictive_mean import PredictiveMean


class StandardPrior:
    """The parameters' priors. Points are `(n, parameters)` in standard coordinates."""

    def __init__(self, priors: list[Prior], basis: PolynomialBasis, joint_prior: JointPrior | None = None) -> None:
        self._joint_prior = joint_prior
        self._constraints = joint_prior.constraints if joint_prior else []
        self._priors = priors
        self._basis = basis
        self._midpoints = basis.box.mean(axis=1)
        self._half_widths = np.ptp(basis.box, axis=1) / 2
        self.lower = (np.array([prior.lower for prior in priors]) - self._midpoints) / self._half_widths
        self.upper = (np.array([prior.upper for prior in priors]) - self._midpoints) / self._half_widths
        # Those of a uniform distribution over the grid's bounds; for a normal prior, 1.7 times its own.
        self.sds = np.array([np.ptp(prior.grid_bounds) for prior in priors]) / self._half_widths / np.sqrt(12)

    def compute_penalties(self, standard_points: np.ndarray) -> np.ndarray:
        """-2 log density, up to a constant and ignoring bounds and constraints: the counterpart of a chi-square."""
        coordinates = self._midpoints + self._half_widths * standard_points
        log_kernels = [prior.compute_log_kernel(column) for prior, column in zip(self._priors, coordinates.T)]
        if self._joint_prior is not None and self._joint_prior.dependence is not None:
            margins = settings.DEPENDENCE_BOUND_MARGIN * self.sds
            inner_points = np.clip(standard_points, self.lower + margins, self.upper - margins)
            log_kernels.append(self._joint_prior.compute_log_factors(self._to_unconstrained_values(inner_points)))
        return -2 * np.sum(log_kernels, axis=0)

    def contains(self, standard_points: np.ndarray) -> np.ndarray:
        is_within_bounds = ((standard_points >= self.lower) & (standard_points <= self.upper)).all(axis=1)
        return is_within_bounds & self.satisfies_constraints(standard_points)

    def satisfies_constraints(self, standard_points: np.ndarray) -> np.ndarray:
        if not self._constraints:
            return np.ones(len(standard_points), bool)
        return find_feasible_points(self._constraints, self._to_unconstrained_values(standard_points))

    def clip(self, standard_points: np.ndarray) -> np.ndarray:
        """Move the points that lie beyond a bound or a constraint's boundary onto it."""
        return self._move_inside(np.clip(standard_points, self.lower, self.upper), settings.CONSTRAINT_OVERSHOOT)

    def reflect(self, standard_points: np.ndarray) -> np.ndarray:
        """Mirror the points that lie beyond a bound or a constraint's boundary in it."""
        clipped_points = np.clip(standard_points, self.lower, self.upper)
        return self._move_inside(np.clip(2 * clipped_points - standard_points, self.lower, self.upper), overshoot=1.0)

    def to_values(self, standard_points: np.ndarray) -> np.ndarray:
        """Return values within the bounds that satisfy the constraints, whatever the rounding."""
        values = self._to_unconstrained_values(standard_points)
        return self._joint_prior.move_inside(values, settings.CONSTRAINT_OVERSHOOT) if self._joint_prior else values

    def _to_unconstrained_values(self, standard_points: np.ndarray) -> np.ndarray:
        return self._basis.from_standard(standard_points, self._priors)

    def _move_inside(self, standard_points: np.ndarray, overshoot: float) -> np.ndarray:
        is_feasible = self.satisfies_constraints(standard_points)
        if self._joint_prior is None or is_feasible.all():
            return standard_points
        values = self._joint_prior.move_inside(self._to_unconstrained_values(standard_points), overshoot)
        return np.where(is_feasible[:, None], standard_points, self._basis.to_standard(values))


@dataclass(frozen=True)
class LaplaceApproximation:
    """A Gaussian whose precision is the Gauss-Newton Hessian of the log posterior at `centre`."""

    centre: np.ndarray  # (parameters,)
    precision_factor: np.ndarray  # upper triangular R, such that the precision is RᵀR

    @classmethod
    def from_jacobian(cls, centre: np.ndarray, jacobian: np.ndarray, prior: StandardPrior) -> LaplaceApproximation:
        return cls(centre, np.linalg.qr(np.vstack([jacobian, np.diag(1 / prior.sds)]), mode="r"))

    @property
    def transform(self) -> np.ndarray:
        """The affine map to coordinates whose unit is the posterior sd, as `Boundary.transform`."""
        return np.column_stack([-self.precision_factor @ self.centre, self.precision_factor])

    def whiten(self, standard_points: np.ndarray) -> np.ndarray:
        return (standard_points - self.centre) @ self.precision_factor.T

    def compute_offsets(self, whitened_offsets: np.ndarray) -> np.ndarray:
        """Convert `(n, parameters)` displacements from posterior sd to standard coordinates."""
        return np.linalg.solve(self.precision_factor, whitened_offsets.T).T

    def compute_log_densities(self, standard_points: np.ndarray) -> np.ndarray:
        log_determinant = np.log(np.abs(np.diag(self.precision_factor))).sum()
        return log_determinant - (self.whiten(standard_points) ** 2).sum(axis=1) / 2


def find_best_point(training: TrainingSet, prior: StandardPrior) -> int:
    """The index of the training point with the highest posterior density. Stored runs may lie outside the prior."""
    points = training.inputs.standard_points
    objectives = training.chi_squares + prior.compute_penalties(np.clip(points, prior.lower, prior.upper))
    is_outside = ((points < prior.lower - 1e-9) | (points > prior.upper + 1e-9)).any(axis=1)
    return int(np.lexsort([objectives, is_outside])[0])


def approximate_at_best_point(
    training: TrainingSet, mean: PredictiveMean, prior: StandardPrior
) -> LaplaceApproximation:
    """`mean` predicts standardized residuals."""
    best = find_best_point(training, prior)
    centre = training.inputs.standard_points[best]
    jacobian = mean.compute_jacobian(centre, training.inputs.step_labels[best])
    return LaplaceApproximation.from_jacobian(centre, jacobian, prior)
