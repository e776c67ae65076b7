"""Calling the user's function. This code runs in the worker process."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from hpcuq.errors import HpcuqError, InputError, JobStoppedError, suggest_name
from hpcuq.io.tables.column_names import Columns
from hpcuq.models import settings
from hpcuq.models.model import ExperimentInputs, format_point, format_user_traceback
from hpcuq.models.python.jax_support import register_columns_with_jax
from hpcuq.models.python.outputs import ReturnedOutputs, convert_output, convert_vectorized_output
from hpcuq.models.python.source import FunctionSource, load_function
from hpcuq.runtime.outcomes import capture_outcome

SKIP_HINT = 'set [model] on_error = "skip" to count such runs as failed'
FLOAT64 = np.dtype(float)


class ModelError(HpcuqError):
    """The user's function raised an exception. `reason` is the short form, for a failed run."""

    reason = ""


class ModelFunction:
    """The user's function, with what is needed to call it on each experiment.

    Attributes:
        key: Identifies this object and its copies on other ranks, and so their worker processes.
        skips_errors: Whether an exception, a crash or a timeout only fails the run.
        timeout: The limit on one call in seconds, or None.
        is_vectorized: Whether each parameter is passed as a (point_count, 1) array.
        selects_parameters: Whether the function receives only some of a run's parameters: those in
            `[model] parameters`, and not the errors of conditions.
    """

    def __init__(
        self,
        *,
        source: FunctionSource | Callable[..., Any],
        output_names: list[str],
        experiment_inputs: list[ExperimentInputs],
        skips_errors: bool,
        timeout: float | None,
        is_vectorized: bool,
        selects_parameters: bool = False,
    ) -> None:
        self.key = os.urandom(8).hex()
        self.source = source
        self.output_names = output_names
        self.experiment_inputs = experiment_inputs
        self.skips_errors = skips_errors
        self.timeout = timeout
        self.is_vectorized = is_vectorized
        self.selects_parameters = selects_parameters
        self._checked_experiments: set[str] = set()
        self._changes_directory = False

    def load(self) -> None:
        load_function(self.source)
        register_columns_with_jax()

    def compute_run_outputs(self, experiment_index: int, parameters: dict[str, float]) -> dict[str, np.ndarray]:
        """Return the outputs of one run. Further ones are included, so that measuring them later needs no new run."""
        inputs = self.experiment_inputs[experiment_index]
        arguments: dict[str, Any] = parameters.copy()
        if self.is_vectorized:
            arguments = {name: np.full((1, 1), value, float) for name, value in parameters.items()}
        try:
            returned_outputs = self._call_function(load_function(self.source), arguments, inputs, os.getcwd())
        except _UserCodeError as error:
            raise _create_model_error(error, inputs, parameters) from error.__cause__
        outputs = {name: self._convert_run_output(returned_outputs, name, inputs) for name in self.output_names}
        for name in returned_outputs.keys():  # noqa: SIM118 (a pandas Series iterates over its values)
            if isinstance(name, str) and name not in outputs:
                try:
                    outputs[name] = self._convert_run_output(returned_outputs, name, inputs)
                except InputError:
                    continue
        return outputs

    def evaluate_points(self, experiment_index: int, parameter_names: list[str], points: np.ndarray) -> np.ndarray:
        """Map (point_count, parameters) to (point_count, rows, outputs), which is NaN where an error was skipped."""
        inputs = self.experiment_inputs[experiment_index]
        if not self.is_vectorized:
            return self._evaluate_each_point(inputs, parameter_names, points)
        if inputs.condition_errors:  # one call has one set of conditions
            return np.concatenate([self._evaluate_all_points(inputs, parameter_names, point[None]) for point in points])
        values = self._evaluate_all_points(inputs, parameter_names, points)
        if len(points) > 1 and inputs.experiment not in self._checked_experiments:
            self._check_points_are_independent(inputs, parameter_names, points, values)
            self._checked_experiments.add(inputs.experiment)
        return values

    def _convert_run_output(self, returned_outputs: ReturnedOutputs, name: str, inputs: ExperimentInputs) -> np.ndarray:
        if self.is_vectorized:
            return convert_vectorized_output(returned_outputs, name, inputs, point_count=1).ravel()
        return convert_output(returned_outputs, name, inputs)

    def _evaluate_each_point(self, inputs: ExperimentInputs, names: list[str], points: np.ndarray) -> np.ndarray:
        """A system call after each point would be half of the overhead, so it is made only if a model needs it."""
        working_directory = os.getcwd()
        if not self._changes_directory:
            outcome = capture_outcome(self._loop_over_points, inputs, names, points, None)
            if os.getcwd() == working_directory:
                values: np.ndarray = outcome.get_value()
                return values
            os.chdir(working_directory)
            self._changes_directory = True
        return self._loop_over_points(inputs, names, points, working_directory)

    def _loop_over_points(
        self, inputs: ExperimentInputs, names: list[str], points: np.ndarray, working_directory: str | None
    ) -> np.ndarray:
        """The inner loop of `kind = "none"`, in which a microsecond matters."""
        function = load_function(self.source)
        row_shape = (inputs.row_count,)
        values = np.empty((len(self.output_names), len(points), inputs.row_count))
        values_by_name = list(zip(self.output_names, values))
        for index, point in enumerate(points.tolist()):
            try:
                returned_outputs = self._call_function(function, dict(zip(names, point)), inputs, working_directory)
            except _UserCodeError as error:
                if not self.skips_errors:
                    raise _create_model_error(error, inputs, dict(zip(names, point))) from error.__cause__
                values[:, index] = np.nan
                continue
            for name, output_values in values_by_name:
                output = returned_outputs.get(name) if type(returned_outputs) is dict else None
                if type(output) is not np.ndarray or output.dtype is not FLOAT64 or output.shape != row_shape:
                    output = convert_output(returned_outputs, name, inputs)
                output_values[index] = output
        return values.transpose(1, 2, 0)

    def _evaluate_all_points(self, inputs: ExperimentInputs, names: list[str], points: np.ndarray) -> np.ndarray:
        """Call a vectorized function once. After an exception, call it on each point to find those that raise."""
        values = np.full((len(points), inputs.row_count, len(self.output_names)), np.nan)
        arguments = dict(zip(names, points.T[:, :, None].copy()))
        try:
            returned_outputs = self._call_function(load_function(self.source), arguments, inputs, os.getcwd())
        except _UserCodeError as error:
            if len(points) == 1:
                if self.skips_errors:
                    return values
                raise _create_model_error(error, inputs, dict(zip(names, points[0].tolist()))) from error.__cause__
            values = np.concatenate([self._evaluate_all_points(inputs, names, point[None]) for point in points])
            if np.isnan(values).all(axis=(1, 2)).any():
                return values
            raise InputError(
                f"[model] vectorized = true, but the function raised an error for {len(points)} points at once, "
                f"and for none of them alone.\n{format_user_traceback(error.exception)}"
            ) from error.__cause__
        for output_index, name in enumerate(self.output_names):
            values[:, :, output_index] = convert_vectorized_output(returned_outputs, name, inputs, len(points))
        return values

    def _check_points_are_independent(
        self, inputs: ExperimentInputs, names: list[str], points: np.ndarray, values: np.ndarray
    ) -> None:
        """A sum without an axis, or an index of 0, mixes the points of a call without any error."""
        for index in (0, len(points) - 1):
            (expected,) = self._evaluate_all_points(inputs, names, points[index, None])
            scales = np.abs(np.where(np.isfinite(expected), expected, 0)).max(axis=0)
            tolerances = settings.VECTORIZED_RELATIVE_TOLERANCE * scales
            is_equal = np.isclose(values[index], expected, rtol=0, atol=tolerances, equal_nan=True)
            if not is_equal.all():
                row, output_index = np.argwhere(~is_equal)[0]
                raise InputError(
                    f"[model] vectorized = true, but output {self.output_names[output_index]!r} of experiment "
                    f"{inputs.experiment!r} at {format_point(dict(zip(names, points[index].tolist())))} is "
                    f"{expected[row, output_index]:.7g} alone and {values[index, row, output_index]:.7g} among "
                    f"{len(points)} points. Row i of an output may depend only on row i of the parameters."
                )

    def _call_function(
        self,
        function: Callable[..., Any],
        arguments: dict[str, Any],
        inputs: ExperimentInputs,
        working_directory: str | None,
    ) -> ReturnedOutputs:
        """Call the function on copies of the conditions and restore `working_directory`, to isolate the runs."""
        conditions = Columns()
        for name, column in inputs.conditions.items():
            conditions[name] = column.copy()
        parameters = arguments
        if self.selects_parameters:
            parameters = inputs.select_parameters(arguments)
            conditions.update(inputs.shift_conditions(arguments))
        try:
            returned_outputs: ReturnedOutputs = function(parameters, conditions)
        except JobStoppedError:
            raise
        except (Exception, SystemExit) as error:
            if not register_columns_with_jax():
                raise _UserCodeError(error) from error
            returned_outputs = self._call_function(function, arguments, inputs, working_directory)  # it imported JAX
        finally:
            if working_directory:
                os.chdir(working_directory)
        if not hasattr(returned_outputs, "keys"):
            raise InputError(
                f"[model] python: the function returned {type(returned_outputs).__name__}. "
                f"Return a dictionary with the keys {', '.join(self.output_names)}."
            )
        return returned_outputs


class _UserCodeError(Exception):
    """Distinguishes an exception of the user's function from one of the code around it."""

    def __init__(self, exception: BaseException) -> None:
        self.exception = exception


def _create_model_error(error: _UserCodeError, inputs: ExperimentInputs, parameters: dict[str, float]) -> ModelError:
    exception = error.exception
    hint = f"Where the model is undefined, return NaN, or {SKIP_HINT}."
    if isinstance(exception, KeyError) and exception.args and isinstance(key := exception.args[0], str):
        suggestion = suggest_name(key, [*parameters, *inputs.conditions])
        hint = f"If {key!r} is meant to be a parameter or a condition: {suggestion}"
        if key in parameters and key not in inputs.parameter_names:
            hint = f"Add {key!r} to [model] parameters."
    model_error = ModelError(
        f"The model raised an error on experiment {inputs.experiment!r} at {format_point(parameters)}\n"
        f"{format_user_traceback(exception)}\n{hint}"
    )
    model_error.reason = f"raised {repr(exception)[: settings.MAX_EXCEPTION_REASON_LENGTH]}"
    return model_error
