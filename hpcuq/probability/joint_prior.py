"""The compiled form of a `JointPrior`: the factor by which it differs from the independent priors."""

from typing import NamedTuple

import numpy as np

from hpcuq.probability.position import FIRST_VALUE, LOG_PRIOR
from hpcuq.runtime.jit_cache import inline_kernel, kernel
from hpcuq.runtime.simd import LANE_COUNT, Lanes, broadcast, exp, load, log, maximum, store, where
from hpcuq.study import constraints as operations
from hpcuq.study.joint_prior import JointPrior

INSTRUCTION_DTYPE = np.dtype([("operation", "i8"), ("left", "i8"), ("right", "i8"), ("constant", "f8")])
# A variable of the mixture: its row among the values, and its range of `knots`.
TRANSFORM_DTYPE = np.dtype([("row", "i8"), ("logarithmic", "i8"), ("first_knot", "i8"), ("last_knot", "i8")])


class PackedJointPrior(NamedTuple):
    program: np.ndarray  # of INSTRUCTION_DTYPE; the last instruction gives 1 where all constraints hold
    transforms: np.ndarray  # of TRANSFORM_DTYPE
    knots: np.ndarray  # (knots, 2): coordinate and score
    components: np.ndarray  # per row: the log peak density, the mean, and the whitening matrix's lower triangle
    log_normalizer: float
    scratch_row_count: int  # 0 for independent priors


def pack_joint_prior(prior: JointPrior | None, variable_names: list[str]) -> PackedJointPrior:
    """`variable_names` are the rows of the values. Independent priors get the same array types."""
    program = _link_programs(prior.constraints) if prior else []
    transforms: list[tuple[int, int, int, int]] = []
    knots = np.zeros((0, 2))
    components = np.zeros((0, 1))
    if prior and prior.dependence:
        for name, transform in prior.dependence.transforms.items():
            row = variable_names.index(name)
            transforms.append((row, transform.prior.logarithmic, len(knots), len(knots) + len(transform.scores) - 1))
            knots = np.vstack([knots, np.column_stack([transform.coordinates, transform.scores])])
        mixture = prior.dependence.mixture
        log_peaks = mixture.log_peak_densities + len(transforms) * np.log(2 * np.pi) / 2
        triangles = mixture.whitening_matrices[:, *np.tril_indices(len(transforms))]
        components = np.column_stack([log_peaks, mixture.means, triangles])
    return PackedJointPrior(
        program=np.array([tuple(instruction) for instruction in program], INSTRUCTION_DTYPE),
        transforms=np.array(transforms, TRANSFORM_DTYPE),
        knots=np.ascontiguousarray(knots),
        components=np.ascontiguousarray(components),
        log_normalizer=prior.log_normalizer if prior else 0.0,
        scratch_row_count=max(len(program), len(transforms)),
    )


def _link_programs(constraints: list[operations.Constraint]) -> list[operations.Instruction]:
    """Concatenate the constraints' programs into that of their conjunction."""
    program: list[operations.Instruction] = []
    for constraint in constraints:
        offset = len(program)
        for step in constraint.program:
            is_variable = step.operation == operations.VARIABLE
            program.append(step if is_variable else step._replace(left=step.left + offset, right=step.right + offset))
        if offset:
            program.append(operations.Instruction(operations.MINIMUM, offset - 1, len(program) - 1))
    return program


@kernel
def add_joint_log_factor(prior: PackedJointPrior, position: np.ndarray, scratch: np.ndarray) -> None:
    """Add the factor to the independent priors' log density in `position`."""
    values = position[FIRST_VALUE:]
    log_density = load(position, LOG_PRIOR) + prior.log_normalizer
    if len(prior.transforms):
        _compute_scores(prior, values, scratch)
        log_density += _compute_log_mixture_ratio(prior.components, len(prior.transforms), scratch)
    if len(prior.program):
        _run_program(prior.program, values, scratch)
        log_density = where(load(scratch, len(prior.program) - 1), log_density, -np.inf)
    is_valid = (load(position, LOG_PRIOR) > -np.inf) * (log_density < np.inf)
    store(position, LOG_PRIOR, where(is_valid, log_density, -np.inf))


@inline_kernel
def _compute_scores(prior: PackedJointPrior, values: np.ndarray, scores: np.ndarray) -> None:
    knots = prior.knots
    for index in range(len(prior.transforms)):
        transform = prior.transforms[index]
        value = load(values, transform.row)
        store(scores, index, log(value) if transform.logarithmic else value)
        for lane in range(LANE_COUNT):
            coordinate = scores[index, lane]
            left = transform.first_knot
            piece_count = transform.last_knot - left
            while piece_count > 1:  # a binary search without a data-dependent branch
                half = piece_count // 2
                left += half * (knots[left + half, 0] <= coordinate)
                piece_count -= half
            slope = (knots[left + 1, 1] - knots[left, 1]) / (knots[left + 1, 0] - knots[left, 0])
            scores[index, lane] = knots[left, 1] + slope * (coordinate - knots[left, 0])


@inline_kernel
def _compute_log_mixture_ratio(components: np.ndarray, variable_count: int, scores: np.ndarray) -> Lanes:
    """Return log(q(z) / N(z; 0, I)), by a running log-sum-exp over the components."""
    max_term = broadcast(-np.inf)
    scaled_sum = broadcast(0.0)
    for component in range(len(components)):
        term = broadcast(components[component, 0])
        entry = 1 + variable_count
        for row in range(variable_count):
            whitened = broadcast(0.0)
            for column in range(row + 1):
                whitened += components[component, entry] * (load(scores, column) - components[component, 1 + column])
                entry += 1
            term -= 0.5 * whitened * whitened
        ratio = exp(-abs(term - max_term))
        scaled_sum = where(term > max_term, scaled_sum * ratio + 1, scaled_sum + ratio)
        max_term = maximum(max_term, term)
    log_ratio = max_term + log(scaled_sum)
    for row in range(variable_count):
        log_ratio += 0.5 * load(scores, row) * load(scores, row)
    return log_ratio


@inline_kernel
def _run_program(program: np.ndarray, values: np.ndarray, results: np.ndarray) -> None:
    for index in range(len(program)):
        step = program[index]
        if step.operation == operations.CONSTANT:
            store(results, index, step.constant)
        elif step.operation == operations.VARIABLE:
            store(results, index, load(values, step.left))
        else:
            for lane in range(LANE_COUNT):
                left = results[step.left, lane]
                results[index, lane] = _apply_operation(step.operation, left, results[step.right, lane])


@inline_kernel
def _apply_operation(operation: int, left: float, right: float) -> float:
    """The scalar counterpart of `constraints.UFUNCS`."""
    if operation == operations.LESS:
        return 1.0 if left < right else 0.0
    if operation == operations.LESS_EQUAL:
        return 1.0 if left <= right else 0.0
    if operation == operations.ADD:
        return left + right
    if operation == operations.SUBTRACT:
        return left - right
    if operation == operations.MULTIPLY:
        return left * right
    if operation == operations.DIVIDE:
        return left / right
    if operation == operations.POWER:
        return np.power(left, right)
    if operation == operations.MINIMUM:
        return np.minimum(left, right)
    if operation == operations.MAXIMUM:
        return np.maximum(left, right)
    if operation == operations.NEGATE:
        return -left
    if operation == operations.ABS:
        return abs(left)
    if operation == operations.SQRT:
        return np.sqrt(left)
    if operation == operations.EXP:
        return np.exp(left)
    return np.log(left) if operation == operations.LOG else np.log10(left)
