"""A table that can be printed, included in the report, or written as CSV."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hpcuq.io.files import write_atomically
from hpcuq.io.tables.writing import write_table
from hpcuq.reporting.labels import Label

MAX_FIXED_POINT_VALUE = 1e9  # larger numbers are easier to read with an exponent


@dataclass
class Table:
    name: str  # the stem of its CSV file
    caption: str
    header: list[str]
    rows: list[list[Any]]  # text, numbers, and None for an empty cell
    digits: int = 4  # significant digits in `format_rows`
    display_order: list[int] | None = None  # the column indices, if a reader sees them in another order than the file

    def add_text_column(self, heading: str, cells: Sequence[str], after: int) -> Table:
        """Return the table with a further column, unless all `cells` are empty.

        It is displayed after the column with index `after`. In the file it is last, so that no other column moves.
        """
        if not any(cells):
            return self
        display_order = list(self.display_order or range(len(self.header)))
        display_order.insert(display_order.index(after) + 1, len(self.header))
        rows = [[*row, cell] for row, cell in zip(self.rows, cells, strict=True)]
        return replace(self, header=[*self.header, heading], rows=rows, display_order=display_order)

    def add_label_columns(self, labels: Mapping[str, Label], name_column: int = 0) -> Table:
        """Return the table with the unit and the description of the name in each row."""
        row_labels = [labels.get(row[name_column], Label("")) for row in self.rows]
        table = self.add_text_column("unit", [label.unit for label in row_labels], name_column)
        return table.add_text_column("description", [label.description for label in row_labels], name_column)

    def select_columns(self, indices: Sequence[int]) -> Table:
        rows = [[row[index] for index in indices] for row in self.rows]
        return replace(self, header=[self.header[index] for index in indices], rows=rows, display_order=None)

    def arrange_for_display(self) -> Table:
        return self if self.display_order is None else self.select_columns(self.display_order)

    def format_rows(self, max_rows: int | None = None) -> list[list[str]]:
        """Return the first `max_rows` rows as text; by default, all."""
        return [[self._format_cell(cell) for cell in row] for row in self.rows[:max_rows]]

    def write_csv(self, directory: Path) -> Path:
        """Write the table at full precision into `directory`, and return the file's path."""
        path = directory / f"{self.name}.csv"
        columns: dict[str, list[Any]] = {}
        for index, heading in enumerate(self.header):
            while heading in columns:  # a user's column name may equal a built-in heading
                heading += "_"
            columns[heading] = [row[index] for row in self.rows]
        with write_atomically(path) as temporary_path:
            write_table(temporary_path, columns)
        return path

    def _format_cell(self, cell: object) -> str:
        if not isinstance(cell, float):
            return "" if cell is None else str(cell)
        if np.isnan(cell):
            return ""
        if 10**self.digits <= abs(cell) < MAX_FIXED_POINT_VALUE:
            return f"{cell:.0f}"
        return f"{cell:z.{self.digits}g}"
