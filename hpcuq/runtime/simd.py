"""SIMD arithmetic on `LANE_COUNT` chains at once. This is the only module that emits LLVM instructions.

Inside a kernel, `load(array, row)` turns one row of a `(rows, LANE_COUNT)` array into a `Lanes` value. It behaves like
a float, holds one number per chain, and stays in vector registers. A comparison gives 1.0 or 0.0 in each lane, so `*`
is the logical "and". Multiply-adds may be fused, but no operation is reordered, and inf and NaN are preserved.

A *strip* is one of `STRIP_COUNT` equal slices of a row, for loops that must hold many accumulators in registers.
Strips support only `+`, `-`, `*` and `/`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from hpcuq.runtime.jit_cache import inline_kernel

Lanes = Any  # values of this type exist only inside kernels

_NUMBA_CONFIG: Any = numba.config
_CPU_FEATURES = codegen.get_host_cpu_features() if _NUMBA_CONFIG.CPU_FEATURES is None else _NUMBA_CONFIG.CPU_FEATURES

LANE_COUNT = 32  # chains per group; the draws and the checkpoint layout depend on it
STRIP_COUNT = 1 if "+avx512f" in _CPU_FEATURES else 4  # so that four strips occupy half of the vector registers

_CACHE_LINE_BYTES = 64
_FLOAT_BYTES = 8
_FLOAT_VECTOR = ir.VectorType(ir.DoubleType(), LANE_COUNT)
_INTEGER_VECTOR = ir.VectorType(ir.IntType(64), LANE_COUNT)

type _Emitter = Callable[..., Any]  # (IR builder, *operands) -> result


def allocate_lanes(*shape: int) -> np.ndarray:
    """Allocate a `(*shape, LANE_COUNT)` array of zeros, aligned to a cache line for fast vector loads."""
    element_count = math.prod(shape) * LANE_COUNT
    buffer = np.zeros(element_count + _CACHE_LINE_BYTES // _FLOAT_BYTES)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES // _FLOAT_BYTES
    return buffer[start : start + element_count].reshape(*shape, LANE_COUNT)


def _type_call_address(typing_context: Any, address: Any) -> Any:
    """In a kernel, call the C function `void f(void)` at an integer address."""

    def emit_call(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.call(builder.inttoptr(arguments[0], ir.FunctionType(ir.VoidType(), []).as_pointer()), [])

    return types.void(address), emit_call


call_address: Any = intrinsic(_type_call_address)


class _LanesType(types.Type):
    """The Numba type of a vector of `lane_count` doubles."""

    def __init__(self, lane_count: int) -> None:
        super().__init__(f"Lanes{lane_count}")
        self.vector_type = ir.VectorType(ir.DoubleType(), lane_count)


@register_model(_LanesType)
def _create_data_model(manager: Any, lanes_type: _LanesType) -> Any:
    return models.PrimitiveModel(manager, lanes_type, lanes_type.vector_type)


_LANES_TYPE = _LanesType(LANE_COUNT)


def _emit_broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector_type: Any) -> Any:
    """Copy a scalar to every lane; return a vector unchanged."""
    if isinstance(value_type, _LanesType):
        return value
    scalar = context.cast(builder, value, value_type, types.float64)
    vector = builder.insert_element(vector_type(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), vector_type.count)(None))


def _define_memory_access(lanes_type: _LanesType) -> tuple[Any, Any]:
    """Define `load(array, row)` and `store(array, row, value)` for a C-ordered array, read as rows of this type."""

    def emit_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        row = context.cast(builder, arguments[1], signature.args[1], types.intp)
        return builder.gep(builder.bitcast(array.data, lanes_type.vector_type.as_pointer()), [row])

    def emit_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(emit_address(context, builder, signature, arguments), align=_FLOAT_BYTES)

    def emit_store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _emit_broadcast(context, builder, arguments[2], signature.args[2], lanes_type.vector_type)
        builder.store(vector, emit_address(context, builder, signature, arguments), align=_FLOAT_BYTES)

    def load(typing_context: Any, array: Any, row: Any) -> Any:
        return (lanes_type(array, row), emit_load) if array.layout == "C" else None

    def store(typing_context: Any, array: Any, row: Any, value: Any) -> Any:
        return (types.none(array, row, value), emit_store) if array.layout == "C" else None

    return intrinsic(load), intrinsic(store)


load, store = _define_memory_access(_LANES_TYPE)
# Strip s of row r has the index r * STRIP_COUNT + s.
load_strip, store_strip = _define_memory_access(_LanesType(LANE_COUNT // STRIP_COUNT))


def _create_lowering(emit: _Emitter) -> Callable[..., Any]:
    """Adapt `emit` to Numba's lowering interface, broadcasting scalar operands."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type = signature.return_type.vector_type
        operands = [
            _emit_broadcast(context, builder, argument, argument_type, vector_type)
            for argument, argument_type in zip(arguments, signature.args)
        ]
        return emit(builder, *operands)

    return lower


def _overload_operator(function: Any, emit: _Emitter) -> None:
    """Extend a Python operator or built-in to calls in which at least one operand is a vector."""

    def infer_type(left: Any, right: Any = None) -> Any:
        return next((operand for operand in (left, right) if isinstance(operand, _LanesType)), None)

    type_callable(function)(lambda context: infer_type)
    signatures = [(_LanesType,), (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)]
    for signature in signatures:
        lower_builtin(function, *signature)(_create_lowering(emit))


