"""Compiled evaluation of a surrogate at `LANE_COUNT` points at once, one point per SIMD lane.

The kernels take the surrogate as plain arrays, so that one cached compilation serves every study.
"""

from typing import NamedTuple

import numpy as np

from hpcuq.runtime.jit_cache import inline_kernel, kernel
from hpcuq.runtime.simd import (
    LANE_COUNT,
    STRIP_COUNT,
    Lanes,
    allocate_lanes,
    broadcast,
    exp,
    floor,
    load,
    load_strip,
    log,
    sqrt,
    store,
    store_strip,
    where,
)
from hpcuq.surrogate.basis import PolynomialBasis
from hpcuq.surrogate.model import Surrogate

TILE_SIZE = 4  # outputs accumulated together, so that each feature is loaded once for all of them

# The standard coordinate is t = (coordinate - midpoint) * factor, where the coordinate is the value or its logarithm.
AXIS_DTYPE = np.dtype([("logarithmic", "i8"), ("midpoint", "f8"), ("factor", "f8"), ("period", "f8"), ("offset", "f8")])
# A polynomial is product_weight * features[left] * features[right] - lagged_weight * features[lagged].
TERM_DTYPE = np.dtype(
    [("left", "i8"), ("right", "i8"), ("lagged", "i8"), ("product_weight", "f8"), ("lagged_weight", "f8")]
)


class PackedBoundaries(NamedTuple):
    """The `Boundary` objects of all blocks: first the steps, padded to `step_count`, then any failure boundary."""

    step_count: int
    step_term_count: int
    transforms: np.ndarray  # (blocks, boundaries, parameters, 1 + parameters)
    centres: np.ndarray  # (blocks, boundaries, max centres, parameters)
    centre_counts: np.ndarray  # (blocks, boundaries)
    weights: (
        np.ndarray
    )  # (blocks, boundaries, 1 + parameters + max centres); zero for padding, which no point is beyond


class PackedSurrogate(NamedTuple):
    """A surrogate in the memory layout of the kernels. A *tile* is `TILE_SIZE` consecutive outputs of one block."""

    axes: np.ndarray  # (parameters,) of AXIS_DTYPE
    terms: np.ndarray  # (terms,) of TERM_DTYPE
    warps: np.ndarray  # (blocks, 3, parameters)
    projections: np.ndarray  # (blocks, max directions, parameters), padded with zeros; no rows if no block has one
    centres: np.ndarray  # (blocks, max centres, max directions), likewise
    coefficients: np.ndarray  # (tiles, features, TILE_SIZE)
    first_features: np.ndarray  # (tiles,): the first feature with a nonzero coefficient
    tile_offsets: np.ndarray  # (blocks + 1,): the first tile of each block, then the number of tiles
    boundaries: PackedBoundaries


