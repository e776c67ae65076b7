"""`runs.h5`: one dataset per field of `Run`, with one row per run. Every key here is part of the file format.

`parameters` is `(runs, names)`, with NaN where a run has no such parameter. `outputs` concatenates all values, by run
and then by label, and `output_lengths`, `(runs, labels)`, gives the length of each. `parameters` and `output_lengths`
list their columns in the attribute `names`.
"""

import json
from collections.abc import Iterable, Mapping
from math import isnan
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpcuq.io.hdf5.files import create_hdf5, open_hdf5
from hpcuq.io.json_encoding import encode_json
from hpcuq.records.run import Run, RunStatus

TEXT_DATASETS = ("id", "model", "setup", "experiment", "purpose", "status", "reason", "exits", "host")
NUMERIC_DATASETS = ("attempts", "seconds", "finished", "final", "revision")
DEFAULT_COLUMN_VALUES = {"started": 0.0, "rank": -1}  # of the datasets that format 1 lacks


def write_runs(path: Path, runs: list[Run], models: dict[str, Any], provenance: Mapping[str, Any]) -> None:
    """Write all runs. `models` maps each model fingerprint to the components that it was computed from."""
    parameter_names = list(dict.fromkeys(name for run in runs for name in run.parameters))
    labels = list(dict.fromkeys(label for run in runs for label in run.outputs))
    points = [[run.parameters.get(name, np.nan) for name in parameter_names] for run in runs]
    output_lengths = [[len(run.outputs.get(label, ())) for label in labels] for run in runs]
    output_arrays = [run.outputs[label] for run in runs for label in labels if label in run.outputs]
    datasets = {
        "id": _encode_texts(run.id for run in runs),
        "model": _encode_texts(run.model_fingerprint for run in runs),
        "setup": _encode_texts(run.inputs_digest for run in runs),
        "experiment": _encode_texts(run.experiment for run in runs),
        "purpose": _encode_texts(run.purpose for run in runs),
        "status": _encode_texts(run.status for run in runs),
        "reason": _encode_texts(run.reason for run in runs),
        "exits": _encode_texts(run.exit_statuses for run in runs),
        "attempts": np.array([run.attempt_count for run in runs]),
        "seconds": np.array([run.seconds for run in runs]),
        "started": np.array([run.start_time for run in runs]),
        "rank": np.array([run.rank for run in runs]),
        "finished": np.array([run.finish_time for run in runs]),
        "host": _encode_texts(run.host for run in runs),
        "final": np.array([run.final for run in runs]),
        "revision": np.array([run.revision for run in runs]),
        "parameters": np.array(points, float),
        "output_lengths": np.array(output_lengths, int),
        "outputs": np.concatenate([np.empty(0), *output_arrays]),
    }
    with create_hdf5(path, provenance) as file:
        file.attrs["models"] = encode_json(models)
        for name, values in datasets.items():
            _write_dataset(file, name, values)
        file["parameters"].attrs["names"] = encode_json(parameter_names)
        file["output_lengths"].attrs["names"] = encode_json(labels)


def read_runs(path: Path) -> tuple[list[Run], dict[str, Any]]:
    """Return the runs, and the components of each model fingerprint."""
    with open_hdf5(path) as file:
        columns = {name: [text.decode() for text in file[name][()].tolist()] for name in TEXT_DATASETS}
        columns |= {name: file[name][()].tolist() for name in NUMERIC_DATASETS}
        for name, default in DEFAULT_COLUMN_VALUES.items():
            columns[name] = file[name][()].tolist() if name in file else [default] * len(columns["id"])
        return _build_runs(columns, _read_parameters(file), _read_outputs(file)), json.loads(file.attrs["models"])


def _encode_texts(texts: Iterable[str]) -> np.ndarray:
    return np.array([text.encode(errors="replace") for text in texts])


def _write_dataset(file: h5py.File, name: str, values: np.ndarray) -> None:
    if values.size == 0:  # HDF5's filters do not accept empty datasets
        file.create_dataset(name, data=values)
    elif values.dtype.kind == "f":  # floating-point values hardly compress
        file.create_dataset(name, data=values, fletcher32=True)
    else:
        file.create_dataset(name, data=values, fletcher32=True, compression="gzip", compression_opts=1)


def _read_parameters(file: h5py.File) -> list[dict[str, float]]:
    names = json.loads(file["parameters"].attrs["names"])
    points = file["parameters"][()].tolist()
    return [{name: value for name, value in zip(names, point) if not isnan(value)} for point in points]


def _read_outputs(file: h5py.File) -> list[dict[str, np.ndarray]]:
    labels = json.loads(file["output_lengths"].attrs["names"])
    values = file["outputs"][()]
    outputs_by_run = []
    offset = 0
    for lengths in file["output_lengths"][()].tolist():
        outputs = {}
        for label, length in zip(labels, lengths):
            if length:
                outputs[label] = values[offset : offset + length]
                offset += length
        outputs_by_run.append(outputs)
    return outputs_by_run


def _build_runs(
    columns: dict[str, list[Any]], parameters: list[dict[str, float]], outputs: list[dict[str, np.ndarray]]
) -> list[Run]:
    return [
        Run(
            id=run_id,
            model_fingerprint=columns["model"][index],
            inputs_digest=columns["setup"][index],
            experiment=columns["experiment"][index],
            purpose=columns["purpose"][index],
            parameters=parameters[index],
            status=RunStatus(columns["status"][index]),
            reason=columns["reason"][index],
            outputs=outputs[index],
            exit_statuses=columns["exits"][index],
            attempt_count=columns["attempts"][index],
            seconds=columns["seconds"][index],
            start_time=columns["started"][index],
            rank=columns["rank"][index],
            finish_time=columns["finished"][index],
            host=columns["host"][index],
            final=columns["final"][index],
            revision=columns["revision"][index],
        )
        for index, run_id in enumerate(columns["id"])
    ]
