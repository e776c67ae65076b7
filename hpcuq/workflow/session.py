"""The session, which joins a study to its model, its stored runs and the ranks. All model outputs come through it."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcuq.errors import HpcuqError, InputError
from hpcuq.execution.catalog import RunCatalog
from hpcuq.execution.cost import RunCost, compute_cost
from hpcuq.execution.locking import lock_directory
from hpcuq.execution.model_changes import ModelChangeGuard
from hpcuq.execution.offline.requests import REQUEST_PURPOSE, write_request
from hpcuq.execution.run_keys import ExperimentIndices
from hpcuq.execution.scheduler import RunScheduler
from hpcuq.execution.store import RunStore
from hpcuq.execution.worker import RunTask
from hpcuq.io.paths import JOURNAL_DIRECTORY, RUN_DIRECTORIES, SUPERSEDED_DIRECTORY
from hpcuq.models.build import build_model
from hpcuq.models.external.run_directories import remove_unfinished_directories
from hpcuq.models.model import ExperimentInputs, Model
from hpcuq.models.python.joined_function import JoinedPointFunction, build_point_function
from hpcuq.models.python.point_function import PointFunction
from hpcuq.records.provenance import Provenance
from hpcuq.records.run import RunStatus
from hpcuq.runtime.mpi import Executor
from hpcuq.study.study import ForwardStudy, Study
from hpcuq.workflow.provenance import PYTHON_COMMAND_LINE, ModelIdentity, build_provenance, compute_model_identity
from hpcuq.workflow.verification import ModelVerifier, ReuseOptions

REQUEST_DIRECTORY = "requested"
RESERVED_VARIANT_NAMES = (JOURNAL_DIRECTORY, RUN_DIRECTORIES, REQUEST_DIRECTORY, SUPERSEDED_DIRECTORY)


class Session:
    """One job's access to model runs. Create it with `open_session`.

    In every method, `points` is a (point_count, parameter_count) array of values of the inferred parameters. If
    `experiment_indices` is given, point i is evaluated for experiment `experiment_indices[i]` only.

    The first use of runs or of the model's identity calls `verify_model`, so that input errors cost no run.

    Attributes:
        output_directory: Holds the runs, which all variants share. None if the job writes no files.
        variant_directory: Holds this variant's results. It is `output_directory` for the unnamed variant.
        command_line: The command, as it is stored in the provenance.
    """

    def __init__(
        self,
        study: Study,
        model: Model,
        executor: Executor,
        output_directory: Path | None,
        variant_name: str | None,
        runs_directory: Path,
        options: ReuseOptions,
    ) -> None:
        self.study = study
        self.model = model
        self.executor = executor
        self.output_directory = output_directory
        self.variant_directory = output_directory
        if output_directory and variant_name:
            self.variant_directory = output_directory / variant_name
        self.command_line: Sequence[str] = PYTHON_COMMAND_LINE
        self.options = options
        self.store = RunStore(output_directory)
        self.scheduler = RunScheduler(model, self.store, executor, runs_directory, study.spec.model.max_concurrent)
        self.verifier = ModelVerifier(study, model, self.store, self.scheduler, runs_directory)
        self._unregistered_tasks: list[RunTask] = []  # submitted, and not yet passed to the verifier
        self._state_repeat_ids: set[str] = set()  # the repeats among them
        self._verified: tuple[RunCatalog, ModelChangeGuard] | None = None

    @property
    def catalog(self) -> RunCatalog:
        return self.verify_model()[0]

    @property
    def change_guard(self) -> ModelChangeGuard:
        return self.verify_model()[1]

    @property
    def experiment_inputs(self) -> list[ExperimentInputs]:
        return self.catalog.experiment_inputs

    @property
    def identity(self) -> ModelIdentity:
        return compute_model_identity(self.model, self.experiment_inputs)

    def verify_model(
        self, preferred_point: dict[str, float] | None = None, uses_runs: bool = True
    ) -> tuple[RunCatalog, ModelChangeGuard]:
        """On the first call, find the stored runs that are the model's, and select the failed ones to retry.

        Args:
            preferred_point: The parameters to repeat, if they have a stored run.
            uses_runs: False for a command that only stores runs, and so repeats none.
        """
        if self._verified is None:
            self.verifier.select_version(self.options, preferred_point, uses_runs)
            experiment_inputs = self.verifier.experiment_inputs
            catalog = RunCatalog(self.study, self.model, self.store, experiment_inputs)
            catalog.select_runs_to_retry(self.options.retry_failed)
            # Another table for `propagate` is no edit of the calibration's.
            python_indices = set() if isinstance(self.study, ForwardStudy) else self.verifier.find_python_experiments()
            change_guard = ModelChangeGuard(self.store, experiment_inputs, self.options.rerun, python_indices)
            change_guard.log_changes()
            self._verified = (catalog, change_guard)
        return self._verified

    def close(self, error: BaseException | None) -> None:
        """After an `error` the running runs may end, since a resumed job needs them. Otherwise they are cancelled."""
        self.scheduler.close(cancel_running=not isinstance(error, Exception))
        is_only_user = self.executor.live_rank_count == self.executor.size and not self.store.has_foreign_journals
        if error is None and is_only_user and self.model.has_run_directories:
            ended_ids = self.store.runs.keys() | self.scheduler.cancelled_ids
            remove_unfinished_directories(self.scheduler.runs_directory, ended_ids)
        # If no run succeeds, the cause is probably the environment and not the points.
        if self.scheduler.is_aborted or (self.scheduler.failed_runs and not self._has_successful_run()):
            self.scheduler.mark_failures_retryable()
        self.merge_journals()

    def evaluate_points(
        self, points: np.ndarray, purpose: str, experiment_indices: ExperimentIndices = None
    ) -> np.ndarray:
        """Return the (point_count, cell_count) outputs, first executing the missing runs unless the model is offline.

        The cells of a failed or missing run are NaN. `purpose` is stored with each new run.
        """
        keys = self.catalog.compute_run_keys(points, experiment_indices)
        tasks = self.catalog.create_executable_tasks(points, keys, purpose)
        self.submit_runs(tasks, purpose)
        self.wait_for_all_runs()
        return self.catalog.gather_outputs(len(points), keys)

    def submit_runs(self, tasks: list[RunTask], purpose: str) -> None:
        """Submit `tasks`, with any repeat that the model's state check needs, and return without waiting.

        Raises:
            InputError: The tasks repeat expensive runs without --rerun.
        """
        if not tasks:
            return
        self.change_guard.check_rerun_cost(tasks)
        self.change_guard.register_model()
        self.catalog.retry_ids -= {task.run.id for task in tasks}
        state_tasks = [] if self._state_repeat_ids else self.verifier.create_state_tasks()
        self._state_repeat_ids.update(task.run.id for task in state_tasks)
        self._unregistered_tasks += state_tasks + tasks
        self.scheduler.submit(state_tasks + tasks, purpose)

    def wait_for_any_run(self, timeout: float | None = None) -> None:
        """Store the runs that have ended, waiting up to `timeout` seconds for one if any is outstanding."""
        self.scheduler.wait_for_runs(timeout)
        self._register_ended_runs()

    def wait_for_all_runs(self) -> None:
        for _ in self.scheduler.as_completed():
            pass  # the scheduler adds each run to the store
        self._register_ended_runs()

    def _register_ended_runs(self) -> None:
        """Pass the runs that have ended to the verifier, unless it has yet to receive the repeats that it asked for."""
        unfinished_ids = self.scheduler.unfinished_ids
        ended_tasks = [task for task in self._unregistered_tasks if task.run.id not in unfinished_ids]
        if ended_tasks and not self._state_repeat_ids & unfinished_ids:
            self._unregistered_tasks = [task for task in self._unregistered_tasks if task.run.id in unfinished_ids]
            self._state_repeat_ids = set()
            self.verifier.register_completed(ended_tasks)

    def get_stored_outputs(self, points: np.ndarray, experiment_indices: ExperimentIndices = None) -> np.ndarray:
        """Return the outputs as `evaluate_points` does, but execute nothing."""
        return self.catalog.gather_outputs(len(points), self.catalog.compute_run_keys(points, experiment_indices))

    def find_missing_points(self, points: np.ndarray, experiment_indices: ExperimentIndices = None) -> np.ndarray:
        """Return a (point_count,) mask of the points for which any run remains to be executed."""
        return self.catalog.find_missing_points(len(points), self.catalog.compute_run_keys(points, experiment_indices))

    def get_stored_points(self, excluded_purposes: Collection[str] = ()) -> np.ndarray:
        """Return the sorted points that have a successful run whose purpose is not in `excluded_purposes`."""
        return self.catalog.get_stored_points(excluded_purposes)

    def find_failing_experiments(self) -> dict[str, str]:
        """Return the names of the experiments whose runs have all failed, each with one run's reason."""
        return self.catalog.find_failing_experiments()

    def request_runs(self, points: np.ndarray, experiment_indices: ExperimentIndices = None) -> Path:
        """Write the missing runs as a table for the user to fill in and import, and return its path."""
        if self.variant_directory is None:
            raise InputError("[model] offline = true requires a results directory for its requested runs. Give `out`.")
        keys = self.catalog.compute_run_keys(points, experiment_indices)
        tasks = self.catalog.create_missing_tasks(points, keys, REQUEST_PURPOSE)
        self.change_guard.register_model()
        for _, run in tasks:
            if run.id not in self.store.runs:
                self.store.record(replace(run, status=RunStatus.REQUESTED))
        return write_request(self.variant_directory / REQUEST_DIRECTORY, self.study, self.model, tasks)

    def get_point_function(self) -> PointFunction | JoinedPointFunction:
        """Return the Python model as a function of points, for sampling without a surrogate. It stores no runs."""
        return build_point_function(self.study, self.model)

    def compute_cost(self) -> RunCost:
        return compute_cost(self.catalog)

    def build_provenance(self) -> Provenance:
        return build_provenance(self.study, self.model, self.verifier.experiment_inputs, self.command_line)

    def _has_successful_run(self) -> bool:
        digests = {inputs.digest for inputs in self.verifier.experiment_inputs}
        return any(run.status == RunStatus.OK and run.inputs_digest in digests for run in self.store.runs.values())

    def merge_journals(self) -> None:
        if self.store.has_unmerged_journals:
            self.store.merge_journals(self.build_provenance())


