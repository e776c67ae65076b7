"""The cells of a workbook as the text that a CSV file would hold."""

import io
import re
import zipfile
from collections.abc import Iterator
from datetime import date, timedelta
from math import isnan
from pathlib import PurePosixPath
from typing import Any
from xml.etree import ElementTree

import numpy as np

from hpcuq.io.tables.header_detection import Row
from hpcuq.io.tables.numbers import UNCALCULATED_FORMULA

WORKBOOK_PART = "xl/workbook.xml"
FORMULA_TAG_PATTERN = re.compile(rb"<(\w+:)?f[ >/]")
CELL_REFERENCE_PATTERN = re.compile(r"([A-Z]+)([0-9]+)")


def format_cell(value: Any) -> str:
    """Convert a value from a workbook or an array to text."""
    if value is None or (isinstance(value, float) and isnan(value)):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if isinstance(value, timedelta) and value >= timedelta():
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".removesuffix(".000000")
    return value.isoformat() if isinstance(value, date) else str(value).strip()


def iterate_worksheet_rows(workbook: Any, content: bytes, sheet_name: str) -> Iterator[Row]:
    """Yield the rows of one sheet of a `CalamineWorkbook`, which was read from `content`."""
    worksheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
    formula_columns = _find_uncalculated_formulas(content, sheet_name)
    first_column = worksheet.start[1] if worksheet.height else 0
    values_by_row = worksheet.iter_rows(preserve_errors=True) if worksheet.height else ()
    for line_number, values in enumerate(values_by_row, start=1):
        cells = [_format_workbook_cell(value) for value in values]
        for column in formula_columns.pop(line_number, ()):
            if 0 <= column - first_column < len(cells):  # any other column has no header
                cells[column - first_column] = UNCALCULATED_FORMULA
        yield Row(line_number, cells)
    for line_number, columns in formula_columns.items():  # the last rows, if they hold nothing but such formulas
        indices = range(first_column, first_column + worksheet.width)
        yield Row(line_number, [UNCALCULATED_FORMULA if index in columns else "" for index in indices])


def _format_workbook_cell(value: Any) -> str:
    """A workbook stores every number as a float, so an integral one is formatted as an integer."""
    from python_calamine import CellError

    if isinstance(value, CellError):
        return value.value
    text = format_cell(value)
    return text.removesuffix(".0") if isinstance(value, float) else text


def _find_uncalculated_formulas(content: bytes, sheet_name: str) -> dict[int, list[int]]:
    """Return, by row number, the column indices of the formulas in an .xlsx sheet that have no stored result.

    Scripts write such formulas, and calamine does not report them: openpyxl's are empty, and XlsxWriter's hold 0 in a
    workbook that is marked for recalculation.
    """
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if WORKBOOK_PART not in archive.namelist():
            return {}
        workbook = ElementTree.fromstring(archive.read(WORKBOOK_PART))
        sheet_xml = archive.read(_find_sheet_part(archive, workbook, sheet_name))
    if not FORMULA_TAG_PATTERN.search(sheet_xml):
        return {}
    needs_recalculation = workbook.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    columns_by_row: dict[int, list[int]] = {}
    for _, element in ElementTree.iterparse(io.BytesIO(sheet_xml)):
        if element.tag.endswith("}c") and element.find("{*}f") is not None:
            value = element.findtext("{*}v")
            is_empty = not value and element.get("t") not in ("str", "inlineStr")
            reference = CELL_REFERENCE_PATTERN.fullmatch(element.get("r", ""))
            if reference and (is_empty or (needs_recalculation and value == "0")):
                columns_by_row.setdefault(int(reference[2]), []).append(_parse_column_letters(reference[1]))
        elif element.tag.endswith("}row"):
            element.clear()
    return columns_by_row


def _find_sheet_part(archive: zipfile.ZipFile, workbook: ElementTree.Element, sheet_name: str) -> str:
    sheet = next(sheet for sheet in workbook.iterfind(".//{*}sheet") if sheet.get("name") == sheet_name)
    relationship_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {relationship.get("Id"): relationship.get("Target", "") for relationship in relationships}
    return str(PurePosixPath("/xl") / targets[relationship_id]).removeprefix("/")


def _parse_column_letters(letters: str) -> int:
    """Return the index of a column: 0 for A, 26 for AA."""
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1
