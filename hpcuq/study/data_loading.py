"""Conversion of the table that a study's `[data]` section names to validated `Data`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcuq.errors import InputError
from hpcuq.io.tables.column_names import Columns, find_matching_names
from hpcuq.io.tables.numbers import parse_number
from hpcuq.io.tables.table import Table
from hpcuq.io.tables.timestamps import has_timestamps, parse_elapsed_seconds
from hpcuq.study import limits, settings
from hpcuq.study.data import Data, Experiment
from hpcuq.study.experiment_ids import parse_experiment_ids, select_experiments
from hpcuq.study.schema import DataSpec
from hpcuq.study.sources import load_source_table


def load_data(spec: DataSpec, directory: Path, noise_columns: set[str]) -> Data:
    """Load the data of a calibration, which needs at least one measurement.

    Args:
        spec: The `[data]` section.
        directory: The base of a relative path.
        noise_columns: The columns that hold standard deviations, and so are not conditions by default.
    """
    table, default_ids = load_source_table(spec, directory)
    # In a table without conditions, a blank row is a missing measurement and keeps its position.
    value_headers = {
        header for name in (*spec.outputs, *noise_columns) for header in find_matching_names(name, table.cells)
    }
    if set(table.cells) - value_headers:
        default_ids = [default_ids[row] for row in table.drop_blank_rows()]
    if not table.row_count:
        raise InputError(f"{table.source} has a header but no data rows. Add the measurements below it.")
    data = _parse_table(table, default_ids, spec, noise_columns)
    for name in spec.units or ():
        table.find_header(name, "data.units")
    if not data.experiments or not data.measured.any():
        raise InputError(
            f"data: no measurement in {table.source} is left to fit. Fill in the outputs, or shorten `exclude`."
        )
    return data


def build_forward_data(table: Table, default_ids: list[str], spec: DataSpec) -> Data:
    """Build the data of a forward analysis, in which measurements are optional.

    The model must fill the measured cells, and every row and every output that has no measurement at all.

    Args:
        table: The conditions, with a column for each output, which may be empty.
        default_ids: Each row's experiment, unless `spec.experiment` names a column.
        spec: The `[data]` section.
    """
    data = _parse_table(table, default_ids, spec, noise_columns=set())
    if not data.experiments:
        raise InputError(f"data: no row of {table.source} is left to run. Shorten `exclude`.")
    is_empty = np.isnan(np.column_stack([table.parse_numbers(output) for output in spec.outputs]))
    required = ~is_empty | is_empty.all(axis=0) | is_empty.all(axis=1, keepdims=True)
    return replace(data, required=required[data.included_rows])


def _parse_table(table: Table, default_ids: list[str], spec: DataSpec, noise_columns: set[str]) -> Data:
    """Parse `table`. The columns that `spec` names are renamed in place to its spelling."""
    limits.check_table_size(table.row_count, len(spec.outputs), table.source)
    _rename_columns(table, spec)
    row_ids = parse_experiment_ids(table, spec.experiment)[0] if spec.experiment else default_ids
    excluded_ids = select_experiments(spec.exclude, table, row_ids, "exclude")
    held_out_ids = select_experiments(spec.held_out, table, row_ids, "validate")
    conflicting_ids = excluded_ids & held_out_ids
    if conflicting_ids and isinstance(spec.exclude, list) and isinstance(spec.held_out, list):
        raise InputError(f"data: {min(conflicting_ids)!r} is in both `exclude` and `validate`. Remove it from one.")
    included_rows = np.array([row_id not in excluded_ids for row_id in row_ids])
    if spec.time and has_timestamps(table.cells[spec.time]):
        row_groups = [rows for name, rows in _group_rows(row_ids).items() if name not in excluded_ids]
        _convert_timestamps(table, spec.time, row_groups)

    values = np.column_stack([_parse_bounded_numbers(table, output, included_rows) for output in spec.outputs])
    values = values[included_rows]
    noise_headers = {header for name in noise_columns for header in find_matching_names(name, table.cells)}
    columns = _parse_columns(table, spec, noise_headers, included_rows)
    conditions = spec.conditions
    if conditions is None:
        conditions = [name for name in columns if name not in noise_headers and any(table.cells[name])]
    for name, column in columns.items():
        if name == spec.time or (name in conditions and name != spec.experiment):
            _check_condition(table, name, column, included_rows, is_time=name == spec.time)
    columns = Columns({name: column[included_rows] for name, column in columns.items()})

    cell_indices = np.arange(values.size).reshape(values.shape)
    experiments = [
        Experiment(
            name=name,
            rows=rows,
            cells=cell_indices[rows].ravel(),
            conditions=Columns({condition: columns[condition][rows] for condition in conditions}),
            times=columns[spec.time][rows] if spec.time else None,
            held_out=name in held_out_ids,
        )
        for name, rows in _group_rows([row_id for row_id in row_ids if row_id not in excluded_ids]).items()
    ]
    return Data(
        outputs=spec.outputs,
        values=values,
        required=np.isfinite(values),
        columns=columns,
        conditions=conditions,
        time=spec.time,
        experiment_column=spec.experiment,
        experiments=experiments,
        included_rows=included_rows,
        units=_collect_units(table, spec),
    )


def _convert_timestamps(table: Table, header: str, row_groups: list[np.ndarray]) -> None:
    """Replace the dates or clock times in a column by the seconds since the start of each experiment."""
    table.cells[header] = [repr(seconds) for seconds in parse_elapsed_seconds(table, header, row_groups).tolist()]
    table.text_columns = [name for name in table.text_columns if name != header]
    table.units[header] = "s"


def _collect_units(table: Table, spec: DataSpec) -> Columns:
    """Return the table's own units, overridden by those in `spec`."""
    units = Columns(table.units)
    for name, unit in (spec.units or {}).items():
        units.update(dict.fromkeys(find_matching_names(name, table.cells), unit))
    return units