def _define_function(emit: _Emitter) -> Any:
    """Define a function for kernels that takes up to three scalars or `Lanes` and returns `Lanes`."""

    def function(*arguments: Any) -> None:
        raise TypeError("SIMD functions can be called only inside a kernel.")

    def infer_type(first: Any, second: Any = None, third: Any = None) -> Any:
        return _LANES_TYPE

    type_callable(function)(lambda context: infer_type)
    lower_builtin(function, types.VarArg(types.Any))(_create_lowering(emit))
    return function


def _create_arithmetic_emitter(instruction: str) -> _Emitter:
    return lambda builder, *operands: getattr(builder, instruction)(*operands, flags=["contract"])


def _create_comparison_emitter(symbol: str) -> _Emitter:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        return builder.select(builder.fcmp_ordered(symbol, left, right), _FLOAT_VECTOR(1.0), _FLOAT_VECTOR(0.0))

    return emit


def _create_clamp_emitter(symbol: str) -> _Emitter:
    """The result is `bound` where `value <symbol> bound`, and `value` elsewhere, so a NaN propagates."""
    return lambda builder, value, bound: builder.select(builder.fcmp_ordered(symbol, value, bound), bound, value)


def _create_intrinsic_emitter(name: str) -> _Emitter:
    def emit(builder: Any, operand: Any) -> Any:
        function_type = ir.FunctionType(_FLOAT_VECTOR, [_FLOAT_VECTOR])
        function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{LANE_COUNT}f64")
        return builder.call(function, [operand])

    return emit


def _create_bitwise_emitter(*steps: tuple[str, int]) -> _Emitter:
    """Each step is an integer instruction and its constant operand, applied to the bits of the doubles."""

    def emit(builder: Any, operand: Any) -> Any:
        bits = builder.bitcast(operand, _INTEGER_VECTOR)
        for instruction, constant in steps:
            bits = getattr(builder, instruction)(bits, _INTEGER_VECTOR(constant))
        return builder.bitcast(bits, _FLOAT_VECTOR)

    return emit


def _emit_where(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    return builder.select(builder.fcmp_ordered("!=", condition, _FLOAT_VECTOR(0.0)), if_true, if_false)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _overload_operator(getattr(operator, _name), _create_arithmetic_emitter(_instruction))
    _overload_operator(getattr(operator, "i" + _name), _create_arithmetic_emitter(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _overload_operator(getattr(operator, _name), _create_comparison_emitter(_symbol))
_overload_operator(operator.neg, _create_arithmetic_emitter("fneg"))
_overload_operator(abs, _create_intrinsic_emitter("fabs"))

broadcast = _define_function(lambda builder, value: value)
sqrt = _define_function(_create_intrinsic_emitter("sqrt"))
floor = _define_function(_create_intrinsic_emitter("floor"))
where = _define_function(_emit_where)
maximum = _define_function(_create_clamp_emitter("<"))
minimum = _define_function(_create_clamp_emitter(">"))

# An IEEE 754 double has 52 mantissa bits and an exponent bias of 1023. 0x433 is the exponent field of 2^52, 0x3FF of 1.
_shift_low_bits_to_exponent = _define_function(_create_bitwise_emitter(("shl", 52)))
_shift_exponent_to_low_bits = _define_function(_create_bitwise_emitter(("lshr", 52), ("or_", 0x433 << 52)))
_extract_mantissa = _define_function(_create_bitwise_emitter(("and_", (1 << 52) - 1), ("or_", 0x3FF << 52)))

_LOG_2 = math.log(2)
_ROUNDING_OFFSET = 2.0**52 + 1023  # adding it rounds to an integer and leaves that, biased, in the low bits
_MAX_EXP_ARGUMENT = 708.0  # exp of ± this is still a normal double
_EXP_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_LOG_COEFFICIENTS = tuple(2 / power for power in range(17, 0, -2))


@inline_kernel
def exp(x: Lanes) -> Lanes:
    """Compute exp(x) = 2^n exp(r), |r| ≤ log(2) / 2, to a relative error of about 1e-14. `x` is clipped to ±708."""
    x = minimum(maximum(x, -_MAX_EXP_ARGUMENT), _MAX_EXP_ARGUMENT)
    offset_exponent = x * (1 / _LOG_2) + _ROUNDING_OFFSET
    remainder = x - (offset_exponent - _ROUNDING_OFFSET) * _LOG_2
    series = broadcast(_EXP_COEFFICIENTS[0])
    for index in range(1, len(_EXP_COEFFICIENTS)):
        series = series * remainder + _EXP_COEFFICIENTS[index]
    return series * _shift_low_bits_to_exponent(offset_exponent)


@inline_kernel
def log(x: Lanes) -> Lanes:
    """Compute log(x) = n log 2 + 2 atanh((m - 1) / (m + 1)), m near 1, to a relative error of about 1e-15.

    The result is NaN or -inf unless 0 < x < inf.
    """
    mantissa = _extract_mantissa(x)
    is_halved = mantissa > 2**0.5
    mantissa = where(is_halved, 0.5 * mantissa, mantissa)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = broadcast(_LOG_COEFFICIENTS[0])
    for index in range(1, len(_LOG_COEFFICIENTS)):
        series = series * (ratio * ratio) + _LOG_COEFFICIENTS[index]
    exponent = _shift_exponent_to_low_bits(x) - _ROUNDING_OFFSET + is_halved
    return where(x > 0, exponent * _LOG_2 + ratio * series + 0 * x, -np.inf)  # 0 * x is NaN at x = inf
