"""Gaussian process regression with a polynomial trend, steps, input warping and a heteroscedastic nugget.

All outputs share one covariance function. Between training points i and j, at standard coordinates t,

    C_ij = Σ_k a_k φ_k(t_i) φ_k(t_j) + Σ_s z_is z_js h_s² Σ_k b_k φ_k(t_i) φ_k(t_j)
           + σ² Matérn(|P w(t_i) - P w(t_j)|) + δ_ij (η + e_i q_i / (1 + q_i)),    q_i = ρ + κ e_i

where φ_k are the basis's polynomials, and w and P are those of `OutputBlock`. The label z_is is 1 if point i lies
beyond step s, where the response jumps by a low-order polynomial of about the height h_s. The nugget η absorbs solver
noise. e_i is the *excess chi-square* of point i: how far its misfit to the data exceeds that of the points near the
posterior. Its term lets the fit miss extreme outputs far from the posterior, which would otherwise degrade it
everywhere: their relative error is √ρ at first, and approaches 1 beyond an excess of 1 / κ.

Write C = K + F Fᵀ, where F holds the polynomials and the steps, times their prior sds. These are solved as a ridge
regression (explicit basis functions: Rasmussen and Williams, Gaussian Processes for Machine Learning, section 2.7), and
F Fᵀ is never formed, so that a_k may exceed σ² by many orders of magnitude. With K = L Lᵀ and the QR decomposition

    [L⁻¹ F; I] = [Q; R⁻¹] R,    C⁻¹ = L⁻ᵀ (I - Q Qᵀ) L⁻¹    and    log det C = 2 log det L + 2 log |det R|.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack, qr, solve_triangular
from scipy.spatial.distance import cdist

from hpcuq.surrogate import settings
from hpcuq.surrogate.basis import PolynomialBasis
from hpcuq.surrogate.hyperparameters import Hyperparameters
from hpcuq.surrogate.matern import evaluate_matern
from hpcuq.surrogate.missing_values import group_cells_by_missing_points


@dataclass(frozen=True)
class TrainingInputs:
    """All that the covariance depends on, apart from its hyperparameters."""

    basis: PolynomialBasis
    standard_points: np.ndarray  # (n, parameters)
    excess_chi_square: np.ndarray  # (n,): e, which is zero for the points that must be fitted closely
    step_labels: np.ndarray  # (n, steps), boolean: z
    step_heights: np.ndarray  # (steps,): h

    def select_points(self, indices: np.ndarray) -> TrainingInputs:
        return replace(
            self,
            standard_points=self.standard_points[indices],
            excess_chi_square=self.excess_chi_square[indices],
            step_labels=self.step_labels[indices],
        )

    def get_prior_mean(self, outputs: np.ndarray) -> np.ndarray:
        """The constant prior mean of `(n, outputs)` outputs: their values at a training point near the posterior."""
        return outputs[np.argmin(self.excess_chi_square)]


class RegressionSolution(NamedTuple):
    """For `(n, outputs)` training outputs y. The squares of the first and last fields sum to yᵀ C⁻¹ y."""

    trend_weights: np.ndarray  # (columns of F, outputs): β
    dual_weights: np.ndarray  # (n, outputs): C⁻¹ y
    whitened_residuals: np.ndarray  # (n, outputs): L⁻¹ (y - F β)

    @property
    def quadratic_form(self) -> float:
        return float((self.trend_weights**2).sum() + (self.whitened_residuals**2).sum())


class GaussianProcess:
    """The factorized covariance of the training points. Outputs are passed to the methods, since they all share it.

    `hpcuq.surrogate.hyperparameters` defines `hyperparameter_vector`.
    """

    def __init__(self, inputs: TrainingInputs, hyperparameter_vector: np.ndarray) -> None:
        point_count, parameter_count = inputs.standard_points.shape
        hyperparameters = Hyperparameters.from_vector(hyperparameter_vector, parameter_count)
        self.inputs = inputs
        self.hyperparameter_vector = hyperparameter_vector
        self.hyperparameters = hyperparameters

        self.warped_points = hyperparameters.warp_points(inputs.standard_points)
        self.distances = cdist(self.warped_points, self.warped_points)
        correlations = evaluate_matern(self.distances) + settings.JITTER * np.eye(point_count)
        self.matern_covariance = hyperparameters.matern_variance * correlations
        self.nuggets = hyperparameters.compute_nuggets(inputs.excess_chi_square)
        cholesky_factor = cholesky(self.matern_covariance + np.diag(self.nuggets), lower=True, check_finite=False)  # L
        self.inverse_cholesky = lapack.dtrtri(cholesky_factor, lower=True)[0]

        self.trend_groups, self.trend_sds = hyperparameters.list_trend_sds(inputs.basis, inputs.step_heights)
        self.whitened_trend = self.inverse_cholesky @ self._evaluate_trend(inputs.standard_points, inputs.step_labels)
        ridge_matrix = np.vstack([self.whitened_trend, np.eye(len(self.trend_sds))])
        orthogonal_factor, self.trend_r = qr(ridge_matrix, mode="economic", check_finite=False)
        self.trend_q = orthogonal_factor[:point_count]
        self.inverse_trend_r = orthogonal_factor[point_count:]

        self.log_determinant = 2 * (
            np.log(np.diag(cholesky_factor)).sum() + np.log(np.abs(np.diag(self.trend_r))).sum()
        )

    def compute_precision(self) -> np.ndarray:
        """C⁻¹, `(n, n)`."""
        trend_part = self.trend_q.T @ self.inverse_cholesky
        return self.inverse_cholesky.T @ self.inverse_cholesky - trend_part.T @ trend_part

    def compute_precision_root(self) -> np.ndarray:
        """A matrix with n columns whose inner products are C⁻¹. Those suffer no cancellation."""
        trend_part = self.trend_q.T @ self.inverse_cholesky
        return np.vstack([self.inverse_cholesky - self.trend_q @ trend_part, self.inverse_trend_r @ trend_part])

    def solve(self, outputs: np.ndarray) -> RegressionSolution:
        """Condition on finite `(n, outputs)` training outputs, less their prior mean."""
        whitened_outputs = self.inverse_cholesky @ (outputs - self.inputs.get_prior_mean(outputs))
        projections = self.trend_q.T @ whitened_outputs
        whitened_residuals = whitened_outputs - self.trend_q @ projections
        return RegressionSolution(
            trend_weights=solve_triangular(self.trend_r, projections, check_finite=False),
            dual_weights=self.inverse_cholesky.T @ whitened_residuals,
            whitened_residuals=whitened_residuals,
        )

    def impute_missing(self, outputs: np.ndarray) -> np.ndarray:
        """Replace each NaN in `(n, cells)` outputs by its conditional mean, so that it has no influence on the fit.

        A cell that is missing at every point stays NaN.
        """
        is_missing = ~np.isfinite(outputs)
        if not is_missing.any():
            return outputs
        nearest_points = np.where(is_missing, np.inf, self.inputs.excess_chi_square[:, None]).argmin(axis=0)
        means = outputs[nearest_points, np.arange(outputs.shape[1])]
        centred_outputs = np.where(is_missing, 0.0, outputs - means)
        # The conditional mean minimizes yᵀ C⁻¹ y = |precision_root y|² over the missing entries of y.
        precision_root = self.compute_precision_root()
        for point_mask, cells in group_cells_by_missing_points(is_missing):
            if not point_mask.all():
                norms = np.linalg.norm(precision_root[:, point_mask], axis=0)
                right_hand_side = -precision_root @ centred_outputs[:, cells]
                solution = np.linalg.lstsq(precision_root[:, point_mask] / norms, right_hand_side)[0]
                centred_outputs[np.ix_(point_mask, cells)] = solution / norms[:, None]
        return centred_outputs + means

    def compute_coefficients(self, outputs: np.ndarray) -> np.ndarray:
        """The predictive mean for finite `(n, outputs)` outputs, as in `OutputBlock`, with a centre per point."""
        solution = self.solve(outputs)
        term_count = len(self.inputs.basis.degrees)
        trend_coefficients = solution.trend_weights * self.trend_sds[:, None]
        trend_coefficients[0] += self.inputs.get_prior_mean(outputs)
        matern_coefficients = self.hyperparameters.matern_variance * solution.dual_weights
        return np.vstack([trend_coefficients[:term_count], matern_coefficients, trend_coefficients[term_count:]])

    def cross_validate(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Leave-one-out cross-validation in closed form (Rasmussen and Williams, section 5.4.2).

        Returns:
            The `(n, outputs)` differences between each point's outputs and their prediction from the other points,
            (C⁻¹ y)_i / C⁻¹_ii, and the `(n,)` predictive variances 1 / C⁻¹_ii.
        """
        variances = 1 / (self.compute_precision_root() ** 2).sum(axis=0)
        return self.solve(outputs).dual_weights * variances[:, None], variances

    def predict_variances(self, standard_points: np.ndarray, step_labels: np.ndarray) -> np.ndarray:
        """The `(m,)` predictive variances at `(m, parameters)` points with `(m, steps)` labels, without the nugget."""
        _, explained, trend_error = self._factorize_predictive_covariance(standard_points, step_labels)
        matern_variances = np.maximum(self.hyperparameters.matern_variance - (explained**2).sum(axis=0), 0)
        return matern_variances + (trend_error**2).sum(axis=0)

    def predict_covariance(self, standard_points: np.ndarray, step_labels: np.ndarray) -> np.ndarray:
        """The `(m, m)` predictive covariance, likewise."""
        warped_points, explained, trend_error = self._factorize_predictive_covariance(standard_points, step_labels)
        prior_covariance = self._compute_matern_covariance(warped_points, warped_points)
        return prior_covariance - explained.T @ explained + trend_error.T @ trend_error

    def _evaluate_trend(self, standard_points: np.ndarray, step_labels: np.ndarray) -> np.ndarray:
        """F, at these points."""
        polynomials = self.inputs.basis.evaluate(standard_points)
        step_features = self.inputs.basis.gate_step_terms(polynomials, step_labels)
        return np.hstack([polynomials, step_features]) * self.trend_sds

    def _factorize_predictive_covariance(
        self, standard_points: np.ndarray, step_labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The warped points, and A and B such that the predictive covariance is σ² Matérn - AᵀA + BᵀB.

        A is what the training points explain of the Matérn part, and B the uncertainty of the trend.
        """
        warped_points = self.hyperparameters.warp_points(standard_points)
        explained = self.inverse_cholesky @ self._compute_matern_covariance(self.warped_points, warped_points)
        trend_residuals = self._evaluate_trend(standard_points, step_labels).T - self.whitened_trend.T @ explained
        trend_error = solve_triangular(self.trend_r, trend_residuals, trans="T", check_finite=False)
        return warped_points, explained, trend_error

    def _compute_matern_covariance(self, row_points: np.ndarray, column_points: np.ndarray) -> np.ndarray:
        return self.hyperparameters.matern_variance * evaluate_matern(cdist(row_points, column_points))
