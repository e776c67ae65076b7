"""The code that runs on every rank: execute runs, and write each to the rank's journal as it ends."""

import os
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from hpcuq.errors import HpcuqError
from hpcuq.execution.activity import RunStart, serialize_run_start
from hpcuq.execution.settings import FSYNC_MIN_RUN_SECONDS, JOURNAL_BYTES_PER_VALUE
from hpcuq.io.journal import Journal, serialize_run
from hpcuq.io.paths import JOURNAL_DIRECTORY
from hpcuq.models.file_guard import verify_file_contents, verify_files_unmodified
from hpcuq.models.model import Model
from hpcuq.records.run import Run, RunStatus
from hpcuq.runtime.cancellation import call_on_cancel
from hpcuq.runtime.channel import get_process_rank
from hpcuq.runtime.signals import raise_if_stopping

HOST_NAME = os.uname().nodename


class RunTask(NamedTuple):
    """A run, and the index of its experiment in the study."""

    experiment_index: int
    run: Run


class ChunkResult(NamedTuple):
    """The runs of a chunk that have ended, and the error that prevented the others."""

    finished_runs: list[Run]
    error: BaseException | None


@dataclass(frozen=True)
class Worker:
    """Sent to each rank once per batch. Without an `output_directory` it writes no journal."""

    model: Model
    output_directory: Path | None
    runs_directory: Path
    journal_prefix: str

    def execute_runs(self, tasks: list[RunTask]) -> ChunkResult:
        """Execute a chunk of runs. One that cannot be journaled is still returned, so that rank 0 can store it."""
        finished_runs: list[Run] = []
        try:
            self._reserve_journal_space(tasks)
            for experiment_index in {task.experiment_index for task in tasks}:
                verify_file_contents(self.model.experiment_inputs[experiment_index].hashed_files)
            with call_on_cancel(self.model.cancel), self.model.expect_runs(tasks):
                for task in tasks:
                    self._execute_and_journal(task, finished_runs, records_start=len(tasks) == 1)
        except HpcuqError as error:
            return ChunkResult(finished_runs, error)
        return ChunkResult(finished_runs, None)

    def reread_outputs(self, tasks: list[RunTask]) -> list[RunTask]:
        """Apply the current readers to existing run directories, and return the runs that could be read."""
        raise_if_stopping()
        reread_tasks = [
            task for task in tasks if self.model.reread_outputs(task.experiment_index, task.run, self.runs_directory)
        ]
        journal = self._get_journal() if reread_tasks else None
        if journal:
            for task in reread_tasks:
                journal.append(serialize_run(task.run))
        return reread_tasks

    def _reserve_journal_space(self, tasks: list[RunTask]) -> None:
        """Before any run starts, because the model may execute a whole chunk in advance."""
        if journal := self._get_journal():
            value_count = max(self.model.experiment_inputs[task.experiment_index].required_mask.size for task in tasks)
            journal.reserve(JOURNAL_BYTES_PER_VALUE * value_count, entry_count=len(tasks) + 1)

    def _execute_and_journal(self, task: RunTask, finished_runs: list[Run], records_start: bool) -> None:
        """`records_start` is false in larger chunks, whose runs end too soon for `hpcuq status` to show them."""
        raise_if_stopping()
        experiment_index, run = task
        journal = self._get_journal()
        if journal and records_start:
            _record_start(journal, run)
        run.start_time = time.time()
        run.rank = get_process_rank()
        self._execute_with_retries(experiment_index, run)
        finished_runs.append(run)
        if journal:
            journal.append(serialize_run(run), durable=run.seconds > FSYNC_MIN_RUN_SECONDS)

    def _execute_with_retries(self, experiment_index: int, run: Run) -> None:
        model, _ = self.model.get_experiment_model(experiment_index)
        for _ in range(1 + model.retries):
            run.seconds += self.model.execute_run(experiment_index, run, self.runs_directory)
            run.attempt_count += 1
            if run.status == RunStatus.OK:
                break
            raise_if_stopping()  # a failure that the signal may have caused must not be stored
        verify_files_unmodified(self.model.experiment_inputs[experiment_index].hashed_files)
        run.finish_time = time.time()
        run.host = HOST_NAME

    def _get_journal(self) -> Journal | None:
        return _open_process_journal(self.output_directory, self.journal_prefix) if self.output_directory else None


def _record_start(journal: Journal, run: Run) -> None:
    start = RunStart(
        id=run.id,
        experiment=run.experiment,
        parameters=run.parameters,
        host=HOST_NAME,
        start_time=time.time(),
    )
    journal.append(serialize_run_start(start))


@lru_cache(maxsize=1)
def _open_process_journal(output_directory: Path, journal_prefix: str) -> Journal:
    """Cached, so that a process uses one journal file for all batches of a job."""
    return Journal(output_directory / JOURNAL_DIRECTORY / f"{journal_prefix}-{os.urandom(6).hex()}.log")
