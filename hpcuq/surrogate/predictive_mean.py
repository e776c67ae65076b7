"""The predictive mean of a Gaussian process in NumPy, with the side of each step chosen by the caller.

Active learning uses this to ask what the outputs would be on the other side of a boundary. Sampling uses the compiled
`hpcuq.surrogate.evaluation`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from hpcuq.surrogate import settings
from hpcuq.surrogate.basis import PolynomialBasis
from hpcuq.surrogate.gaussian_process import GaussianProcess
from hpcuq.surrogate.hyperparameters import warp_points
from hpcuq.surrogate.matern import evaluate_matern


@dataclass(frozen=True)
class PredictiveMean:
    """The fields are those of `OutputBlock`. Points are `(m, parameters)` in standard coordinates."""

    basis: PolynomialBasis
    warp: np.ndarray
    projection: np.ndarray | None
    centres: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def from_process(cls, process: GaussianProcess, coefficients: np.ndarray) -> PredictiveMean:
        hyperparameters = process.hyperparameters
        return cls(
            basis=process.inputs.basis,
            warp=hyperparameters.warp,
            projection=hyperparameters.projection,
            centres=process.warped_points,
            coefficients=coefficients,
        )

    def predict(self, standard_points: np.ndarray, step_labels: np.ndarray) -> np.ndarray:
        """The `(m, outputs)` mean, given `(m, steps)` labels."""
        polynomials = self.basis.evaluate(standard_points)
        correlations = evaluate_matern(cdist(warp_points(self.warp, standard_points, self.projection), self.centres))
        features = np.hstack([polynomials, correlations, self.basis.gate_step_terms(polynomials, step_labels)])
        return features @ self.coefficients

    def predict_jumps(self, standard_points: np.ndarray) -> np.ndarray:
        """`(steps, m, outputs)`: what crossing each step adds to the mean."""
        term_count = self.basis.step_term_count
        step_coefficients = self.coefficients[len(self.basis.degrees) + len(self.centres) :]
        polynomials = self.basis.evaluate(standard_points)[:, :term_count]
        return polynomials @ step_coefficients.reshape(-1, term_count, self.coefficients.shape[1])

    def compute_jacobian(self, standard_point: np.ndarray, step_labels: np.ndarray) -> np.ndarray:
        """`(outputs, parameters)` by central differences, at one point with `(steps,)` labels."""
        offsets = settings.DIFFERENCE_STEP * np.eye(len(standard_point))
        points = np.vstack([standard_point + offsets, standard_point - offsets])
        upper, lower = np.split(self.predict(points, np.tile(step_labels, (len(points), 1))), 2)
        return (upper - lower).T / (2 * settings.DIFFERENCE_STEP)
