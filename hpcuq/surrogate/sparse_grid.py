"""Stochastic collocation: a sparse grid over the priors, and the polynomial that interpolates outputs at its nodes."""

import numpy as np

from hpcuq.study.priors import Prior
from hpcuq.surrogate.basis import PolynomialBasis
from hpcuq.surrogate.missing_values import group_cells_by_missing_points
from hpcuq.surrogate.model import Surrogate
from hpcuq.surrogate.settings import IMPUTATION_PENALTY_BASE, IMPUTATION_PENALTY_MAX_EXPONENT, NODE_DECIMALS
from hpcuq.surrogate.tasmanian import import_tasmanian


class SparseGrid:
    """A global sparse grid, designed by Tasmanian.

    Args:
        priors: one per parameter; the grid spans their boxes.
        rule: the name of Tasmanian's nested one-dimensional rule, such as "leja".
        precision: the total degree of the polynomials that the grid interpolates exactly.

    Attributes:
        points: the `(nodes, parameters)` parameter values at which to run the model.
        basis: the interpolation space, with one term per node.
    """

    def __init__(self, priors: list[Prior], rule: str, precision: int) -> None:
        grid = import_tasmanian().TasmanianSparseGrid()
        grid.makeGlobalGrid(len(priors), 0, precision, "iptotal", rule)
        self.basis = PolynomialBasis.from_priors(priors, np.array(grid.getGlobalPolynomialSpace(True), int))
        self.points = self.basis.from_standard(np.round(grid.getPoints(), NODE_DECIMALS), priors)

    def interpolate(self, outputs: np.ndarray) -> Surrogate:
        """The polynomial through `(nodes, cells)` outputs; see `interpolate_outputs`."""
        return interpolate_outputs(self.basis, self.points, outputs)


def interpolate_outputs(basis: PolynomialBasis, points: np.ndarray, outputs: np.ndarray) -> Surrogate:
    """Solve Φ c = y for the coefficients of the interpolating polynomial (the paper's Eq. 16).

    Args:
        basis: has as many terms as there are points.
        points: `(nodes, parameters)`.
        outputs: `(nodes, cells)`, NaN where a run failed. A missing output is imputed with the value that makes the
            polynomial smoothest. A cell that is missing at every node gets NaN coefficients.
    """
    is_missing = ~np.isfinite(outputs)
    design_matrix = basis.evaluate(basis.to_standard(points))
    coefficients = np.linalg.solve(design_matrix, np.where(is_missing, 0.0, outputs))
    if is_missing.any():
        lagrange_coefficients = np.linalg.inv(design_matrix)  # column i: the Lagrange polynomial of node i
        penalties = compute_roughness_penalties(basis)
        for node_mask, cells in group_cells_by_missing_points(is_missing):
            missing_columns = lagrange_coefficients[:, node_mask]
            imputed_outputs = np.linalg.lstsq(penalties * missing_columns, -penalties * coefficients[:, cells])[0]
            coefficients[:, cells] += np.nan if node_mask.all() else missing_columns @ imputed_outputs
    return Surrogate.from_polynomial(basis, coefficients)


def compute_roughness_penalties(basis: PolynomialBasis) -> np.ndarray:
    """`(terms, 1)` weights on the coefficients, geometric in the total degree. The constant is not penalized."""
    degrees = basis.total_degrees[:, None]
    exponents = degrees / degrees.max() * np.minimum(degrees.max(), IMPUTATION_PENALTY_MAX_EXPONENT)
    return np.where(degrees > 0, IMPUTATION_PENALTY_BASE**exponents, 0.0)
