"""Run ids. A run is identified by what the model receives, so that any job or variant can reuse it."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hpcuq.models.model import ExperimentInputs
from hpcuq.study.condition_errors import scale_errors
from hpcuq.study.study import Study

# Point i is evaluated for experiment `experiment_indices[i]` only. With None, every point is for all experiments.
# A (points, experiments) boolean mask selects any number of experiments for each point.
type ExperimentIndices = Sequence[int] | np.ndarray | None


class RunKey(NamedTuple):
    """The id of the run for one point and one experiment. Several keys can have the same id."""

    point_index: int
    experiment_index: int
    run_id: str


def compute_run_keys(
    study: Study,
    experiment_inputs: list[ExperimentInputs],
    points: np.ndarray,
    experiment_indices: ExperimentIndices = None,
) -> list[RunKey]:
    """Return the keys of the runs at `points`, sorted by point and then by experiment.

    An id is the 64-bit BLAKE2b digest of the experiment's `digest` and the float64 values of the parameters that the
    model receives, fixed ones included. This is part of the file format: a change would orphan all stored runs.

    Args:
        points: (point_count, parameter_count) values of the inferred parameters. They may be followed by the errors of
            the conditions, in sd. Errors of zero give the id that the run has with exact conditions.
    """
    inferred_count = len(study.priors)
    names = [*study.priors, *study.fixed]
    all_values = np.empty((len(points), len(names)))
    points = np.reshape(points, (len(points), -1 if len(points) else inferred_count))
    all_values[:, :inferred_count] = points[:, :inferred_count]
    all_values[:, inferred_count:] = list(study.fixed.values())
    keys = []
    for experiment_index, inputs in enumerate(experiment_inputs):
        if experiment_indices is None:
            point_indices = np.arange(len(points))
        elif isinstance(experiment_indices, np.ndarray) and experiment_indices.ndim == 2:
            point_indices = np.flatnonzero(experiment_indices[:, experiment_index])
        else:
            point_indices = np.flatnonzero(np.equal(experiment_indices, experiment_index))
        columns = [names.index(name) for name in inputs.parameter_names]
        model_values = all_values[point_indices][:, columns] + 0.0  # the addition converts -0.0 to 0.0
        prefix = inputs.digest.encode()
        has_errors = bool(inputs.condition_errors) and points.shape[1] > inferred_count
        for point_index, values in zip(point_indices.tolist(), model_values):
            content = prefix + values.tobytes()
            if has_errors:
                content += encode_condition_errors(get_condition_errors(inputs, points[point_index, inferred_count:]))
            run_id = hashlib.blake2b(content, digest_size=8).hexdigest()
            keys.append(RunKey(point_index, experiment_index, run_id))
    return sorted(keys)


def get_condition_errors(inputs: ExperimentInputs, standardized_errors: np.ndarray) -> dict[str, float]:
    """Return the errors of a run, by name, from the part of its point that follows the parameters."""
    if not len(standardized_errors):
        return {}
    values = scale_errors(inputs.condition_errors, standardized_errors)
    return {error.name: value for error, value in zip(inputs.condition_errors, values.tolist())}


def encode_condition_errors(errors: Mapping[str, float]) -> bytes:
    """Return what the errors add to the content of a run id. This is part of the file format."""
    return "".join(f"{name}={float(value).hex()};" for name, value in sorted(errors.items()) if value).encode()
