"""The verification of a job's model against its stored runs, and what follows from it for the results directory."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hpcuq.execution.catalog import RunCatalog
from hpcuq.execution.identity.aliases import record_conditions
from hpcuq.execution.identity.repeats import Repeater, RepeatPoint
from hpcuq.execution.identity.selection import VersionSelector
from hpcuq.execution.identity.state_check import StatefulModelError, check_stateless, create_state_tasks
from hpcuq.execution.identity.versions import Aliases, ModelVersion, list_versions, record_selection
from hpcuq.execution.scheduler import RunScheduler
from hpcuq.execution.store import RunStore
from hpcuq.execution.worker import RunTask
from hpcuq.io.paths import SUPERSEDED_DIRECTORY
from hpcuq.models.model import ExperimentInputs, Model
from hpcuq.records.run import Run
from hpcuq.study.study import Study
from hpcuq.workflow.provenance import compute_model_identity
from hpcuq.workflow.superseded_results import move_results, restore_results

STATEFUL_DIRECTORY = "stateful"  # below SUPERSEDED_DIRECTORY; its results are never restored


@dataclass(frozen=True, kw_only=True)
class ReuseOptions:
    """The options --rerun, --retry-failed and --same-model."""

    rerun: bool
    retry_failed: bool
    same_model: bool


@dataclass(kw_only=True)
class _DistinctModel:
    """One of the study's models, which several datasets may share. `study` and `model` are the first one's."""

    study: Study
    model: Model
    repeater: Repeater
    needs_state_check: bool = False

    @property
    def is_repeat_waived(self) -> bool:
        return self.study.spec.model.offline or self.study.spec.model.version is not None


class ModelVerifier:
    """Selects the version of each model whose runs the job uses, and checks once per version that it keeps no state.

    Attributes:
        experiment_inputs: Those of the selected versions or, until `select_version`, of the last job's.
    """

    def __init__(
        self, study: Study, model: Model, store: RunStore, scheduler: RunScheduler, runs_directory: Path
    ) -> None:
        self.study = study
        self.model = model
        self.store = store
        self.scheduler = scheduler
        self.experiment_inputs = list(model.experiment_inputs)
        self._reread_digests: list[list[str]] = []
        self._pending_models: list[_DistinctModel] = []  # those with a repeat in the running batch
        distinct_models: dict[tuple[str, bool], _DistinctModel] = {}
        start_index = 0
        for own_study in study.dataset_studies:
            own_model, _ = model.get_experiment_model(start_index)
            identity = compute_model_identity(own_model, own_model.experiment_inputs)
            key = (identity.shared_fingerprint, own_study.spec.model.offline)
            if key not in distinct_models:
                repeater = Repeater(study, model.experiment_inputs, [], store, scheduler, runs_directory)
                distinct_models[key] = _DistinctModel(study=own_study, model=own_model, repeater=repeater)
            stop_index = start_index + len(own_model.experiment_inputs)
            distinct_models[key].repeater.experiment_indices += range(start_index, stop_index)
            start_index = stop_index
        self._models = list(distinct_models.values())
        for distinct_model in self._models:
            self.experiment_inputs = self._substitute_inputs(
                distinct_model, self._list_versions(distinct_model)[0].build_experiment_inputs()
            )

    def select_version(self, options: ReuseOptions, preferred_point: dict[str, float] | None, uses_runs: bool) -> None:
        """Repeat stored runs, unless that is waived or the job only stores runs, and record the versions they show."""
        previous_name = self._get_results_name()
        for distinct_model in self._models:
            selector = VersionSelector(
                repeater=distinct_model.repeater,
                model_study=distinct_model.study,
                reread_outputs=partial(self._reread_outputs, distinct_model),
                same_model=options.same_model,
                rerun=options.rerun,
                preferred_point=preferred_point,
            )
            versions = self._list_versions(distinct_model)
            version = selector.select_version(versions, distinct_model.is_repeat_waived or not uses_runs)
            if version is not versions[0]:
                if version.new_aliases == Aliases():
                    self._move_results(distinct_model, previous_name)
                record_selection(self.store, version)
            self._adopt_version(distinct_model, version)
        directory = self.store.output_directory
        if directory and self._get_results_name() != previous_name:
            restore_results(directory, directory / SUPERSEDED_DIRECTORY / self._get_results_name())

    def find_python_experiments(self) -> set[int]:
        """Return the indices of the experiments whose model receives every condition."""
        models = [distinct_model for distinct_model in self._models if not distinct_model.study.spec.model.is_external]
        return {index for distinct_model in models for index in distinct_model.repeater.experiment_indices}

    def repeat_point(self, parameters: dict[str, float], experiment_indices: set[int]) -> dict[int, Run]:
        """Return a repeat of this job for each of the experiments, by index. Only missing ones are executed."""
        runs: dict[int, Run] = {}
        for distinct_model in self._models:
            indices = [index for index in distinct_model.repeater.experiment_indices if index in experiment_indices]
            points = [RepeatPoint(index, parameters) for index in indices]
            distinct_model.repeater.repeat_points(points, 1)
            runs |= {point.experiment_index: distinct_model.repeater.get_repeats(point)[-1] for point in points}
        return runs

    def create_state_tasks(self) -> list[RunTask]:
        """Return the repeats to add to the next batch, which must then be passed to `register_completed`."""
        self._pending_models = [
            distinct_model
            for distinct_model in self._models
            if distinct_model.needs_state_check and distinct_model.repeater.first_task
        ]
        return [task for distinct_model in self._pending_models for task in create_state_tasks(distinct_model.repeater)]

    def register_completed(self, tasks: list[RunTask]) -> None:
        """Note a finished batch, and conclude the state checks whose repeats it had."""
        for distinct_model in self._models:
            distinct_model.repeater.register_completed(tasks)
        for distinct_model in self._pending_models:
            self._check_state(distinct_model)

    def check_state(self) -> None:
        """Raise `StatefulModelError` if a model's first run depended on being first. It makes any missing repeat."""
        for distinct_model in self._models:
            self._check_state(distinct_model)

    def _check_state(self, distinct_model: _DistinctModel) -> None:
        if not distinct_model.needs_state_check or distinct_model.repeater.first_task is None:
            return
        try:
            check_stateless(distinct_model.repeater, distinct_model.repeater.first_task)
        except StatefulModelError:
            self._move_results(distinct_model, STATEFUL_DIRECTORY)
            raise
        distinct_model.needs_state_check = False
        for inputs in self._get_inputs(distinct_model):
            self.store.update_model(inputs.fingerprint, {"covers": inputs.fingerprint_components, "stateless": True})

    def _adopt_version(self, distinct_model: _DistinctModel, version: ModelVersion) -> None:
        own_inputs = version.build_experiment_inputs()
        self.experiment_inputs = self._substitute_inputs(distinct_model, own_inputs)
        record_conditions(self.store, version, receives_all_conditions=not distinct_model.study.spec.model.is_external)
        self._reread_outputs(distinct_model, own_inputs)
        is_stateless = all(self.store.get_model(inputs.fingerprint).get("stateless") for inputs in own_inputs)
        distinct_model.needs_state_check = not (distinct_model.is_repeat_waived or is_stateless)

    def _list_versions(self, distinct_model: _DistinctModel) -> list[ModelVersion]:
        source_inputs = [self.model.experiment_inputs[index] for index in distinct_model.repeater.experiment_indices]
        return list_versions(self.store, source_inputs, Aliases())

    def _get_inputs(self, distinct_model: _DistinctModel) -> list[ExperimentInputs]:
        return [self.experiment_inputs[index] for index in distinct_model.repeater.experiment_indices]

    def _substitute_inputs(
        self, distinct_model: _DistinctModel, own_inputs: list[ExperimentInputs]
    ) -> list[ExperimentInputs]:
        inputs_by_index = dict(zip(distinct_model.repeater.experiment_indices, own_inputs))
        return [inputs_by_index.get(index, inputs) for index, inputs in enumerate(self.experiment_inputs)]

    def _reread_outputs(self, distinct_model: _DistinctModel, own_inputs: list[ExperimentInputs]) -> None:
        digests = [inputs.digest for inputs in own_inputs]
        if digests not in self._reread_digests:
            self._reread_digests.append(digests)
            catalog = RunCatalog(
                self.study, self.model, self.store, self._substitute_inputs(distinct_model, own_inputs)
            )
            if tasks := [task for task in catalog.create_reread_tasks() if task.run.inputs_digest in digests]:
                self.scheduler.reread_outputs(tasks)

    def _get_results_name(self) -> str:
        """Return the directory, below SUPERSEDED_DIRECTORY, for the results of the selected versions."""
        return compute_model_identity(self.model, self.experiment_inputs).shared_fingerprint

    def _move_results(self, distinct_model: _DistinctModel, name: str) -> None:
        if directory := self.store.output_directory:
            all_components = self._get_inputs(distinct_model)[0].fingerprint_components
            own_labels = distinct_model.model.experiment_specific_components
            components = {label: content for label, content in all_components.items() if label not in own_labels}
            move_results(directory, components, directory / SUPERSEDED_DIRECTORY / name, self.study.directory)
