"""`[data.uncertainty]`: the errors of the recorded conditions, each normal, with one value per experiment.

Each error is an input of the model, like a parameter. In a point it follows the parameters, and is in units of its own
sd, so that all experiments share one prior. In a stored run it has the units of its condition, or is a fraction of it.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hpcuq.errors import InputError, suggest_name
from hpcuq.io.tables.column_names import find_matching_names
from hpcuq.study import settings
from hpcuq.study.data import ConditionError, Data, Experiment
from hpcuq.study.priors import NORMAL, Prior
from hpcuq.study.schema import DataSpec, UncertaintySpec

STANDARD_NORMAL = Prior(NORMAL)


class _Columns(NamedTuple):
    """The `(rows,)` values of one uncertain condition, and its sds; zero if the study gives none."""

    values: np.ndarray
    sds: np.ndarray
    relative_sds: np.ndarray


def get_uncertainty_columns(spec: DataSpec) -> set[str]:
    """Return the data columns that hold the sd of a condition, and so are not conditions themselves."""
    sds = [sd for own in (spec.uncertainty or {}).values() for sd in (own.sd, own.relative_sd)]
    return {sd for sd in sds if isinstance(sd, str)}


def add_condition_errors(data: Data, spec: DataSpec) -> Data:
    """Return `data` with the `condition_errors` of each experiment."""
    errors_by_condition: dict[str, list[ConditionError]] = {}
    for name, uncertainty in (spec.uncertainty or {}).items():
        try:
            condition = _find_condition(data, name)
            if condition in errors_by_condition:
                raise InputError(f"the column {condition!r} is named twice. Delete one.")
            errors_by_condition[condition] = _list_errors(data, condition, uncertainty)
        except InputError as error:
            raise InputError(f"data.uncertainty.{name}: {error}") from None
    if not errors_by_condition:
        return data
    experiment_errors = zip(*(errors_by_condition[condition] for condition in sorted(errors_by_condition)))
    experiments = [replace(own, condition_errors=errors) for own, errors in zip(data.experiments, experiment_errors)]
    return replace(data, experiments=experiments)


def build_error_priors(data: Data) -> dict[str, Prior]:
    """Return the priors of the errors in a point. Datasets share a column of the point, whatever their conditions."""
    names: list[dict[str, None]] = [{} for _ in range(max(len(own.condition_errors) for own in data.experiments))]
    for experiment in data.experiments:
        for own_names, error in zip(names, experiment.condition_errors):
            own_names[error.condition] = None
    return {f"{' or '.join(own)}:error {number}": STANDARD_NORMAL for number, own in enumerate(names, start=1)}


def scale_errors(errors: tuple[ConditionError, ...], standardized: np.ndarray) -> np.ndarray:
    """Convert `(..., columns)` errors in sd to `(..., len(errors))` errors in their own units.

    They are rounded, so that a division by the sd, or a spreadsheet's 15 digits, leads back to the same run id.
    """
    mantissas, exponents = np.frexp(standardized[..., : len(errors)] * [error.sd for error in errors])
    scale = 2.0**settings.CONDITION_ERROR_BITS
    return np.ldexp(np.round(mantissas * scale) / scale, exponents) + 0.0


def standardize_errors(
    errors: tuple[ConditionError, ...], values: Mapping[str, float], column_count: int
) -> list[float]:
    """Invert `scale_errors` for the values of one run, in which an absent error is zero."""
    standardized = [values.get(error.name, 0.0) / error.sd if error.sd else 0.0 for error in errors]
    return standardized + [0.0] * (column_count - len(errors))


def _find_condition(data: Data, name: str) -> str:
    matching_names = find_matching_names(name, data.conditions)
    if len(matching_names) != 1:
        raise InputError(f"there is no condition {name!r}. {suggest_name(name, data.conditions)}")
    (condition,) = matching_names
    if condition in (data.time, data.experiment_column):
        raise InputError("`time` and `experiment` identify the measurements, so they cannot have an error. Delete it.")
    return condition


def _list_errors(data: Data, condition: str, spec: UncertaintySpec) -> list[ConditionError]:
    columns = _Columns(_read_numbers(data, condition), _read_sds(data, spec.sd), _read_sds(data, spec.relative_sd))
    if columns.relative_sds.max() > settings.MAX_CONDITION_RELATIVE_SD:
        raise InputError(
            f"`relative_sd` is {columns.relative_sds.max():g}, at which the condition could change its sign; the limit "
            f"is {settings.MAX_CONDITION_RELATIVE_SD:g}. It is a fraction: write 1.5 % as 0.015."
        )
    return [_build_error(experiment, condition, columns, spec) for experiment in data.experiments]


def _build_error(experiment: Experiment, condition: str, columns: _Columns, spec: UncertaintySpec) -> ConditionError:
    values, sds, relative_sds = (column[experiment.rows] for column in columns)
    is_relative = spec.sd is None
    sds = relative_sds if is_relative else np.hypot(sds, relative_sds * values)
    if np.ptp(sds) > 0:
        raise InputError(
            f"the sd varies within experiment {experiment.name!r}, which has one value of the error. Give a constant "
            "`sd` or `relative_sd`, or make each row an experiment with `experiment` under [data]."
        )
    return ConditionError(condition, float(sds[0]), is_relative)


def _read_sds(data: Data, setting: float | str | None) -> np.ndarray:
    if not isinstance(setting, str):
        return np.full(len(data.values), setting or 0.0)
    sds = _read_numbers(data, setting)
    invalid_rows = np.flatnonzero(~(np.isfinite(sds) & (sds >= 0)))
    if len(invalid_rows):
        row_number = data.get_source_row_number(invalid_rows[0])
        raise InputError(f"{setting!r} is empty or negative in data row {row_number}. Give the sd, or 0 for none.")
    return sds


def _read_numbers(data: Data, name: str) -> np.ndarray:
    if name not in data.columns:
        raise InputError(f"the data have no column {name!r}. {suggest_name(name, data.columns)}")
    if data.columns[name].dtype.kind == "U":
        raise InputError(f"the column {name!r} holds text. Give a numeric column.")
    return data.columns[name].astype(float)
