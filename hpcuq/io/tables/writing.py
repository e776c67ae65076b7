"""Writing of CSV files."""

import csv
from collections.abc import Mapping
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np

from hpcuq.errors import HpcuqError
from hpcuq.io.tables.escaping import escape_cell


def write_table(path: str | Path, columns: Mapping[str, Any]) -> None:
    """Write equally long columns as CSV. Floats keep full precision, NaN is an empty cell, and text is escaped."""
    column_values = [values.tolist() if isinstance(values, np.ndarray) else values for values in columns.values()]
    try:
        with open(path, "w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(map(_encode_cell, columns))
            writer.writerows(zip(*(map(_encode_cell, values) for values in column_values), strict=True))
    except OSError as error:
        raise HpcuqError(f"Cannot write {path}: {error.strerror}. Free disk space, or give a writable path.") from None


def _encode_cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if isnan(value) else float(value)
    return escape_cell(value) if isinstance(value, str) else value
