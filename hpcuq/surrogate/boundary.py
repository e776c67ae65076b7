"""A surface in parameter space at which the model's response steps, or beyond which its runs fail."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from hpcuq.surrogate.matern import evaluate_matern


@dataclass(frozen=True)
class Boundary:
    """The zero level of a score, which is positive beyond the boundary. At a standard point t,

        u = transform[:, 0] + transform[:, 1:] t
        score(t) = weights · [1, u, Matérn(|u - centres[0]|), Matérn(|u - centres[1]|), ...]

    A plane has no centres.
    """

    transform: np.ndarray  # (parameters, 1 + parameters)
    centres: np.ndarray  # (centres, parameters), in the coordinates u
    weights: np.ndarray  # (1 + parameters + centres,)

    def compute_scores(self, standard_points: np.ndarray) -> np.ndarray:
        return evaluate_boundary_features(self.transform, self.centres, standard_points) @ self.weights


def evaluate_boundary_features(transform: np.ndarray, centres: np.ndarray, standard_points: np.ndarray) -> np.ndarray:
    """The `(n, 1 + parameters + centres)` features that a `Boundary` weights."""
    coordinates = transform[:, 0] + standard_points @ transform[:, 1:].T
    return np.column_stack([np.ones(len(coordinates)), coordinates, evaluate_matern(cdist(coordinates, centres))])
