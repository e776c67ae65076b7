"""A model that is one or more commands, executed in a new directory for each run."""

import os
import shutil
import signal
import time
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from hpcuq.errors import HpcuqError, InputError
from hpcuq.io.journal import make_write_error
from hpcuq.models.external import format_1_outputs
from hpcuq.models.external.condition_errors import add_shifted_conditions
from hpcuq.models.external.environment import build_simulator_environment
from hpcuq.models.external.logs import read_log_tail
from hpcuq.models.external.process import kill_orphan_processes, run_command
from hpcuq.models.external.run_directories import (
    check_free_space,
    commit_run_directory,
    create_attempt_directory,
    create_empty_directory,
)
from hpcuq.models.external.run_specification import RunSpecification
from hpcuq.models.model import ExperimentInputs, Model, group_experiments_by_digest
from hpcuq.models.readers.protocol import ParseCache
from hpcuq.models.settings import SIGNAL_DELIVERY_SECONDS, STOP_POLL_SECONDS
from hpcuq.records.run import Run, RunStatus
from hpcuq.runtime.signals import raise_if_stopping

EXIT_NOT_FOUND = 127  # from a shell, or from the dynamic loader when a library is missing
SHELL_SIGNAL_OFFSET = 128  # a shell reports a child's termination by signal n as the exit status 128 + n
RUN_SCRIPT_NAME = "hpcuq-run.sh"


