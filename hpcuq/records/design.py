"""The state of active learning: the design points chosen so far, and the progress of each output block.

An *output block* is a set of outputs with a surrogate of its own: a dataset's or, with spreads or uncertain
conditions, those of one experiment. The state is stored before its points are run, so that a resumed job chooses the
same points.
"""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from hpcuq.records.summary import BatchSummary

ALL_BLOCKS = -1  # the block index of a point that is run on every experiment
UNKNOWN_FIT_DIGEST = ""  # of a check from format 1, which did not store one


class PointRole(IntEnum):
    """Why a point is in the design. The values are part of the file format."""

    GRID = 0  # a node of the sparse grid
    REFINEMENT = 1  # chosen by the learner, or taken over from a failed check
    STORED = 2  # found in the run store: imported, or run for another variant
    CHECK = 3  # a posterior draw at which the surrogate is compared with the model; not fitted
    PRIOR_SAMPLE = 4  # a draw from the prior, at which the surrogate's global error is reported
    NEIGHBOR = 5  # very close to an outlier or a failed run, to test whether that is isolated
    NOISE_PAIR = 6  # close to a run near the posterior, to measure the solver's noise
    ENCLOSURE = 7  # around the posterior, to reveal any step of the response nearby
    SEARCH = 8  # on the way to the posterior
    EXPLORATION = 9  # where another mode may lie
    CANCELLED = 10  # was still running when the verdict was reached without it
    STENCIL = 11  # for a finite difference; too close to another point to be fitted
    DESCENT = 12  # a Gauss-Newton step from such differences


# `Run.purpose` and `BatchSummary["purpose"]`, indexed by `PointRole`. The texts are part of the file format.
ROLE_PURPOSES = (
    "grid",
    "refinement",
    "stored runs",
    "posterior check",
    "validation",
    "neighbour",
    "noise pair",
    "enclosure",
    "search",
    "exploration",
    "cancelled",
    "stencil",
    "descent",
)


@dataclass(frozen=True, kw_only=True)
class FitState:
    """The estimates that one block's fit rests on. With the runs, they determine the fit."""

    point_indices: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # (points,): those it was fitted to
    hyperparameters: np.ndarray = field(default_factory=lambda: np.zeros(0))  # as a vector; empty at first
    noise_variance: float = 0.0  # of the solver, summed over the standardized residuals; 0 unless it is confirmed
    restart_point_count: int = 0  # the number of points when the optimizer last started from its defaults
    step_heights: np.ndarray = field(default_factory=lambda: np.zeros(0))  # (steps,), in measurement sd
    step_log_odds: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # (points, steps): of lying beyond it
    is_outlier: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), bool))  # (points, experiments)


@dataclass(frozen=True, kw_only=True)
class ErrorEstimate:
    """Upper bounds on the parts of one block's error that a few posterior draws cannot measure, in posterior sd."""

    steps: float = 0.0  # from the uncertain position of the steps
    failures: float = 0.0  # from the posterior mass in the region where the model fails
    noise: float = 0.0  # from fitting noisy runs; zero without solver noise
    noise_bias: float = 0.0  # from solver noise that the error model does not include


@dataclass(frozen=True, kw_only=True)
class CheckDesign:
    """The posterior draws at which one block's surrogate is checked, and the posterior as it was when they were drawn.

    The *scores* of a draw are its standardized variables followed by half their squares: the test functions whose
    posterior means the check bounds.
    """

    fit_digest: str  # of the surrogate and the data when the points were drawn
    number: int  # counts the block's checks of the same data, from 1
    point_indices: np.ndarray  # (points,): into `DesignState.points`
    variable_indices: np.ndarray  # (variables,): the sampled variables on which the block's likelihood depends
    variables: np.ndarray  # (points, variables): their values
    weights: np.ndarray  # (points,): importance weights, since the tails are oversampled
    score_norm: float  # the largest root mean square of a weighted score; see `error_bound`
    mean: np.ndarray  # (variables,), of the posterior
    covariance: np.ndarray  # (variables, variables)
    shared_scores: np.ndarray  # (points, 2 * shared variables): those of the variables that all blocks share
    shared_score_variances: np.ndarray  # (2 * shared variables,), over the posterior
    error_estimate: ErrorEstimate
    chi_square_level: float  # see `BlockState`


@dataclass(kw_only=True)
class BlockState:
    """The learner's progress on one output block."""

    fit: FitState | None = None
    chi_square_level: float = 0.0  # the chi-square that bounds the bulk of the posterior; 0 until that is located
    check_count: int = 0  # the checks drawn so far for the present data
    check: CheckDesign | None = None


@dataclass(kw_only=True)
class DesignState:
    """The contents of `plan.h5`."""

    design_digest: str  # of what the points were chosen for: model, priors, grid and seed
    target_digest: str  # of the data and noise for which the last batch was chosen
    degrees: np.ndarray  # (terms, parameters): the multi-indices of the polynomial basis
    points: np.ndarray  # (points, parameters)
    roles: np.ndarray  # (points,): a `PointRole` each
    block_indices: np.ndarray  # (points,): the block that each point is run for, or `ALL_BLOCKS`
    group_indices: np.ndarray  # (points,): the point that each is a neighbour or a noise pair of, or else itself
    blocks: list[BlockState]
    variable_names: list[str]  # the sampled variables
    precision: int = 0  # of the sparse grid
    box: np.ndarray | None = None  # of the basis, if it is narrower than that of the priors
    rounding: np.ndarray | None = None  # of the basis, if the model rounds a parameter
    solver_noise_sds: np.ndarray | None = None  # (cells,): added to the errors
    concurrent_point_count: int = 0  # the most that an asynchronous job could run at once; it enlarges the budget
    stalled_budget: int = 0  # the budget of the job that stopped because more runs did not help
    moments: np.ndarray | None = None  # (2, variables): posterior means and sds at the last check
    noise_values: dict[str, float] = field(default_factory=dict)  # the inferred noise at its posterior median
    has_unexplored_regions: bool = False  # whether candidates for another mode were unvisited at the last check
    inherited_point_count: int = 0  # the leading points, which were chosen for other data or noise
    history: list[BatchSummary] = field(default_factory=list)

    def add_points(
        self, points: np.ndarray, role: int, block_index: int = ALL_BLOCKS, group_indices: np.ndarray | None = None
    ) -> np.ndarray:
        """Append `(n, parameters)` points, and return their indices."""
        first_index = len(self.points)
        self.points = np.vstack([self.points, points])
        self.roles = np.append(self.roles, np.full(len(points), int(role)))
        self.block_indices = np.append(self.block_indices, np.full(len(points), block_index))
        point_indices = np.arange(first_index, len(self.points))
        self.group_indices = np.append(self.group_indices, point_indices if group_indices is None else group_indices)
        return point_indices

    def get_point_indices(self, block_index: int, *roles: int) -> np.ndarray:
        """The indices of the points that are run for this block and have one of these roles."""
        in_block = np.isin(self.block_indices, (ALL_BLOCKS, block_index))
        return np.flatnonzero(in_block & np.isin(self.roles, roles))
