"""Compare the conditions of a forward study with those of the measurements that were fitted."""

from dataclasses import dataclass

import numpy as np

from hpcuq.analysis.settings import EXTRAPOLATION_RELATIVE_TOLERANCE
from hpcuq.io.tables.column_names import find_matching_names
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.study.data import Data


@dataclass(frozen=True)
class Extrapolation:
    """A condition that leaves its calibrated range."""

    condition: str
    calibrated_range: tuple[float, float]
    farthest_value: float
    experiments: list[str]  # those with a value outside the range


def find_extrapolations(data: Data, posterior: PosteriorRecord) -> list[Extrapolation]:
    """Compare each numeric condition of `data` that the calibration's table also has."""
    held_out_names = [score["experiment"] for score in posterior.findings.left_out if score["named"]]
    is_measured = np.isfinite(np.column_stack(list(posterior.observed_data.values()))).any(axis=1)
    is_fitted = is_measured & ~np.isin(posterior.row_experiments, held_out_names)
    extrapolations = []
    for name in dict.fromkeys([*data.conditions, data.time]):
        if name is None or name == data.experiment_column or data.columns[name].dtype.kind == "U":
            continue
        for header in find_matching_names(name, posterior.constant_data)[:1]:
            extrapolation = _compare_with_range(data, name, posterior.constant_data[header][is_fitted])
            if extrapolation:
                extrapolations.append(extrapolation)
    return extrapolations


def _compare_with_range(data: Data, name: str, calibrated_values: np.ndarray) -> Extrapolation | None:
    if calibrated_values.dtype.kind not in "iuf" or not np.isfinite(calibrated_values).any():
        return None
    lower = float(np.nanmin(calibrated_values))
    upper = float(np.nanmax(calibrated_values))
    values = data.columns[name].astype(float)
    distances = np.maximum(lower - values, values - upper)
    is_outside = distances > EXTRAPOLATION_RELATIVE_TOLERANCE * max(abs(lower), abs(upper))
    if not is_outside.any():
        return None
    return Extrapolation(
        condition=name,
        calibrated_range=(lower, upper),
        farthest_value=float(values[np.nanargmax(distances)]),
        experiments=[experiment.name for experiment in data.experiments if is_outside[experiment.rows].any()],
    )