@dataclass(kw_only=True, eq=False)
class ExternalModel(Model):
    """Renders a run's input files, executes its commands, applies the success rule and reads its outputs."""

    output_names: list[str]
    experiment_inputs: list[ExperimentInputs]
    run_specifications: list[RunSpecification]  # one per experiment
    retries: int = field()  # required: `field()` overrides the default of `Model`
    timeout: float | None  # in seconds, for all commands of an attempt together
    study_directory: Path
    scratch: str | None  # where runs execute, if not in the results directory; may contain environment variables
    keeps_successful_runs: bool  # the directories of failed runs are always kept
    busy_pattern: str | None  # in a log, it means that a licence or other resource is temporarily unavailable
    busy_wait_seconds: float
    experiment_specific_components: set[str] = field(default_factory=set)
    has_run_directories = True

    def execute_run(self, experiment_index: int, run: Run, runs_directory: Path) -> float:
        """Execute under a temporary name, so that a directory named by a run id always holds a complete attempt."""
        base_directory = runs_directory / run.id
        if self.scratch:
            base_directory = self._scratch_root / f"hpcuq-{zlib.crc32(bytes(runs_directory)):08x}-{run.id}"
        try:
            working_directory = create_attempt_directory(base_directory)
        except OSError as error:
            raise make_write_error(error.filename or base_directory, error) from None
        try:
            while True:
                start_time = time.perf_counter()
                self._execute_attempt(experiment_index, run, working_directory)
                if run.status == RunStatus.OK or not self._was_resource_busy(experiment_index, working_directory):
                    break
                _sleep_interruptibly(self.busy_wait_seconds)
                create_empty_directory(working_directory)
            if run.status == RunStatus.OK and not self.keeps_successful_runs:
                shutil.rmtree(working_directory, ignore_errors=True)
                return time.perf_counter() - start_time
            staging_directory = working_directory
            if self.scratch:
                staging_directory = create_attempt_directory(runs_directory / run.id)
                shutil.copytree(working_directory, staging_directory, symlinks=True, dirs_exist_ok=True)
            commit_run_directory(staging_directory, runs_directory / run.id)
        except OSError as error:
            raise make_write_error(error.filename or working_directory, error) from None
        finally:
            if self.scratch:
                shutil.rmtree(working_directory, ignore_errors=True)
        return time.perf_counter() - start_time

    def reread_outputs(self, experiment_index: int, run: Run, runs_directory: Path) -> bool:
        experiments = self._list_sharing_experiments(experiment_index)
        if run.has_format_1_outputs and all(inputs.has_outcome(run) for inputs, _ in experiments):
            return format_1_outputs.recheck_outputs(experiments, run, runs_directory / run.id)
        specification = self.run_specifications[experiment_index]
        exit_statuses = [int(status) for status in run.exit_statuses.split()]
        previous_outcome = (run.status, run.reason, set(run.outputs), run.final)
        has_skipped_commands = len(exit_statuses) < len(specification.commands)
        if has_skipped_commands and all(map(specification.success_rule.accepts_status, exit_statuses)):
            run.final = False  # the exit status that stopped it is now accepted, so it must be executed again
        elif (runs_directory / run.id).is_dir():
            run.outputs = dict(run.outputs)
            self._record_outcome(experiment_index, run, runs_directory / run.id, exit_statuses)
        return previous_outcome != (run.status, run.reason, set(run.outputs), run.final)

    def find_unchecked_labels(self, experiment_index: int, run: Run, runs_directory: Path) -> list[str]:
        experiments = self._list_sharing_experiments(experiment_index)
        return format_1_outputs.find_unchecked_labels(experiments, run, runs_directory / run.id)

    def write_inputs(self, experiment_index: int, parameters: dict[str, float], run_directory: Path) -> None:
        specification = self.run_specifications[experiment_index]
        parameters = add_shifted_conditions(specification, self.experiment_inputs[experiment_index], parameters)
        staging_directory = run_directory.with_suffix(".new")
        create_empty_directory(staging_directory)
        specification.write_input_files(staging_directory, parameters, copy_links=True)
        if specification.commands:
            (staging_directory / RUN_SCRIPT_NAME).write_text(specification.render_shell_script(parameters))
        staging_directory.rename(run_directory)

    def get_templates(self) -> dict[str, str]:
        templates: dict[str, str] = {}
        for specification in self.run_specifications:
            templates |= specification.deck_templates
        return templates

    def _list_sharing_experiments(self, experiment_index: int) -> list[format_1_outputs.ExperimentReaders]:
        indices = self._experiments_by_digest[self.experiment_inputs[experiment_index].digest]
        return [(self.experiment_inputs[index], self.run_specifications[index].extractors) for index in indices]

    def _was_resource_busy(self, experiment_index: int, run_directory: Path) -> bool:
        success_rule = self.run_specifications[experiment_index].success_rule
        return bool(self.busy_pattern and success_rule.search_logs(run_directory, self.busy_pattern))

    def _execute_attempt(self, experiment_index: int, run: Run, run_directory: Path) -> None:
        specification = self.run_specifications[experiment_index]
        run.outputs = {}
        run.exit_statuses = ""
        parameters = add_shifted_conditions(specification, self.experiment_inputs[experiment_index], run.parameters)
        try:
            specification.write_input_files(run_directory, parameters)
            commands = specification.render_commands(parameters)
            environment = self._base_environment | specification.render_environment(parameters)
        except ArithmeticError as error:
            run.status = RunStatus.FAILED
            run.reason = str(error)
            return

        deadline = time.monotonic() + self.timeout if self.timeout else None
        exit_statuses = []
        for argv in commands:
            exit_status = _execute_command(specification, argv, run_directory, environment, deadline)
            if exit_status is None:
                run.status = RunStatus.TIMEOUT
                run.reason = f"timeout: {Path(argv[0]).name} was terminated after {self.timeout:g} s"
                return
            exit_statuses.append(exit_status)
            if not specification.success_rule.accepts_status(exit_status):
                break
        run.exit_statuses = " ".join(map(str, exit_statuses))
        self._record_outcome(experiment_index, run, run_directory, exit_statuses)

        if run.status != RunStatus.OK:
            kill_orphan_processes()
            if abs(exit_statuses[-1]) % SHELL_SIGNAL_OFFSET in (signal.SIGTERM, signal.SIGINT):
                _sleep_interruptibly(SIGNAL_DELIVERY_SECONDS)  # if the job is being stopped, this is not a failure
        check_free_space(run_directory, force_test_write=run.status != RunStatus.OK)

    def _record_outcome(self, experiment_index: int, run: Run, run_directory: Path, exit_statuses: list[int]) -> None:
        """Apply the success rule, then read the outputs of every experiment that shares this run."""
        specification = self.run_specifications[experiment_index]
        violation = _find_rejected_exit(specification, exit_statuses)
        if violation is None:
            violation = specification.success_rule.find_violation(run_directory)
        if violation:
            run.status = RunStatus.FAILED
            run.reason = violation
            run.outputs = {}
            return
        failure_reasons = []
        cache: ParseCache = {}
        for model in (self, *(peer for peer in self.peers if isinstance(peer, ExternalModel))):
            for index in model._experiments_by_digest.get(self.experiment_inputs[experiment_index].digest, ()):
                failure_reasons += model._read_outputs(index, run, run_directory, cache)
        run.status = RunStatus.FAILED if failure_reasons else RunStatus.OK
        run.reason = failure_reasons[0] if failure_reasons else ""

    def _read_outputs(self, experiment_index: int, run: Run, run_directory: Path, cache: ParseCache) -> list[str]:
        """Add one experiment's outputs to `run.outputs`, and return a reason for each required one that is missing."""
        inputs = self.experiment_inputs[experiment_index]
        extractors = self.run_specifications[experiment_index].extractors
        failure_reasons = []
        for extractor in extractors:
            run.outputs[extractor.label], reason = extractor.try_extract_values(run_directory, inputs, cache)
            if reason:
                failure_reasons.append(reason)
        is_excused = inputs.excusable_mask.any() and inputs.get_values(run) is not None
        return [] if is_excused else failure_reasons

    @cached_property
    def _experiments_by_digest(self) -> dict[str, list[int]]:
        return group_experiments_by_digest(self.experiment_inputs)

    @cached_property
    def _base_environment(self) -> dict[str, str]:
        return build_simulator_environment()

    @cached_property
    def _scratch_root(self) -> Path:
        """Environment variables are expanded on the worker rank, since they can differ between nodes."""
        expanded_path = os.path.expandvars(self.scratch or "")
        if "$" in expanded_path:
            raise InputError(
                f"[model] scratch: a variable in {self.scratch!r} is not set. Set it, or name a directory."
            )
        return self.study_directory / Path(expanded_path).expanduser()


