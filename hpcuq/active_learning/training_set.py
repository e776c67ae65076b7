"""The runs of one output block, and the training set that is made of them."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from hpcuq.active_learning import settings
from hpcuq.errors import HpcuqError
from hpcuq.probability.likelihoods.protocol import Standardizer
from hpcuq.records.design import FitState, PointRole
from hpcuq.study.joint_prior import JointPrior
from hpcuq.study.priors import Prior
from hpcuq.surrogate.basis import PolynomialBasis
from hpcuq.surrogate.gaussian_process import GaussianProcess, TrainingInputs
from hpcuq.surrogate.hyperparameters import make_default_hyperparameters


class InsufficientRunsError(HpcuqError):
    """Too few runs succeeded to fit a surrogate."""


@dataclass(frozen=True, kw_only=True)
class BlockObservations:
    """What the outputs of a block are compared with. Arrays have one entry per cell of the block."""

    cells: np.ndarray  # indices into the study's cells
    measurements: np.ndarray  # NaN for the cells that `standardize` ignores
    error_sds: np.ndarray  # marginal; infinite for those cells
    experiment_indices: np.ndarray  # numbered from 0 within the block
    standardize: Standardizer  # from (n, cells) outputs to residuals that are standard normal if the model is right

    @property
    def experiment_count(self) -> int:
        return int(self.experiment_indices.max()) + 1

    @property
    def is_measured(self) -> np.ndarray:
        return np.isfinite(self.measurements)

    def sum_by_experiment(self, values: np.ndarray) -> np.ndarray:
        """`(n, experiments)` sums of `(n, cells)` values over the measured cells."""
        order = np.argsort(self.experiment_indices, kind="stable")
        starts = np.searchsorted(self.experiment_indices[order], np.arange(self.experiment_count))
        return np.add.reduceat(np.where(self.is_measured, values, 0.0)[:, order], starts, axis=1)

    def find_failed_runs(self, outputs: np.ndarray) -> np.ndarray:
        """`(n, experiments)`: whether a measured cell of `(n, cells)` outputs is missing."""
        return self.sum_by_experiment(~np.isfinite(outputs)) > 0


@dataclass(frozen=True, kw_only=True)
class BlockRuns:
    """The finished runs of a block at some points of the design."""

    point_indices: np.ndarray  # (n,), increasing
    points: np.ndarray  # (n, parameters)
    outputs: np.ndarray  # (n, cells), NaN where a run failed
    roles: np.ndarray  # (n,)
    group_indices: np.ndarray  # (n,): the index of the point that this one is a neighbour of, or else its own

    def select_rows(self, rows: np.ndarray) -> BlockRuns:
        return BlockRuns(
            point_indices=self.point_indices[rows],
            points=self.points[rows],
            outputs=self.outputs[rows],
            roles=self.roles[rows],
            group_indices=self.group_indices[rows],
        )

    def any_in_group(self, flags: np.ndarray) -> np.ndarray:
        """For `(n, columns)` flags: whether each is set in any row of the same group."""
        groups = np.unique(self.group_indices, return_inverse=True)[1]
        group_flags = np.zeros(flags.shape, bool)
        np.logical_or.at(group_flags, groups, flags)
        return group_flags[groups]


@dataclass(frozen=True, kw_only=True)
class FitTask:
    basis: PolynomialBasis
    priors: list[Prior]
    joint_prior: JointPrior | None = None
    observations: BlockObservations
    runs: BlockRuns
    state: FitState | None  # from the previous fit
    chi_square_level: float  # see `BlockState`
    is_frozen: bool  # whether `state` is to be used as it is

    @property
    def is_local(self) -> bool:
        """Whether the search had to do without the Gaussian process, which then cannot describe the whole prior."""
        return bool((self.runs.roles == PointRole.DESCENT).sum() > settings.LOCAL_FIT_DESCENT_POINTS)


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    rows: np.ndarray  # (n,): into the `BlockRuns`
    inputs: TrainingInputs
    outputs: np.ndarray  # (n, cells), with missing values imputed
    residuals: np.ndarray  # (n, k): standardized, and rotated so that k is at most n
    residual_count: int  # before that rotation
    chi_squares: np.ndarray  # (n,)
    near_chi_square: float  # up to which a point counts as near the posterior

    # Set by `denoising`.
    smoother: np.ndarray | None = None  # (n, n): maps the runs' outputs to `outputs`
    removed_residuals: np.ndarray | float = 0.0  # (n, k)
    removed_variance: float = 0.0  # of a run, summed over its residuals
    removed_output_variances: np.ndarray | float = 0.0  # (cells,)

    def select_points(self, indices: np.ndarray) -> TrainingSet:
        return TrainingSet(
            rows=self.rows[indices],
            inputs=self.inputs.select_points(indices),
            outputs=self.outputs[indices],
            residuals=self.residuals[indices],
            residual_count=self.residual_count,
            chi_squares=self.chi_squares[indices],
            near_chi_square=self.near_chi_square,
        )


def get_chi_square_margin(parameter_count: int) -> float:
    """The chi-square, beyond the posterior's own, within which a point counts as near it: about 4 posterior sd."""
    return 2 * parameter_count + 12


