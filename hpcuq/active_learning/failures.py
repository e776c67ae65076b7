"""Learn the region in which the model's runs fail."""

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.geometry import LaplaceApproximation
from hpcuq.active_learning.steps import compute_chance_log_evidence
from hpcuq.active_learning.training_set import FitTask
from hpcuq.surrogate.classifier import Classifier, fit_classifier


def classify_failures(task: FitTask, laplace: LaplaceApproximation) -> Classifier | None:
    """The boundary of the failed runs, or None if they seem to fail at random."""
    runs = task.runs
    has_failed = task.observations.find_failed_runs(runs.outputs)
    # A failure is isolated if the same experiment succeeded at a neighbour.
    labels = (has_failed & ~runs.any_in_group(~has_failed)).any(axis=1)
    if labels.sum() < 2 or labels.all():
        return None
    points = task.basis.to_standard(runs.points)
    classifiers = [
        fit_classifier(
            points, labels, np.where(labels, probability, settings.FAILURE_LABEL_ERRORS[0]), laplace.transform
        )
        for probability in settings.FAILURE_LABEL_ERRORS
    ]
    classifier = max(classifiers, key=lambda classifier: classifier.log_evidence)
    return classifier if classifier.log_evidence > compute_chance_log_evidence(labels) else None
