"""Imported tables of a study with datasets: the long layout, with the experiment of each line as DATASET/ID."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hpcuq.errors import InputError, suggest_name
from hpcuq.execution.offline.long_layout import has_long_layout, parse_long_table
from hpcuq.execution.offline.requests import EXPERIMENT_COLUMN
from hpcuq.execution.offline.table_runs import TableRun
from hpcuq.io.tables.table import Table
from hpcuq.study.study import Study


def parse_dataset_table(table: Table, study: Study, points: np.ndarray) -> Iterator[TableRun]:
    """Yield the runs of each dataset, with values in the joined table. `points` is (line_count, parameter_count)."""
    header = table.find_header(EXPERIMENT_COLUMN, "With datasets, each line names its experiment as DATASET/ID")
    dataset_names = [cell.partition("/")[0] for cell in table.cells[header]]
    known_names = study.spec.datasets or [dataset.name for dataset in study.datasets]  # with the excluded ones
    for line_index, name in enumerate(dataset_names):
        if name not in known_names:
            problem = f"does not begin with the name of a dataset. {suggest_name(name, known_names)}"
            raise table.make_cell_error(header, line_index, problem)

    for dataset in study.datasets:
        line_indices = [index for index, name in enumerate(dataset_names) if name == dataset.name]
        if not line_indices:
            continue
        data = dataset.study.data
        if not has_long_layout(table, data):
            raise InputError(f"{table.source}: {dataset.name} needs a column for each of {', '.join(data.outputs)}.")
        lines = _select_lines(table, line_indices)
        default_id = data.experiments[0].name if len(data.experiments) == 1 else ""
        ids = [cell.partition("/")[2] or default_id for cell in lines.cells.pop(header)]
        lines.cells[data.experiment_column or EXPERIMENT_COLUMN] = ids
        for run in parse_long_table(lines, data, points[line_indices]):
            values = np.full((len(run.values), len(study.data.outputs)), np.nan)
            values[:, dataset.output_indices] = run.values
            yield TableRun(line_indices[run.line_index], dataset.experiment_indices[run.experiment_index], values)


def _select_lines(table: Table, line_indices: list[int]) -> Table:
    return replace(
        table,
        cells={header: [cells[index] for index in line_indices] for header, cells in table.cells.items()},
        row_locations=[table.row_locations[index] for index in line_indices],
    )
