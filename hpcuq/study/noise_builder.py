"""Construction and validation of the noise model from a study's `[noise]` section."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hpcuq.errors import InputError, suggest_name
from hpcuq.study import limits, settings
from hpcuq.study.covariance_matrix import build_matrix_terms
from hpcuq.study.covariance_term import CovarianceTerm, Hyperparameter
from hpcuq.study.data import Data
from hpcuq.study.error_distributions import check_distributions, find_log_cells, get_output_setting
from hpcuq.study.noise import Noise, StudentGroup
from hpcuq.study.priors import NORMAL, Prior
from hpcuq.study.schema import DiscrepancySpec, NoiseSpec, PriorSpec

NUMERIC_DTYPE_KINDS = "iuf"


def build_noise(spec: NoiseSpec, data: Data, directory: Path) -> Noise:
    """Build the noise model of the measured cells of `data`. A covariance file is relative to `directory`."""
    for output in spec.outputs:
        if output not in data.outputs:
            raise InputError(f"noise.outputs.{output}: there is no such output. {suggest_name(output, data.outputs)}")
    check_distributions(spec, data)
    noise = assemble_noise(spec, data, directory)
    _check_variances(noise, data)
    _, blocks = noise.split_into_blocks(np.flatnonzero(data.measured))
    for block in blocks:
        _check_block(noise, block)
    cell_experiment_indices = np.repeat(data.row_experiment_indices, len(data.outputs))
    return replace(noise, joins_experiments=any(np.ptp(cell_experiment_indices[block]) > 0 for block in blocks))


def assemble_noise(spec: NoiseSpec, data: Data, directory: Path) -> Noise:
    """Like `build_noise`, for errors that are only drawn: their covariance may be singular, and of any size."""
    # The order of the terms and of the priors enters the digests, and is the order of the sampled variables.
    builder = _TermBuilder(spec, data)
    if spec.covariance is not None:
        builder.terms += build_matrix_terms(spec.covariance, data, directory)
    for output in data.outputs:
        builder.add_random_errors(output)
        builder.add_discrepancy(output)
    for output in data.outputs:
        builder.add_systematic_errors(output)
    for output in data.outputs:
        builder.add_distribution(output)
    return Noise(
        cell_count=data.values.size,
        terms=builder.terms,
        priors=builder.priors,
        log_cells=builder.log_cells,
        student_groups=builder.student_groups,
    )


def get_noise_columns(spec: NoiseSpec) -> set[str]:
    """Return the data columns that hold standard deviations, and so are not conditions."""
    return {section.sd for section in (spec, *spec.outputs.values()) if isinstance(section.sd, str)}


class _TermBuilder:
    """Accumulates covariance terms, and the priors of their inferred hyperparameters."""

    def __init__(self, spec: NoiseSpec, data: Data) -> None:
        self.terms: list[CovarianceTerm] = []
        self.priors: dict[str, Prior] = {}
        self.student_groups: list[StudentGroup] = []
        self.log_cells = find_log_cells(spec, data)
        self._spec = spec
        self._data = data
        self._measured = data.measured

    def add_random_errors(self, output: str) -> None:
        """Add each measurement's own error: absolute, relative to the prediction, or both."""
        rows, cells = self._find_measurements(output)
        for key in ("sd", "relative_sd"):
            setting, suffix = self._get_setting(key, output)
            if setting is None:
                continue
            # To first order, a relative error is an absolute error of the logarithm.
            is_relative = key == "relative_sd" and not self._is_logarithmic(output)
            if isinstance(setting, str):
                scale = self._read_sd_column(setting, rows)
                amplitude: Hyperparameter = 1.0
            else:
                scale = np.abs(self._data.values.ravel()[cells]) if is_relative else np.ones(len(rows))
                amplitude = self._register_hyperparameter(setting, f"noise_{key}{suffix}")
            term = CovarianceTerm(cells, scale, amplitude, is_relative=is_relative)
            self.terms += self._correlate_in_time(term, rows, output)

    def add_systematic_errors(self, output: str) -> None:
        """Add one random offset per instrument: the whole output, or each value of the `instrument` column."""
        columns = self._data.columns
        setting, suffix = self._get_setting("systematic_sd", output)
        instrument_column, _ = self._get_setting("instrument", output)
        if setting is None:
            if instrument_column is not None:
                raise InputError(f"noise.instrument has no effect on {output} without `systematic_sd`. Add that key.")
            return
        if instrument_column is not None and instrument_column not in columns:
            hint = suggest_name(instrument_column, columns)
            raise InputError(f"noise.instrument: no column {instrument_column!r}. {hint}")
        rows, cells = self._find_measurements(output)
        instruments = columns[instrument_column][rows] if instrument_column else np.zeros(len(rows))
        amplitude = self._register_hyperparameter(setting, f"noise_systematic_sd{suffix}")
        for instrument in np.unique(instruments):
            instrument_cells = cells[instruments == instrument]
            cell_count = len(instrument_cells)
            positions = np.zeros((cell_count, 1))  # identical positions give a correlation of 1
            self.terms.append(CovarianceTerm(instrument_cells, np.ones(cell_count), amplitude, positions=positions))

    def add_discrepancy(self, output: str) -> None:
        """Add a Gaussian process over the conditions, each scaled by its range."""
        spec, suffix = self._get_setting("discrepancy", output)
        rows, cells = self._find_measurements(output)
        if spec is None or not len(rows):
            return
        conditions = self._read_discrepancy_conditions(spec, rows)
        axes = tuple(
            (name, settings.MATERN_DISTANCE_FACTOR / float(np.ptp(column)))
            for name, column in conditions.items()
            if np.ptp(column) > 0
        )
        if not axes:
            raise InputError("noise.discrepancy needs a numeric condition that varies. Use `systematic_sd` instead.")
        if spec.sd is None:
            measurements = self._data.values.ravel()[cells]
            if self._is_logarithmic(output):
                measurements = np.log(measurements)
            scale = float(measurements.std() or np.abs(measurements).max() or 1.0)
            half_normal = Prior(NORMAL, scale=scale, lower=0.0)
            amplitude = self._register_hyperparameter(half_normal, f"discrepancy_sd_{output}")
        else:
            amplitude = self._register_hyperparameter(spec.sd, f"discrepancy_sd{suffix}")
        default_length = settings.DEFAULT_DISCREPANCY_LENGTH * len(axes) ** 0.5
        term = CovarianceTerm(
            cells=cells,
            scale=np.ones(len(rows)),
            amplitude=amplitude,
            positions=np.column_stack([conditions[name] * factor for name, factor in axes]),
            length=self._register_hyperparameter(spec.length or default_length, f"discrepancy_length{suffix}"),
            is_discrepancy=True,
            axes=axes,
        )
        self.terms.append(term)

    def add_distribution(self, output: str) -> None:
        """Give the output's errors a Student-t distribution, if it has one."""
        _, cells = self._find_measurements(output)
        if self._get_setting("distribution", output)[0] == "student-t" and len(cells):
            setting, suffix = self._get_setting("degrees_of_freedom", output)
            freedom = setting or settings.DEFAULT_DEGREES_OF_FREEDOM
            name = f"noise_degrees_of_freedom{suffix}"
            self.student_groups.append(StudentGroup(cells, self._register_hyperparameter(freedom, name)))

    def _is_logarithmic(self, output: str) -> bool:
        return bool(self._get_setting("transform", output)[0] == "log")

    def _correlate_in_time(self, term: CovarianceTerm, rows: np.ndarray, output: str) -> list[CovarianceTerm]:
        """With `correlation_time`, replace an independent term by one autocorrelated term per experiment."""
        setting, suffix = self._get_setting("correlation_time", output)
        if setting is None:
            return [term]
        if self._data.time is None:
            raise InputError('noise.correlation_time needs times. Add `time = "COLUMN"` under [data].')
        length = self._register_hyperparameter(setting, f"noise_correlation_time{suffix}")
        times = self._read_numeric_column(self._data.time, "correlation_time")[rows, None]
        experiment_indices = self._data.row_experiment_indices[rows]
        masks = (experiment_indices == index for index in np.unique(experiment_indices))
        return [
            replace(term, cells=term.cells[mask], scale=term.scale[mask], positions=times[mask], length=length)
            for mask in masks
        ]

    def _get_setting(self, key: str, output: str) -> tuple[Any, str]:
        return get_output_setting(self._spec, key, output)

    def _register_hyperparameter(self, setting: float | PriorSpec | Prior, name: str) -> Hyperparameter:
        """Return a number as a constant. Record a prior as that of the variable `name`, and return the name."""
        if isinstance(setting, int | float):
            return float(setting)
        prior = setting.build_prior() if isinstance(setting, PriorSpec) else setting
        if prior.bounds[0] < 0:
            raise InputError(f"noise: the prior of {name} allows negative values. Add `lower = 0`.")
        self.priors[name] = prior
        return name

    def _find_measurements(self, output: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows in which `output` was measured, and the corresponding cells."""
        output_index = self._data.outputs.index(output)
        rows = np.flatnonzero(self._measured[:, output_index])
        return rows, rows * len(self._data.outputs) + output_index

    def _read_numeric_column(self, name: str, key: str) -> np.ndarray:
        columns = self._data.columns
        if name not in columns:
            raise InputError(f"noise.{key}: the data have no column {name!r}. {suggest_name(name, columns)}")
        if columns[name].dtype.kind not in NUMERIC_DTYPE_KINDS:
            raise InputError(f"noise.{key}: the column {name!r} holds text. Give a numeric column.")
        return columns[name].astype(float)

    def _read_sd_column(self, name: str, rows: np.ndarray) -> np.ndarray:
        sds = self._read_numeric_column(name, "sd")[rows]
        invalid_rows = rows[~(sds > 0)]  # includes NaN
        if len(invalid_rows):
            row_number = self._data.get_source_row_number(invalid_rows[0])
            raise InputError(f"noise.sd: {name!r} is not positive in data row {row_number}. Give its sd.")
        return sds

    def _read_discrepancy_conditions(self, spec: DiscrepancySpec, rows: np.ndarray) -> dict[str, np.ndarray]:
        data = self._data
        names = spec.over or [
            name
            for name in data.conditions
            if data.columns[name].dtype.kind in NUMERIC_DTYPE_KINDS and name != data.experiment_column
        ]
        conditions = {name: self._read_numeric_column(name, "discrepancy.over")[rows] for name in names}
        if not all(np.isfinite(column).all() for column in conditions.values()):
            raise InputError(f"noise.discrepancy: one of {', '.join(names)} has an empty cell. Fill it, or set `over`.")
        return conditions


def _check_variances(noise: Noise, data: Data) -> None:
    cells = np.flatnonzero(data.measured)
    zero_variance_cells = cells[noise.compute_variances(noise.get_prior_medians())[cells] <= 0]
    if len(zero_variance_cells):
        row, output_index = divmod(int(zero_variance_cells[0]), len(data.outputs))
        raise InputError(
            f"noise: {data.outputs[output_index]} in data row {data.get_source_row_number(row)} has no error, and "
            "there is no default. Give `sd` under [noise] or [noise.outputs.NAME]; `relative_sd` cannot cover a zero."
        )


def _check_block(noise: Noise, block: np.ndarray) -> None:
    if len(block) > limits.MAX_CORRELATED_MEASUREMENTS:
        raise InputError(
            f"noise: {len(block)} measurements are correlated with each other; the limit is "
            f"{limits.MAX_CORRELATED_MEASUREMENTS}. Keep fewer rows: strongly correlated ones add little information."
        )
    covariance = noise.compute_covariance(block, noise.get_prior_medians())
    sds = np.sqrt(np.diag(covariance))
    if np.linalg.eigvalsh(covariance / np.outer(sds, sds))[0] < settings.MIN_CORRELATION_EIGENVALUE:
        raise InputError(
            "noise: the covariance is singular, so some measurements would have to agree exactly. Give each "
            "measurement an independent error with `sd`, and with `correlation_time` repeat no time."
        )
