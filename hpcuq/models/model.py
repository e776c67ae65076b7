"""The interface between the run scheduler and any model.

Models are pickled and sent to the worker ranks, so they hold plain values and import little.
"""

import traceback
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpcuq.errors import HpcuqError
from hpcuq.models.files import HashedFile
from hpcuq.models.settings import MAX_ABS_OUTPUT, MAX_OUTPUTS_IN_REASON
from hpcuq.records.run import Run, RunStatus
from hpcuq.study.data import ConditionError, select_condition_errors

NOT_FINITE_REASON = f"not finite (NaN, infinite or beyond {MAX_ABS_OUTPUT:g})"
ABSENT_OUTPUT_LABEL = ""  # stands for an output that only other datasets have


@dataclass(frozen=True, kw_only=True)
class ExperimentInputs:
    """One experiment as the model sees it. Experiments with the same `digest` share their runs.

    Attributes:
        experiment: The experiment's name.
        conditions: A (rows,) array per condition.
        times: The (rows,) measurement times of a transient, or None.
        required_mask: Boolean (rows, outputs): the cells in which a successful run must be finite.
        excusable_mask: Those of them that are not measured, where a forward study's output may not apply.
        fingerprint_components: The digest or text of each component of the fingerprint, by label.
        fingerprint: The digest of those components, which identifies the model.
        hashed_files: The fingerprinted files that a run reads, which must not change while it does.
        parameter_names: The parameters that the model receives, sorted.
        received_conditions: Everything that the model receives of the experiment, as JSON values and arrays.
        digest: The digest of the fingerprint, the parameter names and the conditions that the model receives.
        output_labels: Per output, its key in `Run.outputs`: its name, with the digest of its reader if it has one.
        imported_labels: Per output, the key of imported values, which have passed through no reader.
        condition_errors: The uncertain conditions. A run has the values of their errors among its parameters.
    """

    experiment: str
    conditions: dict[str, np.ndarray]
    times: np.ndarray | None
    required_mask: np.ndarray
    excusable_mask: np.ndarray
    fingerprint_components: dict[str, str]
    fingerprint: str
    hashed_files: list[HashedFile]
    parameter_names: list[str]
    received_conditions: Any
    digest: str
    output_labels: list[str]
    imported_labels: list[str]
    condition_errors: tuple[ConditionError, ...] = ()

    @property
    def row_count(self) -> int:
        return len(self.required_mask)

    def select_parameters(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Return a copy with only the parameters that the model receives."""
        return {name: value for name, value in parameters.items() if name in self.parameter_names}

    def has_parameters_of(self, run: Run) -> bool:
        """Return whether the model receives exactly the run's parameters, the errors of conditions aside."""
        return sorted(run.parameters.keys() - select_condition_errors(run.parameters)) == self.parameter_names

    def shift_conditions(self, parameters: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Return the conditions that have a nonzero error in the `parameters` of one run, with the error applied."""
        shifted_conditions = {}
        for error in self.condition_errors:
            if value := np.asarray(parameters.get(error.name, 0.0)).item():
                column = self.conditions[error.condition]
                shifted_conditions[error.condition] = column * (1 + value) if error.is_relative else column + value
        return shifted_conditions

    def has_outcome(self, run: Run) -> bool:
        """Return whether the run has an outcome, success or failure, for every output."""
        if not run.outputs:
            return run.status != RunStatus.REQUESTED
        return all(
            label in run.outputs or imported_label in run.outputs or label == ABSENT_OUTPUT_LABEL
            for label, imported_label in zip(self.output_labels, self.imported_labels)
        )

    def get_values(self, run: Run) -> np.ndarray | None:
        """Return the (rows, outputs) values of a run, or None if a required cell is missing or not finite.

        Cells that are neither required nor finite are NaN.
        """
        values = np.empty(self.required_mask.shape)
        for output_index, (label, imported_label) in enumerate(zip(self.output_labels, self.imported_labels)):
            column = run.outputs.get(label, run.outputs.get(imported_label))
            if column is None and label != ABSENT_OUTPUT_LABEL:
                return None
            values[:, output_index] = np.nan if column is None else column
        is_finite = np.abs(values) < MAX_ABS_OUTPUT
        if is_finite.all():
            return values
        is_excused = self.excusable_mask & is_finite.any()
        if self.times is not None:  # a transient with only some values has ended early
            is_excused &= ~is_finite.any(axis=0)
        if not is_finite[self.required_mask & ~is_excused].all():
            return None
        return np.where(is_finite, values, np.nan)


class Model:
    """The base class of models. By itself it is a model that cannot be executed here: all its runs are imported.

    In the methods, `experiment_index` indexes `experiment_inputs`, and `runs_directory` is the parent of all run
    directories.

    Attributes:
        retries: The number of further attempts after a failed one.
        has_run_directories: Whether runs leave files, from which their outputs can be read again.
        experiment_specific_components: The labels of fingerprint components that are files of a single experiment.
        peers: The models of the study's other datasets, whose experiments may share runs with this one's.
    """

    retries = 0
    has_run_directories = False
    experiment_specific_components: Collection[str] = ()
    peers: Sequence[Model] = ()

    def __init__(self, output_names: list[str], experiment_inputs: list[ExperimentInputs]) -> None:
        self.output_names = output_names
        self.experiment_inputs = experiment_inputs

    def start(self) -> None:
        """Prepare for runs while the job has no threads or open files of its own. Runs also work without this."""

    def close(self) -> None:
        """End the processes that the model keeps between runs. A later run starts them again."""

    def get_experiment_model(self, experiment_index: int) -> tuple[Model, int]:
        """Return the model that executes this experiment's runs, and the experiment's index in that model."""
        return self, experiment_index

    def expect_runs(self, tasks: Sequence[tuple[int, Run]]) -> AbstractContextManager[None]:
        """Return a context within which `execute_run` gets these runs in order, so that they may be started early."""
        return nullcontext()

    def execute_run(self, experiment_index: int, run: Run, runs_directory: Path) -> float:
        """Make one attempt: set `run.status`, `run.reason` and `run.outputs`, and return its duration in seconds."""
        raise HpcuqError("[model] has neither `python` nor `command`, so it cannot be run.")

    def cancel(self) -> None:
        """Kill the run that another thread is executing, if any. Its `execute_run` raises `TaskCancelledError`."""

    def reread_outputs(self, experiment_index: int, run: Run, runs_directory: Path) -> bool:
        """Update `run` from the files in its run directory, if there are any, and return whether it changed."""
        return False

    def find_unchecked_labels(self, experiment_index: int, run: Run, runs_directory: Path) -> list[str]:
        """Return the labels of the outputs that release 0.1.0 could have misread, and whose files were not kept."""
        return []

    def write_inputs(self, experiment_index: int, parameters: dict[str, float], run_directory: Path) -> None:
        """Write the input files that are needed to execute this run on another machine."""

    def get_templates(self) -> dict[str, str]:
        """Return the text of each deck template, by file name."""
        return {}

    def set_run_status(self, experiment_index: int, run: Run) -> None:
        """Set `run.status` and `run.reason`: a run succeeds if its outputs are finite in every required cell."""
        inputs = self.experiment_inputs[experiment_index]
        if inputs.get_values(run) is not None:
            run.status = RunStatus.OK
            run.reason = ""
            return
        non_finite_names = []
        for output_index, name in enumerate(self.output_names):
            imported_column = run.outputs.get(inputs.imported_labels[output_index], np.nan)
            column = run.outputs.get(inputs.output_labels[output_index], imported_column)
            is_finite = np.abs(column) < MAX_ABS_OUTPUT
            if (inputs.required_mask[:, output_index] & ~is_finite).any():
                non_finite_names.append(name)
        run.status = RunStatus.FAILED
        run.reason = f"{NOT_FINITE_REASON}: {', '.join(non_finite_names[:MAX_OUTPUTS_IN_REASON])}"


def group_experiments_by_digest(experiment_inputs: list[ExperimentInputs]) -> dict[str, list[int]]:
    """Return the indices of the experiments that have each digest, and therefore share their runs."""
    indices_by_digest: dict[str, list[int]] = {}
    for index, inputs in enumerate(experiment_inputs):
        indices_by_digest.setdefault(inputs.digest, []).append(index)
    return indices_by_digest


def format_point(parameters: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {value!r}" for name, value in parameters.items())


def format_user_traceback(error: BaseException) -> str:
    """Format the traceback without its leading frames in hpcuq and importlib."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(("hpcuq.", "importlib")):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
