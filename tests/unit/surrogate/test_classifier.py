import numpy as np
import pytest
from scipy.stats import multivariate_normal

from hpcuq.surrogate.classifier import fit_classifier, run_expectation_propagation

LOCAL_TRANSFORM = np.eye(3, 4, k=1)


def test_evidence_matches_the_probability_of_the_orthant():
    features = np.random.default_rng(0).normal(size=(4, 4)) + 1
    expected = multivariate_normal(np.zeros(4), features @ features.T).cdf(np.zeros(4))
    log_evidence = run_expectation_propagation(features, np.zeros(4), resolution=0.0)[2]
    assert log_evidence == pytest.approx(np.log(expected), abs=0.05)


@pytest.mark.parametrize("curvature", [0.0, 0.15])
def test_boundary_is_recovered_despite_a_wrong_label(curvature):
    rng = np.random.default_rng(1)
    points = 2 * rng.normal(size=(1150, 3))
    labels = points @ [0.6, -0.8, 0.0] + curvature * points[:, 2] ** 2 > 1
    training_labels = labels[:150] ^ (np.arange(150) == 0)
    classifier = fit_classifier(points[:150], training_labels, np.full(150, 0.01), LOCAL_TRANSFORM)
    is_wrong = (classifier.boundary.compute_scores(points[150:]) > 0) != labels[150:]
    assert is_wrong.mean() < 0.05
    probabilities = classifier.predict_probabilities(points[150:])
    assert np.abs(probabilities - 0.5)[is_wrong].mean() < 0.35
    assert classifier.sample_labels(points[150:], 400, rng).mean(axis=0) == pytest.approx(probabilities, abs=0.15)
