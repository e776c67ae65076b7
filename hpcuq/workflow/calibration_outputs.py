"""The calibrated model's outputs on its own table at any posterior draws, which a discrepancy is conditioned on."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcuq.analysis.dataset_views import get_dataset_rows
from hpcuq.analysis.propagation import DrawSelection
from hpcuq.analysis.thinning import select_draw_indices
from hpcuq.errors import HpcuqError, InputError
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.runtime.mpi import Executor
from hpcuq.study.study import Study
from hpcuq.surrogate.model import Surrogate
from hpcuq.surrogate.serialization import SURROGATE_FILE, read_surrogate
from hpcuq.workflow.session import open_session

MATCH_TOLERANCE = 1e-6  # of the outputs' range: above another processor's rounding, and below another fit's difference


@dataclass(frozen=True)
class StoredCalibration:
    posterior: PosteriorRecord  # with all its datasets
    directory: Path  # which holds its surrogate


def get_calibration_outputs(
    study: Study, posterior: PosteriorRecord, calibration: StoredCalibration, selection: DrawSelection
) -> np.ndarray:
    """Return `(draws, cells)` outputs: the stored ones if they suffice, else from whatever the chains evaluated.

    `study` and `posterior` are those of the calibration, or of one of its datasets.

    Raises:
        InputError: If more draws are selected than have stored predictions, and that is not available.
    """
    stored = _stack_predictions(posterior)
    # With uncertain conditions in another dataset, the stored predictions are not at draws of the stored posterior.
    has_condition_errors = bool(calibration.posterior.condition_errors)
    if selection.prediction_indices is not None and not has_condition_errors:
        return stored[selection.prediction_indices]
    points = np.column_stack([selection.variables[name] for name in posterior.findings.parameters])
    if posterior.findings.surrogate is None and not study.spec.model.offline:
        with open_session(study, Executor(), None) as session:
            return session.get_point_function()(points)
    with suppress(HpcuqError):
        surrogate = read_surrogate(calibration.directory / SURROGATE_FILE).surrogate
        if has_condition_errors and surrogate.parameters[: points.shape[1]] == posterior.findings.parameters:
            inputs = np.pad(points, [(0, 0), (0, len(surrogate.parameters) - points.shape[1])])
            outputs = _select_cells(surrogate(inputs), calibration.posterior, posterior)
            if not (np.abs(outputs.mean(axis=0) - stored.mean(axis=0)) > _compute_mean_tolerances(stored)).any():
                return outputs
        elif _reproduces_predictions(surrogate, calibration.posterior):
            return _select_cells(surrogate(points), calibration.posterior, posterior)
    raise InputError(
        f"The discrepancy needs the calibration's residuals at {len(points):,} draws. Its results hold them for "
        f"{len(stored)}, and have no matching {SURROGATE_FILE} to give more. Propagate the calibrated study itself "
        "after `hpcuq sample`, or lower --draws or --coverage."
    )


def _compute_mean_tolerances(stored: np.ndarray) -> np.ndarray:
    """The mean of a few dozen posterior draws lies well within one sd of that of the stored predictions."""
    return np.asarray(stored.std(axis=0) + MATCH_TOLERANCE * np.abs(stored).max(axis=0))


def _stack_predictions(posterior: PosteriorRecord) -> np.ndarray:
    table = np.stack(list(posterior.model_predictions.values()), axis=-1)
    return table.reshape(len(table), -1)


def _select_cells(outputs: np.ndarray, joined_posterior: PosteriorRecord, posterior: PosteriorRecord) -> np.ndarray:
    """Restrict `(draws, cells)` outputs of the joined table to the dataset that `posterior` is a view of."""
    joined_names = list(joined_posterior.observed_data)
    table = outputs.reshape(len(outputs), -1, len(joined_names))
    for name, dataset in joined_posterior.provenance.get("datasets", {}).items():
        if dataset["provenance"] is posterior.provenance:
            table = table[:, get_dataset_rows(joined_posterior, name)]
    return table[:, :, [joined_names.index(name) for name in posterior.observed_data]].reshape(len(outputs), -1)


def _reproduces_predictions(surrogate: Surrogate, posterior: PosteriorRecord) -> bool:
    """A job that was interrupted after the posterior was written may have replaced its surrogate."""
    stored = _stack_predictions(posterior)
    parameters = posterior.findings.parameters
    if surrogate.parameters != parameters or surrogate.cell_count != stored.shape[1]:
        return False
    points = np.column_stack([posterior.posterior[name].ravel() for name in parameters])
    outputs = surrogate(points[select_draw_indices(len(points), len(stored))])
    tolerances = MATCH_TOLERANCE * (np.ptp(stored, axis=0) + np.abs(stored).max(axis=0))
    return not (np.abs(outputs - stored) > tolerances).any()
