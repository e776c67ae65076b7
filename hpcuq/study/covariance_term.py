"""One additive term of the error covariance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hpcuq.errors import InputError

type Hyperparameter = float | str  # a constant, or the name of the sampled variable that holds the value


@dataclass(frozen=True)
class CovarianceTerm:
    """Cov(i, j) = amplitude² · scale_i · scale_j · correlation(i, j), between the n cells in `cells`.

    With neither `matrix` nor `positions`, the errors are independent.

    Attributes:
        cells: `(n,)` indices into `Data.values.ravel()`.
        scale: `(n,)` standard deviations at amplitude 1.
        amplitude: The factor on `scale`.
        matrix: An explicit `(n, n)` correlation matrix.
        positions: `(n, dimensions)` inputs of a stationary kernel. With r = distance / `length`, the correlation is
            exp(-r), or the Matérn 3/2 kernel (1 + r) exp(-r) for a discrepancy.
        length: The kernel's correlation length.
        is_discrepancy: Whether the term is the model discrepancy (a Gaussian process), and not a measurement error.
        axes: For a discrepancy, each condition's name and the factor that converts it to a position.
        is_relative: Whether the true scale is the absolute value of the model's prediction. `scale` then holds a
            fixed stand-in: the measurement's, or that of a good prediction.
    """

    cells: np.ndarray
    scale: np.ndarray
    amplitude: Hyperparameter = 1.0
    matrix: np.ndarray | None = None
    positions: np.ndarray | None = None
    length: Hyperparameter = 1.0
    is_discrepancy: bool = False
    axes: tuple[tuple[str, float], ...] = ()
    is_relative: bool = False

    @property
    def is_independent(self) -> bool:
        return self.matrix is None and self.positions is None

    @property
    def is_markov(self) -> bool:
        """Whether the term is an Ornstein-Uhlenbeck process along one axis. A shared offset is a constant one."""
        return self.positions is not None and not self.is_discrepancy

    def to_digest_fields(self) -> dict[str, object]:
        # These keys and their order are part of the file format: they are hashed into the digests of stored work.
        fields: dict[str, object] = {
            "cells": self.cells,
            "scale": self.scale,
            "amplitude": self.amplitude,
            "matrix": self.matrix,
            "positions": self.positions,
            "length": self.length,
            "smooth": self.is_discrepancy,
            "axes": self.axes,
        }
        return fields | {"relative": True} if self.is_relative else fields

    def compute_scales(self, indices: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return the scales of `cells[indices]`, given `(..., cells of the table)` predictions."""
        return np.abs(predictions[..., self.cells[indices]]) if self.is_relative else self.scale[indices]

    def extend_to_conditions(self, conditions: Mapping[str, np.ndarray]) -> CovarianceTerm:
        """Return this discrepancy with one more position for each row of `conditions`, after its own positions."""
        assert self.positions is not None
        missing_names = [name for name, _ in self.axes if name not in conditions]
        if missing_names:
            raise InputError(
                f"The discrepancy depends on {missing_names[0]!r}, which the new conditions lack. Add that column."
            )
        new_positions = np.column_stack([conditions[name] * factor for name, factor in self.axes])
        positions = np.vstack([self.positions, new_positions])
        return replace(self, positions=positions, scale=np.ones(len(positions)))

    def compute_distances(self, row_indices: np.ndarray, column_indices: np.ndarray) -> np.ndarray:
        """Return the matrix of Euclidean distances from `positions[row_indices]` to `positions[column_indices]`."""
        assert self.positions is not None
        return np.sqrt(sum((axis[row_indices, None] - axis[column_indices]) ** 2 for axis in self.positions.T))

    def compute_unit_covariance(self, indices: np.ndarray, length: float) -> np.ndarray:
        """Return the covariance matrix of `cells[indices]` at amplitude 1 and correlation length `length`."""
        if self.matrix is not None:
            correlation = self.matrix[np.ix_(indices, indices)]
        elif self.positions is not None:
            scaled_distances = self.compute_distances(indices, indices) / length
            correlation = np.exp(-scaled_distances)
            if self.is_discrepancy:
                correlation = (1 + scaled_distances) * correlation
        else:
            correlation = np.eye(len(indices))
        return np.outer(self.scale[indices], self.scale[indices]) * correlation


def resolve_hyperparameter(hyperparameter: Hyperparameter, values: Mapping[str, float]) -> float:
    """Return a constant as it is, or look a sampled variable up in `values`."""
    return values[hyperparameter] if isinstance(hyperparameter, str) else hyperparameter
