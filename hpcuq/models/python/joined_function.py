"""The Python models of all of a study's datasets as one function of points, for sampling without a surrogate."""

from collections.abc import Callable

import numpy as np

from hpcuq.errors import InputError
from hpcuq.models.composite import CompositeModel
from hpcuq.models.model import Model
from hpcuq.models.python.model import PythonModel
from hpcuq.models.python.point_function import PointFunction
from hpcuq.study.study import Study


class JoinedPointFunction:
    """Evaluates each dataset's `PointFunction`, and places the outputs in the joined table."""

    def __init__(self, study: Study, functions: list[PointFunction]) -> None:
        block_indices = study.experiment_block_indices
        self.functions = functions
        self.is_vectorized = all(function.is_vectorized for function in functions)
        self.cell_count = study.data.values.size
        self.cells = [dataset.cells for dataset in study.datasets]
        self.block_indices = [block_indices[dataset.experiment_indices] for dataset in study.datasets]

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Map (n, parameters) points, or (n, blocks, parameters), to (n, cells) outputs."""
        outputs = np.full((len(points), self.cell_count), np.nan)
        for function, cells, block_indices in zip(self.functions, self.cells, self.block_indices):
            outputs[:, cells] = function(points[:, block_indices] if points.ndim == 3 else points)
        return outputs

    def run_task[Result](self, task: Callable[[], Result]) -> Result:
        """Each function has a worker process of its own, so the task stays in this one."""
        return task()


def build_point_function(study: Study, model: Model) -> PointFunction | JoinedPointFunction:
    """Raises `InputError` unless the model of every dataset is a Python function."""
    if isinstance(model, CompositeModel):
        functions = [_build_single_function(own.study, model.models[own.name]) for own in study.datasets]
        return JoinedPointFunction(study, functions)
    return _build_single_function(study, model)


def _build_single_function(study: Study, model: Model) -> PointFunction:
    if not isinstance(model, PythonModel) or study.spec.model.offline:
        raise InputError('[surrogate] kind = "none" needs a Python model that is not offline. Remove `kind`.')
    experiment_rows = [experiment.rows for experiment in study.data.experiments]
    return PointFunction(model.function, list(study.priors), study.fixed, experiment_rows)
