"""The study that `propagate` runs: the calibrated study, its model on new conditions, or a different model."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from math import isnan
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hpcuq.errors import InputError
from hpcuq.io.tables.column_names import find_matching_names
from hpcuq.io.tables.table import Table
from hpcuq.io.tables.units import check_same_units
from hpcuq.models.model import Model
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.records.provenance import Provenance
from hpcuq.study.condition_errors import get_uncertainty_columns
from hpcuq.study.data import Data
from hpcuq.study.data_loading import build_forward_data
from hpcuq.study.noise_builder import get_noise_columns
from hpcuq.study.schema import DataSpec, JointPriorSpec, NoiseSpec
from hpcuq.study.section import Section
from hpcuq.study.sources import DEFAULT_EXPERIMENT_ID, load_source_table
from hpcuq.study.study import ForwardStudy, Study, make_study_error
from hpcuq.study.validation_errors import format_validation_error
from hpcuq.workflow.provenance import build_provenance
from hpcuq.workflow.session import Session

# The column of experiment ids that is added when the files of a pattern, and no column, define the experiments.
FILE_EXPERIMENT_COLUMN = "experiment (file)"


@dataclass(frozen=True)
class ForwardProblem:
    """The input of a propagation.

    Attributes:
        study: The study to run. The model must fill the cells in `study.data.required`, measured or not.
        calibration_study: The study that was sampled, if `study` is that study or its model on new conditions.
        posterior: The posterior to draw from. It has no datasets, or only the one whose errors apply to `study`.
    """

    study: Study
    calibration_study: Study | None
    posterior: PosteriorRecord


def prepare_calibrated_problem(
    study: Study, posterior: PosteriorRecord, results_directory: Path, conditions_path: Path | None
) -> ForwardProblem:
    """Propagate through the calibrated `study`, on its own table or on the table at `conditions_path`.

    Raises:
        InputError: If `study` has changed since `posterior`, which was read from `results_directory`, was sampled.
    """
    _check_posterior_is_current(study, posterior, results_directory)
    if conditions_path is None:
        return ForwardProblem(study, calibration_study=study, posterior=posterior)
    keys = study.to_resolved_keys()
    keys.pop("joint_prior", None)  # The draws embody it.
    keys["model"] = study.spec.model
    keys["data"]["conditions"] = study.data.conditions
    forward_study = _build_forward_study(study.path, keys, posterior, conditions_path)
    return ForwardProblem(forward_study, calibration_study=study, posterior=posterior)


def build_forward_problem(
    study_path: Path, keys: dict[str, Any], posterior: PosteriorRecord, conditions_path: Path | None
) -> ForwardProblem:
    """Propagate through another study, whose file needs only `[data]` and `[model]`, and no measurements."""
    study = _build_forward_study(study_path, keys, posterior, conditions_path)
    return ForwardProblem(study, calibration_study=None, posterior=posterior)


def rebuild_calibration_study(posterior: PosteriorRecord) -> Study:
    """Rebuild a calibration's priors, data and noise from its provenance alone. The model is an offline placeholder."""
    keys = posterior.provenance["study"]
    if "covariance" in keys["noise"]:
        raise InputError(
            "The discrepancy depends on the calibration's covariance file, which its results do not hold. Propagate "
            "the calibrated study itself with --conditions TABLE, or add --no-discrepancy."
        )
    columns = dict(posterior.provenance["data"])
    data_keys = _omit_keys(keys["data"], "file", "exclude")
    conditions = data_keys.get("conditions")
    if conditions is None:
        conditions = _get_default_conditions(columns, data_keys["outputs"], NoiseSpec.model_validate(keys["noise"]))
    data_keys["conditions"] = [name for name in conditions if not any(map(_is_missing, columns[name]))]
    data_keys.setdefault("experiment", FILE_EXPERIMENT_COLUMN)
    columns[data_keys["experiment"]] = posterior.row_experiments
    data_keys["table"] = columns
    return Study(parameters=keys["parameters"], data=data_keys, noise=keys["noise"], model={"offline": True})


