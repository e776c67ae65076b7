"""Queries of the run store for one study and its model: which runs exist, which are missing, and their outputs."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from hpcuq.execution.run_keys import ExperimentIndices, RunKey, compute_run_keys, get_condition_errors
from hpcuq.execution.store import RunStore
from hpcuq.execution.worker import RunTask
from hpcuq.models.model import NOT_FINITE_REASON, ExperimentInputs, Model, group_experiments_by_digest
from hpcuq.records.run import REFERENCE_PURPOSE, Run, RunStatus
from hpcuq.study.condition_errors import standardize_errors
from hpcuq.study.constraints import find_feasible_points, require_feasible_points
from hpcuq.study.study import Study


class RunCatalog:
    """A view of a `RunStore` that is restricted to one study and model. It executes nothing.

    In every method, `points` is a (point_count, parameter_count) array of values of the inferred parameters. The
    errors of the conditions may follow them; see `compute_run_keys`.

    Attributes:
        experiment_inputs: The model's, with the digests of its verified version.
        retry_ids: The ids of failed runs that count as missing, until the job submits them again.
        is_offline: Per experiment, whether its runs are requested and imported, and never executed.
    """

    def __init__(self, study: Study, model: Model, store: RunStore, experiment_inputs: list[ExperimentInputs]) -> None:
        self.study = study
        self.model = model
        self.store = store
        self.experiment_inputs = experiment_inputs
        self.retry_ids: set[str] = set()
        self.is_offline = [
            dataset_study.spec.model.offline
            for dataset_study in study.dataset_studies
            for _ in dataset_study.data.experiments
        ]

    def compute_run_keys(self, points: np.ndarray, experiment_indices: ExperimentIndices = None) -> list[RunKey]:
        return compute_run_keys(self.study, self.experiment_inputs, points, experiment_indices)

    def iterate_finished_runs(self) -> Iterator[tuple[int, Run]]:
        """Yield (experiment index, run) for this model's finished runs, once per experiment that shares a run."""
        indices_by_digest = group_experiments_by_digest(self.experiment_inputs)
        for run in self.store.runs.values():
            if run.status != RunStatus.REQUESTED and run.purpose != REFERENCE_PURPOSE:
                for experiment_index in indices_by_digest.get(run.inputs_digest, ()):
                    yield experiment_index, run

    def has_failed(self, experiment_index: int, run: Run) -> bool:
        """Whether the run has ended without usable outputs for this experiment."""
        inputs = self.experiment_inputs[experiment_index]
        return inputs.has_outcome(run) and inputs.get_values(run) is None

    def gather_outputs(self, point_count: int, keys: list[RunKey]) -> np.ndarray:
        """Return the (point_count, cell_count) outputs of `keys`, with NaN for failed, missing and unlisted runs."""
        data = self.study.data
        outputs = np.full((point_count, *data.values.shape), np.nan)
        for point_index, experiment_index, run_id in keys:
            run = self.store.runs.get(run_id)
            values = None if run is None else self.experiment_inputs[experiment_index].get_values(run)
            if values is not None:
                outputs[point_index, data.experiments[experiment_index].rows] = values
        return outputs.reshape(point_count, data.values.size)

    def find_missing_points(self, point_count: int, keys: list[RunKey]) -> np.ndarray:
        """Return a (point_count,) mask of the points for which any run of `keys` is missing."""
        point_indices = [key.point_index for key in keys if self._is_missing(key)]
        return np.isin(np.arange(point_count), point_indices)

    def get_stored_points(self, excluded_purposes: Collection[str] = ()) -> np.ndarray:
        """Return the sorted feasible points with a successful run whose purpose is not in `excluded_purposes`."""
        names = list(self.study.priors)
        error_count = len(self.study.error_priors)
        # A run that was stored before a parameter was added has any value of it, unless its model reads it.
        medians = {name: float(prior.quantile(0.5)) for name, prior in self.study.priors.items()}
        unread_values = [
            {name: median for name, median in medians.items() if name not in inputs.parameter_names}
            for inputs in self.experiment_inputs
        ]
        points = set()
        for experiment_index, run in self.iterate_finished_runs():
            inputs = self.experiment_inputs[experiment_index]
            values = unread_values[experiment_index] | run.parameters
            point = tuple(values.get(name) for name in names)
            point += tuple(standardize_errors(inputs.condition_errors, run.parameters, error_count))
            if point in points or None in point or run.purpose in excluded_purposes or inputs.get_values(run) is None:
                continue
            fixed_names = (name for name in self.study.fixed if name in inputs.parameter_names)
            if all(run.parameters[name] == self.study.fixed[name] for name in fixed_names):
                points.add(point)
        sorted_points = np.array(sorted(points), float).reshape(-1, len(names) + error_count)
        return sorted_points[find_feasible_points(self.study.constraints, sorted_points)]

    def find_failing_experiments(self) -> dict[str, str]:
        """Return the names of the experiments whose runs have all failed, each with one run's reason."""
        reasons: dict[int, str] = {}
        successful_indices = set()
        for experiment_index, run in self.iterate_finished_runs():
            inputs = self.experiment_inputs[experiment_index]
            if inputs.has_outcome(run):
                reasons[experiment_index] = run.reason or NOT_FINITE_REASON
                if inputs.get_values(run) is not None:
                    successful_indices.add(experiment_index)
        return {
            self.experiment_inputs[index].experiment: reason
            for index, reason in reasons.items()
            if index not in successful_indices
        }

    def select_runs_to_retry(self, retry_failed: bool) -> None:
        """Set `retry_ids` to all runs without usable outputs if `retry_failed`, and else to those not `final`."""
        self.retry_ids = {
            run.id
            for experiment_index, run in self.iterate_finished_runs()
            if (retry_failed or not run.final)
            and not self.is_offline[experiment_index]
            and self.experiment_inputs[experiment_index].get_values(run) is None
        }

    def create_reread_tasks(self) -> list[RunTask]:
        """Return a new revision of each external run that terminated but has no outputs from the current readers."""
        if not self.model.has_run_directories:
            return []
        tasks = {}
        for experiment_index, run in self.iterate_finished_runs():
            has_outputs = run.outputs and self.experiment_inputs[experiment_index].has_outcome(run)
            if run.exit_statuses and (not has_outputs or run.has_format_1_outputs):
                tasks[run.id] = RunTask(experiment_index, replace(run, revision=run.revision + 1))
        return list(tasks.values())

    def create_missing_tasks(self, points: np.ndarray, keys: list[RunKey], purpose: str) -> list[RunTask]:
        """Return one task for each distinct missing run among `keys`. No point may violate a constraint."""
        hint = "No run is made there. Change the point or the constraint."
        require_feasible_points(self.study.constraints, self.study.priors, points, f"a point for {purpose!r}", hint)
        tasks: dict[str, RunTask] = {}
        for key in keys:
            if key.run_id not in tasks and self._is_missing(key):
                run = self.create_run(points[key.point_index], key, purpose)
                tasks[key.run_id] = RunTask(key.experiment_index, run)
        return list(tasks.values())

    def create_executable_tasks(self, points: np.ndarray, keys: list[RunKey], purpose: str) -> list[RunTask]:
        """Return the missing tasks of the experiments that are not offline."""
        executable_keys = [key for key in keys if not self.is_offline[key.experiment_index]]
        return self.create_missing_tasks(points, executable_keys, purpose)

    def create_run(self, point: np.ndarray, key: RunKey, purpose: str) -> Run:
        """Return a run without an outcome. It inherits the attempts and the time of a stored run with its id."""
        inputs = self.experiment_inputs[key.experiment_index]
        run = Run(
            id=key.run_id,
            model_fingerprint=inputs.fingerprint,
            inputs_digest=inputs.digest,
            experiment=inputs.experiment,
            purpose=purpose,
            parameters=dict(zip(self.study.priors, map(float, point)), **self.study.fixed),
        )
        run.parameters |= get_condition_errors(inputs, point[len(self.study.priors) :])
        stored_run = self.store.runs.get(key.run_id)
        if stored_run:
            run.attempt_count = stored_run.attempt_count
            run.seconds = stored_run.seconds
            run.revision = stored_run.revision + 1
        return run

    def _is_missing(self, key: RunKey) -> bool:
        run = self.store.runs.get(key.run_id)
        if run is None or key.run_id in self.retry_ids:
            return True
        return not self.experiment_inputs[key.experiment_index].has_outcome(run)
