"""Heuristics that tell a table's header and data from its titles and comments.

Throughout, `expected_names` holds normalized column names.
"""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from hpcuq.errors import InputError
from hpcuq.io.tables.column_names import normalize_bare_name, normalize_name
from hpcuq.io.tables.numbers import parse_number
from hpcuq.io.tables.settings import PREVIEW_ROW_COUNT

SPREADSHEET_ERROR_SUFFIXES = ("/A", "!", "?")  # of #N/A, #DIV/0!, #NAME? and the like
HEADER_WITH_UNIT_PATTERN = re.compile(r"[^\s(\[]+ ?(?:\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\))|\S+")


class Row(NamedTuple):
    line_number: int
    cells: list[str]


def count_expected_names(row: Row, expected_names: set[str]) -> int:
    if not expected_names:
        return 0
    return len(expected_names & {*map(normalize_name, row.cells), *map(normalize_bare_name, row.cells)})


def is_mostly_numeric(row: Row) -> bool:
    nonempty_cells = [cell for cell in row.cells if cell]
    return 2 * sum(parse_number(cell) is not None for cell in nonempty_cells) > len(nonempty_cells)


def skip_to_numbers(rows: list[Row]) -> list[Row]:
    """Drop the titles above a matrix. If no row is numeric, keep them all, so that the error can quote the first."""
    start = next((index for index, row in enumerate(rows[:PREVIEW_ROW_COUNT]) if is_mostly_numeric(row)), 0)
    return rows[start:]


def skip_to_header(rows: list[Row], expected_names: set[str], delimiter: str | None) -> list[Row]:
    """Return the header and the rows below it, without comments.

    The header is the first row with the most expected names. Ties go to a row as wide as the data, and then to the
    row with the most non-numeric cells.
    """
    preview = [_strip_comment_marker(row, delimiter) for row in rows[:PREVIEW_ROW_COUNT]]
    data_width = Counter(len(row.cells) for row in reversed(preview)).most_common(1)[0][0]
    if delimiter == " ":
        preview = [_join_units(row, data_width) for row in preview]

    def score_header(index: int) -> tuple[int, bool, int]:
        row = preview[index]
        text_cell_count = sum(parse_number(cell) is None for cell in row.cells)
        has_data_width = len(row.cells) == data_width and text_cell_count > 0
        return count_expected_names(row, expected_names), has_data_width, text_cell_count

    header_index = max(range(len(preview)), key=score_header)
    header = preview[header_index]
    return [header] + [row for row in rows[header_index + 1 :] if not _is_comment(row, len(header.cells))]


def check_ambiguous_comments(rows: list[Row], path: Path) -> None:
    """Refuse data rows of which only some start with #: those could be identifiers or commented out."""
    marked_rows = [
        row for row in rows if row.cells[0].startswith("#") and not row.cells[0].endswith(SPREADSHEET_ERROR_SUFFIXES)
    ]
    if 0 < len(marked_rows) < len(rows):
        row = marked_rows[0]
        raise InputError(
            f"{path}, line {row.line_number}: {row.cells[0]!r} could be an id or start a comment. "
            "Put a space after the # to skip the row, or delete the #."
        )


def _is_comment(row: Row, width: int) -> bool:
    """A row that starts with # is a comment, unless it could be data with an id such as #12 or a value such as #N/A."""
    first_cell, *other_cells = row.cells
    if not first_cell.startswith("#"):
        return False
    could_be_data = len(row.cells) == width and first_cell[1:2].strip() and (any(other_cells) or not other_cells)
    return not could_be_data


def _join_units(row: Row, width: int) -> Row:
    """Rejoin the headers such as `T (K)` that were split at spaces, if the row then has `width` cells."""
    if len(row.cells) <= width:
        return row
    headers = HEADER_WITH_UNIT_PATTERN.findall(" ".join(row.cells))
    return Row(row.line_number, headers) if len(headers) == width else row


def _strip_comment_marker(row: Row, delimiter: str | None) -> Row:
    """Remove the `# ` that NumPy and gnuplot write before a header."""
    first_cell, *other_cells = row.cells
    if first_cell == "#" and delimiter == " " and other_cells:
        return Row(row.line_number, other_cells)
    if first_cell.startswith("#"):
        return Row(row.line_number, [first_cell[1:].strip() or first_cell, *other_cells])
    return row
