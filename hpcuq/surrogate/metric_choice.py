"""Choose between a length scale per parameter and a full metric, and estimate the hyperparameters of the better."""

import numpy as np

from hpcuq.surrogate import settings
from hpcuq.surrogate.gaussian_process import TrainingInputs
from hpcuq.surrogate.hyperparameters import get_projection
from hpcuq.surrogate.marginal_likelihood import HyperparameterEstimate, fit_hyperparameters
from hpcuq.surrogate.subspace import fit_subspace_hyperparameters


def fit_best_hyperparameters(
    inputs: TrainingInputs, outputs: np.ndarray, output_count: int, previous_vector: np.ndarray, *, restart: bool
) -> HyperparameterEstimate:
    """The arguments are those of `fit_hyperparameters`. Without `restart`, the kind of the previous metric is kept."""
    parameter_count = inputs.standard_points.shape[1]
    is_diagonal = len(previous_vector) > 0 and get_projection(previous_vector, parameter_count) is None
    if parameter_count <= settings.MAX_PARAMETERS_WITHOUT_SUBSPACE or (is_diagonal and not restart):
        return fit_hyperparameters(inputs, outputs, output_count, previous_vector, restart=restart)

    estimates = [fit_subspace_hyperparameters(inputs, outputs, output_count, previous_vector, restart=restart)]
    if is_diagonal or (restart and not has_few_directions(estimates[0].vector, parameter_count)):
        diagonal_vector = previous_vector if is_diagonal else np.zeros(0)
        estimates.append(fit_hyperparameters(inputs, outputs, output_count, diagonal_vector, restart=False))
    return min(estimates, key=lambda estimate: estimate.negative_log_posterior)


def has_few_directions(vector: np.ndarray, parameter_count: int) -> bool:
    """If not, each parameter may act on its own, which the more flexible warps of `fit_hyperparameters` suit better."""
    projection = get_projection(vector, parameter_count)
    assert projection is not None
    norms = np.linalg.norm(projection, axis=1)
    active_count = (norms > settings.MIN_ACTIVE_NORM_RATIO * norms.max()).sum()
    return bool(active_count <= settings.MAX_ACTIVE_FRACTION * parameter_count)
