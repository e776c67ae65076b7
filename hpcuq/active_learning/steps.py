"""Label each training point with its side of the steps in the model's response, and weigh the evidence for those."""

import numpy as np
from scipy.special import betaln, expit, logit

from hpcuq.active_learning import settings
from hpcuq.active_learning.geometry import LaplaceApproximation
from hpcuq.surrogate.classifier import Classifier, fit_classifier
from hpcuq.surrogate.gaussian_process import GaussianProcess
from hpcuq.surrogate.predictive_mean import PredictiveMean


def infer_label_log_odds(process: GaussianProcess, residuals: np.ndarray) -> np.ndarray:
    """`(n, steps)` log odds of lying beyond each step, from each point's outputs and the labels of the other points."""
    points = process.inputs.standard_points
    precision_root = process.compute_precision_root()
    precisions = (precision_root**2).sum(axis=0)
    solution = process.solve(residuals)
    dual_weights = solution.dual_weights
    jumps = PredictiveMean.from_process(process, process.compute_coefficients(residuals)).predict_jumps(points)
    signs = np.where(process.inputs.step_labels.T, 1.0, -1.0)

    def compute_flip_costs() -> np.ndarray:
        """The increase of the quadratic form / 2 if a point's label changes, `(steps, n)`."""
        return signs * (jumps * dual_weights).sum(axis=2) + precisions * (jumps**2).sum(axis=2) / 2

    flip_costs = compute_flip_costs()
    for _ in range(settings.MAX_LABEL_FLIPS):
        step, point = np.unravel_index(flip_costs.argmin(), flip_costs.shape)
        if flip_costs[step, point] > -1e-3:
            break
        precision_column = precision_root.T @ precision_root[:, point]
        dual_weights = dual_weights + signs[step, point] * np.outer(precision_column, jumps[step, point])
        signs[step, point] *= -1
        flip_costs = compute_flip_costs()
    return (signs * np.clip(flip_costs, 1e-3, settings.MAX_LABEL_LOG_ODDS)).T


def label_new_points(
    process: GaussianProcess,
    residuals: np.ndarray,
    *,
    new_points: np.ndarray,
    new_residuals: np.ndarray,
    classifiers: list[Classifier],
) -> np.ndarray:
    """The most probable `(m, steps)` labels of new points, given their outputs and the fit to the earlier ones.

    The outputs alone cannot tell which of several equal steps a point has crossed, so the classifiers are the prior.
    """
    mean = PredictiveMean.from_process(process, process.compute_coefficients(residuals))
    probabilities = np.array([classifier.predict_probabilities(new_points) for classifier in classifiers])
    prior_log_odds = np.clip(logit(probabilities), -settings.MAX_LABEL_LOG_ODDS, settings.MAX_LABEL_LOG_ODDS)
    labels = prior_log_odds > 0
    errors = new_residuals - mean.predict(new_points, labels.T)
    jumps = mean.predict_jumps(new_points)
    # A sharp fit would overrule the prior because of small differences between equal steps.
    variances = process.predict_variances(new_points, labels.T) + process.hyperparameters.nugget
    variances += (settings.MIN_LABEL_ERROR_FRACTION * process.inputs.step_heights.min()) ** 2
    columns = np.arange(len(new_points))
    for _ in classifiers:
        signs = np.where(labels, 1.0, -1.0)
        flipped_errors = errors + signs[:, :, None] * jumps
        costs = ((flipped_errors**2).sum(axis=2) - (errors**2).sum(axis=1)) / (2 * variances) + signs * prior_log_odds
        best_steps = costs.argmin(axis=0)
        is_better = costs[best_steps, columns] < 0
        errors[is_better] = flipped_errors[best_steps, columns][is_better]
        labels[best_steps, columns] ^= is_better
    return labels.T


def classify_step(points: np.ndarray, log_odds: np.ndarray, laplace: LaplaceApproximation) -> Classifier:
    """Infer a step's boundary from the points whose side is known."""
    is_known = np.abs(log_odds) > settings.MIN_LABEL_LOG_ODDS
    return fit_classifier(
        points[is_known], log_odds[is_known] > 0, expit(-np.abs(log_odds[is_known])), laplace.transform
    )


def compute_label_log_evidence(points: np.ndarray, log_odds: np.ndarray, laplace: LaplaceApproximation) -> float:
    """The log probability of a step's labels; -inf if chance explains them as well, as it does for corrupt runs."""
    log_evidence = classify_step(points, log_odds, laplace).log_evidence
    chance_log_evidence = compute_chance_log_evidence(get_known_labels(log_odds))
    return log_evidence if log_evidence > chance_log_evidence + settings.MIN_BOUNDARY_LOG_ODDS else -np.inf


def compute_chance_log_evidence(labels: np.ndarray) -> float:
    """The log probability of labels that are independent of position, with a uniform prior on their frequency."""
    return float(betaln(1 + labels.sum(), 1 + (~labels).sum()))


def get_known_labels(log_odds: np.ndarray) -> np.ndarray:
    return log_odds[np.abs(log_odds) > settings.MIN_LABEL_LOG_ODDS] > 0


def has_both_sides(log_odds: np.ndarray) -> bool:
    """A single point on one side cannot be told from a corrupt run."""
    labels = get_known_labels(log_odds)
    return bool(min(labels.sum(), (~labels).sum()) >= 2)