def _build_forward_study(
    study_path: Path | None, keys: dict[str, Any], posterior: PosteriorRecord, conditions_path: Path | None
) -> ForwardStudy:
    data_keys = keys.get("data", {})
    if conditions_path and isinstance(data_keys, dict):
        data_keys = _omit_keys(data_keys, "table", "exclude") | {"file": str(conditions_path)}
    noise_keys = keys.get("noise", posterior.provenance["study"]["noise"])
    data_spec = _validate_section(DataSpec, "data", data_keys, study_path)
    noise_spec = _validate_section(NoiseSpec, "noise", noise_keys, study_path)

    base_directory = study_path.parent if study_path and not conditions_path else Path()
    table, default_ids = _load_conditions_table(data_spec, base_directory)
    if conditions_path:
        _check_units(table, data_spec, posterior)
    if conditions_path and data_spec.experiment and not find_matching_names(data_spec.experiment, table.cells):
        # The new table has no ids, so it is divided as the calibration's was: by row, or else by file.
        has_one_row_per_experiment = len(set(posterior.row_experiments)) == len(posterior.row_experiments)
        row_numbers = [str(row + 1) for row in range(table.row_count)]
        table.cells[data_spec.experiment] = row_numbers if has_one_row_per_experiment else default_ids
    try:
        data = _parse_conditions_table(table, default_ids, data_spec, noise_spec)
    except InputError as error:
        raise make_study_error(study_path, str(error)) from None

    forward_keys = _omit_keys(keys, "surrogate", "sampler") | {
        "parameters": _merge_parameters(keys.get("parameters", {}), posterior, study_path),
        "data": data_spec,
        "noise": noise_spec,
    }
    forward_keys |= _merge_constraints(keys.get("joint_prior", {}), posterior, study_path)
    return ForwardStudy(study_path, data, **forward_keys)


def _load_conditions_table(spec: DataSpec, base_directory: Path) -> tuple[Table, list[str]]:
    """Load a table that may lack the outputs' columns, as `load_source_table` does one that has them."""
    # `load_source_table` requires `outputs` in every file of a pattern, so require a condition there if there is one.
    names = [
        name for name in (spec.time, *(spec.conditions or ()), *spec.outputs) if name not in (None, spec.experiment)
    ]
    table, default_ids = load_source_table(spec.model_copy(update={"outputs": names[:1]}), base_directory)
    if not table.row_count:
        raise InputError(f"{table.source} has a header but no rows. Add the conditions below it.")
    table.text_columns = ()  # A table written inline in the study file is typed as a data file is.
    other_headers = [header for header in table.cells if header not in (spec.conditions or ())]
    missing_outputs = [output for output in spec.outputs if not find_matching_names(output, other_headers)]
    for output in missing_outputs:
        table.cells[output] = [""] * table.row_count
    return table, default_ids


def _check_units(table: Table, spec: DataSpec, posterior: PosteriorRecord) -> None:
    """Compare the units of new conditions with the calibration's, unless `spec` overrides the tables' labels."""
    units = {name: unit for name, unit in posterior.units.items() if not find_matching_names(name, spec.units or ())}
    check_same_units(table.units, table.source, units, "the calibration's table")


def _parse_conditions_table(table: Table, default_ids: list[str], spec: DataSpec, noise_spec: NoiseSpec) -> Data:
    conditions = spec.conditions
    if conditions is None:
        candidates = _get_default_conditions(table.cells, [*spec.outputs, *get_uncertainty_columns(spec)], noise_spec)
        conditions = [header for header in candidates if any(table.cells[header])]
    experiment_column = spec.experiment
    if not experiment_column and set(default_ids) != {DEFAULT_EXPERIMENT_ID}:
        experiment_column = FILE_EXPERIMENT_COLUMN
        table.cells[experiment_column] = default_ids
    spec = spec.model_copy(update={"conditions": conditions, "experiment": experiment_column, "held_out": []})
    return build_forward_data(table, default_ids, spec)


def _validate_section[Spec: Section](spec_type: type[Spec], name: str, keys: Any, study_path: Path | None) -> Spec:
    if not keys:
        raise InputError(f"{study_path}: [{name}] is missing or empty. Fill it in.")
    try:
        return spec_type.model_validate(keys)
    except ValidationError as error:
        raise InputError(f"{study_path}, [{name}]: {format_validation_error(error, keys)}") from None


def _get_default_conditions(headers: Collection[str], value_columns: list[str], noise_spec: NoiseSpec) -> list[str]:
    """Return the headers that are neither in `value_columns` nor standard deviations of the noise."""
    other_names = [*value_columns, *get_noise_columns(noise_spec)]
    other_headers = {header for name in other_names for header in find_matching_names(name, headers)}
    return [header for header in headers if header not in other_headers]


