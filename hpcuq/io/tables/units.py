"""Units in a table: in a header such as `T (K)`, or in a row below the header. They are labels, and convert nothing."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from math import isnan

from hpcuq.errors import InputError
from hpcuq.io.tables import settings
from hpcuq.io.tables.column_names import find_matching_names, split_unit
from hpcuq.io.tables.numbers import is_spreadsheet_error, parse_number
from hpcuq.io.tables.timestamps import has_timestamps

BRACKETED_PATTERN = re.compile(r"\((.*)\)|\[(.*)\]")
# A unit starts as a number does only in forms such as 1/s, 10^3 kg and 1e3 W. So 12 bar and <0.1 are no units.
UNIT_PATTERN = re.compile(r"(1\s*/|10\^|1e-?\d+\s|[^\d.,<>~+−=-]).*")
# What a row of units holds under a column of text.
TEXT_COLUMN_LABEL_PATTERN = re.compile(r"#?\s*units?:?|text|[ymdhst:/. -]*(yy|dd|hh)[ymdhst:/. -]*", re.IGNORECASE)
PLACEHOLDER_PATTERN = re.compile(r"[-–—=:]*")


def get_header_units(headers: list[str]) -> dict[str, str]:
    """Return the unit of each header that ends with one."""
    return {header: unit for header in headers if (unit := split_unit(header)[1])}


def is_units_row(columns: Mapping[str, list[str]]) -> bool:
    """Whether the first row of `columns` holds units: it has no number, and has words above columns of numbers.

    A row with an id and a single word, such as `A, lost`, is a data row with an invalid cell.
    """
    unit_count = 0
    has_identifier = False
    for first_cell, *other_cells in (cells[: settings.PREVIEW_ROW_COUNT] for cells in columns.values() if cells):
        if PLACEHOLDER_PATTERN.fullmatch(first_cell):
            continue
        if BRACKETED_PATTERN.fullmatch(first_cell) or TEXT_COLUMN_LABEL_PATTERN.fullmatch(first_cell):
            unit_count += any(map(_is_number, other_cells)) or not first_cell.isalpha()
        elif _is_number(first_cell) or is_spreadsheet_error(first_cell):
            return False
        elif parse_number(first_cell) is not None:  # a missing value
            continue
        elif not any(map(_is_number, other_cells)):
            has_identifier = True
        elif UNIT_PATTERN.fullmatch(first_cell):
            unit_count += 1
        else:
            return False
    return unit_count > has_identifier


def is_dimensionless_row(columns: Mapping[str, list[str]], output_columns: Collection[str]) -> bool:
    """Whether the first row holds only dashes, in a table that needs a condition there if it were a data row."""
    first_cells = {cells[0] for cells in columns.values() if cells} - {""}
    if first_cells != {"-"}:
        return False
    return bool(set(columns) - {header for name in output_columns for header in find_matching_names(name, columns)})


def parse_unit(cell: str) -> str:
    """Return the unit in a cell of a row of units, without brackets. It is empty if the cell holds none."""
    match = BRACKETED_PATTERN.fullmatch(cell)
    unit = (match[1] or match[2] or "").strip() if match else cell
    is_placeholder = unit != "-" and PLACEHOLDER_PATTERN.fullmatch(unit)
    return "" if is_placeholder or TEXT_COLUMN_LABEL_PATTERN.fullmatch(unit) else unit


def check_same_units(units: Mapping[str, str], source: str, expected_units: Mapping[str, str], reference: str) -> None:
    """Refuse a column of `source` whose unit differs from that of the same column in `reference`."""
    units_by_name = {split_unit(header)[0]: unit for header, unit in units.items()}
    for header, expected_unit in expected_units.items():
        matching_units = [units[name] for name in find_matching_names(header, units)] or [
            units_by_name[name] for name in find_matching_names(split_unit(header)[0], units_by_name)
        ]
        if matching_units and _normalize_unit(expected_unit) not in map(_normalize_unit, matching_units):
            raise InputError(
                f"{source} gives {split_unit(header)[0]!r} in {matching_units[0]!r}, but {reference} gives it in "
                f"{expected_unit!r}. Units are not converted: convert the column, or spell the unit the same way."
            )


def _is_number(cell: str) -> bool:
    """Dates and clock times count as numbers."""
    value = parse_number(cell)
    return has_timestamps([cell]) if value is None else not isnan(value)


def _normalize_unit(unit: str) -> str:
    """Map `W/m²` and `W / m^2`, or `°C`, `deg C` and `C`, to the same key. Case matters: mPa is not MPa."""
    return re.sub(r"deg(?=\s*[CFK])|[\s^°*·]", "", unicodedata.normalize("NFKC", unit))