@contextmanager
def open_session(
    study: Study,
    executor: Executor,
    output_directory: Path | None,
    name: str | None = None,
    rerun: bool = False,
    retry_failed: bool = False,
    same_model: bool = False,
) -> Iterator[Session]:
    """Lock `output_directory` and load its runs. On exit, even after an error, merge the new runs into `runs.h5`.

    Args:
        output_directory: The results directory. With None, no file remains after the session.
        name: The variant, whose results go in a subdirectory of that name.
        rerun: Whether expensive runs may be repeated after the model has changed.
        retry_failed: Whether stored failures are executed again.
        same_model: Whether the runs of another fingerprint are used if repeated points agree.
    """
    if name is not None:
        _validate_variant_name(name)
    model = build_model(study)
    with ExitStack() as stack:
        stack.callback(model.close)
        # Chains that call the model directly start it once their kernels are loaded, so that its process has them.
        if not study.spec.model.offline and study.spec.surrogate.kind != "none":
            model.start()
        if output_directory is not None:
            output_directory = Path(output_directory)
            stack.enter_context(lock_directory(output_directory))
            runs_directory = output_directory.resolve() / RUN_DIRECTORIES
        elif model.has_run_directories:
            runs_directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hpcuq-")))
        else:
            runs_directory = Path(RUN_DIRECTORIES)  # never created
        session = Session(
            study=study,
            model=model,
            executor=executor,
            output_directory=output_directory,
            variant_name=name,
            runs_directory=runs_directory,
            options=ReuseOptions(rerun=rerun, retry_failed=retry_failed, same_model=same_model),
        )
        session.merge_journals()  # those of a killed job
        try:
            yield session
            session.verifier.check_state()
        except BaseException as error:
            with suppress(HpcuqError):  # report the original error; the journals remain for the next job
                session.close(error)
            raise
        session.close(None)


def _validate_variant_name(name: str) -> None:
    if not name or name in RESERVED_VARIANT_NAMES or name.startswith(".") or "/" in name:
        raise InputError(
            f"--name {name!r} is not valid for a variant's directory. Choose a simple name, such as `wide-prior`."
        )