def _execute_command(
    specification: RunSpecification,
    argv: list[str],
    run_directory: Path,
    environment: dict[str, str],
    deadline: float | None,
) -> int | None:
    """Return the exit status, or None at the `time.monotonic` deadline. Raise if the program cannot run at all."""
    argv = [_resolve_program(specification, argument, run_directory) for argument in argv]
    timeout = None if deadline is None else deadline - time.monotonic()
    try:
        exit_status = run_command(argv, run_directory, environment, specification.stdin_name, timeout)
    except OSError as error:
        if error.filename != argv[0]:
            raise
        hint = "Make it executable (chmod +x), and begin a script with a #! line that names its interpreter."
        raise InputError(f"[model] command: {argv[0]} cannot be started: {error.strerror}. {hint}") from None
    if exit_status == EXIT_NOT_FOUND and not specification.success_rule.accepts_status(exit_status):
        raise HpcuqError(
            f"{Path(argv[0]).name} exited with status {EXIT_NOT_FOUND}: a program or library was not found.\n"
            f"{read_log_tail(run_directory)}Load its modules or correct the path, and run the same command."
        )
    return exit_status


def _resolve_program(specification: RunSpecification, argument: str, run_directory: Path) -> str:
    """Replace a program's name by its path, unless an earlier command has built it in the run directory."""
    if argument not in specification.program_paths or ("/" in argument and (run_directory / argument).exists()):
        return argument
    return specification.program_paths[argument]


def _find_rejected_exit(specification: RunSpecification, exit_statuses: list[int]) -> str | None:
    """Return the failure reason for the first command whose exit status is not accepted."""
    for argv, exit_status in zip(specification.commands, exit_statuses):
        if not specification.success_rule.accepts_status(exit_status):
            program = Path(argv[0]).name
            if exit_status < 0:
                return f"{program} was killed: {signal.strsignal(-exit_status)}"
            return f"{program} exited with status {exit_status}"
    return None


def _sleep_interruptibly(seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (remaining_seconds := deadline - time.monotonic()) > 0:
        time.sleep(min(remaining_seconds, STOP_POLL_SECONDS))
        raise_if_stopping()
