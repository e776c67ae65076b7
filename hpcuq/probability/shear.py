"""A change of variables that flattens the posterior of many parameters, of which the data inform a few combinations.

That posterior is a thin slab, V w ≈ const, for the `InformedSubspace`'s directions V and warped parameters w. It is
strongly curved in the unconstrained variables z, where no Gaussian proposal can follow it. So the samplers work in y,

    z⊥ = y⊥,    V z = c(y⊥) + G(y⊥)⁻¹ V y,

where ⊥ is the part orthogonal to V. Newton's method finds the c that puts z on the slab, and G = V diag(dw/dz) Vᵀ is
its last Jacobian. Then V y is about the distance from the slab. Since c and G depend on y⊥ alone, the map is a
bijection with the determinant 1 / det G however inaccurate they are: they affect the efficiency, never the target.

The map from z to the values is that of `constrain_values` without affine transforms, whatever a proposal has chosen.
"""

from typing import NamedTuple

import numpy as np

from hpcuq.probability import settings
from hpcuq.probability.position import FIRST_VALUE, LOG_JACOBIAN, get_unconstrained_rows
from hpcuq.probability.transforms import constrain_values, unconstrain_values
from hpcuq.runtime.jit_cache import inline_kernel, kernel
from hpcuq.runtime.simd import LANE_COUNT, allocate_lanes, broadcast, load, log, maximum, minimum, sqrt, store
from hpcuq.runtime.simd_linalg import solve_lower_triangular
from hpcuq.study.priors import Prior
from hpcuq.surrogate.evaluation import AXIS_DTYPE, pack_axes, standardize_value, warp_coordinate
from hpcuq.surrogate.hyperparameters import warp_points
from hpcuq.surrogate.model import Surrogate


class Shear(NamedTuple):
    """The variables are the parameters followed by the noise variables, in whose columns V is zero."""

    directions: np.ndarray  # (directions, variables): V; without rows if there is no shear
    axes: np.ndarray  # (parameters,) of AXIS_DTYPE
    warp: np.ndarray  # (3, parameters)
    levels: np.ndarray  # (directions,): V w on the slab
    start: np.ndarray  # (directions,): V z at one point of the slab
    uses_affine_transform: np.ndarray  # (variables,), all false

    @classmethod
    def create_empty(cls) -> Shear:
        return cls(
            directions=np.zeros((0, 0)),
            axes=np.zeros(0, AXIS_DTYPE),
            warp=np.zeros((3, 0)),
            levels=np.zeros(0),
            start=np.zeros(0),
            uses_affine_transform=np.zeros(0, bool),
        )

    @classmethod
    def from_surrogate(cls, surrogate: Surrogate, priors: list[Prior]) -> Shear:
        """`priors` are those of all variables."""
        subspace = surrogate.blocks[0].informed_subspace
        if subspace is None:
            return cls.create_empty()
        values = surrogate.basis.from_standard(subspace.centre[None], priors).T
        centre = np.concatenate([unconstrain_values(prior, value, False) for prior, value in zip(priors, values)])
        return cls(
            directions=np.pad(subspace.directions, [(0, 0), (0, len(priors) - len(centre))]),
            axes=pack_axes(surrogate.basis, np.zeros((len(centre), 2))),
            warp=np.ascontiguousarray(subspace.warp),
            levels=warp_points(subspace.warp, subspace.centre, subspace.directions),
            start=subspace.directions @ np.clip(centre, -settings.MAX_SHEAR_START, settings.MAX_SHEAR_START),
            uses_affine_transform=np.zeros(len(priors), bool),
        )

    @property
    def scratch_row_count(self) -> int:
        """The Cholesky factor of G, three vectors along the directions, and four over the variables."""
        count, variable_count = self.directions.shape
        return count * (count + 3) + 4 * variable_count


def convert_to_sheared(shear: Shear, priors: np.ndarray, unconstrained: np.ndarray) -> np.ndarray:
    """Map `(n, variables)` z to y. `priors` is from `pack_priors`."""
    count, variable_count = shear.directions.shape
    lanes = allocate_lanes(variable_count)
    scratch = allocate_lanes(shear.scratch_row_count)
    sheared = unconstrained.copy()
    for start in range(0, len(sheared), LANE_COUNT):
        batch = sheared[start : start + LANE_COUNT]
        lanes[:, : len(batch)] = batch.T
        _locate_slab(shear, priors, lanes, scratch)
        factors = scratch[: count * count].reshape(count, count, LANE_COUNT)
        positions, coordinates = scratch[count * count :][: 2 * count].reshape(2, count, LANE_COUNT)
        distances = np.einsum("ijl,kjl,kl->il", factors, factors, coordinates - positions)
        batch += (distances - coordinates).T[: len(batch)] @ shear.directions
    return sheared


