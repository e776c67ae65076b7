"""The inequalities of `[joint_prior] constraints`, compiled to a program that NumPy and the kernels both evaluate."""

import ast
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from math import pi
from typing import NamedTuple

import numpy as np

from hpcuq.errors import InputError, suggest_name

# Operation codes: plain integers, for the kernels. A comparison gives 1 or 0, so "and" is MINIMUM and "or" is MAXIMUM.
CONSTANT, VARIABLE, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, LESS, LESS_EQUAL = range(9)
MINIMUM, MAXIMUM, NEGATE, ABS, SQRT, EXP, LOG, LOG10 = range(9, 17)

UFUNCS: dict[int, np.ufunc] = {
    ADD: np.add,
    SUBTRACT: np.subtract,
    MULTIPLY: np.multiply,
    DIVIDE: np.divide,
    POWER: np.power,
    LESS: np.less,
    LESS_EQUAL: np.less_equal,
    MINIMUM: np.minimum,
    MAXIMUM: np.maximum,
    NEGATE: np.negative,
    ABS: np.absolute,
    SQRT: np.sqrt,
    EXP: np.exp,
    LOG: np.log,
    LOG10: np.log10,
}
BINARY_OPERATIONS: dict[type, int] = {
    ast.Add: ADD,
    ast.Sub: SUBTRACT,
    ast.Mult: MULTIPLY,
    ast.Div: DIVIDE,
    ast.Pow: POWER,
}
COMPARISONS: dict[type, int] = {ast.Lt: LESS, ast.Gt: LESS, ast.LtE: LESS_EQUAL, ast.GtE: LESS_EQUAL}
UNARY_FUNCTIONS = {"abs": ABS, "sqrt": SQRT, "exp": EXP, "log": LOG, "log10": LOG10}
REDUCTIONS = {"min": MINIMUM, "max": MAXIMUM}
SYNTAX_HINT = f"Use numbers, parameters, + - * / **, and {', '.join(UNARY_FUNCTIONS | REDUCTIONS)}."
PLACEHOLDER_PREFIX = "_parameter_"


class Instruction(NamedTuple):
    """`left` and `right` are the indices of earlier instructions. For VARIABLE, `left` is a column of the point."""

    operation: int
    left: int = 0
    right: int = 0
    constant: float = 0.0


@dataclass(frozen=True)
class Constraint:
    """One constraint. It fails where an operand of a comparison is NaN.

    Attributes:
        text: As the study gives it.
        parameters: The inferred parameters that it names.
        constants: The values of the fixed parameters that it names.
        program: Its last instruction gives 1 where the constraint holds, and 0 elsewhere.
    """

    text: str
    parameters: list[str]
    constants: dict[str, float]
    program: list[Instruction]

    def is_satisfied(self, points: np.ndarray) -> np.ndarray:
        """Return an `(n,)` mask for `(n, parameters)` points."""
        results: list[np.ndarray] = []
        with np.errstate(all="ignore"):
            for operation, left, right, constant in self.program:
                if operation == CONSTANT:
                    results.append(np.full(len(points), constant))
                elif operation == VARIABLE:
                    results.append(points[:, left])
                else:
                    ufunc = UFUNCS[operation]
                    results.append(ufunc(*(results[left], results[right])[: ufunc.nin]))
        return results[-1].astype(bool)

    def to_digest_fields(self) -> dict[str, object]:
        return {"program": self.program}


def find_feasible_points(constraints: list[Constraint], points: np.ndarray) -> np.ndarray:
    """Return an `(n,)` mask of the `(n, parameters)` points that satisfy every constraint."""
    is_feasible = np.ones(len(points), bool)
    for constraint in constraints:
        is_feasible &= constraint.is_satisfied(points)
    return is_feasible


def require_feasible_points(
    constraints: list[Constraint], names: Collection[str], points: np.ndarray, subject: str, hint: str
) -> None:
    """Raise `InputError` if a point violates a constraint. `subject` describes such a point."""
    for constraint in constraints:
        for point in points[~constraint.is_satisfied(points)][:1]:
            values = dict(zip(names, point)) | constraint.constants
            listing = ", ".join(
                f"{name} = {values[name]:g}" for name in [*constraint.parameters, *constraint.constants]
            )
            raise InputError(f"joint_prior.constraints: {constraint.text!r} fails at {subject} ({listing}). {hint}")


