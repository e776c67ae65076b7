"""The stored posterior of a study with datasets, as one dataset sees it."""

from dataclasses import replace
from functools import partial

import numpy as np

from hpcuq.errors import InputError, suggest_name
from hpcuq.records.lazy_arrays import LazyArrays
from hpcuq.records.posterior import NamedArrays, PosteriorRecord


def list_datasets(posterior: PosteriorRecord) -> list[str]:
    """Return the names of the calibration's datasets; none if it had a top-level `[data]`."""
    return list(posterior.provenance.get("datasets", {}))


def get_dataset_rows(posterior: PosteriorRecord, name: str) -> slice:
    return slice(*posterior.provenance["datasets"][name]["rows"])


def select_dataset(posterior: PosteriorRecord, name: str) -> PosteriorRecord:
    """Return the joint posterior, with the table, keys and noise variables of a study of this dataset alone."""
    datasets = posterior.provenance.get("datasets", {})
    if name not in datasets:
        raise InputError(f"The calibration has no dataset {name!r}. {suggest_name(name, datasets)}")
    dataset = datasets[name]
    rows = get_dataset_rows(posterior, name)
    outputs = dataset["provenance"]["study"]["data"]["outputs"]
    columns = dataset["provenance"]["data"]
    own_ids = dict(zip(dict.fromkeys(posterior.row_experiments[rows]), dataset["experiments"]))
    noise_variables = {variable for other in datasets.values() for variable in other["variables"].values()}
    variables = {name: name for name in posterior.posterior if name not in noise_variables} | dataset["variables"]
    scores = [score.copy() for score in posterior.findings.left_out if score["experiment"] in own_ids]
    for score in scores:
        score["experiment"] = own_ids[score["experiment"]]

    def select_outputs(arrays: NamedArrays) -> LazyArrays:
        return LazyArrays(outputs, partial(_load_rows, arrays, rows))

    return replace(
        posterior,
        posterior=LazyArrays(list(variables), lambda variable: posterior.posterior[variables[variable]]),
        experiment_parameters={},
        condition_errors={},
        posterior_predictive={},
        log_likelihood={},
        observed_data=select_outputs(posterior.observed_data),
        constant_data={column: np.array(values) for column, values in columns.items() if column not in outputs},
        model_predictions=select_outputs(posterior.model_predictions),
        measurement_predictions=select_outputs(posterior.measurement_predictions),
        error_sd=select_outputs(posterior.error_sd),
        row_experiments=[own_ids[experiment] for experiment in posterior.row_experiments[rows]],
        findings=replace(posterior.findings, left_out=scores),
        provenance=dataset["provenance"],
        units=dataset["units"],
    )


def _load_rows(arrays: NamedArrays, rows: slice, name: str) -> np.ndarray:
    return arrays[name][..., rows]
