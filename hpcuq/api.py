"""The public Python interface."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hpcuq.errors import InputError, UntrustworthyWarning, suggest_name
from hpcuq.io.hdf5.posterior import read_posterior
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.records.summary import CalibrationSummary, VariableSummary
from hpcuq.reporting.notebook import PosteriorDisplay, format_html_table
from hpcuq.reporting.tables import Table
from hpcuq.runtime.mpi import Executor, get_executor
from hpcuq.study.priors import Prior
from hpcuq.surrogate.model import Surrogate, make_shape_error
from hpcuq.surrogate.serialization import SURROGATE_FILE, read_surrogate

if TYPE_CHECKING:
    from hpcuq.study.study import Study

type Points = ArrayLike | Mapping[str, ArrayLike]  # (n, parameters), or a column per parameter name


class SummaryTable(dict[str, VariableSummary]):
    """Per variable: mean, sd, q05, q50, q95, rhat, ess_bulk and ess_tail. It prints as a table."""

    def __repr__(self) -> str:
        name_width = max(map(len, self))
        headings = next(iter(self.values()))
        lines = ["".ljust(name_width) + "".join(f"{heading:>12}" for heading in headings)]
        for name, row in self.items():
            lines.append(name.ljust(name_width) + "".join(f"{value:12.6g}" for value in row.values()))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        header = ["", *next(iter(self.values()))]
        return format_html_table(Table("", "", header, [[name, *row.values()] for name, row in self.items()], digits=6))


@dataclass(repr=False)
class Result(PosteriorDisplay):
    """The outcome of `calibrate`. Jupyter shows it as a table, and the `plot_*` methods return its figures.

    Attributes:
        draws: the `(chain, draw)` array of each sampled variable.
        findings: the verdict, the notes, and the diagnostics from which both are derived.
    """

    draws: dict[str, np.ndarray]
    findings: CalibrationSummary
    _record: PosteriorRecord = field(repr=False)
    _predict: Callable[[np.ndarray], np.ndarray] = field(repr=False)

    @property
    def trustworthy(self) -> bool:
        """Whether the result is both `numerically_accurate` and `fits_data`."""
        return self.findings.trustworthy

    @property
    def numerically_accurate(self) -> bool:
        """Whether the chains converged and the surrogate passed its check."""
        return self.findings.numerically_accurate

    @property
    def fits_data(self) -> bool:
        """Whether the model agrees with the data within the stated errors."""
        return self.findings.fits_data

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood of the fitted measurements; if it is NaN, `findings.evidence` says why."""
        return self.findings.evidence.log_evidence

    @property
    def log_evidence_se(self) -> float:
        """The standard error of `log_evidence`."""
        return self.findings.evidence.log_evidence_se

    def summary(self) -> SummaryTable:
        return SummaryTable(self.findings.summary)

    def predict(self, points: Points | None = None, noise: bool = False) -> dict[str, np.ndarray]:
        """Predict each output in every row of the data table.

        Args:
            points: parameter values, as `(n, parameters)` or by name. The default is a few hundred posterior draws.
            noise: predict repeated measurements in place of the model's outputs. They are NaN where nothing was
                measured, since no error is known there. Cannot be combined with `points`.

        Returns:
            An `(n, rows)` array per output.
        """
        if points is None:
            predictions = self._record.measurement_predictions if noise else self._record.model_predictions
            return {name: draws.copy() for name, draws in predictions.items()}
        if noise:
            raise InputError("`noise` needs posterior draws. Omit `points`.")
        point_array = convert_points(points, self.findings.parameters)
        if self.findings.surrogate:
            self._warn_outside_priors(point_array)
        output_names = list(self._record.model_predictions)
        outputs = self._predict(point_array).reshape(len(point_array), -1, len(output_names))
        return dict(zip(output_names, np.moveaxis(outputs, 2, 0)))

    def _get_record(self) -> PosteriorRecord:
        return self._record

    def _warn_outside_priors(self, points: np.ndarray) -> None:
        for name, values in zip(self.findings.parameters, points.T):
            lower, upper = Prior.from_record(self.findings.priors[name]).bounds
            if ((values < lower) | (values > upper)).any():
                message = f"{name} lies outside its prior, {lower:g} to {upper:g}, where the surrogate has no runs."
                warnings.warn(message, UntrustworthyWarning, stacklevel=3)

    def __repr__(self) -> str:
        findings = self.findings
        return "\n".join([repr(self.summary()), *findings.verdict, *findings.notes, *findings.advice])


class StoredPosterior(PosteriorRecord, PosteriorDisplay):
    """The contents of `posterior.h5`, with the table and the figures of a `Result`."""

    def _get_record(self) -> PosteriorRecord:
        return self


