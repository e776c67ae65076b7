"""The result of `propagate`: a model's outputs at joint posterior draws."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

import numpy as np

from hpcuq.records.diagnostics import Diagnostic


class ToleranceLimitRow(NamedTuple):
    """Wilks' limits on one scalar. A limit is None if it was not requested, and infinite if too many runs failed."""

    experiment: str
    output: str
    statistic: str  # the scalar that is taken from the experiment's rows, such as their maximum
    median: float
    lower: float | None
    upper: float | None
    failed_run_count: int


class DatasetLayout(TypedDict):
    """The part of a propagation's table that belongs to one dataset. The keys are part of the file format."""

    name: str  # empty if the study has a top-level [data]
    rows: list[int]  # the start and the stop of its rows
    axis: str  # as `PropagationResult.axis`, for this dataset
    units: dict[str, str]  # by output or other column


@dataclass(frozen=True, kw_only=True)
class PropagationResult:
    """The contents of `propagation.h5`. A *row* is a row of the table of conditions."""

    parameters: list[str]
    points: np.ndarray  # (draws, parameters)
    outputs: list[str]
    row_experiments: list[str]  # the experiment of each row
    axis: str  # the column that varies within an experiment, such as time; "" unless there is exactly one
    positions: np.ndarray  # (rows,): the values of that column
    measured: np.ndarray  # (rows, outputs); NaN where nothing was measured
    values: np.ndarray  # (draws, rows, outputs), with any discrepancy and inferred noise; NaN where a run failed
    bands: np.ndarray  # (3, rows, outputs): the 2.5, 50 and 97.5 % quantiles of the successful runs
    measurement_bands: np.ndarray | None  # the same with measurement errors added, if requested
    tolerance: str  # description of the limits, such as "95/95, upper, order 1 of 59 runs"
    limits: list[ToleranceLimitRow]
    posterior_digest: str  # of `CalibrationSummary.summary`; "" if the posterior is in another results directory
    trustworthy: bool
    diagnostics: list[Diagnostic]
    datasets: list[DatasetLayout] = field(default_factory=list)  # empty in format 1
