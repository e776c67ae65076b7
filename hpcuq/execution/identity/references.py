"""The choice of the stored runs that are repeated."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from hpcuq.execution.identity import settings
from hpcuq.execution.identity.repeats import Repeater, RepeatPoint
from hpcuq.models.model import ExperimentInputs
from hpcuq.records.run import Run
from hpcuq.study.constraints import find_feasible_points
from hpcuq.study.data import select_condition_errors
from hpcuq.study.study import Study


@dataclass(frozen=True, eq=False)
class Reference:
    """A stored run, as its point and its (required cells,) outputs."""

    run_id: str
    point: RepeatPoint
    values: np.ndarray


def rank_references(
    repeater: Repeater, experiment_inputs: list[ExperimentInputs], preferred_point: dict[str, float] | None
) -> dict[int, list[Reference]]:
    """Return, by experiment index, the successful runs that the study can reuse, the most informative first.

    That is the best fit to the data, because a change matters most in the posterior. Points that share a coordinate
    with another come last: a grid has values such as 0 and 1, at which a changed factor or exponent may have no effect.
    Imported runs are omitted, since a table's digits are not the model's.
    """
    executed_runs: dict[str, list[Run]] = defaultdict(list)
    for run in sorted(repeater.store.runs.values(), key=lambda run: -run.finish_time):
        if run.attempt_count:
            executed_runs[run.inputs_digest].append(run)
    references_by_experiment = {}
    for experiment_index, inputs in zip(repeater.experiment_indices, experiment_inputs):
        references = _collect_references(repeater, experiment_index, inputs, executed_runs[inputs.digest])
        if references and inputs.required_mask.any():
            references_by_experiment[experiment_index] = _sort_references(repeater, references, preferred_point)
    return references_by_experiment


def sort_by_distance(references: list[Reference], origin: Reference) -> list[Reference]:
    """Return `references` by distance from `origin`, in units of each parameter's sd among them."""
    points = np.array([list(reference.point.parameters.values()) for reference in references], float)
    scales = points.std(axis=0)
    offsets = (points - points[references.index(origin)]) / np.where(scales > 0, scales, 1)
    return [references[index] for index in np.argsort(np.linalg.norm(offsets, axis=1), kind="stable")]


def _collect_references(
    repeater: Repeater, experiment_index: int, inputs: ExperimentInputs, runs: list[Run]
) -> list[Reference]:
    references = []
    for run in runs:
        parameters = _get_parameters(repeater.study, inputs, run)
        values = repeater.get_values(experiment_index, run)
        if parameters is not None and values is not None:
            references.append(Reference(run.id, RepeatPoint(experiment_index, parameters), values))
        if len(references) == settings.MAX_CANDIDATE_RUN_COUNT:
            break
    return references


def _get_parameters(study: Study, inputs: ExperimentInputs, run: Run) -> dict[str, float] | None:
    """Return the parameters as the study passes them, or None if the study cannot make this run."""
    if any(run.parameters.get(name) != value for name, value in study.fixed.items() if name in inputs.parameter_names):
        return None
    if any(name not in run.parameters for name in inputs.parameter_names):
        return None
    errors = {error.name: run.parameters.get(error.name, 0.0) for error in inputs.condition_errors}
    if any(value and name not in errors for name, value in select_condition_errors(run.parameters).items()):
        return None
    point = {name: run.parameters.get(name, 0.0) for name in study.priors}
    if study.constraints and not find_feasible_points(study.constraints, np.array([list(point.values())]))[0]:
        return None
    return point | study.fixed | errors


def _sort_references(
    repeater: Repeater, references: list[Reference], preferred_point: dict[str, float] | None
) -> list[Reference]:
    study = repeater.study
    experiment_index = references[0].point.experiment_index
    measured = study.data.values.ravel()[repeater.get_cells(experiment_index)]
    noise_sd = repeater.get_noise_sd(experiment_index)
    counts = Counter(item for reference in references for item in reference.point.parameters.items())

    def compute_sort_key(reference: Reference) -> tuple[bool, bool, float]:
        parameters = reference.point.parameters
        is_on_grid = any(counts[name, parameters[name]] > 1 or parameters[name] in (0, 1) for name in study.priors)
        misfit = float(np.nansum(np.abs(reference.values - measured) / noise_sd))
        is_preferred = preferred_point is not None and parameters == dict.fromkeys(parameters, 0.0) | preferred_point
        return not is_preferred, is_on_grid, misfit

    return sorted(references, key=compute_sort_key)
