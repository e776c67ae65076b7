"""Splitting of a text file or a workbook into rows of cells."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from math import inf
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from hpcuq.errors import InputError, suggest_name
from hpcuq.io.tables import settings
from hpcuq.io.tables.column_names import normalize_bare_name, normalize_name
from hpcuq.io.tables.header_detection import (
    Row,
    check_ambiguous_comments,
    count_expected_names,
    is_mostly_numeric,
    skip_to_header,
    skip_to_numbers,
)
from hpcuq.io.tables.workbooks import iterate_worksheet_rows

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
DELIMITERS = ("\t", ";", ",", "|", " ")  # in order of preference, for ties
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")  # those that Excel writes


class Sheet(NamedTuple):
    rows: list[Row]  # no blank rows; the first is the header, if the file has one
    delimiter: str | None  # None for a workbook


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte-order mark. Raises `InputError` if that fails."""
    try:
        return _read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line_number}: this is not UTF-8 text. Save the file as UTF-8.") from None


def read_sheet(
    path: Path, expected_columns: Collection[str] = (), has_header: bool = True, max_rows: float = inf
) -> Sheet:
    """Read the rows of a file, without titles, comments and blank rows.

    Args:
        path: A workbook, recognized by its suffix, or a text file, whose delimiter is detected.
        expected_columns: Names that distinguish the header from a title.
        has_header: False for a matrix, which starts at its first numeric row.
        max_rows: A file with more non-blank rows is refused.
    """
    expected_names = {
        normalize(name) for name in expected_columns for normalize in (normalize_name, normalize_bare_name)
    }
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        rows, delimiter = _read_workbook(path, expected_names, max_rows)
    else:
        rows, delimiter = _read_delimited_text(path, expected_names, has_header, max_rows)
    if not rows:
        raise InputError(f"{path} is empty. Give a table with one row for each set of measurements.")
    if not has_header:
        return Sheet(skip_to_numbers(rows), delimiter)
    rows = skip_to_header(rows, expected_names, delimiter)
    check_ambiguous_comments(rows[1:], path)
    return Sheet(rows, delimiter)


def _read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > settings.MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of {settings.MAX_FILE_BYTES // 10**6} MB. Keep fewer rows.")
        return path.read_bytes()
    except FileNotFoundError:
        sibling_names = sorted(sibling.name for sibling in path.parent.glob("*") if sibling.is_file())
        hint = suggest_name(path.name, sibling_names) if sibling_names else "Check the path."
        raise InputError(f"{path} does not exist. {hint}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}. Give a readable file.") from None


def _collect_nonblank_rows(rows: Iterable[Row], path: Path, max_rows: float) -> list[Row]:
    nonblank_rows = []
    cell_count = 0
    for row in rows:
        if not any(row.cells):
            continue
        nonblank_rows.append(row)
        cell_count += max(len(row.cells), settings.ROW_OVERHEAD_CELLS)
        if cell_count > settings.MAX_FILE_CELLS or len(nonblank_rows) > max_rows:
            raise InputError(
                f"{path} is too large to read past line {row.line_number:,}. The limit is "
                f"{settings.MAX_FILE_CELLS:,} entries in a file, and {settings.MAX_ROWS:,} rows of measurements. "
                "Keep fewer rows, or average them."
            )
    return nonblank_rows


def _decode_table(path: Path) -> str:
    import chardet

    content = _read_bytes(path)
    encoding = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=ENCODINGS)["encoding"]
    text = content.decode(encoding, "replace") if encoding else None
    if text is None or "\0" in text:
        raise InputError(f'{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as "CSV UTF-8" or .xlsx.')
    return text


def _read_delimited_text(path: Path, expected_names: set[str], has_header: bool, max_rows: float) -> Sheet:
    text = _decode_table(path)
    delimiter = max(DELIMITERS, key=lambda candidate: _score_delimiter(text, candidate, expected_names, has_header))
    try:
        return Sheet(_collect_nonblank_rows(_split_rows(text, delimiter), path, max_rows), delimiter)
    except csv.Error as error:
        raise InputError(f"{path}, {error}. Close or remove the quotation mark.") from None


def _split_rows(text: str, delimiter: str) -> Iterator[Row]:
    lines: Iterable[str] = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")  # a quarter of StringIO's memory
    if delimiter == " ":
        lines = (" ".join(line.split()) + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line_number = 1
    try:
        for cells in reader:
            yield Row(line_number, [cell.strip() for cell in cells])
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line_number}: {error}") from None


def _score_delimiter(text: str, delimiter: str, expected_names: set[str], has_header: bool) -> tuple[bool, int, float]:
    """Return a sort key that is larger the more the start of `text`, split at `delimiter`, resembles a table."""
    nonblank_rows = (row for row in _split_rows(text[: settings.PREVIEW_CHARACTER_COUNT], delimiter) if any(row.cells))
    try:
        rows = list(islice(nonblank_rows, settings.PREVIEW_ROW_COUNT))
    except csv.Error:
        rows = []
    if not rows:
        return False, -1, 0.0
    first_row, *other_rows = skip_to_header(rows, expected_names, delimiter) if has_header else skip_to_numbers(rows)
    width = len(first_row.cells)
    regular_fraction = sum(len(row.cells) == width for row in other_rows) / len(other_rows) if other_rows else 1.0
    if not has_header:
        return is_mostly_numeric(first_row), width > 1, regular_fraction
    name_count = count_expected_names(first_row, expected_names)
    is_regular = width > 1 and regular_fraction >= settings.MIN_REGULAR_ROW_FRACTION
    return name_count > 0, name_count + is_regular, regular_fraction


def _read_workbook(path: Path, expected_names: set[str], max_rows: float) -> Sheet:
    """Read the one worksheet whose header has the most expected names."""
    from python_calamine import CalamineError, CalamineWorkbook

    content = _read_bytes(path)
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        worksheets = {
            name: _collect_nonblank_rows(iterate_worksheet_rows(workbook, content, name), path, max_rows)
            for name in workbook.sheet_names
        }
    except (CalamineError, BadZipFile, ParseError, KeyError) as error:
        raise InputError(f"{path} is not a readable workbook ({error}). Save it again as .xlsx or CSV.") from None
    scores = {
        name: max(count_expected_names(row, expected_names) for row in rows[: settings.PREVIEW_ROW_COUNT])
        for name, rows in worksheets.items()
        if rows
    }
    best_names = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best_names) > 1 and (scores[best_names[0]] or not expected_names):
        raise InputError(
            f"{path}: the sheets {', '.join(best_names)} could each be the table. Save the intended one by itself."
        )
    return Sheet(worksheets[best_names[0]] if best_names else [], delimiter=None)
