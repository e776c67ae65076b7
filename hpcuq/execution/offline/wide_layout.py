"""Imported tables in the wide layout: one line per point, and one column per cell of the study's data."""

import re
from collections.abc import Iterator

import numpy as np

from hpcuq.errors import InputError, suggest_name
from hpcuq.execution.offline.table_runs import TableRun, parse_output_columns
from hpcuq.io.tables.column_names import find_matching_names, split_unit
from hpcuq.io.tables.table import Table
from hpcuq.study.data import Data

DAKOTA_HEADER = re.compile(r"(?:response_fn|least_sq_term|obj_fn)(?:_(\d+))?")  # its default labels of responses


def parse_wide_table(table: Table, data: Data) -> tuple[str, list[TableRun]]:
    """Return a description of the detected header scheme, and the runs that have at least one filled cell."""
    headers, experiment_indices = _match_headers(table, data)
    values, is_filled = parse_output_columns(table, headers)
    output_count = len(data.outputs)
    experiment_cells = {index: data.experiments[index].cells for index in experiment_indices}
    runs = [
        TableRun(line_index, experiment_index, values[line_index, cells].reshape(-1, output_count))
        for line_index in range(len(values))
        for experiment_index, cells in experiment_cells.items()
        if is_filled[line_index, cells].any()
    ]
    example_experiment = data.experiments[experiment_indices[-1]]
    example_cell = next(cell for cell in example_experiment.cells if headers[cell] is not None)
    meaning = f"{data.outputs[example_cell % output_count]} of experiment {example_experiment.name}"
    return f"one line per point, in which {headers[example_cell]} is {meaning}", runs


def find_wide_headers(table: Table, data: Data) -> set[str]:
    """Return the headers such as `T[A]` whose brackets hold an experiment or a time, and so no unit."""
    if not table.units:
        return set()
    keys = {_normalize_header(name) for scheme in _generate_header_schemes(data) for name in scheme}
    return {header for header in table.units if _normalize_header(header) in keys}


def _match_headers(table: Table, data: Data) -> tuple[list[str | None], list[int]]:
    """Return each cell's header (None if absent), and the indices of the experiments that have all required columns."""
    headers_by_key = {_normalize_header(split_unit(header)[0]): header for header in table.cells}
    headers_by_key |= {_normalize_header(header): header for header in table.cells}
    candidates = [
        [headers_by_key.get(_normalize_header(name)) for name in scheme] for scheme in _generate_header_schemes(data)
    ]
    # A scheme that matches fewer columns may be shifted, as y_0 ... y_7 is for a table with y_1 ... y_8.
    headers = max(candidates, key=lambda candidate: len(set(candidate) - {None}))
    is_present = np.array([header is not None for header in headers])
    is_satisfied = is_present | ~data.required.ravel()
    experiment_indices = [
        index
        for index, experiment in enumerate(data.experiments)
        if is_present[experiment.cells].any() and is_satisfied[experiment.cells].all()
    ]
    # Dakota's headers identify a cell by position only, so their number must be exact.
    dakota_count = sum(bool(DAKOTA_HEADER.fullmatch(header)) for header in table.cells)
    has_wrong_dakota_count = headers is candidates[-1] and dakota_count not in (0, data.values.size)
    if not experiment_indices or has_wrong_dakota_count:
        raise _create_missing_column_error(table, data)
    return headers, experiment_indices


def _create_missing_column_error(table: Table, data: Data) -> InputError:
    missing_output = next(name for name in data.outputs if not find_matching_names(name, table.cells))
    scheme = next(_generate_header_schemes(data))
    return InputError(
        f"{table.source} has no column {missing_output!r}. {suggest_name(missing_output, table.cells)} For one line "
        f"per point, name the columns {scheme[0]} to {scheme[-1]}, or response_fn_1 to response_fn_{data.values.size} "
        "by data row and then by output."
    )


def _generate_header_schemes(data: Data) -> Iterator[list[str]]:
    """Yield each accepted list of headers, one header per cell, in order of preference. Dakota's is the last."""
    if len(data.experiments) == 1:
        templates = ["{output}@{time}"]
    elif len(data.values) > len(data.experiments):
        templates = [
            "{output}@{experiment}@{time}",
            "{experiment}@{output}@{time}",
            "{output}@{experiment}@{step}",
            "{experiment}@{output}@{step}",
        ]
    else:
        templates = ["{output}@{experiment}", "{experiment}@{output}"]
    row_fields = _build_row_fields(data)
    for template in [*templates, "{output}_{row_number}", "{output}_{row_index}"]:
        scheme = [template.format(output=output, **fields) for fields in row_fields for output in data.outputs]
        if len(set(map(_normalize_header, scheme))) == len(scheme):
            yield scheme
    yield [f"response_fn_{cell + 1}" for cell in range(data.values.size)]


def _build_row_fields(data: Data) -> list[dict[str, str]]:
    """Return the values of the header templates' fields for each data row."""
    row_fields: list[dict[str, str]] = [{} for _ in data.values]
    for experiment in data.experiments:
        for index, row in enumerate(experiment.rows):
            step = str(index + 1)
            row_fields[row] = {
                "experiment": experiment.name,
                "step": step,
                "time": step if experiment.times is None else f"{experiment.times[index]:.12g}",
                "row_number": str(row + 1),
                "row_index": str(row),
            }
    return row_fields


def _normalize_header(header: str) -> str:
    """Map `T@3`, `T_3`, `T[3]` and `t:3` to the same key, and likewise Dakota's labels of one response."""
    if match := DAKOTA_HEADER.fullmatch(header):
        header = f"response_fn_{match[1] or 1}"
    return " ".join(re.findall(r"[^\s@_:/\[\](),|]+", header.casefold()))
