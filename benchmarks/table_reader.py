"""The processor time of the table reader on files of about 20 MB, beside that of `numpy.loadtxt`."""

import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

from hpcuq.models.readers.protocol import ReaderConfig
from hpcuq.models.readers.registry import create_reader

ROW_COUNT = 285_000
REPEAT_COUNT = 3
# The format of a row, and its delimiter.
LAYOUTS = {
    "Fixed width": ("%13.6e", " "),
    "CSV": ("%.12g", ","),
    "With a text field": ("%.8g ok %.12g %.12g %.12g %.12g", " "),
}


def measure_seconds(function):
    return min(timeit.repeat(function, timer=time.process_time, number=1, repeat=REPEAT_COUNT))


def main():
    table = np.random.default_rng(0).normal(size=(ROW_COUNT, 5))
    table[:, 0] = np.arange(ROW_COUNT)
    options = {"file": "table", "time_column": 1, "column": 3}
    reader = create_reader(ReaderConfig(output_name="y", options=options, study_key="y", study_directory=Path()))
    print("| Layout | hpcuq (s) | `numpy.loadtxt`, every number (s) |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table")
        for name, (row_format, delimiter) in LAYOUTS.items():
            np.savetxt(path, table, fmt=row_format, delimiter=delimiter)
            columns = (0, 2, 3, 4, 5) if "ok" in row_format else None
            reader_seconds = measure_seconds(lambda: reader.read_series(path.parent, None, {}))
            numpy_seconds = measure_seconds(
                partial(np.loadtxt, path, delimiter=delimiter.strip() or None, usecols=columns)
            )
            print(f"| {name} | {reader_seconds:.2f} | {numpy_seconds:.2f} |")


if __name__ == "__main__":
    main()
