"""Probe runs, which abort a batch early if the model, or one experiment, fails at every point.

A probe group is a fixed number of runs at points drawn at random from the batch. The groups are selected in advance and
executed first. The first runs to end would be a biased sample, because failed runs tend to end sooner.
"""

import random
import re
from collections.abc import Mapping, Set
from pathlib import Path

from hpcuq.errors import HpcuqError
from hpcuq.execution import settings
from hpcuq.execution.worker import RunTask
from hpcuq.models.external.logs import read_log_tail
from hpcuq.models.model import Model, format_point
from hpcuq.records.run import Run, RunStatus

type ProbeGroup = list[str]  # run ids

NUMBER_PATTERN = re.compile(r"[\d.+-]+")


class RunsAbortedError(HpcuqError):
    """Every run of a probe group failed with the same reason."""


class ProbeMonitor:
    """Selects the probe groups of one job, and follows their outcomes.

    Attributes:
        failed_runs: The runs that have failed in this job, by id.
        is_aborted: Whether a probe group has failed.
    """

    def __init__(self, model: Model, stored_runs: Mapping[str, Run], runs_directory: Path) -> None:
        self.failed_runs: dict[str, Run] = {}
        self.is_aborted = False
        self._stored_runs = stored_runs
        self._runs_directory = runs_directory
        self._group_size = settings.PYTHON_PROBE_POINT_COUNT
        if model.has_run_directories:
            self._group_size = settings.EXTERNAL_PROBE_POINT_COUNT
        self._groups: list[ProbeGroup] = []
        self._successful_experiments: set[str] = set()

    def add_tasks(self, tasks: list[RunTask]) -> list[RunTask]:
        """Select probe groups among `tasks`, and return the tasks in the order in which to execute them."""
        groups = select_probe_groups(tasks, self._stored_runs, self._successful_experiments, self._group_size)
        self._groups += groups
        return sort_probes_first(tasks, groups)

    def record_runs(self, runs: list[Run]) -> RunsAbortedError | None:
        """Take in runs that have ended, and return the error to raise if a group has now failed."""
        for run in runs:
            if run.status == RunStatus.OK:
                self._successful_experiments.add(run.experiment)
            else:
                self.failed_runs[run.id] = run
        if not runs or not self.failed_runs:
            return None
        self._groups = [group for group in self._groups if not any(map(self._has_succeeded, group))]
        for group in self._groups:
            if has_group_failed(group, self.failed_runs, self._successful_experiments):
                self.is_aborted = True
                return create_abort_error(self.failed_runs[group[0]], len(group), self._runs_directory)
        return None

    def _has_succeeded(self, run_id: str) -> bool:
        return run_id in self._stored_runs and self._stored_runs[run_id].status == RunStatus.OK


def select_probe_groups(
    tasks: list[RunTask], stored_runs: Mapping[str, Run], successful_experiments: Set[str], group_size: int
) -> list[ProbeGroup]:
    """Return a group for each experiment without a successful run, and one for the model if no experiment has one.

    Groups with fewer than `group_size` distinct points are omitted.
    """
    unproven_experiments = {task.run.experiment for task in tasks} - successful_experiments
    if not unproven_experiments:
        return []
    # Run ids by point, for each experiment. The key None holds the group of the whole model.
    groups: dict[str | None, dict[tuple[float, ...], str]] = {name: {} for name in unproven_experiments}
    if not successful_experiments:
        groups[None] = {}
    shuffled_tasks = random.Random(0).sample(tasks, len(tasks))
    for _, run in sorted(shuffled_tasks, key=lambda task: task.run.attempt_count > 0):
        stored_run = stored_runs.get(run.id)
        if stored_run and stored_run.attempt_count and stored_run.final:
            continue  # retried on request, so likely to fail again
        for name in (None, run.experiment):
            if name in groups and len(groups[name]) < group_size:
                groups[name].setdefault(tuple(run.parameters.values()), run.id)
    return [list(group.values()) for group in groups.values() if len(group) == group_size]


def sort_probes_first(tasks: list[RunTask], groups: list[ProbeGroup]) -> list[RunTask]:
    """Return `tasks` with the probe runs first, the last group leading. The order is otherwise unchanged."""
    if not groups:
        return tasks
    group_index_by_id = {run_id: index for index, group in enumerate(groups) for run_id in group}
    return sorted(tasks, key=lambda task: -group_index_by_id.get(task.run.id, -1))


def has_group_failed(group: ProbeGroup, failed_runs: Mapping[str, Run], successful_experiments: Set[str]) -> bool:
    """Whether all runs failed with the same reason, numbers aside, in experiments without a successful run."""
    if not all(run_id in failed_runs for run_id in group):
        return False
    runs = [failed_runs[run_id] for run_id in group]
    reasons = {NUMBER_PATTERN.sub("", run.reason) for run in runs}
    return len(reasons) == 1 and not any(run.experiment in successful_experiments for run in runs)


def create_abort_error(example_run: Run, group_size: int, runs_directory: Path) -> RunsAbortedError:
    return RunsAbortedError(
        f"Aborted: {group_size} of {group_size} probe runs failed with the same reason: {example_run.reason}\n"
        f"One of them is experiment {example_run.experiment!r} at {format_point(example_run.parameters)}\n"
        f"{read_log_tail(runs_directory / example_run.id)}Fix the cause, and run the same command."
    )
