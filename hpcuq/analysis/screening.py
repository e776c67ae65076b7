"""One-at-a-time screening (a centred parameter study): each parameter is varied alone around its nominal value."""

from dataclasses import dataclass

import numpy as np

from hpcuq.analysis.sensitivity import compute_conditional_noise_sds, find_detectable_effects, select_parameter_names
from hpcuq.analysis.settings import MAX_SCREENING_HALVINGS, SCREENING_RANGE_FRACTION
from hpcuq.errors import HpcuqError, InputError
from hpcuq.study.constraints import find_feasible_points, require_feasible_points
from hpcuq.study.study import Study


@dataclass(frozen=True)
class ScreeningEffects:
    steps: np.ndarray  # (parameters, steps): the parameter values, in ascending order
    changes: np.ndarray  # (parameters, steps, measurements): from the nominal outputs, in noise sd
    effects: np.ndarray  # (parameters,): the largest Euclidean norm of `changes` over the steps; NaN if a run failed
    undetectable_parameters: list[str]
    failed_parameters: list[str]  # their effect is unknown
    inactive_parameters: list[str]  # their effect is exactly zero


def build_screening_points(study: Study, step_count: int) -> np.ndarray:
    """Return `(points, parameters)`: the nominal point, then `2 * step_count` points for each parameter in turn.

    Raises:
        InputError: If a parameter has no `nominal` value, or the constraints leave it no step.
    """
    missing_names = [name for name in study.priors if study.spec.parameters[name].nominal is None]
    if missing_names:
        raise InputError(
            f"parameters.{missing_names[0]}: `screen` varies each parameter around its nominal value. "
            f"Add `nominal` to {', '.join(missing_names)}."
        )
    nominal_point = np.array([study.spec.parameters[name].nominal for name in study.priors], float)
    require_feasible_points(
        study.constraints, study.priors, nominal_point[None], "the nominal point", "Change `nominal`."
    )
    points = np.tile(nominal_point, (len(nominal_point), 2 * step_count, 1))
    for axis, (name, prior) in enumerate(study.priors.items()):
        values = np.concatenate([_find_steps(study, nominal_point, axis, end, step_count) for end in prior.grid_bounds])
        if (values == nominal_point[axis]).all():
            raise InputError(f"parameters.{name}: every step from `nominal` violates a constraint. Move `nominal`.")
        points[axis, :, axis] = np.sort(values)
    return np.vstack([nominal_point, *points])


def _find_steps(study: Study, nominal_point: np.ndarray, axis: int, end: float, step_count: int) -> np.ndarray:
    """Return the values of one parameter towards the coordinate `end`. The steps are halved until they are feasible."""
    prior = list(study.priors.values())[axis]
    centre = prior.to_coordinate(nominal_point[axis])
    offsets = (end - centre) * (SCREENING_RANGE_FRACTION * np.arange(1, step_count + 1) / step_count)
    points = np.tile(nominal_point, (step_count, 1))
    for _ in range(MAX_SCREENING_HALVINGS + 1):
        points[:, axis] = np.where(offsets == 0, nominal_point[axis], prior.from_coordinate(centre + offsets))
        if find_feasible_points(study.constraints, points).all():
            return points[:, axis]
        offsets = offsets / 2
    return np.full(step_count, nominal_point[axis])


def compute_screening_effects(study: Study, points: np.ndarray, outputs: np.ndarray) -> ScreeningEffects:
    """Compute each parameter's effect from the `(points, measurements)` outputs at `build_screening_points`.

    Raises:
        HpcuqError: If a run failed at the nominal point.
    """
    if not np.isfinite(outputs[0]).all():
        raise HpcuqError("The model failed at the nominal point. `hpcuq status` shows why; fix the model or `nominal`.")
    parameter_count = len(study.priors)
    stepped_points = points[1:].reshape(parameter_count, -1, parameter_count)
    changes = (outputs[1:] - outputs[0]) / compute_conditional_noise_sds(study)
    changes = changes.reshape(*stepped_points.shape[:2], -1)
    effects = np.linalg.norm(changes, axis=2).max(axis=1)
    # A constraint may shorten the steps, while other values of its parameters would allow longer ones.
    is_constrained = [any(name in constraint.parameters for constraint in study.constraints) for name in study.priors]
    return ScreeningEffects(
        steps=np.einsum("psp->ps", stepped_points).copy(),
        changes=changes,
        effects=effects,
        undetectable_parameters=select_parameter_names(
            study, ~(find_detectable_effects(study, effects) | is_constrained)
        ),
        failed_parameters=select_parameter_names(study, np.isnan(effects)),
        inactive_parameters=select_parameter_names(study, effects == 0),
    )
