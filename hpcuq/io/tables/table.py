"""A table whose cells remain text until a column is parsed, so that an error message can quote them."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from hpcuq.errors import InputError, suggest_name
from hpcuq.io.tables import settings
from hpcuq.io.tables.column_names import find_matching_names
from hpcuq.io.tables.numbers import UNCALCULATED_FORMULA, is_spreadsheet_error, parse_number

INTEGER_PATTERN = re.compile(r"[+-]?[0-9]{1,18}")  # 18 digits always fit an int64
ZERO_PADDED_PATTERN = re.compile(r"0[0-9]+")
BLANK_CELLS = ("", "<NA>", "NaT")


@dataclass
class Table:
    """Unparsed columns of equal length.

    Attributes:
        source: The file, pattern or study key that the table came from, for error messages.
        cells: The text of each column's cells, by header.
        row_locations: Each row's position in its source, such as "data.csv, line 3".
        text_columns: The headers of the columns that are text even if they look numeric.
        units: The unit of each column that states one, by header.
    """

    source: str
    cells: dict[str, list[str]]
    row_locations: list[str]
    text_columns: Collection[str] = ()
    units: dict[str, str] = field(default_factory=dict)

    @property
    def row_count(self) -> int:
        return len(self.row_locations)

    def find_header(self, name: str, key: str) -> str:
        """Return the one header that matches `name`. An error names the study key `key`."""
        headers = [name] if name in self.cells else find_matching_names(name, self.cells)
        if len(headers) > 1:
            raise InputError(f"{key}: {name!r} could be any of {headers} in {self.source}. Spell it as one of them.")
        if not headers:
            raise InputError(f"{key}: {self.source} has no column {name!r}. {suggest_name(name, self.cells)}")
        return headers[0]

    def parse_numbers(self, header: str) -> np.ndarray:
        """Return a column as floats, with NaN for a missing value."""
        values = [parse_number(cell) for cell in self.cells[header]]
        if None in values:
            self.check_no_spreadsheet_errors(header)
            row = values.index(None)
            hint = "Write a plain number, without a unit or thousands separator, or leave the cell empty."
            if row == 0:
                hint = f"{hint} In a row of units, put each unit in brackets."
            raise self.make_cell_error(header, row, f"is not a number. {hint}")
        return np.array(values, float)

    def check_no_spreadsheet_errors(self, header: str) -> None:
        """Refuse a cell such as #DIV/0!, and a formula without a result."""
        for row, cell in enumerate(self.cells[header]):
            if cell == UNCALCULATED_FORMULA:
                raise InputError(
                    f"{self.row_locations[row]}, column {header!r}: the formula has no stored result. "
                    "Open the workbook in a spreadsheet program, recalculate it and save it."
                )
            if is_spreadsheet_error(cell):
                problem = "is a spreadsheet error, not a number. Correct the formula, or leave the cell empty."
                raise self.make_cell_error(header, row, problem)

    def get_text(self, header: str) -> np.ndarray:
        cells = self.cells[header]
        if max(map(len, cells), default=0) * len(cells) > settings.MAX_TEXT_COLUMN_CHARACTERS:
            raise InputError(f"{self.source}: the column {header!r} holds too much text. Shorten or delete it.")
        return np.array(cells, str)

    def parse_column(self, header: str) -> np.ndarray:
        """Return a column as integers, floats or text: the first type that represents every cell.

        Integers with a leading zero, such as 007, are identifiers and remain text.
        """
        cells = self.cells[header]
        if header in self.text_columns:
            return self.get_text(header)
        if all(map(INTEGER_PATTERN.fullmatch, cells)):
            if any(map(ZERO_PADDED_PATTERN.fullmatch, cells)):
                return self.get_text(header)
            return np.array([int(cell) for cell in cells], np.int64)
        values = [parse_number(cell) for cell in cells]
        return self.get_text(header) if None in values else np.array(values, float)

    def drop_blank_rows(self) -> list[int]:
        """Remove the blank rows, and return the original indices of the others.

        The file reader skips blank rows, but a DataFrame that was read from the same file holds them as NaN.
        """
        rows = zip(*self.cells.values())
        row_indices = [index for index, cells in enumerate(rows) if any(cell not in BLANK_CELLS for cell in cells)]
        self.cells = {header: [cells[index] for index in row_indices] for header, cells in self.cells.items()}
        self.row_locations = [self.row_locations[index] for index in row_indices]
        return row_indices

    def make_cell_error(self, header: str, row: int, problem: str) -> InputError:
        """Return an error that locates and quotes a cell. `problem` completes the sentence: "is not a number."."""
        cell = self.cells[header][row]
        subject = repr(cell[: settings.MAX_QUOTED_CELL_LENGTH]) if cell else "the cell"
        return InputError(f"{self.row_locations[row]}, column {header!r}: {subject} {problem}")
