"""The ids that divide the rows of a table into experiments."""

import re
import unicodedata
from collections.abc import Collection

import numpy as np

from hpcuq.errors import InputError, suggest_name
from hpcuq.io.tables.numbers import parse_number
from hpcuq.io.tables.table import Table
from hpcuq.study.schema import ExperimentIds, ExperimentSelection

UNDIVIDED_TABLE_HINT = 'Split the table with `experiment = "COLUMN"`.'


def parse_experiment_ids(table: Table, header: str) -> tuple[list[str], np.ndarray]:
    """Return each row's experiment id, and the column for the model.

    The column is numeric only if that would change no id, as it would 007 or 1.10.
    """
    cells = table.cells[header]
    if "" in cells:
        raise table.make_cell_error(header, cells.index(""), "is empty. Name the experiment on every row.")
    column = table.parse_column(header)
    if column.dtype.kind != "U":
        spellings = [cell.replace(",", ".") for cell in cells]
        canonical_spellings = [str(value) for value in column.tolist()]
        is_lossless = all(canonical in (text, text + ".0") for text, canonical in zip(spellings, canonical_spellings))
        if np.isfinite(column).all() and is_lossless:
            ids = dict(zip(canonical_spellings, spellings))  # 300 and 300.0 are one experiment
            return [ids[canonical] for canonical in canonical_spellings], column
    table.check_no_spreadsheet_errors(header)
    _check_distinct_ids(table, header)
    return cells, table.get_text(header)


def select_experiments(selection: ExperimentSelection, table: Table, row_ids: list[str], key: str) -> set[str]:
    """Return the ids of the experiments under `data.{key}`. `row_ids` has the experiment of each row of `table`."""
    if isinstance(selection, bool):
        return set(row_ids) if selection else set()
    if isinstance(selection, dict):
        return {
            experiment_id
            for column, values in selection.items()
            for experiment_id in _select_by_column(table, row_ids, column, values, key)
        }
    known_ids = dict.fromkeys(row_ids)
    selected_ids = set()
    for requested_id in selection:
        matching_ids = _find_spellings(requested_id, known_ids)
        if len(matching_ids) != 1:
            hint = suggest_name(str(requested_id), known_ids) if len(known_ids) > 1 else UNDIVIDED_TABLE_HINT
            raise InputError(f"data.{key}: there is no experiment {requested_id!r}. {hint}")
        selected_ids.update(matching_ids)
    return selected_ids


def _select_by_column(table: Table, row_ids: list[str], column: str, values: ExperimentIds, key: str) -> set[str]:
    cells = table.cells[table.find_header(column, f"data.{key}")]
    known_cells = dict.fromkeys(cells)
    selected_cells = set()
    for value in values:
        matching_cells = [cell for cell in known_cells if _find_spellings(value, [cell])]  # both 7 and 7.0
        if not matching_cells:
            raise InputError(f"data.{key}: no row has {column} = {value!r}. {suggest_name(str(value), known_cells)}")
        selected_cells.update(matching_cells)
    selected_ids = {row_id for row_id, cell in zip(row_ids, cells) if cell in selected_cells}
    divided_ids = selected_ids & {row_id for row_id, cell in zip(row_ids, cells) if cell not in selected_cells}
    if divided_ids:
        raise InputError(
            f"data.{key}: {column} selects only some rows of experiment {min(divided_ids)!r}, which is run as a whole. "
            f"{UNDIVIDED_TABLE_HINT}"
        )
    return selected_ids


def _find_spellings(value: str | float, cells: Collection[str]) -> list[str]:
    """Match by exact spelling, or else by numeric value."""
    if str(value) in cells:
        return [str(value)]
    return [cell for cell in cells if parse_number(cell) == value]


def _check_distinct_ids(table: Table, header: str) -> None:
    """Refuse two spellings of what is probably one id, which would split a transient into two experiments."""
    cells = table.cells[header]
    ids_by_key: dict[str, str] = {}
    for row_id in dict.fromkeys(cells):
        key = re.sub(r"\s+", " ", unicodedata.normalize("NFKC", row_id)).casefold().removesuffix(".")
        earlier_id = ids_by_key.setdefault(key, row_id)
        if earlier_id != row_id:
            problem = (
                f"differs from {earlier_id!r} ({table.row_locations[cells.index(earlier_id)]}) only by letter case, "
                "spacing, a final full stop or Unicode normalization. Spell one experiment's id the same way on every "
                "row, or give two experiments distinct ids."
            )
            raise table.make_cell_error(header, cells.index(row_id), problem)
