"""The request of an offline job: a table of runs for the user to fill in, and a directory of decks for each run."""

import filecmp
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from hpcuq.execution.worker import RunTask
from hpcuq.io.files import write_atomically
from hpcuq.io.tables.writing import write_table
from hpcuq.models.model import ExperimentInputs, Model
from hpcuq.records.run import Run
from hpcuq.study.data import Data
from hpcuq.study.study import Study

# The column headers are part of the file format.
RUN_COLUMN = "run"
EXPERIMENT_COLUMN = "experiment"
DATA_ROW_COLUMN = "data_row"

REQUEST_PURPOSE = "requested"  # `Run.purpose` of a requested run, before and after its import


def write_request(request_directory: Path, study: Study, model: Model, tasks: list[RunTask]) -> Path:
    """Write `runs.csv` and the decks of `tasks`, and return the table's path.

    No existing file is overwritten, because it may hold the user's results: a different `runs.csv` is renamed.
    """
    tables = [dataset_study.data for dataset_study in study.dataset_studies for _ in dataset_study.data.experiments]
    lines: list[dict[str, Any]] = []
    for experiment_index, run in tasks:
        # Experiments that share a run may be measured at different times, so each needs its own lines.
        for inputs, data in zip(model.experiment_inputs, tables):
            requested_inputs = model.experiment_inputs[experiment_index]
            if (inputs.digest, inputs.condition_errors) == (requested_inputs.digest, requested_inputs.condition_errors):
                lines.extend(_generate_lines(run, inputs, data, is_dataset=bool(study.datasets)))
    headers = list(dict.fromkeys([RUN_COLUMN, *(header for line in lines for header in line)]))
    headers.sort(key=lambda header: header in study.data.outputs)
    table_path = request_directory / "runs.csv"
    with write_atomically(table_path) as temporary_path:
        for experiment_index, run in tasks:
            if not (request_directory / run.id).exists():
                with suppress(ArithmeticError):  # the template is undefined here; the user marks the run as failed
                    model.write_inputs(experiment_index, run.parameters, request_directory / run.id)
        write_table(temporary_path, {header: [line.get(header, "") for line in lines] for header in headers})
        if table_path.exists() and not filecmp.cmp(table_path, temporary_path, shallow=False):
            table_path.rename(_find_backup_path(table_path))
    return table_path


def format_request_instructions(point_count: int, request_path: Path) -> str:
    return (
        f"Run the {point_count} points in {request_path}, fill in their outputs, import the table with "
        "`hpcuq import`, and run the same command again."
    )


def _generate_lines(run: Run, inputs: ExperimentInputs, data: Data, is_dataset: bool) -> Iterator[dict[str, Any]]:
    """Yield one table line per data row of the experiment, with empty outputs."""
    conditions = inputs.conditions | inputs.shift_conditions(run.parameters)
    for row in range(inputs.row_count):
        line: dict[str, Any] = {RUN_COLUMN: run.id, **run.parameters}
        line |= {name: column[row].item() for name, column in conditions.items()}
        line[EXPERIMENT_COLUMN if is_dataset else data.experiment_column or EXPERIMENT_COLUMN] = inputs.experiment
        if data.time and inputs.times is not None:
            line[data.time] = inputs.times[row].item()
        if len(data.values) > len(data.experiments):
            line[DATA_ROW_COLUMN] = row + 1
        yield line | dict.fromkeys(data.outputs, "")


def _find_backup_path(path: Path) -> Path:
    candidates = (path.with_name(f"{path.name}.{number}") for number in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())
