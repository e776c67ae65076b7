"""A Python model as a plain function of points, for sampling without a surrogate."""

import logging
from collections.abc import Callable

import numpy as np

from hpcuq.models.python.function import ModelFunction
from hpcuq.models.python.model import create_exit_error
from hpcuq.models.python.worker.client import WorkerExitError
from hpcuq.models.python.worker.main import get_hosted_function
from hpcuq.models.python.worker.registry import get_client
from hpcuq.runtime.signals import raise_if_stopping
from hpcuq.study.condition_errors import scale_errors

logger = logging.getLogger(__name__)


class PointFunction:
    """Evaluates the model on every experiment. A sampler calls it at every step, so no run is stored.

    A whole task of the sampler normally runs in the worker process. With a `timeout`, or once the worker has crashed,
    each call of the model is sent separately, so that a failure belongs to one point. The results are the same.

    Args:
        function: The model's function.
        parameter_names: The inferred parameters, in the order of a point's coordinates.
        fixed_parameters: The values of the other parameters.
        experiment_rows: Per experiment, the indices of its rows in the data table.
    """

    def __init__(
        self,
        function: ModelFunction,
        parameter_names: list[str],
        fixed_parameters: dict[str, float],
        experiment_rows: list[np.ndarray],
    ) -> None:
        self.function = function
        self.is_vectorized = function.is_vectorized
        self.inferred_count = len(parameter_names)
        self.parameter_names = [*parameter_names, *fixed_parameters]
        self.fixed_values = np.array(list(fixed_parameters.values()), float)
        self.table_shape = (sum(map(len, experiment_rows)), len(function.output_names))
        self.experiment_rows = [_to_slice_if_contiguous(rows) for rows in experiment_rows]
        self._isolates_calls = function.timeout is not None

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Map (n, parameters) points, or (n, experiments, parameters), to (n, cells) outputs.

        The parameters may be followed by the errors of the conditions, which are otherwise zero.
        """
        if get_hosted_function() is self.function:
            return self._evaluate_experiments(self.function.evaluate_points, points)
        if not self._isolates_calls:
            try:
                outputs: np.ndarray = get_client(self.function).call(_evaluate_points, (self, points), timeout=None)
                return outputs
            except WorkerExitError as error:
                self._start_isolating_calls(error)
        return self._evaluate_experiments(self._evaluate_in_isolation, points)

    def run_task[Result](self, task: Callable[[], Result]) -> Result:
        """Return `task()`, where `task` is picklable and deterministic, and calls this object many times."""
        if not self._isolates_calls:
            try:
                result: Result = get_client(self.function).call(_run_task, (task,), timeout=None)
                return result
            except WorkerExitError as error:
                self._start_isolating_calls(error)
        return task()

    def _start_isolating_calls(self, error: WorkerExitError) -> None:
        raise_if_stopping()
        logger.warning("The model %s. Its calls are repeated one at a time, to identify the point.", error)
        self._isolates_calls = True

    def _evaluate_experiments(
        self, evaluate_points: Callable[[int, list[str], np.ndarray], np.ndarray], points: np.ndarray
    ) -> np.ndarray:
        has_errors = points.shape[-1] > self.inferred_count
        if has_errors:
            points, errors = np.split(points, [self.inferred_count], axis=-1)
        if len(self.fixed_values):
            all_values = np.empty((*points.shape[:-1], len(self.parameter_names)))
            all_values[..., : points.shape[-1]] = points
            all_values[..., points.shape[-1] :] = self.fixed_values
            points = all_values
        values = np.empty((len(points), *self.table_shape))
        for index, rows in enumerate(self.experiment_rows):
            experiment_points = points[:, index] if points.ndim == 3 else points
            names = self.parameter_names
            if has_errors:
                condition_errors = self.function.experiment_inputs[index].condition_errors
                own_errors = scale_errors(condition_errors, errors[:, index] if errors.ndim == 3 else errors)
                experiment_points = np.hstack([experiment_points, own_errors])
                names = [*names, *(error.name for error in condition_errors)]
            values[:, rows] = evaluate_points(index, names, experiment_points)
        return values.reshape(len(points), -1)

    def _evaluate_in_isolation(self, experiment_index: int, names: list[str], points: np.ndarray) -> np.ndarray:
        """Like `ModelFunction.evaluate_points`, with one request to the worker for each call of the model."""
        function = self.function
        inputs = function.experiment_inputs[experiment_index]
        if len(points) == 1 or function.is_vectorized:
            try:
                arguments = (experiment_index, names, points)
                values: np.ndarray = get_client(function).call(
                    ModelFunction.evaluate_points, arguments, function.timeout
                )
                return values
            except WorkerExitError as error:
                raise_if_stopping()
                if len(points) == 1 and function.skips_errors:
                    return np.full((1, inputs.row_count, len(function.output_names)), np.nan)
                if len(points) == 1:
                    raise create_exit_error(error, inputs, dict(zip(names, points[0].tolist()))) from None
        return np.concatenate([self._evaluate_in_isolation(experiment_index, names, point[None]) for point in points])


def _evaluate_points(function: ModelFunction, point_function: PointFunction, points: np.ndarray) -> np.ndarray:
    return point_function._evaluate_experiments(function.evaluate_points, points)


def _run_task[Result](function: ModelFunction, task: Callable[[], Result]) -> Result:
    return task()


def _to_slice_if_contiguous(indices: np.ndarray) -> slice | np.ndarray:
    """Assigning to a slice is faster than assigning to an index array."""
    is_contiguous = (np.diff(indices) == 1).all()
    return slice(indices[0], indices[-1] + 1) if is_contiguous else indices
