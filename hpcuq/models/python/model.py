"""A model that is a Python function of the parameters and one experiment's conditions. It runs in a worker process."""

import weakref
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np

from hpcuq.models.model import ExperimentInputs, Model, format_point
from hpcuq.models.python.function import SKIP_HINT, ModelError, ModelFunction
from hpcuq.models.python.worker.client import WorkerExitError, WorkerTimeoutError
from hpcuq.models.python.worker.registry import cancel_call, close_client, get_client
from hpcuq.records.run import Run, RunStatus
from hpcuq.runtime.signals import raise_if_stopping


class PythonModel(Model):
    """Calls `function` once per run, in a process that lives across runs. Each rank has its own."""

    def __init__(self, function: ModelFunction, retries: int) -> None:
        super().__init__(function.output_names, function.experiment_inputs)
        self.function = function
        self.retries = retries
        weakref.finalize(function, close_client, function.key)  # `Result.predict` can start a worker after `close`

    def start(self) -> None:
        get_client(self.function)

    def cancel(self) -> None:
        cancel_call(self.function.key)

    def close(self) -> None:
        close_client(self.function.key)

    def expect_runs(self, tasks: Sequence[tuple[int, Run]]) -> AbstractContextManager[None]:
        if self.retries:  # a failure would change the sequence of calls
            return nullcontext()
        return get_client(self.function).expect_calls([(index, run.parameters) for index, run in tasks])

    def execute_run(self, experiment_index: int, run: Run, runs_directory: Path) -> float:
        function = self.function
        client = get_client(function)
        try:
            buffers = client.call(_compute_output_buffers, (experiment_index, run.parameters), function.timeout)
        except (ModelError, WorkerExitError) as error:
            raise_if_stopping()  # the signal may have caused the failure
            if not function.skips_errors:
                if isinstance(error, ModelError):
                    raise
                raise create_exit_error(error, self.experiment_inputs[experiment_index], run.parameters) from None
            run.status = RunStatus.TIMEOUT if isinstance(error, WorkerTimeoutError) else RunStatus.FAILED
            run.reason = error.reason if isinstance(error, ModelError) else str(error)
            run.outputs = {}
        else:
            run.outputs = {name: np.frombuffer(buffer) for name, buffer in buffers.items()}
            self.set_run_status(experiment_index, run)
        return client.call_seconds


def create_exit_error(error: WorkerExitError, inputs: ExperimentInputs, parameters: Mapping[str, float]) -> ModelError:
    """Return the error that ends a job whose model crashed or timed out at `parameters`."""
    remedy = "Raise [model] timeout" if isinstance(error, WorkerTimeoutError) else "Fix the cause"
    return ModelError(
        f"The model {error} on experiment {inputs.experiment!r} at {format_point(parameters)}\n"
        f"{remedy}, or {SKIP_HINT}."
    )


def _compute_output_buffers(
    function: ModelFunction, experiment_index: int, parameters: dict[str, float]
) -> dict[str, bytearray]:
    """Runs in the worker. Pickling an array takes longer than a trivial run, and pickling its bytes does not."""
    outputs = function.compute_run_outputs(experiment_index, parameters)
    return {name: bytearray(values.data) for name, values in outputs.items()}
