"""A study's conditions, and the observations made under them, if any."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

ERROR_SUFFIX = ":error"
RELATIVE_ERROR_SUFFIX = ":relative_error"


class ConditionError(NamedTuple):
    """The normal error of one condition in one experiment. If `is_relative`, it is a fraction of the condition."""

    condition: str
    sd: float
    is_relative: bool

    @property
    def name(self) -> str:
        """Its key among the parameters of a run. It is hashed into run ids, so it is part of the file format."""
        return self.condition + (RELATIVE_ERROR_SUFFIX if self.is_relative else ERROR_SUFFIX)


def select_condition_errors(parameters: Mapping[str, float]) -> dict[str, float]:
    """Return those of a run's `parameters` that are errors of conditions."""
    return {name: value for name, value in parameters.items() if name.endswith((ERROR_SUFFIX, RELATIVE_ERROR_SUFFIX))}


@dataclass(frozen=True)
class Experiment:
    """The rows of the data table that one model run predicts.

    Attributes:
        name: Its id, as the table spells it.
        rows: Its row indices in `Data.values`.
        cells: Its indices in `Data.values.ravel()`.
        conditions: One array per condition, with an element per row. It is a `Columns`, and a copy must be one too.
        times: The time of each row, if the study has a time column.
        held_out: Whether `validate` names it. It is then run and predicted, but is no part of the likelihood.
        condition_errors: One per uncertain condition; see `hpcuq.study.condition_errors`.
    """

    name: str
    rows: np.ndarray
    cells: np.ndarray
    conditions: dict[str, np.ndarray]
    times: np.ndarray | None
    held_out: bool
    condition_errors: tuple[ConditionError, ...] = ()


@dataclass(frozen=True)
class Data:
    """The data table without its excluded rows. A *cell* is one output in one row; cells are in row-major order.

    Attributes:
        outputs: The names of the model's outputs.
        values: `(rows, outputs)` measurements, with NaN where there is none. A forward study may have none at all.
        required: `(rows, outputs)` mask of the cells that the model must fill. In a calibration it equals `measured`.
        columns: Every column that is not an output, as integers, floats or text.
        conditions: The names of the columns that the model receives.
        time: The name of the time column.
        experiment_column: The name of the column of experiment ids.
        experiments: The experiments, in order of first appearance.
        included_rows: Mask over the rows of the user's table: False where `exclude` removed the row.
        units: The unit of each output or column that has one. They are labels, and are part of no digest.
    """

    outputs: list[str]
    values: np.ndarray
    required: np.ndarray
    columns: dict[str, np.ndarray]
    conditions: list[str]
    time: str | None
    experiment_column: str | None
    experiments: list[Experiment]
    included_rows: np.ndarray
    units: dict[str, str] = field(default_factory=dict)

    @property
    def measured(self) -> np.ndarray:
        """`(rows, outputs)` mask of the cells that have a measurement."""
        return np.isfinite(self.values)

    @property
    def fitted(self) -> np.ndarray:
        """`(cells,)` mask of the measurements that enter the likelihood."""
        is_held_out = np.array([experiment.held_out for experiment in self.experiments])[self.row_experiment_indices]
        return (self.measured & ~is_held_out[:, None]).ravel()

    @property
    def row_experiment_indices(self) -> np.ndarray:
        """`(rows,)` indices into `experiments`."""
        indices = np.empty(len(self.values), int)
        for index, experiment in enumerate(self.experiments):
            indices[experiment.rows] = index
        return indices

    def get_source_row_number(self, row: int) -> int:
        """Convert a row index to the row's number in the user's table, which counts from 1 and has excluded rows."""
        return int(np.flatnonzero(self.included_rows)[row]) + 1