def collect_training_set(task: FitTask, state: FitState, is_excluded: np.ndarray) -> TrainingSet:
    """Collect the usable runs. `is_excluded` is `(points, experiments)`, and marks runs to treat as failed."""
    observations = task.observations
    parameter_count = len(task.priors)
    outputs = np.where(is_excluded[:, observations.experiment_indices], np.nan, task.runs.outputs)
    is_present = np.isfinite(outputs) & observations.is_measured
    if observations.is_measured.any():
        rows = np.flatnonzero(is_present.any(axis=1))
    else:
        rows = np.flatnonzero(np.isfinite(outputs).any(axis=1))
    rows = rows[task.runs.roles[rows] != PointRole.STENCIL]
    if len(rows) < 2 or (is_present.any(axis=0) != observations.is_measured).any():
        raise InsufficientRunsError(
            f"Cannot fit the surrogate: runs succeeded at {len(rows)} of {len(outputs)} points; at least 2 are "
            "required, and one for each measurement. `hpcuq status` lists the failures and their logs."
        )

    # A point that lacks some experiments is ranked by the others.
    completed_outputs = np.where(np.isfinite(outputs[rows]), outputs[rows], observations.measurements)
    chi_squares = (observations.standardize(completed_outputs) ** 2).sum(axis=1)
    chi_squares *= (1 + observations.is_measured.sum()) / (1 + is_present[rows].sum(axis=1))
    best_rows = np.sort(np.argsort(chi_squares, kind="stable")[: settings.MAX_TRAINING_POINTS])
    rows = rows[best_rows]
    chi_squares = chi_squares[best_rows]
    margin = get_chi_square_margin(parameter_count)
    best_chi_squares = np.sort(chi_squares)[: 2 * parameter_count + 2]
    near_chi_square = min(best_chi_squares[-1], settings.MAX_NEAR_CHI_SQUARE_RATIO * (best_chi_squares[0] + margin))
    near_chi_square = max(near_chi_square, task.chi_square_level) + margin
    if task.is_local:
        is_kept = (np.abs(task.basis.to_standard(task.runs.points[rows])) < settings.LOCAL_FIT_REACH).all(axis=1)
        is_kept |= chi_squares < settings.MAX_NEAR_CHI_SQUARE_RATIO * near_chi_square
        is_kept[np.argsort(chi_squares)[: 3 * parameter_count + 3]] = True
        rows = rows[is_kept]
        chi_squares = chi_squares[is_kept]
    inputs = TrainingInputs(
        basis=task.basis,
        standard_points=task.basis.to_standard(task.runs.points[rows]),
        excess_chi_square=np.maximum(chi_squares - near_chi_square, 0),
        step_labels=state.step_log_odds[rows] > 0,
        step_heights=state.step_heights,
    )

    outputs = outputs[rows]
    if not np.isfinite(outputs).all():
        vector = state.hyperparameters
        if not len(vector):
            vector = make_default_hyperparameters(task.basis, float(np.median(chi_squares)))
        outputs = GaussianProcess(inputs, vector).impute_missing(outputs)
    residuals = observations.standardize(outputs)
    residual_count = residuals.shape[1]
    if residual_count > len(residuals):
        residuals = qr(residuals.T, mode="r", check_finite=False)[0][: len(residuals)].T
    return TrainingSet(
        rows=rows,
        inputs=inputs,
        outputs=outputs,
        residuals=residuals,
        residual_count=residual_count,
        chi_squares=chi_squares,
        near_chi_square=near_chi_square,
    )
