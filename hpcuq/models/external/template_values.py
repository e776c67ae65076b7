"""The functions, filters and number formats of templates. None returns a default in place of an error."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NoReturn

import jinja2
import jinja2.filters
import numpy as np


def _apply_function(function: np.ufunc, argument: Any) -> Any:
    result = function(argument)
    if isinstance(result, np.ndarray):
        return result
    if math.isnan(result):
        raise ArithmeticError(f"{function.__name__}({argument}) is undefined")
    return float(result)


TEMPLATE_BUILTINS: dict[str, Any] = {
    "exp": partial(_apply_function, np.exp),
    "log": partial(_apply_function, np.log),
    "log10": partial(_apply_function, np.log10),
    "sqrt": partial(_apply_function, np.sqrt),
    "sin": partial(_apply_function, np.sin),
    "cos": partial(_apply_function, np.cos),
    "tan": partial(_apply_function, np.tan),
    "pi": np.pi,
    "range": range,
    "zip": zip,
    "min": min,
    "max": max,
    "abs": abs,
}
MAX_SIGNIFICANT_DIGITS = 16  # the first rounding that is shorter than the 17 digits of a float's exact form


class VaryingCondition(np.ndarray):
    """A condition that varies within an experiment. It supports indexing, iteration and arithmetic, not printing."""

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __array_wrap__(self, array: np.ndarray, *_: Any) -> Any:
        return array.item() if array.ndim == 0 else array.view(VaryingCondition)

    def __str__(self) -> NoReturn:
        raise jinja2.TemplateRuntimeError(
            "cannot print a whole array: the condition varies within the experiment. Loop over it, or take one value, "
            "as in `x[0]` or `x | max`; or set [data] experiment to give each row its own run"
        )

    __repr__ = __str__


def is_constant(column: np.ndarray) -> bool:
    return len(np.unique(column)) == 1


def convert_condition(column: np.ndarray) -> Any:
    """Return a condition as templates see it: a Python scalar if it is constant, else a `VaryingCondition`."""
    return column[:1].tolist()[0] if is_constant(column) else column.view(VaryingCondition)


def format_value(value: Any) -> str:
    """Format a value for a deck. A float keeps every digit and has a decimal point; an integer has none."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, list | tuple | dict) or callable(value):
        raise jinja2.TemplateRuntimeError(f"cannot print a whole {type(value).__name__}. Print one value at a time")
    if not isinstance(value, float):
        return str(value)
    if not math.isfinite(value):
        raise ArithmeticError(f"the value is {value}")
    text = repr(value)
    return text if "." in text else text.replace("e", ".0e")


def format_fixed_width(value: Any, columns: int, digits: int = 6) -> str:
    """The `width` filter: right-align a value in a field of `columns` characters.

    A float is rounded to fit, but never to fewer than `digits` significant digits.
    """
    candidates = [format_value(value)]
    if isinstance(value, float | np.floating):
        for digit_count in range(MAX_SIGNIFICANT_DIGITS, digits - 1, -1):
            mantissa, exponent = f"{value:#.{digit_count - 1}e}".split("e")
            candidates += [f"{value:#.{digit_count}g}", f"{mantissa}e{int(exponent)}"]
    for candidate in candidates:
        if len(candidate) <= columns:
            return candidate.rjust(columns)
    raise jinja2.TemplateRuntimeError(
        f"{candidates[0]} does not fit in {columns} columns. Widen the field, or allow a float fewer than {digits} "
        f"digits, as in `width({columns}, digits={max(digits - 2, 1)})`"
    )


def multiply_numbers(left: Any, right: Any) -> Any:
    """The operator `*`, without Python's repetition of text."""
    for operand in (left, right):
        if isinstance(operand, str):
            raise jinja2.TemplateRuntimeError(f"cannot multiply the text {operand!r}")
    return left * right


def compute_real_power(base: Any, exponent: Any) -> Any:
    """The operator `**`, without complex results."""
    result = base**exponent
    if isinstance(result, complex):
        raise ArithmeticError(f"({base}) ** {exponent} is not a real number")
    return result


def convert_to_float(value: Any, default: Any = None) -> Any:
    """The `float` filter. Jinja2's own returns 0.0 for what it cannot convert."""
    return _require_converted(jinja2.filters.do_float(value, default), value)


def convert_to_integer(value: Any, default: Any = None, base: int = 10) -> Any:
    """The `int` filter. Jinja2's own returns 0 for what it cannot convert."""
    if isinstance(value, float) and not math.isfinite(value):
        raise ArithmeticError(f"the value is {value}")
    return _require_converted(jinja2.filters.do_int(value, default, base), value)


def _require_converted(result: Any, value: Any) -> Any:
    if result is None:
        raise jinja2.TemplateRuntimeError(f"{value!r} is not a number")
    return result


TEMPLATE_FILTERS = {
    "width": format_fixed_width,
    "float": convert_to_float,
    "int": convert_to_integer,
    "multiply": multiply_numbers,
    "power": compute_real_power,
}
