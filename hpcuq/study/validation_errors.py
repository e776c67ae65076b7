"""Conversion of pydantic's validation errors to messages that name the key, the value found and the correction."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from hpcuq.errors import suggest_name
from hpcuq.study.settings import MAX_QUOTED_VALUE_LENGTH

# By pydantic's error type.
TYPE_DESCRIPTIONS = {
    "float_type": "a number",
    "int_type": "a whole number",
    "bool_type": "true or false",
    "string_type": "text in quotes",
    "list_type": "a list in [ ]",
    "dict_type": "a table of keys",
    "model_type": "a table of keys",
}
CONSTRAINT_HINTS = {
    "greater_than": "Give a number above {gt:,}.",
    "greater_than_equal": "Give {ge:,} or more.",
    "less_than": "Give a number below {lt:,}.",
    "less_than_equal": "The limit is {le:,}: give that or less.",
    "finite_number": "Give a finite number; for no bound, omit the key.",
    "too_short": "Give at least {min_length}.",
}
# By the name of the section's class.
SECTION_EXAMPLES = {
    "ParameterSpec": '{ prior = "uniform", lower = 0, upper = 5 } or { fixed = 1.0 }',
    "DataSpec": '{ file = "data.csv", outputs = ["y"] }',
    "UncertaintySpec": "{ sd = 1.5 } or { relative_sd = 0.015 }",
    "NoiseSpec": "{ sd = 2.0 }",
    "DiscrepancySpec": "{} for the defaults",
    "ModelSpec": '{ python = "model.py:function" }',
}


class _LocatedError(NamedTuple):
    key_path: str  # such as "data.outputs[1]"
    details: ErrorDetails


def format_validation_error(validation_error: ValidationError, keys: Mapping[str, Any]) -> str:
    """Describe the first mistake in `keys`, the input whose validation raised `validation_error`."""
    errors = [_LocatedError(_format_key_path(details, keys), details) for details in validation_error.errors()]
    errors = [error for error in errors if error.key_path.startswith(errors[0].key_path)]
    error = _select_union_branch(errors)
    key_path, details = error
    if details["type"] == "value_error":
        message = str(details["ctx"]["error"])
        return f"{key_path}: {message}" if key_path else message
    if details["type"] == "missing":
        return _format_missing_key(key_path)
    return f"{key_path}: found {_describe_value(details['input'])}. {_format_hint(error, errors)}"


def _select_union_branch(errors: list[_LocatedError]) -> _LocatedError:
    """A key with several possible types fails once for each. Return the error of the type that validated furthest."""
    for error in errors:
        if error.details["type"] not in TYPE_DESCRIPTIONS:
            return error
    nested_prefixes = (errors[0].key_path + ".", errors[0].key_path + "[")
    return next((error for error in errors if error.key_path.startswith(nested_prefixes)), errors[0])


def _format_missing_key(key_path: str) -> str:
    if key_path == "noise":
        return "[noise] is missing. Add it with `sd`, the measurements' standard deviation: there is no default."
    name = key_path if "." in key_path else f"[{key_path}]"
    return f"{name} is missing. Add it."


def _format_hint(error: _LocatedError, errors: list[_LocatedError]) -> str:
    error_type = error.details["type"]
    context = error.details.get("ctx", {})
    if error_type == "literal_error":
        choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return suggest_name(str(error.details["input"]), choices)
    if error_type in TYPE_DESCRIPTIONS:
        descriptions = dict.fromkeys(
            TYPE_DESCRIPTIONS[other.details["type"]] for other in errors if other.key_path == error.key_path
        )
        if TYPE_DESCRIPTIONS["float_type"] in descriptions:
            descriptions.pop(TYPE_DESCRIPTIONS["int_type"], None)
        expected = " or ".join(descriptions)
        example = SECTION_EXAMPLES.get(context.get("class_name", ""))
        return f"Give {expected}, such as {example}." if example else f"Give {expected}."
    if error_type in CONSTRAINT_HINTS:
        return CONSTRAINT_HINTS[error_type].format(**context)
    return f"{error.details['msg']}."


def _format_key_path(details: ErrorDetails, keys: Any) -> str:
    """pydantic's location also names the branches of unions. Keep only the steps that exist in `keys`."""
    key_path = ""
    for step in details["loc"]:
        if isinstance(keys, Mapping) and step in keys:
            key_path += f".{step}"
            keys = keys[step]
        elif isinstance(keys, list | tuple) and isinstance(step, int) and step < len(keys):
            key_path += f"[{step}]"
            keys = keys[step]
    if details["type"] == "missing":
        key_path += f".{details['loc'][-1]}"
    return key_path.removeprefix(".")


def _describe_value(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return f"the text {repr(value)[:MAX_QUOTED_VALUE_LENGTH]}"
    if isinstance(value, int | float | list):
        return repr(value)[:MAX_QUOTED_VALUE_LENGTH]
    return "a table of keys" if isinstance(value, dict) else f"a {type(value).__name__}"
