"""Priors and a test function for the surrogates' tests."""

import numpy as np

from hpcuq.study.priors import Prior


def make_priors(parameter_count, family="uniform"):
    """Priors with different, positive bounds."""
    return [
        Prior.from_study_keys({"prior": family, "lower": 0.05 + index, "upper": 5 + 2 * index})
        for index in range(parameter_count)
    ]


def evaluate_smooth_model(points):
    """Three outputs, none of them a polynomial."""
    return np.column_stack([np.sin(points.sum(axis=1) / 5), 1 / (1 + points[:, 0]), np.sqrt(points[:, -1])])
