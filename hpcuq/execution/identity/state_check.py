"""The check that a model's outputs do not depend on the calls that preceded them."""

import numpy as np

from hpcuq.errors import InputError
from hpcuq.execution.identity import settings
from hpcuq.execution.identity.decision_rules import Decision, detect_state
from hpcuq.execution.identity.repeats import Repeater, RepeatPoint
from hpcuq.execution.worker import RunTask
from hpcuq.models.model import format_point


class StatefulModelError(InputError):
    """The same inputs gave outputs that depend on the order of the calls."""


def create_state_tasks(repeater: Repeater) -> list[RunTask]:
    """Return the repeat of the job's first run, if it is yet to be made. In a batch of other runs it costs no wait."""
    if repeater.first_task is None:
        return []
    point = _get_point(repeater.first_task)
    if any(run.id != repeater.first_task.run.id for run in repeater.get_repeats(point)):
        return []
    return [repeater.create_task(point)]


def check_stateless(repeater: Repeater, first_task: RunTask) -> None:
    """Repeat the job's first run, one call at a time, until state is excluded. Else raise `StatefulModelError`."""
    point = _get_point(first_task)
    experiment_index = first_task.experiment_index
    first_values = repeater.get_values(experiment_index, first_task.run)
    assert first_values is not None
    tolerance = repeater.compute_tolerance(experiment_index, first_values)
    while True:
        repeats = repeater.get_repeats(point)
        rows = [repeater.get_values(experiment_index, run) for run in repeats if run.id != first_task.run.id]
        calls = np.array([first_values, *(row for row in rows if row is not None)])
        if len(calls) > 1:
            decision, cell = detect_state(calls, tolerance)
            if decision == Decision.CONSISTENT:
                return
            if decision != Decision.UNDECIDED:
                raise _create_error(repeater.describe_cell(experiment_index, cell), point, calls[:, cell], decision)
        if len(rows) - (len(calls) - 1) >= settings.MAX_FAILED_STATE_REPEATS:
            return  # failures are no wrong outputs, and the verdict reports those of other runs
        repeater.repeat_points([point], len(repeats) + 1)


def _get_point(task: RunTask) -> RepeatPoint:
    return RepeatPoint(task.experiment_index, task.run.parameters)


def _create_error(cell_name: str, point: RepeatPoint, values: np.ndarray, decision: Decision) -> StatefulModelError:
    outcome = "drifted to" if decision == Decision.DRIFTS else "was then always"
    return StatefulModelError(
        f"The model keeps state between runs: a repeated run differs. At {format_point(point.parameters)}, {cell_name} "
        f"was {values[0]:.8g} in the first call, and {outcome} {values[-1]:.8g}. Reset the solver, and any file or "
        "global variable that it writes, at the start of each run."
    )
