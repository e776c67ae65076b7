"""A fitted surrogate: a linear combination of features of the point. It is independent of data and noise."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from hpcuq.errors import InputError
from hpcuq.surrogate.basis import PolynomialBasis
from hpcuq.surrogate.boundary import Boundary


@dataclass(frozen=True)
class InformedSubspace:
    """The combinations of warped parameters that the data inform. It guides the samplers, and changes no output."""

    directions: np.ndarray  # (directions, parameters), orthonormal
    warp: np.ndarray  # as in `OutputBlock`, but scaled so that each warped parameter has a prior sd of about 1
    centre: np.ndarray  # (parameters,): a standard point near the posterior


@dataclass(frozen=True)
class OutputBlock:
    """The surrogate of some cells, a *cell* being one output in one row of the data table.

    At a standard point t, the outputs are

        y(t) = Σ_k φ_k(t) coefficients[k] + Σ_i Matérn(|P w(t) - centres[i]|) coefficients[terms + i]
               + Σ_s [t is beyond steps[s]] Σ_(k < m) φ_k(t) coefficients[terms + centres + s m + k]

    where φ_k are the polynomials of the basis, and w_j(t) = scale_j asinh(curvature_j (t_j - origin_j)) is the input
    warp. P is `projection`, or the identity if that is None. A polynomial has no centres; the mean of a Gaussian
    process has one at each training point. m is the basis's `step_term_count`.
    """

    cells: np.ndarray  # (cells,): indices into the flattened (rows, outputs) table
    coefficients: np.ndarray  # (terms + centres + steps * m, cells)
    centres: np.ndarray  # (centres, directions), warped and projected
    warp: np.ndarray  # (3, parameters): scale, curvature and origin
    projection: np.ndarray | None = None  # (directions, parameters)
    informed_subspace: InformedSubspace | None = None
    steps: tuple[Boundary, ...] = ()
    failure_boundary: Boundary | None = None  # the model fails beyond it, so the samplers reject points there


@dataclass(frozen=True)
class Surrogate:
    """A fast approximation of the model. One block covers all cells; with spreads, each experiment has a block."""

    basis: PolynomialBasis
    blocks: list[OutputBlock]
    parameters: list[str] = field(default_factory=list)  # the names of the columns of a point
    log_cells: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # where the blocks give the logarithm

    @classmethod
    def from_polynomial(cls, basis: PolynomialBasis, coefficients: np.ndarray) -> Surrogate:
        """A surrogate of one block without Matérn features, from `(terms, cells)` coefficients."""
        parameter_count = len(basis.box)
        block = OutputBlock(
            cells=np.arange(coefficients.shape[1]),
            coefficients=coefficients,
            centres=np.zeros((0, parameter_count)),
            warp=np.ones((3, parameter_count)),
        )
        return cls(basis, [block])

    def __call__(self, points: ArrayLike) -> np.ndarray:
        """Predict the model's outputs.

        Args:
            points: `(n, parameters)`, or `(n, blocks, parameters)` to evaluate each block at its own point.

        Returns:
            `(n, cells)` outputs, ordered by data row and then by output.
        """
        from hpcuq.surrogate.evaluation import evaluate_surrogate  # imports Numba

        points = np.atleast_2d(np.asarray(points, float))
        parameter_count = len(self.box)
        if points.shape[1:] not in ((parameter_count,), (len(self.blocks), parameter_count)):
            raise make_shape_error(points, self.parameters)
        outputs = evaluate_surrogate(self, points)
        with np.errstate(over="ignore"):
            outputs[:, self.log_cells] = np.exp(outputs[:, self.log_cells])
        return outputs

    @property
    def cell_count(self) -> int:
        return sum(len(block.cells) for block in self.blocks)

    @property
    def box(self) -> np.ndarray:
        return self.basis.box

    @property
    def degrees(self) -> np.ndarray:
        return self.basis.degrees

    @property
    def coefficients(self) -> np.ndarray:
        """The coefficients of a surrogate that has a single block."""
        (block,) = self.blocks
        return block.coefficients


def make_shape_error(points: np.ndarray, parameter_names: list[str]) -> InputError:
    return InputError(
        f"`points` has shape {points.shape}; expected one column for each parameter: {', '.join(parameter_names)}."
    )
