"""Construction of tables and matrices from files and from Python objects."""

from collections import Counter
from collections.abc import Collection, Mapping
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from hpcuq.errors import InputError
from hpcuq.io.tables.column_names import find_matching_names
from hpcuq.io.tables.escaping import unescape_cell
from hpcuq.io.tables.header_detection import Row
from hpcuq.io.tables.numbers import THOUSANDS_PATTERN, find_ambiguous_separator
from hpcuq.io.tables.sheets import read_sheet
from hpcuq.io.tables.table import Table
from hpcuq.io.tables.units import get_header_units, is_dimensionless_row, is_units_row, parse_unit
from hpcuq.io.tables.workbooks import format_cell

ROW_WIDTH_HINTS: dict[str | None, str] = {
    " ": "Write NA for a missing value, and quote a name that contains spaces.",
    ",": "Quote a cell that contains a comma, such as a decimal comma.",
}
DEFAULT_ROW_WIDTH_HINT = "Give every column a cell, even an empty one."
BOOLEAN_DIGITS = {"true": "1", "false": "0", "": ""}


def open_table(
    path: str | Path,
    expected_columns: Collection[str] = (),
    text_columns: Collection[str] = (),
    max_rows: float = inf,
    output_columns: Collection[str] = (),
) -> Table:
    """Read a text file or workbook without parsing its cells.

    Args:
        path: The file.
        expected_columns: Names that distinguish the header from a title.
        text_columns: Columns of identifiers, which are exempt from the check for thousands separators.
        max_rows: A file with more non-blank rows is refused.
        output_columns: Columns in which a dash may be a missing measurement rather than a unit.
    """
    sheet = read_sheet(Path(path), [*expected_columns, *text_columns], max_rows=max_rows)
    header_row, *rows = sheet.rows
    headers = [unescape_cell(header) for header in header_row.cells]
    duplicates = [header for header, count in Counter(headers).items() if header and count > 1]
    if duplicates:
        raise InputError(
            f"{path}, line {header_row.line_number}: two columns are headed {duplicates[0]!r}. Rename or delete one."
        )
    min_width = max((index + 1 for index, header in enumerate(headers) if header), default=0)
    for row in rows:
        _check_row_width(path, row, min_width, len(headers), sheet.delimiter)
    # A column without a header, such as a DataFrame's index, is dropped: no study key can refer to it.
    cells = {
        header: [unescape_cell(row.cells[index]) for row in rows] for index, header in enumerate(headers) if header
    }
    table = Table(str(path), cells, _format_row_locations(path, rows))
    _extract_units(table, output_columns)
    text_headers = _match_headers(text_columns, table)
    value_headers = [header for header in cells if header not in text_headers]
    for header in value_headers:
        _convert_booleans(table, header)
    _check_thousands_separators(table, value_headers, sheet.delimiter)
    return table


def build_table_from_columns(columns: Any, source: str, id_columns: Collection[str] = ()) -> Table:
    """Convert a DataFrame, a dictionary of arrays or a structured array. Error messages call it `source`.

    `id_columns` are exempt from the check for thousands separators.
    """
    names = columns.dtype.names if isinstance(columns, np.ndarray) else getattr(columns, "columns", columns)
    if names is None or (names is columns and not isinstance(columns, Mapping)):
        raise InputError(f"{source}: found {type(columns).__name__}. Give a DataFrame or a dictionary of arrays.")
    cells = {}
    text_columns = []
    for name in names:
        values = _convert_to_list(columns[name], name, source)
        cells[str(name)] = [format_cell(value) for value in values]
        if all(isinstance(value, str) for value in values):
            text_columns.append(str(name))
    lengths = {header: len(column_cells) for header, column_cells in cells.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"{source}: the columns' lengths differ: {lengths}. Pad the short ones with NaN.")
    row_locations = [f"{source}, row {row + 1}" for row in range(max(lengths.values(), default=0))]
    table = Table(source, cells, row_locations, text_columns)
    id_headers = _match_headers(id_columns, table)
    if _extract_units(table, list(cells)):  # The row of units is why pandas has read numeric columns as text.
        table.text_columns = [header for header in text_columns if header in id_headers]
    _check_thousands_separators(table, [header for header in cells if header not in id_headers], delimiter=None)
    return table


def read_table(path: str | Path, text_columns: Collection[str] = ()) -> dict[str, np.ndarray]:
    """Return each column of a file as integers, floats (NaN where empty) or text. `text_columns` remain text."""
    table = open_table(path, text_columns=text_columns)
    text_headers = _match_headers(text_columns, table)
    return {
        header: table.get_text(header) if header in text_headers else table.parse_column(header)
        for header in table.cells
    }


