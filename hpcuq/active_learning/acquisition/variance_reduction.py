"""Choose the points that most reduce the predictive variance of linear functionals of the surrogate.

The variance of a Gaussian process does not depend on the outputs. So a batch is chosen greedily, conditioning on each
chosen point, and on the points that are still running, as if their runs had finished.
"""

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.fitting import BlockFit


class CandidateCovariance:
    """The covariance of the fit between candidates, and between them and functionals of its values at `targets`.

    Args:
        functionals: `(functionals, targets)` weights, or `(targets,)` for one functional per target.
        known_points: are conditioned on first.
    """

    def __init__(
        self,
        fit: BlockFit,
        *,
        candidates: np.ndarray,
        known_points: np.ndarray,
        targets: np.ndarray,
        functionals: np.ndarray,
    ) -> None:
        observable_points = np.vstack([candidates, known_points])
        points = np.vstack([observable_points, targets])
        count = len(observable_points)
        covariance = fit.process.predict_covariance(points, fit.predict_labels(points))[:, :count]
        self._covariance = covariance[:count].copy()
        self._cross_covariance = (
            functionals[:, None] * covariance[count:] if functionals.ndim == 1 else functionals @ covariance[count:]
        )
        hyperparameters = fit.process.hyperparameters
        excess = np.maximum(fit.predict_chi_squares(observable_points) - fit.training.near_chi_square, 0)
        self._nuggets = hyperparameters.compute_nuggets(excess) + 1e-10 * hyperparameters.matern_variance
        self._candidate_count = len(candidates)
        for index in range(len(candidates), count):
            self.condition_on(index, nugget=hyperparameters.nugget + 1e-10 * hyperparameters.matern_variance)

    @property
    def variances(self) -> np.ndarray:
        return np.maximum(np.diag(self._covariance)[: self._candidate_count], 0)

    def compute_gains(self) -> np.ndarray:
        """By how much a run at each candidate would reduce the sum of the functionals' variances."""
        count = self._candidate_count
        return (self._cross_covariance[:, :count] ** 2).sum(axis=0) / (self.variances + self._nuggets[:count])

    def condition_on(self, index: int, nugget: float | None = None) -> None:
        variance = self._covariance[index, index]
        if variance > 0:
            total_variance = variance + (self._nuggets[index] if nugget is None else nugget)
            regression = self._covariance[index] / total_variance
            self._cross_covariance -= np.outer(self._cross_covariance[:, index], regression)
            self._covariance -= np.outer(self._covariance[index], regression)


def list_known_points(fit: BlockFit, pending_points: np.ndarray) -> np.ndarray:
    """The pending points, and recent ones without a usable run: a run beside those would be wasted too."""
    runs = fit.task.runs
    unusable_points = runs.points[~np.isfinite(runs.outputs).any(axis=1)][-settings.MAX_UNUSABLE_POINTS :]
    return np.vstack([fit.task.basis.to_standard(unusable_points), pending_points])


def select_greedily(covariance: CandidateCovariance, point_count: int) -> list[int]:
    """The indices of the candidates, each with the highest gain given those before it."""
    selected: list[int] = []
    while len(selected) < min(point_count, len(covariance.variances)):
        gains = covariance.compute_gains()
        gains[selected] = -1
        selected.append(int(gains.argmax()))
        covariance.condition_on(selected[-1])
    return selected


def reduce_integrated_variance(
    fit: BlockFit,
    *,
    targets: np.ndarray,
    target_weights: np.ndarray,
    candidates: np.ndarray,
    pending_points: np.ndarray,
    point_count: int,
) -> np.ndarray:
    """The candidates that most reduce the weighted sum of the predictive variances at `targets`."""
    if point_count <= 0 or not len(candidates):
        return candidates[:0]
    # Damped, so that a few targets with extreme variances do not take the whole batch.
    variances = fit.predict_variances(targets)
    weights = target_weights / (1 + variances / (settings.VARIANCE_DAMPING_RATIO * np.median(variances) + 0.1))
    covariance = CandidateCovariance(
        fit,
        candidates=candidates,
        known_points=list_known_points(fit, pending_points),
        targets=targets,
        functionals=np.sqrt(weights),
    )
    return candidates[select_greedily(covariance, point_count)]