def parse_constraint(text: str, inferred_names: list[str], fixed_values: Mapping[str, float]) -> Constraint:
    """Compile `text` for points whose columns are `inferred_names`. Raises `InputError` if it is invalid."""
    compiler = _Compiler(inferred_names, fixed_values)
    try:
        compiler.compile_condition(ast.parse(compiler.replace_names(text).strip(), mode="eval").body)
    except InputError as error:
        raise InputError(f"joint_prior.constraints: {text!r} {error}") from None
    except SyntaxError, ValueError, RecursionError, OverflowError, MemoryError:
        raise InputError(f"joint_prior.constraints: {text!r} is not a comparison such as 'a < 2 * b'.") from None
    return Constraint(
        text=text,
        parameters=[name for name in inferred_names if name in compiler.used_names],
        constants={name: value for name, value in fixed_values.items() if name in compiler.used_names},
        program=compiler.program,
    )


class _Compiler:
    """Each `compile` method appends instructions, and returns the index of the one that gives the node's value."""

    def __init__(self, inferred_names: list[str], fixed_values: Mapping[str, float]) -> None:
        self._names = [*inferred_names, *fixed_values]
        self._fixed_values = fixed_values
        self.used_names: set[str] = set()
        self.program: list[Instruction] = []

    def replace_names(self, text: str) -> str:
        """Substitute identifiers for the names, which Python may not accept (`lambda`, `k:wall`) or may normalize."""
        alternatives = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        pattern = rf"(?<![\w.])({alternatives})(?![\w.]|\s*\()"
        return re.sub(pattern, lambda match: f"{PLACEHOLDER_PREFIX}{self._names.index(match[0])}", text)

    def compile_condition(self, node: ast.expr) -> int:
        match node:
            case ast.BoolOp(op=connective, values=operands):
                operation = MINIMUM if isinstance(connective, ast.And) else MAXIMUM
                return self._reduce(operation, [self.compile_condition(operand) for operand in operands])
            case ast.Compare(left=first, ops=operators, comparators=others):
                results = []
                for operator, (left, right) in zip(operators, pairwise(map(self._compile_value, [first, *others]))):
                    if type(operator) not in COMPARISONS:
                        raise InputError("is not an inequality. For an equality, compute one parameter in the model.")
                    if isinstance(operator, ast.Gt | ast.GtE):
                        left, right = right, left
                    results.append(self._emit(COMPARISONS[type(operator)], left, right))
                return self._reduce(MINIMUM, results)
        raise InputError("is not a comparison. Use <, <=, > or >=.")

    def _compile_value(self, node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int() | float() as value):
                return self._emit(CONSTANT, constant=float(value))
            case ast.Name(id=identifier):
                return self._compile_name(identifier)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self._compile_value(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self._emit(NEGATE, self._compile_value(operand))
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in BINARY_OPERATIONS:
                operation = BINARY_OPERATIONS[type(operator)]
                return self._emit(operation, self._compile_value(left), self._compile_value(right))
            case ast.Call(func=ast.Name(id=function), args=[operand], keywords=[]) if function in UNARY_FUNCTIONS:
                return self._emit(UNARY_FUNCTIONS[function], self._compile_value(operand))
            case ast.Call(func=ast.Name(id=function), args=[_, _, *_] as operands, keywords=[]) if (
                function in REDUCTIONS
            ):
                return self._reduce(REDUCTIONS[function], [self._compile_value(operand) for operand in operands])
        raise InputError(f"has an unsupported operation. {SYNTAX_HINT}")

    def _compile_name(self, identifier: str) -> int:
        if identifier == "pi":
            return self._emit(CONSTANT, constant=pi)
        indices = {f"{PLACEHOLDER_PREFIX}{index}": index for index in range(len(self._names))}
        if identifier not in indices:
            raise InputError(f"names {identifier!r}, which is no parameter. {suggest_name(identifier, self._names)}")
        name = self._names[indices[identifier]]
        self.used_names.add(name)
        if name in self._fixed_values:
            return self._emit(CONSTANT, constant=float(self._fixed_values[name]))
        return self._emit(VARIABLE, indices[identifier])

    def _reduce(self, operation: int, operands: list[int]) -> int:
        return reduce(lambda left, right: self._emit(operation, left, right), operands)

    def _emit(self, operation: int, left: int = 0, right: int = 0, constant: float = 0.0) -> int:
        self.program.append(Instruction(operation, left, right, constant))
        return len(self.program) - 1
