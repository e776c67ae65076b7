"""The errors of uncertain conditions in an imported table, in columns such as `power:relative_error`."""

import numpy as np

from hpcuq.execution.offline.requests import RUN_COLUMN
from hpcuq.execution.settings import MAX_SNAP_DISTANCE_WITH_ID
from hpcuq.io.tables.column_names import find_matching_names
from hpcuq.io.tables.table import Table
from hpcuq.records.run import Run
from hpcuq.study.data import Data


def extract_condition_errors(table: Table, data: Data, requested_runs: list[Run]) -> dict[str, np.ndarray]:
    """Return the (line_count,) values of each error that has a column. An empty cell is an error of zero.

    The condition's own column then holds the shifted value, which no data row matches, so it is removed from `table`.
    A value that was rounded in the table is restored from the requested run that its line names.
    """
    errors = [error for experiment in data.experiments for error in experiment.condition_errors]
    errors.sort(key=lambda error: error.sd)
    requested_parameters = {run.id: run.parameters for run in requested_runs}
    run_ids = table.cells.get(RUN_COLUMN, [""] * table.row_count)
    columns = {}
    for name, error in {error.name: error for error in errors}.items():  # with the largest sd of any experiment
        for header in find_matching_names(name, table.cells)[:1]:
            values = table.parse_numbers(header)
            if np.isinf(values).any():
                raise table.make_cell_error(header, int(np.isinf(values).argmax()), "is not finite. Correct it.")
            requested = np.array([requested_parameters.get(run_id, {}).get(name, np.nan) for run_id in run_ids])
            is_rounded = np.abs(values - requested) <= MAX_SNAP_DISTANCE_WITH_ID * error.sd
            columns[name] = np.nan_to_num(np.where(is_rounded, requested, values))
            for condition_header in find_matching_names(error.condition, table.cells):
                del table.cells[condition_header]
    return columns
