"""What screening and Sobol' analysis share. A *measurement* is a cell of the data table that has a value."""

from dataclasses import dataclass

import numpy as np

from hpcuq.analysis.settings import DETECTABLE_EFFECT, MINOR_EFFECT_FRACTION
from hpcuq.records.sensitivity import SensitivityResult, SobolResult
from hpcuq.study.data import Data
from hpcuq.study.study import Study


@dataclass(frozen=True)
class MeasurementIndex:
    """Where each measurement lies in the data table. Every field has one entry per measurement."""

    cells: np.ndarray  # indices into the flattened table
    rows: np.ndarray
    outputs: list[str]
    experiments: list[str]


def index_measurements(data: Data) -> MeasurementIndex:
    cells = np.flatnonzero(data.measured)
    rows, output_indices = np.divmod(cells, len(data.outputs))
    return MeasurementIndex(
        cells=cells,
        rows=rows,
        outputs=[data.outputs[index] for index in output_indices],
        experiments=[data.experiments[index].name for index in data.row_experiment_indices[rows]],
    )


def compute_conditional_noise_sds(study: Study) -> np.ndarray:
    """Return the `(measurements,)` sd of each error given all the others, with inferred noise at its prior median.

    With the conditional sd as the unit, a large offset that the measurements share hides no effect.
    """
    noise = study.noise
    cells = np.flatnonzero(study.data.measured)
    noise_values = noise.get_prior_medians()
    variances = noise.compute_variances(noise_values)
    _, blocks = noise.split_into_blocks(cells)
    for block in blocks:
        variances[block] = 1 / np.diag(np.linalg.inv(noise.compute_covariance(block, noise_values)))
    variances[noise.log_cells] *= study.data.values.ravel()[noise.log_cells] ** 2  # to first order
    return np.sqrt(variances[cells])


def find_detectable_effects(study: Study, effects: np.ndarray) -> np.ndarray:
    """Return a mask of the `(parameters,)` effects, in noise sd, that the data could detect. NaN counts as detectable.

    Inferred noise may be far smaller than its prior median, so then an undetectable effect must also be minor relative
    to the largest.
    """
    threshold = DETECTABLE_EFFECT
    if study.noise.priors:
        threshold = min(threshold, MINOR_EFFECT_FRACTION * np.nan_to_num(effects).max())
    return ~(effects <= threshold)


def select_parameter_names(study: Study, mask: np.ndarray) -> list[str]:
    return [name for name, is_selected in zip(study.priors, mask) if is_selected]


def group_measurements_by_output(result: SensitivityResult) -> dict[str, np.ndarray]:
    """Return the measurement indices of each output."""
    groups: dict[str, list[int]] = {}
    for index, output in enumerate(result.outputs):
        groups.setdefault(output, []).append(index)
    return {output: np.array(indices) for output, indices in groups.items()}


def pool_sobol_indices(result: SobolResult) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Average the indices over each output's measurements, weighted by their variances.

    Returns:
        The output names, and the main and total indices, each `(outputs, parameters)`.
    """
    groups = group_measurements_by_output(result)
    weights = np.nan_to_num(result.variance)

    def average_by_output(indices: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.array(
                [weights[group] @ np.nan_to_num(indices[group]) / weights[group].sum() for group in groups.values()]
            )

    return list(groups), average_by_output(result.main), average_by_output(result.total)