def _merge_parameters(forward_parameters: Any, posterior: PosteriorRecord, study_path: Path | None) -> Any:
    """Add a forward study's `[parameters]` to the calibration's. It can fix a calibrated one, but not replace it."""
    is_table = isinstance(forward_parameters, dict)
    if not is_table or not all(isinstance(keys, dict) for keys in forward_parameters.values()):
        return forward_parameters  # The schema reports the error.
    parameters = dict(posterior.provenance["study"]["parameters"])
    for name, keys in forward_parameters.items():
        is_calibrated = name in posterior.findings.parameters
        similar_names = find_matching_names(name, parameters)
        if name not in parameters and similar_names:
            raise InputError(
                f"{study_path}: parameters.{name} is not in the posterior. Did you mean {similar_names[0]!r}?"
            )
        if "spread" in keys and not is_calibrated:
            raise InputError(
                f"{study_path}: parameters.{name} was not calibrated. Delete `spread`, and widen its prior."
            )
        if "fixed" in keys or not is_calibrated:
            parameters[name] = keys
    return {name: _omit_keys(keys, "spread") for name, keys in parameters.items()}


def check_model_is_current(session: Session, posterior: PosteriorRecord) -> None:
    """Verify the model of the session, whose study is the calibrated one. Raise `InputError` if it has changed."""
    if session.identity.fingerprint != posterior.provenance["model"]["fingerprint"]:
        raise InputError(
            f"The posterior in {session.variant_directory} was sampled before a change to the model. Run "
            "`hpcuq sample` again, add --same-model if the change affects no output, or name the posterior with --from "
            "to use it as it is."
        )


def _merge_constraints(forward_keys: Any, posterior: PosteriorRecord, study_path: Path | None) -> dict[str, Any]:
    """Add the calibration's constraints to a forward study's `[joint_prior]`: a fixed value may violate them."""
    joint_prior = posterior.provenance.get("joint_prior")
    parameters = posterior.provenance["study"]["parameters"]
    stored_constraints = joint_prior["constraints"] if joint_prior else []
    texts = [stored["text"] for stored in stored_constraints if stored["constants"].keys() <= parameters.keys()]
    if not texts:
        return {}
    spec = _validate_section(JointPriorSpec, "joint_prior", forward_keys or {"constraints": []}, study_path)
    return {"joint_prior": spec.model_copy(update={"constraints": list(dict.fromkeys(spec.constraints + texts))})}


def _check_posterior_is_current(study: Study, posterior: PosteriorRecord, results_directory: Path) -> None:
    placeholder = Model(study.data.outputs, [])  # `check_model_is_current` compares the model
    provenance = build_provenance(study, placeholder, [])
    current_inputs = _serialize_posterior_inputs(provenance)
    sampled_inputs = _serialize_posterior_inputs(posterior.provenance)
    changed_parts = [part for part in current_inputs if current_inputs[part] != sampled_inputs[part]]
    if changed_parts:
        raise InputError(
            f"The posterior in {results_directory} was sampled before a change to {' and '.join(changed_parts)}. "
            f"Run `hpcuq sample` again, or add `--from {results_directory}` to use it as it is."
        )


def _serialize_posterior_inputs(provenance: Provenance) -> dict[str, str]:
    """Return each part of a study that determines its posterior, as JSON, in which NaN equals NaN."""
    keys = provenance["study"]
    parts = {
        "[parameters]": {
            name: _omit_keys(parameter, "nominal", "description", "unit")
            for name, parameter in keys["parameters"].items()
        },
        "[joint_prior]": provenance["joint_prior"]["digest"] if "joint_prior" in provenance else None,
        "[data.uncertainty]": keys["data"].get("uncertainty"),
        "[noise]": keys["noise"],
        "the data": [provenance["data"], keys["data"]["outputs"], keys["data"].get("validate")],
    }
    return {part: json.dumps(value, sort_keys=True) for part, value in parts.items()}


def _omit_keys(keys: dict[str, Any], *omitted_keys: str) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key not in omitted_keys}


def _is_missing(value: object) -> bool:
    return value == "" or (isinstance(value, float) and isnan(value))
