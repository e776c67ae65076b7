"""Detection of a changed model, so that expensive runs are not repeated without the user's confirmation."""

import logging
from collections import defaultdict

from hpcuq.errors import InputError
from hpcuq.execution import settings
from hpcuq.execution.store import RunStore
from hpcuq.execution.worker import RunTask
from hpcuq.models import fingerprint_labels
from hpcuq.models.model import ExperimentInputs
from hpcuq.records.run import Run, RunStatus

logger = logging.getLogger(__name__)


class ModelChangeGuard:
    """Compares the current model with the one that produced the stored runs.

    Args:
        rerun: The option --rerun.
        condition_indices: The experiments for which other conditions count as a change too.
    """

    def __init__(
        self, store: RunStore, experiment_inputs: list[ExperimentInputs], rerun: bool, condition_indices: set[int]
    ) -> None:
        self.store = store
        self.rerun = rerun
        self._experiment_inputs = experiment_inputs
        self._repeated_seconds = 0.0  # estimated model time that this job spends on repeating runs
        self._changed_components: set[str] = set()
        self._has_other_conditions = False
        # By experiment: the successful runs of the previous model that have not been repeated yet.
        self._superseded_runs: dict[str, list[Run]] = {}
        successful_runs: dict[str, list[Run]] = defaultdict(list)
        for run in store.runs.values():
            if run.status == RunStatus.OK:
                successful_runs[run.experiment].append(run)
        for index, inputs in enumerate(experiment_inputs):
            self._detect_change(inputs, successful_runs[inputs.experiment])
            if index in condition_indices and inputs.experiment not in self._superseded_runs:
                self._detect_other_conditions(inputs, successful_runs[inputs.experiment])

    def log_changes(self) -> None:
        if self._superseded_runs:
            logger.warning(
                "%s The stored runs of the old model are kept, but not used.%s",
                self._describe_change(),
                self._suggest_same_model(),
            )

    def register_model(self) -> None:
        """Store the components of each fingerprint, so that a later job can name those that changed."""
        inputs_by_fingerprint = defaultdict(list)
        for inputs in self._experiment_inputs:
            inputs_by_fingerprint[inputs.fingerprint].append(inputs)
        for fingerprint, experiment_inputs in inputs_by_fingerprint.items():
            self.store.update_model(fingerprint, {"covers": experiment_inputs[0].fingerprint_components})
            if self.rerun:
                digests = {inputs.digest for inputs in experiment_inputs}
                digests.update(self.store.get_model(fingerprint).get("accepted_digests", []))
                self.store.update_model(fingerprint, {"accepted": True, "accepted_digests": sorted(digests)})

    def check_rerun_cost(self, tasks: list[RunTask]) -> None:
        """Raise `InputError` if `tasks` bring the repeated model time above the limit, unless `rerun` is set."""
        cause = ""
        for _, run in tasks:
            stored_run = self.store.runs.get(run.id)
            if stored_run and stored_run.status == RunStatus.OK and stored_run.attempt_count:
                self._repeated_seconds += stored_run.seconds / stored_run.attempt_count
                cause = "The readers have changed, and the directories of the stored runs were not kept."
            elif self._superseded_runs.get(run.experiment):
                self._repeated_seconds += _estimate_repeat_seconds(self._superseded_runs[run.experiment].pop())
                cause = self._describe_change()
        if cause and self._repeated_seconds > settings.RERUN_CONFIRMATION_SECONDS and not self.rerun:
            raise InputError(
                f"{cause} Repeating the runs would take about {self._repeated_seconds / 60:,.0f} minutes of model time "
                "or more. Add --rerun (from Python, rerun=True) to continue, or undo the change to use the stored "
                f"runs.{self._suggest_same_model()} Nothing was deleted."
            )

    def _detect_change(self, inputs: ExperimentInputs, successful_runs: list[Run]) -> None:
        """Compare one experiment's fingerprint with that of the other model which ran the experiment last."""
        other_runs = [run for run in successful_runs if run.model_fingerprint != inputs.fingerprint]
        if not other_runs or self.store.get_model(inputs.fingerprint).get("accepted"):
            return
        current_run_count = len(successful_runs) - len(other_runs)
        previous_fingerprint = max(other_runs, key=lambda run: run.finish_time).model_fingerprint
        previous_runs = [run for run in other_runs if run.model_fingerprint == previous_fingerprint]
        if len(previous_runs) > current_run_count:
            self._superseded_runs[inputs.experiment] = previous_runs[current_run_count:]
            previous_components = self.store.get_model(previous_fingerprint).get("covers", {})
            differences = previous_components.items() ^ inputs.fingerprint_components.items()
            self._changed_components |= {label for label, _ in differences}

    def _detect_other_conditions(self, inputs: ExperimentInputs, successful_runs: list[Run]) -> None:
        """Find the runs that this model made for the experiment, with the same parameters, before the table's edit."""
        if inputs.digest in self.store.get_model(inputs.fingerprint).get("accepted_digests", []):
            return
        runs_by_digest = defaultdict(list)
        for run in successful_runs:
            is_same_model = run.model_fingerprint == inputs.fingerprint
            if is_same_model and inputs.has_parameters_of(run) and run.purpose != "propagate":
                runs_by_digest[run.inputs_digest].append(run)
        current_run_count = len(runs_by_digest.pop(inputs.digest, []))
        previous_runs = max(runs_by_digest.values(), key=len, default=[])
        if len(previous_runs) > current_run_count:
            self._superseded_runs[inputs.experiment] = previous_runs[current_run_count:]
            self._has_other_conditions = True

    def _describe_change(self) -> str:
        causes = sorted(self._changed_components)
        if self._has_other_conditions:
            causes.append("the conditions that it receives, or the order of their rows")
        return f"The model has changed: {', '.join(causes) or 'its fingerprint'}."

    def _suggest_same_model(self) -> str:
        if not self._superseded_runs or self._changed_components == {fingerprint_labels.REVISION}:
            return ""
        return " If the change affects no output, add --same-model (same_model=True) to keep them."


def _estimate_repeat_seconds(run: Run) -> float:
    if run.attempt_count:
        return run.seconds
    return settings.RERUN_CONFIRMATION_SECONDS / settings.IMPORTED_RUN_COST_DIVISOR  # imported, so not timed