def _group_rows(row_ids: list[str]) -> dict[str, np.ndarray]:
    rows_by_id: dict[str, list[int]] = {}
    for row, row_id in enumerate(row_ids):
        rows_by_id.setdefault(row_id, []).append(row)
    return {row_id: np.array(rows) for row_id, rows in rows_by_id.items()}


def _rename_columns(table: Table, spec: DataSpec) -> None:
    """Give the columns that `spec` names its spelling, and refuse a column with conflicting roles."""
    references = [("outputs", name) for name in spec.outputs]
    references += [("conditions", name) for name in spec.conditions or ()]
    if spec.experiment is not None:
        references.append(("experiment", spec.experiment))
    if spec.time is not None:
        references.append(("time", spec.time))
    new_names = {header: header for header in table.cells}
    referring_keys: dict[str, str] = {}
    for key, name in references:
        header = table.find_header(name, f"data.{key}")
        if header in referring_keys and (referring_keys[header] in ("outputs", key) or new_names[header] != name):
            raise InputError(
                f"data.{key}: the column {header!r} is already named in `{referring_keys[header]}`, as "
                f"{new_names[header]!r}. Delete one."
            )
        referring_keys[header] = key
        new_names[header] = name
    if spec.time is not None and spec.time == spec.experiment:
        raise InputError(f"data: {spec.time!r} is both `time` and `experiment`. A transient is one experiment.")
    table.cells = {new_names[header]: cells for header, cells in table.cells.items()}
    table.text_columns = [new_names[header] for header in table.text_columns]
    table.units = {new_names[header]: unit for header, unit in table.units.items()}


def _parse_columns(table: Table, spec: DataSpec, noise_headers: set[str], included_rows: np.ndarray) -> Columns:
    """Parse every column that is not an output. Times and standard deviations must be numeric."""
    columns = Columns()
    for header in table.cells:
        if header in spec.outputs:
            continue
        numbers = None
        if header in noise_headers or header == spec.time:
            numbers = _parse_bounded_numbers(table, header, included_rows)
        column = parse_experiment_ids(table, header)[1] if header == spec.experiment else table.parse_column(header)
        columns[header] = numbers if numbers is not None and column.dtype.kind == "U" else column
    return columns


def _parse_bounded_numbers(table: Table, header: str, included_rows: np.ndarray) -> np.ndarray:
    numbers = table.parse_numbers(header)
    oversized_rows = np.flatnonzero((np.abs(numbers) > settings.MAX_MAGNITUDE) & included_rows)
    if len(oversized_rows):
        problem = "is too large to compute with. Correct it, or leave the cell empty."
        raise table.make_cell_error(header, oversized_rows[0], problem)
    return numbers


def _check_condition(table: Table, header: str, column: np.ndarray, included_rows: np.ndarray, is_time: bool) -> None:
    """Refuse a missing value or a typo in a numeric column, which would reach the model as NaN or as text."""
    hint = "" if is_time else " If the model does not need the column, list those it does in `conditions` under [data]."
    if column.dtype.kind != "U":
        invalid_rows = np.flatnonzero(~np.isfinite(column) & included_rows)
        if len(invalid_rows):
            raise table.make_cell_error(header, invalid_rows[0], f"gives the model no value. Fill it in.{hint}")
        return
    table.check_no_spreadsheet_errors(header)
    if header not in table.text_columns:
        cells = table.cells[header]
        values = [parse_number(cell) for cell in cells]
        numeric_cells = [cell for cell, value in zip(cells, values) if value is not None and np.isfinite(value)]
        # Labels such as 1, 2, 3b are plausible; a mixture of decimals and text is not.
        min_numbers_per_typo = settings.MIN_INTEGERS_PER_TYPO if all(map(str.isdigit, numeric_cells)) else 1
        if 0 < values.count(None) * min_numbers_per_typo <= len(numeric_cells):
            problem = f"is text in a column of numbers. Write a number without a unit or thousands separator.{hint}"
            raise table.make_cell_error(header, values.index(None), problem)
