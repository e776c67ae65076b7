"""The residuals of a calibration, by dataset, with its outliers and its conditions."""

from dataclasses import dataclass, replace

import numpy as np

from hpcuq.analysis.bands import PredictionBands
from hpcuq.analysis.dataset_views import get_dataset_rows, list_datasets, select_dataset
from hpcuq.io.tables.column_names import find_matching_names
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.reporting.labels import get_noise_settings, has_log_errors

OUTLIER_RESIDUAL = 3.0  # in error sd: the conventional limit, which 0.27 % of normal errors exceed


@dataclass(frozen=True, kw_only=True)
class DatasetFit:
    """How the posterior fits one dataset. The arrays are `(rows, outputs)` unless stated."""

    bands: PredictionBands
    residuals: np.ndarray  # measured minus the median prediction, in error sd; of the logarithms for log errors
    is_outlier: np.ndarray  # beyond `OUTLIER_RESIDUAL`, or counted as a gross outlier by the verdict
    is_held_out: np.ndarray  # (rows,)
    conditions: dict[str, np.ndarray]  # (rows,) each
    joined_cells: np.ndarray  # indices into the flattened table of all datasets


def annotate_held_out(bands: PredictionBands, is_held_out: np.ndarray) -> PredictionBands:
    """Return the bands for a figure, in which the name of a held-out experiment says that it was not fitted."""
    names = [f"{name} (not fitted)" if flag else name for name, flag in zip(bands.row_experiments, is_held_out)]
    return replace(bands, row_experiments=names)


def compute_dataset_fits(record: PosteriorRecord) -> list[DatasetFit]:
    """Return one fit per dataset, or a single one whose `bands.dataset` is empty."""
    outputs = list(record.observed_data)
    cells = np.arange(len(record.row_experiments) * len(outputs)).reshape(-1, len(outputs))
    fits = []
    for name in list_datasets(record):
        dataset_record = select_dataset(record, name)
        output_indices = [outputs.index(output) for output in dataset_record.observed_data]
        fits.append(_compute_fit(dataset_record, name, cells[get_dataset_rows(record, name), output_indices]))
    return fits or [_compute_fit(record, "", cells)]


def find_held_out_rows(record: PosteriorRecord) -> np.ndarray:
    """Return a `(rows,)` mask of the experiments that `validate` names."""
    names = [score["experiment"] for score in record.findings.left_out if score["named"]]
    return np.isin(record.row_experiments, names)


def get_conditions(record: PosteriorRecord) -> dict[str, np.ndarray]:
    """Return one dataset's columns other than the outputs, the experiments' ids and the standard deviations."""
    study_keys = record.provenance["study"]
    references = [study_keys["data"].get("experiment")]
    references += [value for keys in study_keys["data"].get("uncertainty", {}).values() for value in keys.values()]
    for output in record.observed_data:
        references.append(get_noise_settings(study_keys["noise"], output).get("noise_sd", (None, ""))[0])
    omitted_names = {
        name
        for reference in {reference for reference in references if isinstance(reference, str)}
        for name in find_matching_names(reference, record.constant_data)
    }
    return {name: record.constant_data[name] for name in record.constant_data if name not in omitted_names}


def _compute_fit(record: PosteriorRecord, name: str, joined_cells: np.ndarray) -> DatasetFit:
    bands = PredictionBands.from_posterior(record, name)
    median = bands.model_bands[1]
    is_logarithmic = [has_log_errors(record.provenance["study"]["noise"], output) for output in bands.outputs]
    with np.errstate(invalid="ignore", divide="ignore"):
        # With log errors, `error_sd` is the sd of the logarithm times the prediction.
        differences = np.where(is_logarithmic, median * np.log(bands.measured / median), bands.measured - median)
        residuals = differences / np.column_stack(list(record.error_sd.values()))
    return DatasetFit(
        bands=bands,
        residuals=residuals,
        is_outlier=(np.abs(residuals) > OUTLIER_RESIDUAL) | np.isin(joined_cells, record.outlier_cells),
        is_held_out=find_held_out_rows(record),
        conditions=get_conditions(record),
        joined_cells=joined_cells,
    )
