"""Repeats: runs that are made only to be compared. Each has an id of its own, and none is stored in `runs.h5`."""

import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcuq.execution.identity import settings
from hpcuq.execution.run_keys import encode_condition_errors
from hpcuq.execution.scheduler import RunScheduler
from hpcuq.execution.store import RunStore
from hpcuq.execution.worker import RunTask
from hpcuq.models.model import ExperimentInputs
from hpcuq.records.run import REPEAT_PURPOSE, Run
from hpcuq.study.data import select_condition_errors
from hpcuq.study.study import Study


class RepeatPoint(NamedTuple):
    experiment_index: int
    parameters: dict[str, float]


class Repeater:
    """Executes repeats and keeps them for the job, so that each comparison can use those of the earlier ones.

    Outputs are handled as the (required cells,) values of one experiment.

    Attributes:
        experiment_indices: The experiments of one model. Datasets can have different models.
        first_task: The earliest successful run of those experiments in this job, repeat or not.
    """

    def __init__(
        self,
        study: Study,
        experiment_inputs: list[ExperimentInputs],
        experiment_indices: list[int],
        store: RunStore,
        scheduler: RunScheduler,
        runs_directory: Path,
    ) -> None:
        self.study = study
        self.experiment_inputs = experiment_inputs
        self.experiment_indices = experiment_indices
        self.store = store
        self.scheduler = scheduler
        self.runs_directory = runs_directory
        self.first_task: RunTask | None = None
        self._repeat_ids: dict[object, list[str]] = defaultdict(list)
        self._noise_sd = np.sqrt(study.noise.compute_variances(study.noise.get_prior_medians()))

    def repeat_points(self, points: Sequence[RepeatPoint], repeat_count: int) -> None:
        """Execute, as one batch, what is missing for each point to have `repeat_count` repeats."""
        tasks = []
        for point in points:
            tasks += [self.create_task(point) for _ in range(repeat_count - len(self._get_ids(point)))]
        if tasks:
            self.scheduler.submit(tasks, REPEAT_PURPOSE)
            while any(task.run.id in self.scheduler.unfinished_ids for task in tasks):
                self.scheduler.wait_for_runs()  # the scheduler adds each run to the store
            self.register_completed(tasks)

    def create_task(self, point: RepeatPoint) -> RunTask:
        """Return a new repeat, which the caller must execute and pass to `register_completed`."""
        inputs = self.experiment_inputs[point.experiment_index]
        run = Run(
            id=os.urandom(8).hex(),
            model_fingerprint=inputs.fingerprint,
            inputs_digest=inputs.digest,
            experiment=inputs.experiment,
            purpose=REPEAT_PURPOSE,
            parameters=point.parameters,
        )
        self._get_ids(point).append(run.id)
        return RunTask(point.experiment_index, run)

    def register_completed(self, tasks: list[RunTask]) -> None:
        """Set `first_task`, and delete the directories of the successful repeats among `tasks`."""
        successful_tasks = []
        own_indices = set(self.experiment_indices)
        for experiment_index, submitted_run in tasks:
            is_repeat = submitted_run.purpose == REPEAT_PURPOSE
            if experiment_index in own_indices and (is_repeat or self.first_task is None):
                run = (self.store.repeats if is_repeat else self.store.runs).get(submitted_run.id)
                if run and self.get_values(experiment_index, run) is not None:
                    successful_tasks.append(RunTask(experiment_index, run))
                    if is_repeat:
                        shutil.rmtree(self.runs_directory / run.id, ignore_errors=True)
        if self.first_task is None:
            self.first_task = min(successful_tasks, key=lambda task: task.run.finish_time, default=None)

    def get_repeats(self, point: RepeatPoint) -> list[Run]:
        """Return the repeats of a point in order of submission, failed ones included."""
        return [self.store.repeats[run_id] for run_id in self._get_ids(point)]

    def get_repeated_values(self, point: RepeatPoint) -> np.ndarray:
        """Return the (repeats, required cells) outputs of the successful repeats of a point."""
        rows = [self.get_values(point.experiment_index, run) for run in self.get_repeats(point)]
        cell_count = self.experiment_inputs[point.experiment_index].required_mask.sum()
        successful_rows = [row for row in rows if row is not None]
        return np.reshape(successful_rows, (len(successful_rows), cell_count))

    def get_values(self, experiment_index: int, run: Run) -> np.ndarray | None:
        """Return None if the run has failed, or has outputs for another number of rows."""
        inputs = self.experiment_inputs[experiment_index]
        if any(len(run.outputs.get(label, ())) not in (0, 1, inputs.row_count) for label in inputs.output_labels):
            return None
        values = inputs.get_values(run)
        return None if values is None else np.nan_to_num(values[inputs.required_mask])  # an output may not apply

    def get_cells(self, experiment_index: int) -> np.ndarray:
        """Return the indices in `Data.values.ravel()` of an experiment's required cells."""
        required_mask = self.experiment_inputs[experiment_index].required_mask
        return np.asarray(self.study.data.experiments[experiment_index].cells[required_mask.ravel()])

    def get_noise_sd(self, experiment_index: int) -> np.ndarray:
        """Return the noise sd of each required cell, or infinity where nothing was measured."""
        noise_sd = self._noise_sd[self.get_cells(experiment_index)]
        return np.where(noise_sd > 0, noise_sd, np.inf)

    def compute_tolerance(self, experiment_index: int, values: np.ndarray) -> np.ndarray:
        """Return the differences from `values` that count as zero."""
        output_indices = self.get_cells(experiment_index) % len(self.study.data.outputs)
        scales = np.zeros(len(self.study.data.outputs))
        np.maximum.at(scales, output_indices, np.abs(values))
        noise_tolerance = settings.NOISE_TOLERANCE * self.get_noise_sd(experiment_index)
        tolerance = np.minimum(noise_tolerance, settings.MAX_RELATIVE_TOLERANCE * scales[output_indices])
        return np.asarray(np.maximum(tolerance, settings.MIN_RELATIVE_TOLERANCE * np.abs(values)))

    def describe_cell(self, experiment_index: int, cell: int) -> str:
        """Name the required cell with the index `cell`."""
        data = self.study.data
        row, output_index = divmod(int(self.get_cells(experiment_index)[cell]), len(data.outputs))
        experiment = data.experiments[experiment_index]
        position = f" (data row {data.get_source_row_number(row)})" if len(experiment.rows) > 1 else ""
        return f"output {data.outputs[output_index]!r} of experiment {experiment.name!r}{position}"

    def _get_ids(self, point: RepeatPoint) -> list[str]:
        """Experiments that share their runs share their repeats too."""
        inputs = self.experiment_inputs[point.experiment_index]
        errors = encode_condition_errors(select_condition_errors(point.parameters))
        return self._repeat_ids[(inputs.digest, errors, *(point.parameters[name] for name in inputs.parameter_names))]
