"""Storage of runs made elsewhere, from a table or from the run directories of a request."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpcuq.errors import InputError
from hpcuq.execution.catalog import RunCatalog
from hpcuq.execution.offline.dataset_layout import parse_dataset_table
from hpcuq.execution.offline.error_columns import extract_condition_errors
from hpcuq.execution.offline.long_layout import has_long_layout, parse_long_table
from hpcuq.execution.offline.points import match_fixed_values, parse_points, snap_to_requested_points
from hpcuq.execution.offline.requests import REQUEST_PURPOSE, RUN_COLUMN
from hpcuq.execution.offline.table_runs import TableRun
from hpcuq.execution.offline.wide_layout import parse_wide_table
from hpcuq.execution.run_keys import RunKey
from hpcuq.io.tables.column_names import find_matching_names
from hpcuq.io.tables.reading import open_table
from hpcuq.io.tables.table import Table
from hpcuq.io.tables.units import check_same_units
from hpcuq.models.model import ABSENT_OUTPUT_LABEL
from hpcuq.records.run import IMPORT_PURPOSE, Run, RunStatus
from hpcuq.study.condition_errors import standardize_errors
from hpcuq.study.study import Study


@dataclass(frozen=True)
class ParsedTable:
    layout: str  # a description for the user
    runs: list[TableRun]
    points: np.ndarray  # (line_count, parameter_count)
    condition_errors: dict[str, np.ndarray]  # (line_count,) by name
    has_fixed_values: np.ndarray  # (line_count,): whether the line was run at the study's fixed values


@dataclass(frozen=True)
class ImportSummary:
    layout: str  # a description for the user
    outcomes: Counter[str]  # the number of runs that were "new", "replaced", "failed" and so on
    points: set[tuple[float, ...]]  # of the stored runs


class RunImporter:
    """One import into the catalog's store."""

    def __init__(self, catalog: RunCatalog) -> None:
        self.catalog = catalog
        self._outcomes: Counter[str] = Counter()
        self._stored_points: set[tuple[float, ...]] = set()
        self._stored_keys: set[tuple[str, int]] = set()  # (run id, experiment index)

    def parse_table(self, path: Path) -> ParsedTable:
        """Read and validate the whole table, without storing anything."""
        study = self.catalog.study
        table = open_table(path, [*study.priors, *study.data.outputs], [RUN_COLUMN])
        points = parse_points(table, study.priors)
        points = snap_to_requested_points(table, points, study.priors, self._get_requested_runs())
        errors = extract_condition_errors(table, study.data, self._get_requested_runs())
        line_inputs = np.column_stack([points, *errors.values()])
        if study.datasets:
            layout = "the datasets' own output columns"
            runs = list(parse_dataset_table(table, study, line_inputs))
        elif has_long_layout(table, study.data):
            _check_units(table, study)
            layout = "the study's own output columns"
            runs = list(parse_long_table(table, study.data, line_inputs))
        else:
            layout, runs = parse_wide_table(table, study.data)
        has_fixed_values = match_fixed_values(table, study.fixed)
        if not runs:
            raise InputError(f"{path} contains no outputs. Fill them in, and write `failed` for a run that failed.")
        return ParsedTable(
            layout=layout, runs=runs, points=points, condition_errors=errors, has_fixed_values=has_fixed_values
        )

    def import_table(self, table: ParsedTable) -> ImportSummary:
        """Store the table's runs. They replace earlier imports, but never a successful run that hpcuq executed."""
        points = np.array([self._get_point(table, run) for run in table.runs])
        keys = self.catalog.compute_run_keys(points, [run.experiment_index for run in table.runs])
        for table_run, point, key in zip(table.runs, points, keys):
            if np.isnan(point).any():
                self._outcomes["skipped (a condition that the study takes as exact has an error)"] += 1
            elif table.has_fixed_values[table_run.line_index]:
                self._import_values(point, key, table_run.values)
            else:
                self._outcomes["skipped (a fixed parameter has another value)"] += 1
        return ImportSummary(layout=table.layout, outcomes=self._outcomes, points=self._stored_points)

    def import_directories(self, request_directory: Path) -> ImportSummary:
        """Apply the readers to the directories of requested runs.

        An unreadable directory is skipped rather than stored as a failure, because it may not have been run yet.
        """
        studies = self.catalog.study.dataset_studies
        command_counts = [
            len(dataset_study.spec.model.command or ()) or 1
            for dataset_study in studies
            for _ in dataset_study.data.experiments
        ]
        index_by_digest = {inputs.digest: index for index, inputs in enumerate(self.catalog.experiment_inputs)}
        for requested_run in self._get_requested_runs():
            if requested_run.status == RunStatus.OK or not (request_directory / requested_run.id).is_dir():
                continue
            experiment_index = index_by_digest[requested_run.inputs_digest]
            run = replace(requested_run, exit_statuses=" ".join(["0"] * command_counts[experiment_index]))
            self.catalog.model.reread_outputs(experiment_index, run, request_directory)
            if run.status == RunStatus.OK and run.outputs:
                self._store_run(replace(run, exit_statuses=""), "new")
            else:
                self._outcomes[f"skipped ({run.reason or 'the study has no readers'})"] += 1
        if not self._outcomes:
            raise InputError(
                f"{request_directory} contains no directory of a requested run. Name a table, or `requested` itself."
            )
        return ImportSummary(layout="run directories", outcomes=self._outcomes, points=self._stored_points)

    def _get_point(self, table: ParsedTable, run: TableRun) -> np.ndarray:
        """Return the parameters and the standardized errors, or NaN if the run's experiment cannot have them."""
        errors = self.catalog.experiment_inputs[run.experiment_index].condition_errors
        values = {name: column[run.line_index] for name, column in table.condition_errors.items()}
        standardized = standardize_errors(errors, values, len(self.catalog.study.error_priors))
        point = np.append(table.points[run.line_index], standardized)
        is_possible = {name for name, value in values.items() if value} <= {error.name for error in errors if error.sd}
        return point if is_possible else np.full_like(point, np.nan)

    def _import_values(self, point: np.ndarray, key: RunKey, values: np.ndarray) -> None:
        inputs = self.catalog.experiment_inputs[key.experiment_index]
        stored_run = self.catalog.store.runs.get(key.run_id)
        stored_values = inputs.get_values(stored_run) if stored_run else None
        was_requested = stored_run is not None and stored_run.purpose == REQUEST_PURPOSE
        run = self.catalog.create_run(point, key, REQUEST_PURPOSE if was_requested else IMPORT_PURPOSE)
        run.outputs = dict(zip(inputs.imported_labels, np.array(values.T)))
        run.outputs.pop(ABSENT_OUTPUT_LABEL, None)
        self.catalog.model.set_run_status(key.experiment_index, run)
        if stored_run and stored_values is not None:
            was_executed = stored_run.attempt_count > 0
            is_duplicate = (key.run_id, key.experiment_index) in self._stored_keys
            if was_executed or is_duplicate or not _is_correction(stored_values, inputs.get_values(run)):
                self._outcomes["already stored"] += 1
                return
        if stored_run:  # keep the outputs of other readers and of other experiments that share the run
            other_outputs = {
                label: column for label, column in stored_run.outputs.items() if label not in inputs.output_labels
            }
            run.outputs = other_outputs | run.outputs
        self._stored_keys.add((key.run_id, key.experiment_index))
        self._store_run(run, "new" if stored_values is None else "replaced")

    def _store_run(self, run: Run, outcome: str) -> None:
        run.finish_time = time.time()
        self.catalog.store.record(run)
        self._outcomes[outcome if run.status == RunStatus.OK else "failed"] += 1
        self._stored_points.add(tuple(run.parameters.values()))

    def _get_requested_runs(self) -> list[Run]:
        digests = {inputs.digest for inputs in self.catalog.experiment_inputs}
        stored_runs = self.catalog.store.runs.values()
        return [run for run in stored_runs if run.purpose == REQUEST_PURPOSE and run.inputs_digest in digests]


def _check_units(table: Table, study: Study) -> None:
    """Compare the table's units with those of the study's table, unless `[data] units` overrides its labels."""
    overridden_names = [name for dataset_study in study.dataset_studies for name in dataset_study.spec.data.units or ()]
    units = {name: unit for name, unit in study.data.units.items() if not find_matching_names(name, overridden_names)}
    check_same_units(table.units, table.source, units, "the study's table")


def _is_correction(stored_values: np.ndarray, imported_values: np.ndarray | None) -> bool:
    """A failed run, whose `imported_values` are None, does not replace a successful one."""
    return imported_values is not None and not np.array_equal(stored_values, imported_values, equal_nan=True)
