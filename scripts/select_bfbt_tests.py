"""Choose BFBT tests by the five criteria of Wu and Kozlowski (2017), and correct their densitometer readings.

    python scripts/select_bfbt_tests.py assembly4.csv bfbt.csv

The table needs the columns test, pressure (MPa), flow, subcooling, power (MW) and VoidF1 to VoidF4 (per cent, as
measured, from the bottom up). The criteria apply in order, to the uncorrected values.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hpcuq import InputError, read_columns, write_table

CONDITION_COLUMNS = ["pressure", "flow", "subcooling", "power"]
VOID_COLUMNS = ["VoidF1", "VoidF2", "VoidF3", "VoidF4"]  # three densitometers, then the CT scanner
DENSITOMETER_COUNT = 3


def correct_densitometer_readings(void: np.ndarray) -> np.ndarray:
    """Apply the paper's Eq. 18, which holds for assembly 4's densitometers between 20 and 90 % void."""
    return np.where((void >= 20) & (void <= 90), np.round(void / (1.167 - 0.001 * void), 4), void)


def find_rejection_reasons(
    test_names: list[str], conditions: np.ndarray, voids: np.ndarray, tolerance: float
) -> Iterator[str | None]:
    """Yield, per test, the first criterion that it fails, or None. Both arrays have shape `(tests, 4)`."""
    earlier_conditions: dict[str, np.ndarray] = {}  # of the tests that passed criteria 1 to 3
    for name, test_conditions, void in zip(test_names, conditions, voids):
        pressure, _, _, power = test_conditions
        duplicates = [
            other_name
            for other_name, other_conditions in earlier_conditions.items()
            if np.allclose(test_conditions, other_conditions, rtol=tolerance, atol=0)
        ]
        if not np.isfinite([*test_conditions, *void]).all():
            yield "an empty cell"
        elif (void < 0).any():
            yield "criterion 1: a negative void fraction"
        elif (np.diff(void) < 0).any():
            yield "criterion 2: less void at a higher elevation"
        elif duplicates:
            yield f"criterion 3: a duplicate of {duplicates[0]}"
        else:
            earlier_conditions[name] = test_conditions
            if pressure <= 7 or power <= 3:
                yield "criterion 4: not above 7 MPa and 3 MW"
            elif void[0] < 1:
                yield "criterion 5: under 1 % void at the lowest elevation"
            else:
                yield None


def select_tests(input_path: Path, output_path: Path, tolerance: float) -> None:
    """Print each test's outcome, and write the tests that pass, corrected, to `output_path`."""
    if output_path.exists():
        raise InputError(f"{output_path} already exists. Name another file, or delete it.")
    columns = read_columns(input_path, CONDITION_COLUMNS + VOID_COLUMNS, text_columns=["test"])
    test_names = columns["test"].tolist()
    conditions = np.column_stack([columns[name] for name in CONDITION_COLUMNS])
    voids = np.column_stack([columns[name] for name in VOID_COLUMNS])
    reasons = list(find_rejection_reasons(test_names, conditions, voids, tolerance))
    for name, reason in zip(test_names, reasons):
        print(f"{name}: removed for {reason}" if reason else f"{name}: kept")
    for name in VOID_COLUMNS[:DENSITOMETER_COUNT]:
        columns[name] = correct_densitometer_readings(columns[name])
    is_kept = np.array([reason is None for reason in reasons], bool)
    write_table(output_path, {name: values[is_kept] for name, values in columns.items()})
    print(f"Wrote {is_kept.sum()} of {len(test_names)} tests to {output_path}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("input_path", type=Path, help="the measured tests")
    parser.add_argument("output_path", type=Path, help="the CSV file to write")
    parser.add_argument(
        "--tolerance",
        type=float,
        default=0.0,
        help="the relative difference in every condition within which two tests are duplicates (default: 0; the "
        "paper keeps both 4101-59 and 4101-60, which are 0.03 apart)",
    )
    arguments = parser.parse_args()
    if not arguments.output_path.parent.is_dir():
        parser.error(f"the directory {arguments.output_path.parent} does not exist")
    try:
        select_tests(arguments.input_path, arguments.output_path, arguments.tolerance)
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
