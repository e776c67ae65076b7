"""Find the combinations of many parameters that the data inform, along which the samplers flatten the posterior."""

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.geometry import StandardPrior, find_best_point
from hpcuq.active_learning.training_set import FitTask, TrainingSet
from hpcuq.study.priors import compute_quantiles
from hpcuq.surrogate.hyperparameters import warp_points
from hpcuq.surrogate.model import InformedSubspace
from hpcuq.surrogate.predictive_mean import PredictiveMean


def find_informed_subspace(
    task: FitTask, training: TrainingSet, mean: PredictiveMean, prior: StandardPrior
) -> InformedSubspace | None:
    """The leading eigenvectors of the Gauss-Newton Hessian at the best runs, in units of the prior's sd.

    `mean` predicts standardized residuals. Returns None unless it has a projection, and the directions are few.
    """
    if mean.projection is None:
        return None
    parameter_count = len(task.priors)
    quantiles = compute_quantiles(task.priors, np.repeat(settings.UNIT_SD_QUANTILES, parameter_count).reshape(2, -1))
    lower, upper = warp_points(mean.warp, task.basis.to_standard(quantiles), None)
    if not (upper > lower).all():  # a parameter is rounded to one value
        return None
    scale, curvature, origin = mean.warp
    scale = scale * 2 / (upper - lower)

    points = training.inputs.standard_points
    rows = np.argsort(training.chi_squares, kind="stable")[: settings.INFORMATION_POINT_COUNT]
    information = np.zeros((parameter_count, parameter_count))
    for row in rows:
        warp_slopes = scale * curvature / np.hypot(1, curvature * (points[row] - origin))
        jacobian = mean.compute_jacobian(points[row], training.inputs.step_labels[row]) / warp_slopes
        information += jacobian.T @ jacobian / len(rows)
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    count = int((eigenvalues > settings.MIN_INFORMATION).sum())
    if not 0 < count <= settings.MAX_INFORMED_FRACTION * parameter_count:
        return None
    return InformedSubspace(
        directions=eigenvectors.T[::-1][: min(count, settings.MAX_INFORMED_DIRECTIONS)].copy(),
        warp=np.array([scale, curvature, origin]),
        centre=np.clip(points[find_best_point(training, prior)], prior.lower, prior.upper),
    )
