"""The keys of `[noise]` that set the scale and the shape of each output's errors, and their validation."""

from typing import Any

import numpy as np

from hpcuq.errors import InputError
from hpcuq.study.data import Data
from hpcuq.study.schema import NoiseSpec

CORRELATING_KEYS = ("correlation_time", "systematic_sd", "discrepancy")


def get_output_setting(spec: NoiseSpec, key: str, output: str) -> tuple[Any, str]:
    """Return the value of `key` for `output`, and the name suffix of a variable that is inferred for it.

    A value under `[noise.outputs.NAME]` overrides the shared one, and has the suffix `_NAME`.
    """
    if output in spec.outputs:
        override = getattr(spec.outputs[output], key, None)
        if override is not None:
            return override, f"_{output}"
    return getattr(spec, key), ""


def find_log_cells(spec: NoiseSpec, data: Data) -> np.ndarray:
    """Return the measured cells of the outputs with `transform = "log"`."""
    is_logarithmic = [get_output_setting(spec, "transform", output)[0] == "log" for output in data.outputs]
    return np.flatnonzero(data.measured & is_logarithmic)


def check_distributions(spec: NoiseSpec, data: Data) -> None:
    """Refuse a logarithm of a non-positive measurement, and whatever Student-t errors cannot be combined with."""
    log_cells = find_log_cells(spec, data)
    for cell in log_cells[data.values.ravel()[log_cells] <= 0]:
        row, output_index = divmod(int(cell), len(data.outputs))
        raise InputError(
            f'noise: transform = "log" needs positive measurements; {data.outputs[output_index]} in data row '
            f"{data.get_source_row_number(row)} is {data.values[row, output_index]:g}. Empty that cell, or use "
            "`relative_sd` with `sd` in place of the transform."
        )

    student_outputs = [
        name for name in data.outputs if get_output_setting(spec, "distribution", name)[0] == "student-t"
    ]
    for output in student_outputs:
        for key in (*CORRELATING_KEYS, "covariance"):
            if get_output_setting(spec, key, output)[0] is not None:
                raise InputError(
                    f'noise: the errors of {output} have distribution = "student-t", so they are independent, and '
                    f"cannot be combined with `{key}`. Delete one of the two, or set them for different outputs under "
                    "[noise.outputs.NAME]."
                )

    unused_sections = [
        f"noise.outputs.{output}"
        for output, section in spec.outputs.items()
        if section.degrees_of_freedom is not None and output not in student_outputs
    ]
    if spec.degrees_of_freedom is not None and not student_outputs and spec.distribution != "student-t":
        unused_sections.append("noise")
    if unused_sections:
        raise InputError(
            f'{unused_sections[0]}.degrees_of_freedom has no effect without distribution = "student-t". Add that key.'
        )
