"""Imported tables in the long layout: the study's own output columns, and one line per point and data row."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from hpcuq.errors import InputError, suggest_name
from hpcuq.execution.offline.requests import DATA_ROW_COLUMN, EXPERIMENT_COLUMN
from hpcuq.execution.offline.table_runs import TableRun, parse_output_columns
from hpcuq.execution.offline.wide_layout import find_wide_headers
from hpcuq.execution.settings import CONDITION_GAP_DIVISOR, IMPORT_RELATIVE_TOLERANCE
from hpcuq.io.tables.column_names import find_matching_names
from hpcuq.io.tables.numbers import parse_number
from hpcuq.io.tables.table import Table
from hpcuq.models.readers.series import compute_max_time_tolerance, find_current_rows, interpolate_in_time
from hpcuq.study.data import Data, Experiment

type Conditions = dict[str, np.ndarray]  # one value per line, for each condition or time column in the table


def has_long_layout(table: Table, data: Data) -> bool:
    """Whether `table` has a column for every output that the model must provide."""
    required_outputs = [name for name, is_required in zip(data.outputs, data.required.T) if is_required.any()]
    headers = set(table.cells) - find_wide_headers(table, data)
    return all(find_matching_names(name, headers) for name in required_outputs)


def parse_long_table(table: Table, data: Data, points: np.ndarray) -> Iterator[TableRun]:
    """Yield the runs that have at least one filled cell. `points` is (line_count, parameter_count)."""
    values, is_filled = parse_output_columns(table, [_find_header(table, name) for name in data.outputs])
    conditions = _parse_conditions(table, data)
    lines_by_run: dict[tuple[bytes, int], list[int]] = {}
    for line_index, experiment_index in enumerate(_identify_experiments(table, data, conditions)):
        if experiment_index is not None:
            lines_by_run.setdefault((points[line_index].tobytes(), experiment_index), []).append(line_index)
    row_numbers = table.parse_numbers(DATA_ROW_COLUMN) if DATA_ROW_COLUMN in table.cells else None
    for (_, experiment_index), line_indices in lines_by_run.items():
        if not is_filled[line_indices].any():
            continue
        experiment = data.experiments[experiment_index]
        ordered_indices = _sort_by_row_number(np.array(line_indices), row_numbers, len(experiment.rows))
        run_values = _align_lines_with_rows(
            values=values[ordered_indices],
            conditions={name: column[ordered_indices] for name, column in conditions.items()},
            data=data,
            experiment=experiment,
            location=table.row_locations[line_indices[0]],
        )
        yield TableRun(line_indices[0], experiment_index, run_values)


def _find_header(table: Table, name: str) -> str | None:
    return table.find_header(name, name) if find_matching_names(name, table.cells) else None


def _parse_conditions(table: Table, data: Data) -> Conditions:
    names = set(data.conditions)
    if data.time:
        names.add(data.time)
    conditions = {}
    for name in sorted(names - {data.experiment_column}):
        header = _find_header(table, name)
        if header is not None:
            is_text = data.columns[name].dtype.kind == "U"
            conditions[name] = table.get_text(header) if is_text else table.parse_numbers(header)
    return conditions


def _identify_experiments(table: Table, data: Data, conditions: Conditions) -> list[int | None]:
    """Return each line's experiment index, or None for an experiment that the study excludes."""
    header = _find_header(table, data.experiment_column or EXPERIMENT_COLUMN) or _find_header(table, EXPERIMENT_COLUMN)
    if header and (len(data.experiments) > 1 or data.experiment_column):
        return _identify_experiments_by_name(table, data, header)
    if len(data.experiments) == 1:
        return [0] * table.row_count
    return _identify_experiments_by_conditions(table, data, conditions)


def _identify_experiments_by_name(table: Table, data: Data, header: str) -> list[int | None]:
    """Names also match by numeric value, because a spreadsheet converts "007" to 7."""
    names = [experiment.name for experiment in data.experiments]
    index_by_name = {name: index for index, name in enumerate(names)}
    index_by_number = {parse_number(name): index for index, name in enumerate(names)}
    index_by_number.pop(None, None)
    indices = [index_by_name.get(cell, index_by_number.get(parse_number(cell))) for cell in table.cells[header]]
    if None in indices and (data.included_rows.all() or set(indices) == {None}):
        line_index = indices.index(None)
        hint = suggest_name(table.cells[header][line_index], names)
        raise table.make_cell_error(header, line_index, f"is not an experiment of the study. {hint}")
    return indices


def _identify_experiments_by_conditions(table: Table, data: Data, conditions: Conditions) -> list[int | None]:
    conditions_without_time = {name: column for name, column in conditions.items() if name != data.time}
    row_matches = _match_conditions(conditions_without_time, data, np.arange(len(data.values)), table.row_count)
    experiment_matches = np.column_stack(
        [row_matches[:, experiment.rows].any(axis=1) for experiment in data.experiments]
    )
    ambiguous_lines = np.flatnonzero(experiment_matches.sum(axis=1) != 1)
    if len(ambiguous_lines):
        raise InputError(
            f"{table.row_locations[ambiguous_lines[0]]} does not identify one of the {len(data.experiments)} "
            f"experiments. Add a column {data.experiment_column or EXPERIMENT_COLUMN!r}."
        )
    return list(experiment_matches.argmax(axis=1).tolist())