class StoredSurrogate(Surrogate):
    """Maps points, as `(n, parameters)` or by name, to `(n, cells)` outputs, ordered by data row and then by output."""

    def __call__(self, points: Any) -> np.ndarray:
        if hasattr(points, "keys"):
            points = convert_points(points, self.parameters)
        return super().__call__(points)

    def __repr__(self) -> str:
        return f"<surrogate from {', '.join(self.parameters)} to {self.cell_count} cells>"


def convert_points(points: Any, parameter_names: list[str]) -> np.ndarray:
    """Return `(n, parameters)`. A DataFrame or a dictionary, such as `Result.draws`, is read by name."""
    if hasattr(points, "keys"):
        for name in parameter_names:
            if name not in points:
                raise InputError(f"The points have no {name!r}. {suggest_name(name, map(str, points.keys()))}")
        columns = np.broadcast_arrays(*(points[name] for name in parameter_names))
        points = np.column_stack([column.ravel() for column in columns])
    point_array = np.atleast_2d(np.asarray(points, float))
    if point_array.shape[1:] != (len(parameter_names),):
        raise make_shape_error(point_array, parameter_names)
    return point_array


def calibrate(
    study: "Study | str | Path",  # noqa: UP037 (quoted, so that `inspect.signature` works without importing Study)
    out: str | Path | None = None,
    *,
    name: str | None = None,
    rerun: bool = False,
    retry_failed: bool = False,
    same_model: bool = False,
) -> Result:
    """Sample a study's posterior, as `hpcuq sample` does. Under `mpirun`, call it on every rank.

    Args:
        study: a `Study`, or the path of a study file.
        out: the results directory, whose stored work is resumed. Without it, nothing is written.
        name: a variant within `out`, which shares its runs.
        rerun: allow runs to be repeated after the model has changed, as `--rerun` does.
        retry_failed: repeat the stored runs that failed, as `--retry-failed` does.
        same_model: keep the runs after an edit to the model if repeated points agree, as `--same-model` does.

    Warns:
        UntrustworthyWarning: if the result is not `trustworthy`.
    """
    executor = get_executor()
    result = executor.run_on_root(
        lambda: _calibrate_on_root(
            executor, study, out, name=name, rerun=rerun, retry_failed=retry_failed, same_model=same_model
        )
    )
    if executor.rank != 0:
        from hpcuq.models.python.worker.registry import close_all_clients

        close_all_clients()  # on rank 0, the session has closed its model
    if not result.trustworthy and executor.rank == 0:
        warnings.warn(" ".join(result.findings.verdict + result.findings.advice), UntrustworthyWarning, stacklevel=2)
    return result


def _calibrate_on_root(
    executor: Executor,
    study: object,
    out: str | Path | None,
    *,
    name: str | None,
    rerun: bool,
    retry_failed: bool,
    same_model: bool,
) -> Result:
    # Imported here, since the other ranks do not need them.
    from hpcuq.study.study import Study, load_study
    from hpcuq.workflow.calibrate import calibrate as calibrate_session
    from hpcuq.workflow.session import open_session

    if isinstance(study, str | Path):
        study = load_study(study)
    if not isinstance(study, Study):
        raise InputError(f"`study` has type {type(study).__name__}. Give hpcuq.Study(...), or a study file's path.")
    if name is not None and out is None:
        raise InputError("`name` selects a variant within a results directory. Give `out` too.")
    output_directory = None if out is None else Path(out).expanduser()
    with open_session(study, executor, output_directory, name, rerun, retry_failed, same_model) as session:
        calibration = calibrate_session(session)
        posterior = calibration.posterior
        draws = dict(posterior.posterior)  # read now, since the chains' files may be temporary
        return Result(
            draws=draws,
            findings=posterior.findings,
            _record=replace(posterior, posterior=draws, sample_stats={}),
            _predict=calibration.predict,
        )


def load_posterior(path: str | Path) -> StoredPosterior:
    """Read `posterior.h5`, given its path or the results directory that contains it.

    The record has one mapping per group of the file, such as `posterior`, whose arrays are read when they are indexed.
    It also has `findings`, `row_experiments` and `provenance`, and the `plot_*` methods of a `Result`.
    """
    return StoredPosterior(**vars(read_posterior(_resolve_results_file(path, "posterior.h5"))))


def load_surrogate(path: str | Path) -> Surrogate:
    """Read `surrogate.h5`, given its path or the results directory that contains it."""
    surrogate = read_surrogate(_resolve_results_file(path, SURROGATE_FILE)).surrogate
    return StoredSurrogate(surrogate.basis, surrogate.blocks, surrogate.parameters, surrogate.log_cells)


def _resolve_results_file(path: str | Path, file_name: str) -> Path:
    path = Path(path).expanduser()
    return path / file_name if path.is_dir() else path
