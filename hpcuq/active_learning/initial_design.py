"""The first points of a design: a sparse grid, a Latin hypercube, and runs that are already stored."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from hpcuq.active_learning import settings
from hpcuq.active_learning.budget import RESERVED_POINT_COUNT, choose_grid_precision, get_max_points
from hpcuq.records.design import BlockState, DesignState, PointRole
from hpcuq.runtime.random_streams import INITIAL_DESIGN_STREAM
from hpcuq.study.constraints import find_feasible_points, require_feasible_points
from hpcuq.study.priors import Prior, compute_quantiles
from hpcuq.study.study import Study
from hpcuq.surrogate.basis import PolynomialBasis, list_multi_indices
from hpcuq.surrogate.sparse_grid import SparseGrid

# Points whose runs are already stored: `(n, parameters)` by block index, or under `ALL_BLOCKS`.
type StoredPoints = Mapping[int, np.ndarray]


def create_design(study: Study, design_digest: str, stored_points: np.ndarray | None = None) -> DesignState:
    """Start a design with the nodes of a sparse grid and a Latin hypercube sample of the prior.

    Args:
        design_digest: identifies the model and the settings, so that a later job can tell whether the design applies.
        stored_points: `(n, parameters)` points that have been run on every experiment. Each may replace an initial
            point near it.
    """
    spec = study.spec.surrogate
    priors = list(study.input_priors.values())
    precision = choose_grid_precision(study)
    grid = SparseGrid(priors, spec.rule, precision)
    degrees = choose_trend_degrees(grid) if spec.refine else grid.basis.degrees
    design = DesignState(
        design_digest=design_digest,
        target_digest="",
        degrees=PolynomialBasis.from_priors(priors, degrees).degrees,
        points=np.zeros((0, len(priors))),
        roles=np.zeros(0, int),
        block_indices=np.zeros(0, int),
        group_indices=np.zeros(0, int),
        blocks=[BlockState() for _ in study.blocks],
        variable_names=[],
        precision=precision,
    )

    # The nodes of a small grid lie on few hyperplanes; the Latin hypercube fills the space between them. Without
    # refinement it is not fitted, and only validates the grid.
    spare_count = get_max_points(study) - len(grid.points)
    if spec.refine:
        sample_size = min(2 * len(priors) + 4, get_max_points(study) // 8, spare_count)
    else:
        sample_size = settings.VALIDATION_POINT_COUNT if spare_count >= RESERVED_POINT_COUNT else 0
    rng = np.random.default_rng([study.spec.seed, INITIAL_DESIGN_STREAM])
    if not spec.refine:
        hint = "`refine = false` needs every node. Delete it under [surrogate]."
        require_feasible_points(study.constraints, study.input_priors, grid.points, "a node of the grid", hint)
    nodes = grid.points[find_feasible_points(study.constraints, grid.points)]
    sample_size += len(grid.points) - len(nodes)
    points = np.vstack([nodes, sample_initial_points(study, sample_size, rng)])
    roles = np.repeat([PointRole.GRID, PointRole.PRIOR_SAMPLE], [len(nodes), sample_size])
    is_needed = np.ones(len(points), bool)
    if stored_points is not None and len(stored_points):
        is_needed = ~find_covered_points(grid.basis.to_standard(points), grid.basis.to_standard(stored_points))
    for role in (PointRole.GRID, PointRole.PRIOR_SAMPLE):
        design.add_points(points[is_needed & (roles == role)], role)
    return design


def find_covered_points(points: np.ndarray, stored_points: np.ndarray) -> np.ndarray:
    """Match initial points one to one with stored points that are as near as the initial points are to each other.

    In many dimensions, distances hide that one prior was widened. So a point must also lie within the stored range.
    """
    spacing = np.median(np.sort(cdist(points, points), axis=1)[:, 1])
    lower = stored_points.min(axis=0) - settings.COVERED_RANGE_MARGIN
    upper = stored_points.max(axis=0) + settings.COVERED_RANGE_MARGIN
    is_within_range = ((points >= lower) & (points <= upper)).all(axis=1)
    distances = cdist(points, stored_points)
    is_near = (distances < settings.COVERED_SPACING_RATIO * spacing) & is_within_range[:, None]
    rows, columns = linear_sum_assignment(np.where(is_near, distances, 1e9))
    return np.isin(np.arange(len(points)), rows[is_near[rows, columns]])


def choose_trend_degrees(grid: SparseGrid) -> np.ndarray:
    """The terms of the Gaussian process's trend: all quadratic ones and the grid's, less the highest if too many."""
    parameter_count = grid.points.shape[1]
    degrees = np.unique(np.vstack([list_multi_indices(parameter_count, 2), grid.basis.degrees]), axis=0)
    while len(degrees) > settings.MAX_TREND_TERMS:
        total_degrees = degrees.sum(axis=1)
        degrees = degrees[total_degrees < total_degrees.max()]
    return degrees


def sample_initial_points(study: Study, point_count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw from the prior: a Latin hypercube, if the parameters are independent."""
    if study.joint_parameter_prior is not None:
        return study.joint_parameter_prior.sample(point_count, rng)
    return sample_latin_hypercube(list(study.input_priors.values()), point_count, rng)


def sample_latin_hypercube(priors: list[Prior], point_count: int, rng: np.random.Generator) -> np.ndarray:
    strata = rng.permuted(np.tile(np.arange(point_count), (len(priors), 1)), axis=1).T
    return compute_quantiles(priors, (strata + rng.random(strata.shape)) / max(point_count, 1))


def exclude_design_points(design: DesignState, points: np.ndarray) -> np.ndarray:
    """The rows of `points` that are not in the design. Adding 0.0 gives negative zero the bytes of zero."""
    design_points = {point.tobytes() for point in design.points + 0.0}
    return points[[point.tobytes() not in design_points for point in points + 0.0]]


def add_stored_runs(design: DesignState, stored_points: StoredPoints) -> None:
    """Add the stored points that are not yet in the design: imported ones, and those of other variants."""
    new_points = {block_index: exclude_design_points(design, points) for block_index, points in stored_points.items()}
    for block_index, points in new_points.items():
        design.add_points(points, PointRole.STORED, block_index)