def pack_surrogate(surrogate: Surrogate, matrices: list[np.ndarray], *, mask_failures: bool = False) -> PackedSurrogate:
    """Pack the surrogate's features with the matrices that multiply them.

    Args:
        surrogate: supplies the features; its coefficients are not read.
        matrices: per block, `(outputs, features)`. The block's transposed coefficients give the model's outputs; the
            likelihood passes matrices that give whitened residuals. Each is padded with zeros to whole tiles.
        mask_failures: whether the outputs beyond a block's failure boundary are NaN.
    """
    basis = surrogate.basis
    blocks = surrogate.blocks
    max_centre_count = max(len(block.centres) for block in blocks)
    boundaries = pack_boundaries(surrogate, mask_failures)
    first_step_feature = len(basis.degrees) + max_centre_count
    feature_count = first_step_feature + boundaries.step_count * basis.step_term_count
    tile_offsets = np.cumsum([0] + [(len(matrix) + TILE_SIZE - 1) // TILE_SIZE for matrix in matrices])

    centres = np.zeros((len(blocks), max_centre_count, max(block.centres.shape[1] for block in blocks)))
    stacked_matrix = np.zeros((tile_offsets[-1] * TILE_SIZE, feature_count))
    for block_index, (block, matrix) in enumerate(zip(blocks, matrices)):
        centres[block_index, : len(block.centres), : block.centres.shape[1]] = block.centres
        first_row = tile_offsets[block_index] * TILE_SIZE
        smooth_part, step_part = np.hsplit(matrix, [len(basis.degrees) + len(block.centres)])
        rows = stacked_matrix[first_row : first_row + len(matrix)]
        rows[:, : smooth_part.shape[1]] = smooth_part
        rows[:, first_step_feature : first_step_feature + step_part.shape[1]] = step_part
    tiles = np.ascontiguousarray(stacked_matrix.reshape(-1, TILE_SIZE, feature_count).transpose(0, 2, 1))

    rounding = np.zeros((len(basis.box), 2)) if basis.rounding is None else basis.rounding
    return PackedSurrogate(
        axes=pack_axes(basis, rounding),
        terms=build_recurrence(basis),
        warps=np.array([block.warp for block in blocks]),
        projections=pack_projections(surrogate),
        centres=centres,
        coefficients=tiles,
        first_features=(tiles != 0).any(axis=2).argmax(axis=1),
        tile_offsets=tile_offsets,
        boundaries=boundaries,
    )


def pack_axes(basis: PolynomialBasis, rounding: np.ndarray) -> np.ndarray:
    axes = zip(basis.logarithmic, basis.box.mean(axis=1), 2 / np.ptp(basis.box, axis=1), *rounding.T)
    return np.array(list(axes), AXIS_DTYPE)


def pack_projections(surrogate: Surrogate) -> np.ndarray:
    blocks = surrogate.blocks
    identity = np.eye(len(surrogate.box))
    if all(block.projection is None for block in blocks):
        return np.zeros((len(blocks), 0, len(identity)))
    packed = np.zeros((len(blocks), max(block.centres.shape[1] for block in blocks), len(identity)))
    for rows, block in zip(packed, blocks):
        rows[: block.centres.shape[1]] = identity if block.projection is None else block.projection
    return packed


def pack_boundaries(surrogate: Surrogate, mask_failures: bool) -> PackedBoundaries:
    blocks = surrogate.blocks
    parameter_count = len(surrogate.box)
    step_count = max(len(block.steps) for block in blocks)
    boundaries = {
        (block_index, step_index): step
        for block_index, block in enumerate(blocks)
        for step_index, step in enumerate(block.steps)
    }
    for block_index, block in enumerate(blocks):
        if mask_failures and block.failure_boundary:
            boundaries[block_index, step_count] = block.failure_boundary

    shape = (len(blocks), max((index + 1 for _, index in boundaries), default=0))
    max_centre_count = max((len(boundary.centres) for boundary in boundaries.values()), default=0)
    packed = PackedBoundaries(
        step_count=step_count,
        step_term_count=surrogate.basis.step_term_count,
        transforms=np.zeros((*shape, parameter_count, 1 + parameter_count)),
        centres=np.zeros((*shape, max_centre_count, parameter_count)),
        centre_counts=np.zeros(shape, np.int64),
        weights=np.zeros((*shape, 1 + parameter_count + max_centre_count)),
    )
    for index, boundary in boundaries.items():
        packed.transforms[index] = boundary.transform
        packed.centres[index][: len(boundary.centres)] = boundary.centres
        packed.centre_counts[index] = len(boundary.centres)
        packed.weights[index][: len(boundary.weights)] = boundary.weights
    return packed


def build_recurrence(basis: PolynomialBasis) -> np.ndarray:
    """Express each polynomial of total degree 2 or more by earlier ones, as an array of `TERM_DTYPE`.

    A term in several parameters is the product of two earlier terms. A term in one parameter follows Bonnet's
    recursion, k P_k = (2k - 1) t P_(k-1) - (k - 1) P_(k-2).
    """
    term_indices = {tuple(degrees): index for index, degrees in enumerate(basis.degrees.tolist())}
    parameter_count = len(basis.box)

    def find_univariate_term(axis: int, degree: int) -> int:
        return term_indices[tuple(degree if index == axis else 0 for index in range(parameter_count))]

    terms = np.zeros(len(term_indices), TERM_DTYPE)
    for degrees, term_index in list(term_indices.items())[parameter_count + 1 :]:
        axis = next(axis for axis, degree in enumerate(degrees) if degree)
        degree = degrees[axis]
        other_degrees = (*degrees[:axis], 0, *degrees[axis + 1 :])
        if any(other_degrees):
            terms[term_index] = (term_indices[other_degrees], find_univariate_term(axis, degree), 0, 1.0, 0.0)
        else:
            terms[term_index] = (
                find_univariate_term(axis, degree - 1),
                find_univariate_term(axis, 1),
                find_univariate_term(axis, degree - 2),
                (2 * degree - 1) / degree,
                (degree - 1) / degree,
            )
    return terms


def allocate_features(packed: PackedSurrogate) -> np.ndarray:
    """Scratch space for `predict_outputs`: a row per feature, then per warped and per projected coordinate."""
    return allocate_lanes(packed.coefficients.shape[1] + len(packed.axes) + packed.projections.shape[1])


@kernel
def predict_outputs(packed: PackedSurrogate, points: np.ndarray, features: np.ndarray, outputs: np.ndarray) -> None:
    """Evaluate every block at its own point, in each lane.

    Args:
        packed: from `pack_surrogate`.
        points: `(blocks * parameters, LANE_COUNT)`.
        features: from `allocate_features`; overwritten.
        outputs: `(tiles * TILE_SIZE, LANE_COUNT)`; receives the result.
    """
    parameter_count = len(packed.axes)
    centre_count = packed.centres.shape[1]
    term_count = len(packed.terms)
    for block in range(len(packed.warps)):
        store(features, 0, 1.0)
        for parameter in range(parameter_count):
            value = load(points, block * parameter_count + parameter)
            store(features, 1 + parameter, standardize_value(packed.axes[parameter], value))
        for term_index in range(parameter_count + 1, term_count):
            term = packed.terms[term_index]
            product = load(features, term.left) * load(features, term.right)
            polynomial = (
                term.product_weight * product - term.lagged_weight * load(features, term.lagged)
                if term.lagged_weight
                else product
            )
            store(features, term_index, polynomial)
        if centre_count:
            evaluate_matern_features(
                packed.warps[block], packed.projections[block], packed.centres[block], features, term_count
            )
        if packed.boundaries.centre_counts.shape[1]:
            apply_boundaries(packed.boundaries, block, features, term_count + centre_count)
        for tile in range(packed.tile_offsets[block], packed.tile_offsets[block + 1]):
            for strip in range(STRIP_COUNT):
                multiply_tile(
                    packed.coefficients[tile], packed.first_features[tile], features, outputs[TILE_SIZE * tile :], strip
                )


@inline_kernel
def standardize_value(axis: np.record, value: Lanes) -> Lanes:
    if axis.period > 0:
        value = (floor(value / axis.period + axis.offset) + 0.5 - axis.offset) * axis.period
    coordinate = log(value) if axis.logarithmic else value
    return (coordinate - axis.midpoint) * axis.factor


@inline_kernel
def warp_coordinate(warp: np.ndarray, parameter: int, standard_coordinate: Lanes) -> Lanes:
    argument = warp[1, parameter] * (standard_coordinate - warp[2, parameter])
    magnitude = warp[0, parameter] * log(abs(argument) + sqrt(argument * argument + 1))  # scale * asinh|argument|
    return where(argument < 0, -magnitude, magnitude)


@inline_kernel
def multiply_tile(
    coefficients: np.ndarray, first_feature: int, features: np.ndarray, outputs: np.ndarray, strip: int
) -> None:
    """Set four rows of `outputs` to `coefficientsᵀ features`, for one strip of lanes, accumulating in registers."""
    zero = 0.0 * load_strip(features, 0)  # the first feature is the constant 1
    sum_0 = zero
    sum_1 = zero
    sum_2 = zero
    sum_3 = zero
    for row in range(np.uintp(first_feature), np.uintp(len(coefficients))):  # unsigned: no negative-index check
        feature = load_strip(features, STRIP_COUNT * np.intp(row) + strip)
        sum_0 += coefficients[row, 0] * feature
        sum_1 += coefficients[row, 1] * feature
        sum_2 += coefficients[row, 2] * feature
        sum_3 += coefficients[row, 3] * feature
    store_strip(outputs, strip, sum_0)
    store_strip(outputs, STRIP_COUNT + strip, sum_1)
    store_strip(outputs, 2 * STRIP_COUNT + strip, sum_2)
    store_strip(outputs, 3 * STRIP_COUNT + strip, sum_3)


@inline_kernel
def evaluate_matern_features(
    warp: np.ndarray, projection: np.ndarray, centres: np.ndarray, features: np.ndarray, first_row: int
) -> None:
    """Store the Matérn 7/2 correlation with each centre, (1 + r + 2r²/5 + r³/15) exp(-r), from `first_row` on."""
    centre_count = len(centres)
    direction_count, parameter_count = projection.shape
    warped_point = features[first_row + centre_count :]
    for parameter in range(parameter_count):
        store(warped_point, parameter, warp_coordinate(warp, parameter, load(features, 1 + parameter)))
    projected_point = warped_point[parameter_count if direction_count else 0 :]
    for direction in range(direction_count):
        coordinate = broadcast(0.0)
        for parameter in range(parameter_count):
            coordinate += projection[direction, parameter] * load(warped_point, parameter)
        store(projected_point, direction, coordinate)
    for centre in range(centre_count):
        store(features, first_row + centre, compute_distance(projected_point, centres[centre]))
    for row in range(first_row, first_row + centre_count):
        store(features, row, compute_matern(load(features, row)))


@inline_kernel
def compute_matern(distance: Lanes) -> Lanes:
    return (1 + distance * (1 + distance * (2 / 5 + distance * (1 / 15)))) * exp(-distance)


@inline_kernel
def compute_distance(point: np.ndarray, centre: np.ndarray) -> Lanes:
    squared_distance = broadcast(0.0)
    for parameter in range(len(centre)):
        difference = load(point, parameter) - centre[parameter]
        squared_distance += difference * difference
    return sqrt(squared_distance)


@kernel
def apply_boundaries(boundaries: PackedBoundaries, block: int, features: np.ndarray, first_row: int) -> None:
    """Store the steps' features from `first_row` on. Beyond a failure boundary, make the constant feature NaN."""
    parameter_count = boundaries.transforms.shape[2]
    coordinates = features[len(features) - parameter_count :]
    for index in range(boundaries.transforms.shape[1]):
        transform = boundaries.transforms[block, index]
        weights = boundaries.weights[block, index]
        score = broadcast(weights[0])
        for row in range(parameter_count):
            coordinate = broadcast(0.0)
            for column in range(1 + parameter_count):
                coordinate += transform[row, column] * load(features, column)
            store(coordinates, row, coordinate)
            score += weights[1 + row] * coordinate
        for centre in range(boundaries.centre_counts[block, index]):
            distance = compute_distance(coordinates, boundaries.centres[block, index, centre])
            score += weights[1 + parameter_count + centre] * compute_matern(distance)
        if index < boundaries.step_count:
            for term in range(boundaries.step_term_count):
                row = first_row + index * boundaries.step_term_count + term
                store(features, row, where(score > 0, load(features, term), 0.0))
        else:
            store(features, 0, where(score > 0, np.nan, 1.0))


def evaluate_surrogate(surrogate: Surrogate, points: np.ndarray) -> np.ndarray:
    """The `(n, cells)` outputs at `(n, parameters)` or `(n, blocks, parameters)` points."""
    blocks = surrogate.blocks
    packed = pack_surrogate(surrogate, [block.coefficients.T for block in blocks])
    cell_rows = np.zeros(surrogate.cell_count, np.uintp)  # the row of each cell in the kernel's padded outputs
    for block, tile_offset in zip(blocks, packed.tile_offsets):
        cell_rows[block.cells] = tile_offset * TILE_SIZE + np.arange(len(block.cells))

    if points.ndim == 2:
        points = points[:, None]
    column_count = len(blocks) * len(packed.axes)
    block_points = np.broadcast_to(points, (len(points), len(blocks), len(packed.axes)))
    # Numba would compile the kernel again for a read-only or non-contiguous array.
    flat_points = np.require(block_points.reshape(len(points), column_count), requirements=["C", "W"])

    outputs = np.empty((len(points), surrogate.cell_count))
    lane_points = allocate_lanes(column_count)
    lane_outputs = allocate_lanes(packed.tile_offsets[-1] * TILE_SIZE)
    predict_in_batches(packed, flat_points, lane_points, allocate_features(packed), lane_outputs, cell_rows, outputs)
    return outputs


@kernel
def predict_in_batches(
    packed: PackedSurrogate,
    points: np.ndarray,
    lane_points: np.ndarray,
    features: np.ndarray,
    lane_outputs: np.ndarray,
    cell_rows: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Transpose `LANE_COUNT` rows of `points` at a time into lanes, and the predictions back into `outputs`."""
    for start in range(0, len(points), LANE_COUNT):
        batch_points = points[start : start + LANE_COUNT]
        batch_outputs = outputs[start : start + LANE_COUNT]
        for lane in range(len(batch_points)):
            for column in range(len(lane_points)):
                lane_points[column, lane] = batch_points[lane, column]
        predict_outputs(packed, lane_points, features, lane_outputs)
        for lane in range(len(batch_points)):
            for cell in range(len(cell_rows)):
                batch_outputs[lane, cell] = lane_outputs[cell_rows[cell], lane]
