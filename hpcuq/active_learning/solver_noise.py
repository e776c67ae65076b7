"""Detect and estimate the numerical noise of the model's solver.

The nugget of the Gaussian process absorbs noise, but also any structure that the runs do not yet resolve. So noise is
confirmed by *noise pairs*: runs so close together that a smooth response would predict their difference. Averaged over
the noise, the model's posterior is that of its smooth response, with the solver's variance added to the errors'.
"""

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.training_set import BlockRuns, TrainingSet
from hpcuq.records.design import PointRole
from hpcuq.surrogate.gaussian_process import GaussianProcess


def measure_noise_variance(runs: BlockRuns, training: TrainingSet, process: GaussianProcess) -> float:
    """The noise's variance, summed over the standardized residuals; 0 unless the noise pairs scatter that much."""
    point_indices = runs.point_indices[training.rows]
    parent_indices = runs.group_indices[training.rows]
    variance = process.hyperparameters.nugget + training.removed_variance
    is_paired = (runs.roles[training.rows] == PointRole.NOISE_PAIR) & np.isin(parent_indices, point_indices)
    is_paired &= process.nuggets < 2 * variance  # the fit to a discounted run is too loose to tell
    if is_paired.sum() < settings.NOISE_PAIR_COUNT - 1 or variance < settings.MIN_NOISE_SD**2:
        return 0.0
    fit_errors = process.nuggets[:, None] * process.solve(training.residuals).dual_weights + training.removed_residuals
    differences = fit_errors[is_paired] - fit_errors[np.searchsorted(point_indices, parent_indices[is_paired])]
    # The largest is left out, since a step may pass between the two runs of one pair.
    pair_variance = np.sort((differences**2).sum(axis=1) / 2)[:-1].mean()
    return float(variance) if pair_variance > settings.MIN_PAIR_VARIANCE_RATIO * variance else 0.0


def scale_noise_errors(process: GaussianProcess, errors: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Scale leave-one-out errors so that their squares sum to the noise's variance, favouring those of pure noise."""
    noise_fractions = process.hyperparameters.nugget / variances
    return errors * noise_fractions[:, None] ** 1.5 / np.linalg.norm(noise_fractions)


def estimate_noise_sds(training: TrainingSet, process: GaussianProcess) -> np.ndarray:
    """The solver's sd in each cell: from what denoising removed, and from what the fit leaves of the rest."""
    errors = scale_noise_errors(process, *process.cross_validate(training.outputs))
    return np.sqrt(np.nan_to_num((errors**2).sum(axis=0) + training.removed_output_variances))
