"""`posterior.h5`, a NetCDF-4 layout that ArviZ and xarray open directly. Every key here is part of the file format."""

import json
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from hpcuq.io.hdf5.diagnostics import deserialize_diagnostics, serialize_diagnostics
from hpcuq.io.hdf5.files import Tree, create_hdf5, get_format_version, open_hdf5
from hpcuq.io.hdf5.migrations import migrate_findings
from hpcuq.io.json_encoding import encode_json
from hpcuq.records.lazy_arrays import LazyArrays
from hpcuq.records.posterior import NamedArrays, PosteriorRecord
from hpcuq.records.summary import MISSING_EVIDENCE, CalibrationSummary, Evidence

AXIS_NAMES = ("chain", "draw", "row", "experiment")


def write_posterior(path: Path, record: PosteriorRecord) -> None:
    with create_hdf5(path, record.provenance) as file:
        file.attrs["sampling_seconds"] = record.findings.sampler["seconds"]
        file.attrs["numerically_accurate"] = int(record.findings.numerically_accurate)
        file.attrs["fits_data"] = int(record.findings.fits_data)
        file.attrs["log_evidence"] = record.findings.evidence.log_evidence
        file.attrs["log_evidence_se"] = record.findings.evidence.log_evidence_se
        file.attrs["findings"] = encode_json(_serialize_findings(record.findings))
        file.attrs["row_experiments"] = encode_json(record.row_experiments)
        if record.created_at:
            file.attrs["created_at"] = record.created_at
        if record.outlier_cells:
            file.attrs["outlier_cells"] = encode_json(record.outlier_cells)
        if record.joint_prior_variables:
            file.attrs["joint_prior_variables"] = encode_json(record.joint_prior_variables)
        if record.units:
            file.attrs["units"] = encode_json(dict(record.units))
        _write_group(file, "posterior", record.posterior, ("chain", "draw"))
        _write_group(file, "prior", record.prior, ("chain", "draw"))
        _write_group(file, "sample_stats", record.sample_stats, ("chain", "draw"))
        _write_group(file, "experiment_parameters", record.experiment_parameters, ("draw", "experiment"))
        if record.condition_errors:
            _write_group(file, "condition_errors", record.condition_errors, ("draw", "experiment"))
        _write_group(file, "observed_data", record.observed_data, ("row",))
        _write_group(file, "constant_data", record.constant_data, ("row",))
        _write_group(file, "model_predictions", record.model_predictions, ("draw", "row"))
        _write_group(file, "measurement_predictions", record.measurement_predictions, ("draw", "row"))
        _write_group(file, "posterior_predictive", record.posterior_predictive, ("chain", "draw", "row"))
        if record.log_likelihood:
            _write_group(file, "log_likelihood", record.log_likelihood, ("chain", "draw", "cell"))
            file["log_likelihood/cell"][:] = record.fitted_cells
        _write_group(file, "error_sd", record.error_sd, ("row",))
        _write_group(file, "surrogate_check", record.surrogate_check, ("entry",))
        _write_group(file, "failed_points", record.failed_points, ("entry",))
        _write_group(file, "successful_points", record.successful_points, ("entry",))
        _write_group(file, "rank_usage", record.rank_usage, ("entry",))


def read_posterior(path: Path) -> PosteriorRecord:
    """Read the attributes now, and each array from `path` when it is accessed."""
    with open_hdf5(path) as file:
        findings = migrate_findings(json.loads(file.attrs["findings"]), get_format_version(file))
        return PosteriorRecord(
            posterior=_index_group(path, file, "posterior"),
            prior=_index_group(path, file, "prior"),
            joint_prior_variables=json.loads(file.attrs.get("joint_prior_variables", "[]")),
            posterior_predictive=_index_group(path, file, "posterior_predictive"),
            log_likelihood=_index_group(path, file, "log_likelihood"),
            fitted_cells=file["log_likelihood/cell"][()] if "log_likelihood" in file else np.zeros(0, int),
            sample_stats=_index_group(path, file, "sample_stats"),
            experiment_parameters=_index_group(path, file, "experiment_parameters"),
            condition_errors=_index_group(path, file, "condition_errors") if "condition_errors" in file else {},
            observed_data=_index_group(path, file, "observed_data"),
            constant_data=_index_group(path, file, "constant_data"),
            model_predictions=_index_group(path, file, "model_predictions"),
            measurement_predictions=_index_group(path, file, "measurement_predictions"),
            error_sd=_index_group(path, file, "error_sd"),
            row_experiments=json.loads(file.attrs["row_experiments"]),
            findings=_deserialize_findings(findings),
            provenance=json.loads(file.attrs["provenance"]),
            units=json.loads(file.attrs.get("units", "{}")),
            created_at=file.attrs.get("created_at", ""),
            outlier_cells=json.loads(file.attrs.get("outlier_cells", "[]")),
            surrogate_check=_index_group(path, file, "surrogate_check"),
            failed_points=_index_group(path, file, "failed_points"),
            successful_points=_index_group(path, file, "successful_points"),
            rank_usage=_index_group(path, file, "rank_usage"),
        )


