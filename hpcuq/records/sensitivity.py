"""The results of `screen` and `sobol`. A *measurement* is a cell of the data table that has a value."""

from dataclasses import dataclass

import numpy as np

from hpcuq.records.diagnostics import Diagnostic


@dataclass(frozen=True, kw_only=True)
class SensitivityResult:
    """The fields that both methods share."""

    parameters: list[str]
    outputs: list[str]  # the output of each measurement, ordered by data row and then by output
    experiments: list[str]  # the experiment of each measurement
    rows: np.ndarray  # (measurements,): the data row of each
    effect: np.ndarray  # (parameters,): the joint change of all measurements that each causes, in noise sd
    suggested: list[str]  # the parameters that can be fixed
    trustworthy: bool
    diagnostics: list[Diagnostic]


@dataclass(frozen=True, kw_only=True)
class ScreeningResult(SensitivityResult):
    """One-at-a-time screening around the nominal point."""

    measured: np.ndarray  # (measurements,)
    nominal_point: np.ndarray  # (parameters,)
    nominal_outputs: np.ndarray  # (measurements,)
    steps: np.ndarray  # (parameters, steps): the parameter values, in ascending order
    changes: np.ndarray  # (parameters, steps, measurements): from `nominal_outputs`, in noise sd; NaN if a run failed


@dataclass(frozen=True, kw_only=True)
class SobolResult(SensitivityResult):
    """Sobol' indices from a polynomial chaos expansion on a sparse grid."""

    main: np.ndarray  # (measurements, parameters): first-order indices; NaN where undefined
    total: np.ndarray  # (measurements, parameters): total-effect indices
    variance: np.ndarray  # (measurements,), over the prior
    error: np.ndarray  # (measurements,): the expansion's RMS error at unseen points, divided by the output's sd
    max_index_change: float  # the largest change of an index from the next lower precision
    rule: str
    precision: int
    point_count: int
