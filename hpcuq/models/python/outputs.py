"""Validation of what a Python model returns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hpcuq.errors import InputError, suggest_name
from hpcuq.models.model import ExperimentInputs

type ReturnedOutputs = Mapping[str, Any]


def convert_output(returned_outputs: ReturnedOutputs, name: str, inputs: ExperimentInputs) -> np.ndarray:
    """Validate one returned output and convert it to floats: shape (rows,), or (1,) for a value common to all rows."""
    values = _convert_to_floats(returned_outputs, name)
    if values.ndim and not values.size == max(values.shape) == inputs.row_count:
        raise InputError(f"{_describe_shape(name, values, inputs)}. Return one value per row.")
    return values.ravel()


def convert_vectorized_output(
    returned_outputs: ReturnedOutputs, name: str, inputs: ExperimentInputs, point_count: int
) -> np.ndarray:
    """Like `convert_output`, for a vectorized model. The result broadcasts to (point_count, rows)."""
    values = _convert_to_floats(returned_outputs, name)
    if inputs.row_count == 1 and values.shape == (point_count,):
        return values[:, None]
    if values.shape not in ((point_count, inputs.row_count), (point_count, 1), (inputs.row_count,), ()):
        raise InputError(
            f"{_describe_shape(name, values, inputs)}. With vectorized = true each parameter has shape "
            f"({point_count}, 1), so return shape ({point_count}, {inputs.row_count})."
        )
    return values


def _convert_to_floats(returned_outputs: ReturnedOutputs, name: str) -> np.ndarray:
    if name not in returned_outputs:
        hint = suggest_name(name, map(str, returned_outputs.keys()))
        raise InputError(f"[model] python: the function returned no output {name!r}. {hint}")
    output = returned_outputs[name]
    try:
        values = np.array(output)
        values = values.astype(float, casting="unsafe" if values.dtype == object else "same_kind", copy=False)
    except TypeError, ValueError:
        raise InputError(f"[model] python: output {name!r} is {output!r:.80}. Return real numbers.") from None
    if type(output) is not np.ndarray and isinstance(output, np.ma.MaskedArray):  # `np.ma` is imported on first use
        values[np.ma.getmaskarray(output)] = np.nan
    return values


def _describe_shape(name: str, values: np.ndarray, inputs: ExperimentInputs) -> str:
    noun = "row" if inputs.row_count == 1 else "rows"
    return (
        f"[model] python: output {name!r} has shape {values.shape}, but experiment {inputs.experiment!r} has "
        f"{inputs.row_count} {noun}"
    )