def _match_conditions(conditions: Conditions, data: Data, rows: np.ndarray, line_count: int) -> np.ndarray:
    """Return a (line_count, len(rows)) mask: whether the line's conditions equal those of the data row."""
    matches = np.ones((line_count, len(rows)), bool)
    for name, column in conditions.items():
        expected = data.columns[name][rows]
        if expected.dtype.kind == "U":
            matches &= column[:, None] == expected
        else:
            matches &= _is_equal_after_rounding(column[:, None], expected)
        if name == data.time:
            matches &= np.abs(column[:, None] - expected) <= compute_max_time_tolerance(column)
    return matches


def _is_equal_after_rounding(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    min_gap = np.diff(np.unique(expected).astype(float)).min(initial=np.inf)
    tolerance = np.minimum(IMPORT_RELATIVE_TOLERANCE * np.abs(expected), min_gap / CONDITION_GAP_DIVISOR)
    return np.abs(actual - expected) <= tolerance


def _sort_by_row_number(line_indices: np.ndarray, row_numbers: np.ndarray | None, row_count: int) -> np.ndarray:
    """Sort one run's lines by the column `data_row`, if it holds exactly 1 to `row_count` for them."""
    if row_numbers is None or not np.array_equal(np.sort(row_numbers[line_indices]), np.arange(1, row_count + 1)):
        return line_indices
    return line_indices[row_numbers[line_indices].argsort()]


def _find_current_lines(conditions: Conditions, data: Data, experiment: Experiment) -> np.ndarray | slice:
    """Select the lines that no restart supersedes. Lines that are merely out of order are all current."""
    if experiment.times is None or data.time not in conditions:
        return slice(None)
    times = conditions[data.time]
    other_conditions = {name: column for name, column in conditions.items() if name != data.time}
    segments = np.split(times, np.flatnonzero(np.diff(times) < 0) + 1)
    is_one_series = len(np.unique(experiment.times)) == len(experiment.rows) and bool(
        _match_conditions(other_conditions, data, experiment.rows, len(times)).all()
    )
    if len(segments) == 1 or not is_one_series or not np.isfinite(times).all():
        return slice(None)
    has_repeated_times = len(np.unique(times)) < len(times)
    is_extended = all(
        times[0] < later[0] and later[-1] > earlier[-1] and min(len(earlier), len(later)) > 1
        for earlier, later in pairwise(segments)
    )
    is_current = find_current_rows(times)
    if has_repeated_times and not is_current[0]:  # no restart, but a later line for a time corrects an earlier one
        return np.sort(len(times) - 1 - np.unique(times[::-1], return_index=True)[1])
    is_row_table = len(times) == len(experiment.rows)
    return is_current if has_repeated_times or (is_extended and not is_row_table) else slice(None)


def _align_lines_with_rows(
    values: np.ndarray, conditions: Conditions, data: Data, experiment: Experiment, location: str
) -> np.ndarray:
    """Convert one run's (line_count, output_count) values to (row_count, output_count).

    Lines are matched to rows by position, or else by conditions, or else by interpolation in time.
    """
    line_count = len(values)
    row_count = len(experiment.rows)
    matches = _match_conditions(conditions, data, experiment.rows, line_count)
    if line_count == row_count and matches.diagonal().all():
        return values

    is_current = _find_current_lines(conditions, data, experiment)
    values = values[is_current]
    matches = matches[is_current]
    conditions = {name: column[is_current] for name, column in conditions.items()}
    line_count = len(values)

    omitted_names = [name for name in (*data.conditions, data.time) if name and name not in conditions]
    are_omitted_constant = all(len(np.unique(data.columns[name][experiment.rows])) == 1 for name in omitted_names)
    if matches.any(axis=0).all() and (are_omitted_constant or matches.sum(axis=1).max() == 1):
        return values[matches.argmax(axis=0)]

    if experiment.times is not None and data.time in conditions:
        times = conditions[data.time]
        conditions = {name: column for name, column in conditions.items() if name != data.time}
        if _match_conditions(conditions, data, experiment.rows, line_count).all():
            order = np.argsort(times, kind="stable")
            columns = [interpolate_in_time(times[order], column, experiment.times) for column in values[order].T]
            return np.column_stack(columns)

    for name, column in conditions.items():
        if not _match_conditions({name: column}, data, experiment.rows, line_count).any():
            raise InputError(
                f"{location}: {name} is {column[0]}, but {data.columns[name][experiment.rows[0]]} in experiment "
                f"{experiment.name!r}. A run must use the experiment's conditions."
            )
    raise InputError(
        f"{location}: this point has {line_count} lines for experiment {experiment.name!r}, which do not match its "
        f"{row_count} rows. Give one line per row, in the same order or with the conditions that distinguish the rows."
    )
