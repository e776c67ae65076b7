"""Compare the surrogate with every run near the posterior, whatever it was run for."""

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.fitting import BlockFit
from hpcuq.active_learning.training_set import BlockRuns, get_chi_square_margin
from hpcuq.records.design import PointRole
from hpcuq.surrogate.predictive_mean import PredictiveMean


def predict_outputs(fit: BlockFit, points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`(n, cells)` at standard points."""
    block = fit.block
    mean = PredictiveMean(fit.task.basis, block.warp, block.projection, block.centres, block.coefficients)
    return mean.predict(points, labels)


def is_explained_by_boundaries(fit: BlockFit, runs: BlockRuns) -> np.ndarray:
    """Whether each run lies on the other side of a boundary than predicted, where the classifier allowed for that.

    The error bound has a separate term for such points.
    """
    observations = fit.task.observations
    points = fit.task.basis.to_standard(runs.points)
    labels = fit.predict_labels(points)

    def compute_errors(labels: np.ndarray) -> np.ndarray:
        return np.nansum(((runs.outputs - predict_outputs(fit, points, labels)) / observations.error_sds) ** 2, axis=1)

    is_explained = np.zeros(len(points), bool)
    for index, classifier in enumerate(fit.step_classifiers):
        flip_probabilities = np.abs(classifier.predict_probabilities(points) - labels[:, index])
        is_better = compute_errors(labels ^ (np.arange(labels.shape[1]) == index)) < compute_errors(labels) / 4
        is_explained |= is_better & (flip_probabilities > settings.PLAUSIBLE_LABEL_PROBABILITY)
    if fit.failure_classifier is not None:
        is_plausible = fit.failure_classifier.predict_probabilities(points) > settings.PLAUSIBLE_LABEL_PROBABILITY
        is_explained |= is_plausible & observations.find_failed_runs(runs.outputs).any(axis=1)
    return is_explained


def find_contradictions(fit: BlockFit, runs: BlockRuns, chi_square_level: float) -> np.ndarray:
    """The groups of runs that are near the posterior by the model or by the surrogate, and on which the two disagree.

    A run is excused if a neighbour on the same experiment agrees with the surrogate, which shows it to be isolated.
    """
    observations = fit.task.observations
    points = fit.task.basis.to_standard(runs.points)
    predictions = predict_outputs(fit, points, fit.predict_labels(points))
    errors = runs.outputs - predictions
    squared_errors = observations.sum_by_experiment((errors / observations.error_sds) ** 2)
    squared_errors = np.nan_to_num(squared_errors, nan=np.inf)
    # Each run is represented by the most accurate of its group.
    is_isolated = runs.any_in_group(squared_errors < np.inf) & np.isinf(squared_errors)
    for group in np.unique(runs.group_indices[runs.group_indices != runs.point_indices]):
        rows = np.flatnonzero(runs.group_indices == group)
        best_rows = rows[squared_errors[rows].argmin(axis=0)][observations.experiment_indices]
        errors[rows] = errors[best_rows, np.arange(errors.shape[1])]
    has_failed = (np.isinf(squared_errors) & ~is_isolated).any(axis=1)

    predicted_chi_squares = (observations.standardize(predictions) ** 2).sum(axis=1)
    chi_squares = (observations.standardize(predictions + np.nan_to_num(errors)) ** 2).sum(axis=1)
    lowest_excess = np.minimum(predicted_chi_squares, chi_squares) - chi_square_level
    allowance = settings.CONTRADICTION_CHI_SQUARE + np.maximum(lowest_excess, 0) / 2
    if fit.solver_noise_sds is not None:
        noise_variance = np.sum((fit.solver_noise_sds / observations.error_sds)[observations.is_measured] ** 2)
        allowance += noise_variance + 2 * settings.CONTRADICTION_NOISE_SDS * np.sqrt(2 * noise_variance)
    is_near = (lowest_excess < get_chi_square_margin(points.shape[1])) & fit.prior.contains(points)
    disagrees = has_failed | (np.abs(chi_squares - predicted_chi_squares) > allowance)
    disagrees = np.where(fit.predict_failures(points), ~has_failed, disagrees)
    is_contradiction = is_near & disagrees
    rows = np.flatnonzero(is_contradiction)
    if fit.failure_classifier is not None:
        success_probabilities = 1 - fit.failure_classifier.predict_probabilities(points[rows])
        is_masked = fit.predict_failures(points[rows])
        rows = rows[~is_masked | (success_probabilities < settings.PLAUSIBLE_LABEL_PROBABILITY)]
    rows = rows[~is_explained_by_boundaries(fit, runs.select_rows(rows))]
    return np.unique(runs.group_indices[rows])


def count_surprising_runs(fit: BlockFit, runs: BlockRuns) -> int:
    """Count the runs that were to reveal steps or modes, finished after the fit, and are far from its prediction."""
    roles = (PointRole.ENCLOSURE, PointRole.EXPLORATION, PointRole.NEIGHBOR)
    # The neighbours of a check's points are compared with it by the check.
    is_related = (runs.roles != PointRole.NEIGHBOR) | np.isin(runs.group_indices, fit.state.point_indices)
    runs = runs.select_rows(
        np.isin(runs.roles, roles) & is_related & ~np.isin(runs.point_indices, fit.state.point_indices)
    )
    points = fit.task.basis.to_standard(runs.points)
    standardize = fit.task.observations.standardize
    residuals = standardize(runs.outputs)
    predicted_residuals = standardize(predict_outputs(fit, points, fit.predict_labels(points)))
    excess = np.maximum((predicted_residuals**2).sum(axis=1) - fit.training.near_chi_square, 0)
    variances = fit.predict_variances(points) + fit.process.hyperparameters.compute_nuggets(excess)
    limits = settings.SURPRISE_VARIANCE_RATIO * variances + 2 * fit.training.removed_variance + 1
    is_surprising = ((residuals - predicted_residuals) ** 2).sum(axis=1) > limits
    is_surprising |= (runs.roles == PointRole.EXPLORATION) & ((residuals**2).sum(axis=1) < fit.training.near_chi_square)
    return int((is_surprising & ~is_explained_by_boundaries(fit, runs)).sum())