def read_columns(
    path: str | Path, numeric_columns: Collection[str], text_columns: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """Return these columns of a file under the given names, however it spells them. An empty number is NaN."""
    table = open_table(path, numeric_columns, text_columns)
    columns = {name: table.get_text(table.find_header(name, "text_columns")) for name in text_columns}
    return columns | {name: table.parse_numbers(table.find_header(name, "numeric_columns")) for name in numeric_columns}


def read_matrix(path: str | Path) -> np.ndarray:
    """Return a file of numbers without a header as a 2-D array, with NaN where a cell is empty."""
    sheet = read_sheet(Path(path), has_header=False)
    width = len(sheet.rows[0].cells)
    for row in sheet.rows:
        _check_row_width(path, row, width, width, sheet.delimiter)
    cells = {str(index + 1): [row.cells[index] for row in sheet.rows] for index in range(width)}
    table = Table(str(path), cells, _format_row_locations(path, sheet.rows))
    headers = list(cells)
    _check_thousands_separators(table, headers, sheet.delimiter)
    # Empty outer columns are margins, unless they make the matrix square: then they are missing measurements.
    if width != table.row_count:
        nonempty_indices = [index for index, header in enumerate(headers) if any(cells[header])]
        headers = headers[nonempty_indices[0] : nonempty_indices[-1] + 1]
    return np.column_stack([table.parse_numbers(header) for header in headers])


def _extract_units(table: Table, output_columns: Collection[str]) -> bool:
    """Fill in `table.units`, and remove a row of units. Return whether there was one."""
    table.units = get_header_units(list(table.cells))
    if not is_units_row(table.cells) and not is_dimensionless_row(table.cells, output_columns):
        return False
    for header, cells in table.cells.items():
        if unit := parse_unit(cells.pop(0)):
            table.units[header] = unit
    del table.row_locations[0]
    return True


def _convert_booleans(table: Table, header: str) -> None:
    """Replace a column of TRUE and FALSE, as spreadsheets and pandas write booleans, by 1 and 0."""
    cells = table.cells[header]
    if all(cell.lower() in BOOLEAN_DIGITS for cell in cells):
        table.cells[header] = [BOOLEAN_DIGITS[cell.lower()] for cell in cells]


def _convert_to_list(column: Any, name: Any, source: str) -> list[Any]:
    array = np.asarray(column) if hasattr(column, "dtype") and not isinstance(column, np.ndarray) else column
    if not isinstance(array, np.ndarray):
        array = np.array(array, object)
    if array.ndim != 1:
        raise InputError(f"{source}: the column {name!r} has shape {array.shape}. Give one value for each row.")
    if array.dtype.kind in "MS":  # dates and byte strings
        array = array.astype(str)
    elif array.dtype.kind == "m":  # `tolist` would give nanoseconds as integers
        array = array.astype("timedelta64[us]")
    return list(array.tolist())


def _format_row_locations(path: str | Path, rows: list[Row]) -> list[str]:
    return [f"{path}, line {row.line_number}" for row in rows]


def _match_headers(names: Collection[str], table: Table) -> set[str]:
    return {header for name in names for header in find_matching_names(name, table.cells)}


def _check_row_width(path: str | Path, row: Row, min_width: int, max_width: int, delimiter: str | None) -> None:
    """Refuse a row with fewer than `min_width` cells, or with a non-empty cell beyond `max_width`."""
    if len(row.cells) < min_width or any(row.cells[max_width:]):
        hint = ROW_WIDTH_HINTS.get(delimiter, DEFAULT_ROW_WIDTH_HINT)
        raise InputError(
            f"{path}, line {row.line_number}: found {len(row.cells)} cells where the table has {min_width} columns. "
            f"{hint} Start a comment line with '# '."
        )


def _check_thousands_separators(table: Table, headers: list[str], delimiter: str | None) -> None:
    """Refuse a cell whose separator could mark either decimals or thousands."""
    comma_headers = [header for header in headers if "," in "".join(table.cells[header])]
    if not comma_headers:
        return
    if delimiter is None:  # A workbook's numeric cells have decimal points, so only its text cells are ambiguous.
        headers = comma_headers
    cells = (cell for header in headers for cell in table.cells[header])
    separator = find_ambiguous_separator(cells, is_semicolon_delimited=delimiter == ";")
    if separator is None:
        return
    for header in headers:
        for row, cell in enumerate(table.cells[header]):
            if separator in cell and THOUSANDS_PATTERN.fullmatch(cell):
                problem = (
                    f"is ambiguous: {separator!r} may mark decimals or thousands. "
                    "Use decimal points throughout, and no thousands separator."
                )
                raise table.make_cell_error(header, row, problem)
