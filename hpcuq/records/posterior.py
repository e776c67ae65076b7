"""The complete result of a calibration."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from hpcuq.records.provenance import Provenance
from hpcuq.records.summary import CalibrationSummary

type NamedArrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class PosteriorRecord:
    """The contents of `posterior.h5`. Each mapping is one group of the file; a *row* is a row of the data table."""

    posterior: NamedArrays  # (chain, draw) by sampled variable, after burn-in and thinning
    sample_stats: NamedArrays  # (chain, draw): `lp` (log prior plus log likelihood) and `total_log_likelihood`
    experiment_parameters: NamedArrays  # (draw, experiment) by parameter with a spread: each experiment's value
    observed_data: NamedArrays  # (row,) by output; NaN where nothing was measured
    constant_data: NamedArrays  # (row,): the other columns of the data table
    model_predictions: NamedArrays  # (draw, row) by output, at a few hundred posterior draws
    measurement_predictions: NamedArrays  # the same, with discrepancy and measurement errors added
    error_sd: NamedArrays  # (row,) by output, at the posterior median of any inferred noise
    row_experiments: list[str]  # the experiment of each row
    findings: CalibrationSummary
    provenance: Provenance
    condition_errors: NamedArrays = field(default_factory=dict)  # (draw, experiment); NaN where a condition is exact
    units: Mapping[str, str] = field(default_factory=dict)  # by output or other column of the data table
    prior: NamedArrays = field(default_factory=dict)  # (1, draw) by sampled variable
    joint_prior_variables: list[str] = field(default_factory=list)  # those whose marginal `[joint_prior]` changes
    posterior_predictive: NamedArrays = field(default_factory=dict)  # (1, draw, row): thinned replicates
    log_likelihood: NamedArrays = field(default_factory=dict)  # one (1, draw, cell) array, over `fitted_cells`
    fitted_cells: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # numbered by row, then by output

    created_at: str = ""  # ISO 8601, in UTC; empty in format 1
    outlier_cells: list[int] = field(default_factory=list)  # those that the diagnostic `gross_outliers` counts
    # (entry,): at a check's `point` and a `cell`, the outputs of the `model` (NaN if it failed) and the `surrogate`;
    # the point's `log_likelihood_error`, model minus surrogate, and whether it `is_used` in the bound
    surrogate_check: NamedArrays = field(default_factory=dict)
    failed_points: NamedArrays = field(default_factory=dict)  # (entry,) by parameter: points with a failed run
    successful_points: NamedArrays = field(default_factory=dict)  # likewise the other points, if any run failed
    # (entry,), one per interval of time: `end_seconds`, `omitted_seconds` of pauses, `rank_count` and, by
    # `Run.purpose`, the mean number of busy ranks
    rank_usage: NamedArrays = field(default_factory=dict)

    @property
    def title(self) -> str | None:
        return self.provenance["study"].get("title")

    def get_joint_prior_draws(self, name: str) -> np.ndarray | None:
        """Return a variable's `(draws,)` prior draws, or None if its marginal is its own prior."""
        return self.prior[name].ravel() if name in self.joint_prior_variables else None

    def get_parameter_label(self, name: str, key: Literal["description", "unit"]) -> str:
        """Return a parameter's description or unit. It is empty if the study gives none, or for another variable."""
        return self.provenance["study"]["parameters"].get(name, {}).get(key, "")
