"""Pointwise prediction bands over a data table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from hpcuq.analysis.settings import BAND_PROBABILITIES
from hpcuq.records.posterior import NamedArrays, PosteriorRecord
from hpcuq.records.propagation import PropagationResult


def compute_quantile_bands(draws: np.ndarray) -> np.ndarray:
    """Return the `(3, ...)` lower, median and upper quantiles of the finite entries of `(draws, ...)`.

    The k-th of n order statistics is placed at probability k / (n + 1), so bands from few draws keep their coverage.
    """
    is_finite = np.isfinite(draws)
    sorted_draws = np.sort(np.where(is_finite, draws, np.nan), axis=0)
    finite_counts = is_finite.sum(axis=0)
    fractional_indices = np.multiply.outer(BAND_PROBABILITIES, finite_counts + 1) - 1
    fractional_indices = np.clip(fractional_indices, 0, np.maximum(finite_counts - 1, 0))
    below = np.take_along_axis(sorted_draws, np.floor(fractional_indices).astype(int), 0)
    above = np.take_along_axis(sorted_draws, np.ceil(fractional_indices).astype(int), 0)
    return below + (above - below) * (fractional_indices % 1)


def select_row_axis(columns: NamedArrays, row_experiments: list[str], time_name: str | None) -> tuple[str, np.ndarray]:
    """Return the name and the `(rows,)` values of the column to plot the rows against.

    That is the time, or else the only numeric column that varies within experiments. If there is no such column, the
    name is "" and the values are the row numbers.
    """
    _, first_rows, experiment_indices = np.unique(row_experiments, return_index=True, return_inverse=True)
    varying_columns = {
        name: values
        for name, values in columns.items()
        if values.dtype.kind in "iuf"
        and np.isfinite(values).all()
        and (values != values[first_rows][experiment_indices]).any()
    }
    axis_name = ""
    if time_name is not None and time_name in varying_columns:
        axis_name = time_name
    elif len(varying_columns) == 1:
        (axis_name,) = varying_columns
    if not axis_name:
        return "", np.arange(1.0, len(row_experiments) + 1)
    return axis_name, varying_columns[axis_name].astype(float)


@dataclass(frozen=True)
class PredictionBands:
    """The measurements and the predictions of a calibration or a propagation, in one layout."""

    outputs: list[str]
    row_experiments: list[str]
    axis_name: str  # see `select_row_axis`
    positions: np.ndarray  # (rows,)
    measured: np.ndarray  # (rows, outputs); NaN where nothing was measured
    model_bands: np.ndarray  # (3, rows, outputs): lower, median and upper
    measurement_bands: np.ndarray | None  # the same, with measurement errors
    units: Mapping[str, str] = field(default_factory=dict)  # by output or other column
    dataset: str = ""  # the name of the dataset, if this is one of several

    @classmethod
    def from_posterior(cls, posterior: PosteriorRecord, dataset: str = "") -> PredictionBands:
        time_name = posterior.provenance.get("study", {}).get("data", {}).get("time")
        axis_name, positions = select_row_axis(posterior.constant_data, posterior.row_experiments, time_name)
        return cls(
            outputs=list(posterior.observed_data),
            row_experiments=posterior.row_experiments,
            axis_name=axis_name,
            positions=positions,
            measured=np.column_stack(list(posterior.observed_data.values())),
            model_bands=_stack_output_bands(posterior.model_predictions),
            measurement_bands=_stack_output_bands(posterior.measurement_predictions),
            units=posterior.units,
            dataset=dataset,
        )

    @classmethod
    def from_propagation(cls, result: PropagationResult) -> PredictionBands:
        return cls(
            outputs=result.outputs,
            row_experiments=result.row_experiments,
            axis_name=result.axis,
            positions=result.positions,
            measured=result.measured,
            model_bands=result.bands,
            measurement_bands=result.measurement_bands,
        )

    def mask_others(self, outputs: list[str], experiments: list[str]) -> PredictionBands:
        """Return the bands without a prediction or a measurement outside these outputs and experiments."""
        is_kept = np.outer(np.isin(self.row_experiments, experiments), np.isin(self.outputs, outputs))
        return replace(
            self,
            measured=np.where(is_kept, self.measured, np.nan),
            model_bands=np.where(is_kept, self.model_bands, np.nan),
        )


def split_propagation(result: PropagationResult) -> list[PredictionBands]:
    """Return the bands of each dataset, with its own axis and units. The datasets' rows follow each other."""
    parts = []
    for layout in result.datasets:
        rows = slice(*layout["rows"])
        part = PredictionBands(
            outputs=result.outputs,
            row_experiments=[name.removeprefix(f"{layout['name']}/") for name in result.row_experiments[rows]],
            axis_name=layout["axis"],
            positions=result.positions[rows],
            measured=result.measured[rows],
            model_bands=result.bands[:, rows],
            measurement_bands=None if result.measurement_bands is None else result.measurement_bands[:, rows],
            units=layout["units"],
            dataset=layout["name"],
        )
        parts.append(part)
    return parts or [PredictionBands.from_propagation(result)]


def _stack_output_bands(predictions: NamedArrays) -> np.ndarray:
    return np.stack([compute_quantile_bands(draws) for draws in predictions.values()], axis=-1)
