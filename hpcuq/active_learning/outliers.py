"""Find isolated runs that the other runs contradict.

A corrupt run usually repeats exactly, so it is tested with a *neighbour*: a run at a point very close by. An outlier
whose neighbour agrees with the fit is corrupt. One whose neighbours all agree with it is a feature of the model.
"""

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.training_set import BlockObservations
from hpcuq.surrogate.gaussian_process import GaussianProcess


def find_outliers(
    process: GaussianProcess, outputs: np.ndarray, observations: BlockObservations, group_indices: np.ndarray
) -> np.ndarray:
    """Screen each experiment's runs. Returns `(n, experiments)` flags, for `(n, cells)` training outputs."""
    scaled_outputs = np.where(observations.is_measured, outputs / observations.error_sds, 0.0)
    dual_weights = process.solve(scaled_outputs).dual_weights
    precision_root = process.compute_precision_root()
    precision = precision_root.T @ precision_root
    groups, sizes = np.unique(group_indices, return_counts=True)
    pairs = np.array([np.flatnonzero(group_indices == group) for group in groups[sizes == 2]], int).reshape(-1, 2)
    is_outlier = np.zeros((len(outputs), observations.experiment_count), bool)
    for experiment in range(observations.experiment_count):
        columns = observations.experiment_indices == experiment
        is_outlier[remove_outliers(precision, dual_weights[:, columns], pairs), experiment] = True
    for group in groups[sizes >= settings.MAX_GROUP_SIZE]:  # runs that all agree with each other are real
        is_member = group_indices == group
        is_outlier[is_member] &= ~is_outlier[is_member].all(axis=0)
    return is_outlier


def remove_outliers(precision: np.ndarray, dual_weights: np.ndarray, pairs: np.ndarray) -> list[int]:
    """Rosner's generalized extreme studentized deviate test, on leave-one-out errors.

    Outliers mask each other, so the most surprising run, or pair of neighbours, is removed repeatedly. All are outliers
    up to the last one that is far more surprising than the median of those that remain.
    """
    initial_precisions = np.diag(precision)
    is_present = np.ones(len(precision), bool)
    removed: list[int] = []
    outlier_count = 0
    while len(removed) < settings.MAX_OUTLIER_FRACTION * len(precision):
        precisions = np.maximum(np.diag(precision), 1e-14 * initial_precisions)
        surprises = (dual_weights**2).sum(axis=1) / precisions
        is_large = is_present & (surprises / precisions > settings.MIN_OUTLIER_ERROR**2)
        best_surprise = (surprises * is_large).max()
        best_rows = [int((surprises * is_large).argmax())]
        for pair in pairs[is_present[pairs].all(axis=1)]:
            errors = np.linalg.lstsq(precision[np.ix_(pair, pair)], dual_weights[pair])[0]
            surprise = (errors * dual_weights[pair]).sum() / 2
            if surprise > best_surprise and (np.linalg.norm(errors, axis=1) > settings.MIN_OUTLIER_ERROR).all():
                best_surprise = surprise
                best_rows = pair.tolist()
        if best_surprise <= settings.CANDIDATE_SURPRISE_RATIO * np.median(surprises[is_present]):
            break

        for row in best_rows:
            regression = precision[:, row] / max(precision[row, row], 1e-14 * initial_precisions[row])
            dual_weights = dual_weights - np.outer(regression, dual_weights[row])
            precision = precision - np.outer(regression, precision[row])
        is_present[best_rows] = False
        removed += best_rows
        remaining_precisions = np.maximum(np.diag(precision), 1e-14 * initial_precisions)[is_present]
        remaining_surprises = (dual_weights[is_present] ** 2).sum(axis=1) / remaining_precisions
        if best_surprise > settings.OUTLIER_SURPRISE_RATIO * np.median(remaining_surprises):
            outlier_count = len(removed)
    return removed[:outlier_count]