@kernel
def apply_shear(shear: Shear, priors: np.ndarray, position: np.ndarray, scratch: np.ndarray) -> None:
    """Set the values and the log Jacobian of `position` from its unconstrained rows, which hold y."""
    count, variable_count = shear.directions.shape
    sheared = get_unconstrained_rows(position, variable_count)
    _locate_slab(shear, priors, sheared, scratch)
    positions = scratch[count * count :]
    coordinates = positions[count:]
    offsets = coordinates[count:]
    unconstrained = offsets[count:]
    for i in range(count):
        store(offsets, i, load(coordinates, i))
    _solve_with_factor(scratch, count, offsets)
    for i in range(count):
        store(positions, i, load(positions, i) + load(offsets, i))
    _displace_point(shear.directions, sheared, positions, unconstrained)
    log_jacobian = constrain_values(priors, shear.uses_affine_transform, unconstrained, position[FIRST_VALUE:])
    for i in range(count):
        log_jacobian -= 2 * log(load(scratch, i * count + i))
    store(position, LOG_JACOBIAN, log_jacobian)


@kernel
def _locate_slab(shear: Shear, priors: np.ndarray, point: np.ndarray, scratch: np.ndarray) -> None:
    """Leave the factor of G, then c, then V `point` at the start of `scratch`. `point` may be y or z."""
    directions = shear.directions
    count, variable_count = directions.shape
    parameter_count = len(shear.axes)
    positions = scratch[count * count :]
    coordinates = positions[count:]
    steps = coordinates[count:]
    unconstrained = steps[count:]
    values = unconstrained[variable_count:]
    warped = values[variable_count:]
    slopes = warped[variable_count:]
    for i in range(count):
        store(positions, i, shear.start[i])
        _store_dot_product(directions[i], point, coordinates, i)
    for _ in range(settings.SHEAR_ITERATIONS):
        _displace_point(directions, point, positions, unconstrained)
        _evaluate_warps(shear, priors, unconstrained, values, warped)
        for j in range(parameter_count):
            store(unconstrained, j, load(unconstrained, j) + settings.SHEAR_DIFFERENCE_STEP)
        _evaluate_warps(shear, priors, unconstrained, values, slopes)
        for j in range(parameter_count):
            slope = (load(slopes, j) - load(warped, j)) * (1 / settings.SHEAR_DIFFERENCE_STEP)
            store(slopes, j, minimum(maximum(slope, settings.MIN_SHEAR_SLOPE), 1 / settings.MIN_SHEAR_SLOPE))
        _factorize_jacobian(directions, slopes, parameter_count, scratch)
        for i in range(count):
            _store_dot_product(directions[i, :parameter_count], warped, steps, i)
            store(steps, i, shear.levels[i] - load(steps, i))
        _solve_with_factor(scratch, count, steps)
        for i in range(count):
            step = minimum(maximum(load(steps, i), -settings.MAX_SHEAR_STEP), settings.MAX_SHEAR_STEP)
            store(positions, i, load(positions, i) + step)


@inline_kernel
def _store_dot_product(weights: np.ndarray, vector: np.ndarray, result: np.ndarray, row: int) -> None:
    total = broadcast(0.0)
    for j in range(len(weights)):
        total += weights[j] * load(vector, j)
    store(result, row, total)


@kernel
def _displace_point(directions: np.ndarray, point: np.ndarray, positions: np.ndarray, result: np.ndarray) -> None:
    """Move `point` along the directions to `positions`, whose next rows hold the point's own coordinates."""
    count, variable_count = directions.shape
    for j in range(variable_count):
        total = load(point, j)
        for i in range(count):
            total += directions[i, j] * (load(positions, i) - load(positions, count + i))
        store(result, j, total)


@kernel
def _evaluate_warps(
    shear: Shear, priors: np.ndarray, unconstrained: np.ndarray, values: np.ndarray, warped: np.ndarray
) -> None:
    constrain_values(priors, shear.uses_affine_transform, unconstrained, values)
    for j in range(len(shear.axes)):
        store(warped, j, warp_coordinate(shear.warp, j, standardize_value(shear.axes[j], load(values, j))))


@inline_kernel
def _factorize_jacobian(directions: np.ndarray, slopes: np.ndarray, parameter_count: int, factor: np.ndarray) -> None:
    """Store the lower Cholesky factor of G in `factor`, row by row."""
    count = len(directions)
    for i in range(count):
        for k in range(i + 1):
            entry = broadcast(0.0)
            for j in range(parameter_count):
                entry += directions[i, j] * directions[k, j] * load(slopes, j)
            for j in range(k):
                entry -= load(factor, i * count + j) * load(factor, k * count + j)
            store(factor, i * count + k, sqrt(entry) if k == i else entry / load(factor, k * count + k))


@kernel
def _solve_with_factor(factor: np.ndarray, count: int, vector: np.ndarray) -> None:
    """Multiply `vector` by G⁻¹ in place."""
    solve_lower_triangular(factor, count, vector)
    for i in range(count - 1, -1, -1):
        entry = load(vector, i)
        for j in range(i + 1, count):
            entry -= load(factor, j * count + i) * load(vector, j)
        store(vector, i, entry / load(factor, i * count + i))