def _serialize_findings(findings: CalibrationSummary) -> Tree:
    """The keys before `diagnostics` derive from it. They are stored for programs that read the file without hpcuq."""
    return {
        "trustworthy": findings.trustworthy,
        "verdict": findings.verdict,
        "notes": findings.notes,
        "advice": findings.advice,
        "diagnostics": serialize_diagnostics(findings.diagnostics),
        "summary": findings.summary,
        "correlations": findings.correlations,
        "priors": findings.priors,
        "parameters": findings.parameters,
        "sampler": findings.sampler,
        "surrogate": findings.surrogate,
        "cost": findings.cost,
        "left_out": findings.left_out,
        "evidence": _serialize_evidence(findings.evidence),
    }


def _deserialize_findings(stored: Tree) -> CalibrationSummary:
    return CalibrationSummary(
        diagnostics=deserialize_diagnostics(stored["diagnostics"]),
        summary=stored["summary"],
        correlations=stored["correlations"],
        priors=stored["priors"],
        parameters=stored["parameters"],
        sampler=stored["sampler"],
        surrogate=stored["surrogate"],
        cost=stored["cost"],
        left_out=stored["left_out"],
        evidence=_deserialize_evidence(stored["evidence"]) if "evidence" in stored else MISSING_EVIDENCE,
    )


def _serialize_evidence(evidence: Evidence) -> Tree:
    if evidence.unavailable_reason:
        return {"unavailable_reason": evidence.unavailable_reason}
    return {
        "log_evidence": evidence.log_evidence,
        "log_evidence_se": evidence.log_evidence_se,
        "surrogate_correction": evidence.surrogate_correction,
    }


def _deserialize_evidence(stored: Tree) -> Evidence:
    if "unavailable_reason" in stored:
        return Evidence(unavailable_reason=stored["unavailable_reason"])
    return Evidence(
        log_evidence=stored["log_evidence"],
        log_evidence_se=stored["log_evidence_se"],
        surrogate_correction=stored["surrogate_correction"],
    )


def _write_group(file: h5py.File, group_name: str, arrays: NamedArrays, axis_names: tuple[str, ...]) -> None:
    """Write the arrays with one dimension scale per axis. The group is omitted if there are none."""
    if not arrays:
        return
    group = file.create_group(group_name, track_order=True)
    for name, array in arrays.items():
        if array.dtype.kind == "U":
            array = array.astype(h5py.string_dtype())
        dataset = group.create_dataset(_escape_dataset_name(name, axis_names), data=array)
        dataset.attrs["long_name"] = name
        for axis_name, length, dimension in zip(axis_names, array.shape, dataset.dims):
            if axis_name not in group:
                # A scale lists its datasets in one attribute, which only `track_order` lets exceed 64 kB.
                group.create_dataset(axis_name, data=np.arange(length), track_order=True).make_scale(axis_name)
            dimension.attach_scale(group[axis_name])


def _escape_dataset_name(name: str, axis_names: tuple[str, ...]) -> str:
    """In HDF5 a slash separates groups and "." is the group itself. The axis names are taken by the scales."""
    if name in (*AXIS_NAMES, *axis_names, "."):
        return f"{name}_"
    return name.replace("/", "\N{DIVISION SLASH}")


def _index_group(path: Path, file: h5py.File, group_name: str) -> LazyArrays:
    datasets = file.get(group_name, {})
    dataset_paths = {
        dataset.attrs["long_name"]: f"{group_name}/{key}" for key, dataset in datasets.items() if not dataset.is_scale
    }
    return LazyArrays(list(dataset_paths), partial(_read_array, path, dataset_paths))


def _read_array(path: Path, dataset_paths: dict[str, str], name: str) -> np.ndarray:
    with open_hdf5(path) as file:
        dataset = file[dataset_paths[name]]
        if dataset.dtype.kind == "O":
            return np.array(dataset.asstr()[()], str)
        return dataset[()]
