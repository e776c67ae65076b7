"""The polynomial basis of a surrogate, and the standard coordinates in which it is defined."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from hpcuq.study.priors import Prior
from hpcuq.surrogate import settings


@dataclass(frozen=True)
class PolynomialBasis:
    """Tensor products of Legendre polynomials: term k is φ_k(t) = Π_j P_{degrees[k, j]}(t_j).

    The *standard coordinate* t_j runs from -1 to 1 across `box[j]`. It is linear in parameter j or, where
    `logarithmic[j]` is set, in its logarithm. A period of 0 in `rounding` leaves a parameter as it is.
    """

    logarithmic: np.ndarray  # (parameters,), boolean
    box: np.ndarray  # (parameters, 2): lower and upper end, of the logarithm where `logarithmic` is set
    degrees: np.ndarray  # (terms, parameters): the constant, the linear terms in order, then the rest by total degree
    rounding: np.ndarray | None = None  # (parameters, 2): the arguments of `round_values`, if the model rounds any

    @classmethod
    def from_priors(cls, priors: list[Prior], degrees: np.ndarray) -> PolynomialBasis:
        """The basis over the priors' boxes. The rows of `degrees` may be in any order."""
        term_order = np.lexsort([*-degrees.T[::-1], degrees.sum(axis=1)])
        return cls(
            logarithmic=np.array([prior.logarithmic for prior in priors]),
            box=np.array([prior.grid_bounds for prior in priors]),
            degrees=degrees[term_order],
        )

    @property
    def total_degrees(self) -> np.ndarray:
        """`(terms,)`."""
        return self.degrees.sum(axis=1)

    @property
    def step_term_count(self) -> int:
        """The number of leading terms that describe the jump at a step. Stored surrogates depend on it."""
        max_degree = 2 if len(self.box) <= settings.MAX_PARAMETERS_FOR_QUADRATIC_STEPS else 1
        return int((self.total_degrees <= max_degree).sum())

    def to_standard(self, points: np.ndarray) -> np.ndarray:
        """Convert `(n, parameters)` parameter values to standard coordinates."""
        if self.rounding is not None:
            is_rounded = self.rounding[:, 0] > 0
            points = np.array(points, float)
            points[:, is_rounded] = round_values(points[:, is_rounded], *self.rounding[is_rounded].T)
        coordinates = np.log(points, out=np.array(points, float), where=self.logarithmic)
        return (coordinates - self.box.mean(axis=1)) / (np.ptp(self.box, axis=1) / 2)

    def from_standard(self, standard_points: np.ndarray, priors: list[Prior]) -> np.ndarray:
        """Invert `to_standard`, and clip to the priors' bounds, which rounding could otherwise exceed."""
        coordinates = self.box[:, 0] * (1 - standard_points) / 2 + self.box[:, 1] * (1 + standard_points) / 2
        columns = [
            np.clip(prior.from_coordinate(column), *prior.bounds) for prior, column in zip(priors, coordinates.T)
        ]
        return np.column_stack(columns)

    def evaluate(self, standard_points: np.ndarray) -> np.ndarray:
        """The `(n, terms)` design matrix at `(n, parameters)` standard points.

        This serves fitting; sampling uses the compiled `hpcuq.surrogate.evaluation.predict_outputs`.
        """
        design_matrix = np.ones((len(standard_points), len(self.degrees)))
        all_values = np.polynomial.legendre.legvander(standard_points.T, self.degrees.max())
        for legendre_values, degrees in zip(all_values, self.degrees.T):
            terms = np.flatnonzero(degrees)
            design_matrix[:, terms] *= legendre_values[:, degrees[terms]]
        return design_matrix

    def gate_step_terms(self, design_matrix: np.ndarray, step_labels: np.ndarray) -> np.ndarray:
        """For each of the `(n, steps)` labels in turn, the leading terms where it is true and zeros elsewhere."""
        gated_terms = step_labels[:, :, None] * design_matrix[:, None, : self.step_term_count]
        return gated_terms.reshape(len(design_matrix), step_labels.shape[1] * self.step_term_count)


def round_values(values: np.ndarray, period: np.ndarray | float, offset: np.ndarray | float) -> np.ndarray:
    """The midpoints of the values' cells, which start `offset` periods below each multiple of `period`."""
    return (np.floor(values / period + offset) + 0.5 - offset) * period


def list_multi_indices(parameter_count: int, max_total_degree: int) -> np.ndarray:
    """The `(terms, parameters)` degrees of all terms up to a total degree."""
    # A term is a multiset of factors: 0 stands for the constant, and j for parameter j - 1.
    terms = combinations_with_replacement(range(parameter_count + 1), max_total_degree)
    return np.array([np.bincount(factors, minlength=parameter_count + 1)[1:] for factors in terms])
