"""The interface of an error model.

Methods take measurements and predictions separately, and in the data's units, never their difference. An
implementation is thus free to transform both, or to let the errors depend on the prediction.

To add one, write a module with a `Likelihood` and its kernel, and enter both in `registry.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from hpcuq.probability.covariance import NoiseDraws

if TYPE_CHECKING:
    from hpcuq.surrogate.model import Surrogate

type Standardizer = Callable[[np.ndarray], np.ndarray]  # (n, cells of a block) outputs -> (n, rows) residuals


@dataclass(frozen=True)
class GroupEvaluation:
    """The predictive distribution of a group of cells, evaluated at their measurements for each of n draws."""

    log_density: np.ndarray  # (n,): joint over the group, normalized, in the data's units
    cdf: np.ndarray  # (n, cells): marginal for each cell
    standardized_residuals: np.ndarray  # (n, cells): standard normal under the model, positive above the prediction


@dataclass(frozen=True)
class ResidualScores:
    """`(n, cells)` residuals that are standard normal under the model, and positive above the prediction."""

    sequential: np.ndarray  # each given the cells before it, so that they are independent
    conditional: np.ndarray  # each given all other cells, so that a faulty reading stands out


class Likelihood(Protocol):
    """The distribution of the measurements, given the model's predictions and the inferred noise variables.

    `measurements` is `(cells,)`, NaN where nothing was measured. `predictions` is `(n, cells)`, one row per draw in
    `noise_draws`. Both cover the whole flattened data table.
    """

    def evaluate_groups(
        self,
        measurements: np.ndarray,
        predictions: np.ndarray,
        noise_draws: NoiseDraws,
        known_cells: np.ndarray,
        groups: list[np.ndarray],
    ) -> list[GroupEvaluation]:
        """Compute the log density, CDF and standardized residuals of each group, given the other `known_cells`.

        The groups are disjoint subsets of the sorted `known_cells`. The three results come from one call because they
        share the factorization of the covariance.
        """

    def compute_pointwise_log_densities(
        self, measurements: np.ndarray, predictions: np.ndarray, noise_draws: NoiseDraws, cells: np.ndarray
    ) -> np.ndarray:
        """Compute the `(n, len(cells))` log density of each of the sorted `cells`, given all the others.

        This equals `evaluate_groups` with one group per cell, without its loop over the groups.
        """

    def score_residuals(
        self, measurements: np.ndarray, predictions: np.ndarray, noise_values: dict[str, float], cells: np.ndarray
    ) -> ResidualScores:
        """Standardize the residuals at the sorted `cells`, for one value of the inferred noise. Others are NaN."""

    def sample_measurements(
        self, predictions: np.ndarray, noise_draws: NoiseDraws, cells: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return a copy of `predictions` with new measurements drawn at the sorted `cells`."""

    def compute_marginal_sds(self, predictions: np.ndarray, noise_draws: NoiseDraws, cells: np.ndarray) -> np.ndarray:
        """Compute the `(n, len(cells))` standard deviations of the measurements at the sorted `cells`.

        They are in the data's units: to first order for log-scale errors, and the scale for Student-t errors.
        """

    def compile_for_data(
        self, measurements: np.ndarray, fitted_mask: np.ndarray, block_cells: list[np.ndarray], first_noise_index: int
    ) -> CompiledLikelihood:
        """Precompute what the samplers need. `first_noise_index` locates the noise among the sampled variables."""


class LikelihoodTables(Protocol):
    """A named tuple of arrays and numbers. Its type selects the kernel that reads it; see `registry.py`."""

    @property
    def block_count(self) -> int: ...

    @property
    def scratch_row_count(self) -> int: ...

    def add_log_normalizers(self, offsets: np.ndarray) -> LikelihoodTables:
        """Return a copy whose log likelihoods are larger by the `(blocks,)` offsets."""


class CompiledLikelihood(Protocol):
    """A likelihood for fixed data, split into a map from outputs to *residual rows* and a kernel that reads those.

    The rows can be any affine function of the outputs, such as whitened residuals or the predictions themselves. For
    log-scale errors they are affine in the logarithm, which is then what the surrogate approximates.
    """

    @property
    def tables(self) -> LikelihoodTables:
        """The tables for the rows from `compute_residuals`."""

    @property
    def residual_count(self) -> int: ...

    def compute_residuals(self, outputs: np.ndarray) -> np.ndarray:
        """Map `(cells,)` outputs to `(residual_count,)` rows, or `(n, cells)` to `(residual_count, n)`."""

    def fold_surrogate(self, surrogate: Surrogate) -> tuple[LikelihoodTables, list[np.ndarray]]:
        """Return tables and, per block, the `(rows, features)` matrix from the surrogate's features to their rows."""

    def build_standardizers(self, noise_values: dict[str, float]) -> list[Standardizer]:
        """Build, per block, the map from outputs to residuals that are standard normal at these `noise_values`."""
