"""What the long and the wide layout of an imported table share."""

import re
from typing import NamedTuple

import numpy as np

from hpcuq.io.tables.table import Table

FAILURE_MARK = re.compile(r"fail(ed|ure)?|\*+|[+-]nan(\(ind\))?", re.IGNORECASE)


class TableRun(NamedTuple):
    """One run in an imported table. A *line* belongs to that table, and a *row* to the study's data."""

    line_index: int  # of the run's first line
    experiment_index: int
    values: np.ndarray  # (row_count, output_count)


def parse_output_columns(table: Table, headers: list[str | None]) -> tuple[np.ndarray, np.ndarray]:
    """Return the (line_count, len(headers)) values, and a mask of the cells that are not empty.

    A header of None stands for an absent column. Failure marks are replaced by "nan" in `table`.
    """
    values = np.full((table.row_count, len(headers)), np.nan)
    is_filled = np.zeros(values.shape, bool)
    for column, header in enumerate(headers):
        if header is not None:
            table.cells[header] = ["nan" if FAILURE_MARK.fullmatch(cell) else cell for cell in table.cells[header]]
            values[:, column] = table.parse_numbers(header)
            is_filled[:, column] = [bool(cell) for cell in table.cells[header]]
    return values, is_filled
