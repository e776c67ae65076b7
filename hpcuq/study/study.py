"""A validated study, from a file or from Python."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, ValidationError

from hpcuq.errors import InputError
from hpcuq.study import consistency, joining
from hpcuq.study.blocks import divide_into_blocks
from hpcuq.study.condition_errors import add_condition_errors, build_error_priors, get_uncertainty_columns
from hpcuq.study.constraints import Constraint
from hpcuq.study.data import Data
from hpcuq.study.data_loading import load_data
from hpcuq.study.datasets import (
    DATASET_SECTIONS,
    Dataset,
    DatasetSpec,
    DatasetsSpec,
    resolve_dataset_sections,
    summarize_models,
)
from hpcuq.study.joint_prior import JointPrior
from hpcuq.study.joint_prior_definition import JointPriorDefinition, define_joint_prior
from hpcuq.study.model_schema import ModelSpec
from hpcuq.study.noise import Noise
from hpcuq.study.noise_builder import build_noise, get_noise_columns
from hpcuq.study.priors import Prior
from hpcuq.study.schema import DataSpec, JointPriorSpec, NoiseSpec, ParameterSpec, SamplerSpec, SurrogateSpec
from hpcuq.study.section import NonNegativeInt, Section
from hpcuq.study.study_file import read_study_keys
from hpcuq.study.validation_errors import format_validation_error

# The keys whose value may be a Python object, as (section, key).
PYTHON_OBJECT_KEYS = (("data", "file"), ("data", "table"), ("model", "python"), ("noise", "covariance"))
PYTHON_OBJECT_PLACEHOLDER = "<given from Python>"  # part of the file format: it is stored in the provenance


class StudySpec(Section):
    """The top level of a study file."""

    title: str | None = None
    seed: NonNegativeInt = 1
    parameters: dict[str, ParameterSpec]
    joint_prior: JointPriorSpec | None = None
    data: DataSpec
    noise: NoiseSpec
    model: ModelSpec
    datasets: dict[str, DatasetSpec] | None = None
    surrogate: SurrogateSpec = Field(default_factory=SurrogateSpec)
    sampler: SamplerSpec = Field(default_factory=SamplerSpec)


class Study:
    """A validated calibration problem.

    Args:
        path: The study file that `keys` came from. `load_study` passes it; other callers omit it.
        **keys: The sections of a study file. `model` may be a function, and `data["table"]` a DataFrame or a
            dictionary of arrays.

    Attributes:
        directory: The base of the study's relative paths.
        spec: The validated keys. With datasets, `spec.data` and `spec.noise` are None, and `spec.model` has only the
            keys that apply to a whole job: each dataset's own `study` has its sections.
        priors: The prior of each inferred parameter, in the order of a point's values.
        fixed: The value of each fixed parameter.
        spreads: The prior of the sd between experiments, for each parameter that has a `spread`.
        joint_prior_definition: The correlations, the constraints and the earlier posterior. For a variable of that
            posterior, `priors` or `spreads` holds an approximation of its marginal.
        error_priors: The prior of each error of a condition that a point has after its parameters.
        data: The conditions and the measurements.
        noise: The covariance of the errors.
        blocks: The experiment indices of each block; see `hpcuq.study.blocks`.
        datasets: The parts of `data` and `noise`. It is empty if the study has a top-level `[data]`.

    Raises:
        InputError: If a key or the data table is invalid.
    """

    def __init__(self, path: Path | None = None, /, **keys: Any) -> None:
        if path is not None and not (keys and isinstance(path, Path)):
            raise InputError("Study takes a study's sections by keyword. Read a file with hpcuq.load_study(path).")
        self.path = path
        self.directory = (path.parent if path else Path()).resolve()
        if callable(keys.get("model")):
            keys["model"] = {"python": keys["model"]}
        try:
            dataset_specs = _validate_datasets(keys) if "datasets" in keys else {}
            self.spec = next(iter(dataset_specs.values())) if dataset_specs else StudySpec.model_validate(keys)
            parameters = self.spec.parameters
            self.priors = {name: spec.build_prior() for name, spec in parameters.items() if spec.fixed is None}
            self.spreads = {name: spec.spread.build_prior() for name, spec in parameters.items() if spec.spread}
            self.fixed = {name: spec.fixed for name, spec in parameters.items() if spec.fixed is not None}
            self.joint_prior_definition = self._define_joint_prior()
            self.datasets: list[Dataset] = []
            if dataset_specs:
                self._join_datasets({name: self._load_dataset(name, spec) for name, spec in dataset_specs.items()})
            else:
                self._load_tables()
            self._check_consistency()
            if self.spec.joint_prior and self.spec.joint_prior.constraints and self.joint_prior:
                self.joint_prior.check_feasible_mass()
        except ValidationError as error:
            raise make_study_error(path, format_validation_error(error, keys)) from None
        except InputError as error:
            raise make_study_error(path, str(error)) from None

    def __repr__(self) -> str:
        data = self.data
        return (
            f"<study of {', '.join(self.priors)}; experiments: {len(data.experiments)}, rows: {len(data.values)}, "
            f"measurements to fit: {data.fitted.sum()}>"
        )

    @property
    def input_priors(self) -> dict[str, Prior]:
        """The priors of a surrogate's inputs: the inferred parameters, and then the errors of the conditions."""
        return self.priors | self.error_priors

    @property
    def is_hierarchical(self) -> bool:
        """Whether experiments have variables of their own: parameters with a spread, or errors of conditions."""
        return bool(self.spreads or self.error_priors)

    @property
    def experiment_block_indices(self) -> np.ndarray:
        """`(experiments,)` indices into `blocks`."""
        indices = np.empty(len(self.data.experiments), int)
        for block_index, block in enumerate(self.blocks):
            indices[block] = block_index
        return indices

    @property
    def dataset_studies(self) -> list[Study]:
        """Each dataset as a study by itself. A study with a top-level `[data]` is its own only dataset."""
        return [dataset.study for dataset in self.datasets] or [self]

    @cached_property
    def joint_prior(self) -> JointPrior | None:
        """The prior of the parameters and then the spreads, or None if `priors` and `spreads` describe it fully."""
        if self.joint_prior_definition.is_empty:
            return None
        spread_priors = {f"{name}_spread": prior for name, prior in self.spreads.items()}
        return self.joint_prior_definition.build_joint_prior(self.priors | spread_priors)

    @cached_property
    def joint_parameter_prior(self) -> JointPrior | None:
        """`joint_prior` without the spreads and with the errors of conditions, so that its points are the model's."""
        prior = self.joint_prior and self.joint_prior.marginalize(list(self.priors))
        return prior and replace(prior, priors=prior.priors | self.error_priors)

    @property
    def constraints(self) -> list[Constraint]:
        """The model is never run at a point that violates one."""
        return self.joint_prior_definition.constraints

    def to_resolved_keys(self) -> dict[str, Any]:
        """Return the keys with their defaults, as JSON values. A placeholder replaces each Python object."""
        if self.datasets:
            dataset_keys = {dataset.name: dataset.study.to_resolved_keys() for dataset in self.datasets}
            sections = {
                name: {key: section_keys.pop(key) for key in DATASET_SECTIONS}
                for name, section_keys in dataset_keys.items()
            }
            return dataset_keys[self.datasets[0].name] | {"datasets": sections}
        keys: dict[str, Any] = self.spec.model_dump(by_alias=True, exclude_none=True)
        for section, key in PYTHON_OBJECT_KEYS:
            if not isinstance(keys[section].get(key, ""), str):
                keys[section][key] = PYTHON_OBJECT_PLACEHOLDER
        if self.spec.surrogate.kind == "none":
            keys["surrogate"] = {"kind": "none"}
        return keys

    def _load_tables(self) -> None:
        self.data = add_condition_errors(self._load_data(), self.spec.data)
        self.error_priors = build_error_priors(self.data)
        self.blocks = divide_into_blocks(self)
        self.noise = self._build_noise()
        consistency.check_parameter_names(self.spec.parameters, self.data, list(self.noise.priors))
        consistency.check_condition_errors(list(self.spec.data.uncertainty or ()), self.noise.joins_experiments)
        consistency.check_model_parameters(self.spec.model, self.spec.parameters)

    def _load_dataset(self, name: str, spec: StudySpec) -> Study:
        study = copy(self)
        study.spec = spec.model_copy(update={"datasets": None})
        try:
            study._load_tables()
        except InputError as error:
            raise InputError(f"datasets.{name}: {error}") from None
        return study

    def _join_datasets(self, studies: dict[str, Study]) -> None:
        model = summarize_models([study.spec.model for study in studies.values()])
        self.spec = self.spec.model_copy(update={"data": None, "noise": None, "model": model})
        default_noise_names = [name for name, spec in (self.spec.datasets or {}).items() if spec.noise is None]
        self.datasets = joining.arrange_datasets(studies, default_noise_names)
        self.data = joining.join_data(self.datasets)
        self.error_priors = build_error_priors(self.data)
        self.blocks = divide_into_blocks(self)
        self.noise = joining.join_noise(self.datasets, self.data.values.size)
        consistency.check_parameter_names(self.spec.parameters, self.data, list(self.noise.priors))

    def _load_data(self) -> Data:
        sd_columns = get_noise_columns(self.spec.noise) | get_uncertainty_columns(self.spec.data)
        return load_data(self.spec.data, self.directory, sd_columns)

    def _define_joint_prior(self) -> JointPriorDefinition:
        """Validate `[joint_prior]`, and replace the priors of the variables that its earlier posterior has."""
        if self.spec.joint_prior is None:
            return JointPriorDefinition()
        definition = define_joint_prior(
            self.spec.joint_prior, list(self.priors), self.fixed, self.spreads, self.directory
        )
        if definition.earlier_posterior is not None:
            marginals = definition.earlier_posterior.priors
            self.priors = {name: marginals.get(name, prior) for name, prior in self.priors.items()}
            self.spreads = {name: marginals.get(f"{name}_spread", prior) for name, prior in self.spreads.items()}
        return definition

    def _build_noise(self) -> Noise:
        return build_noise(self.spec.noise, self.data, self.directory)

    def _check_consistency(self) -> None:
        spec = self.spec
        variable_names = [*self.priors, *(f"{name}_spread" for name in self.spreads), *self.noise.priors]
        consistency.check_parameter_count(len(self.priors))
        self._check_measurements()
        consistency.check_spreads(list(self.spreads), self.data, self.noise.joins_experiments)
        for study in self.dataset_studies:
            consistency.check_surrogate(spec.surrogate, study.spec.model, len(self.input_priors), self.data.values.size)
        consistency.check_sampler(spec.sampler, variable_names)

    def _check_measurements(self) -> None:
        consistency.check_fitted_measurements(self.data)


class ForwardStudy(Study):
    """A study whose model is run but not calibrated, so that its data need no measurements.

    It has no likelihood: `noise` has no terms, and `spec.noise` describes the errors of a hypothetical measurement.

    Args:
        path: The study file, if there is one.
        data: The result of `data_loading.build_forward_data`.
        **keys: The sections of a study file.
    """

    def __init__(self, path: Path | None, data: Data, /, **keys: Any) -> None:
        self.data = data
        super().__init__(path, **keys)

    def _load_data(self) -> Data:
        return self.data

    def _build_noise(self) -> Noise:
        return Noise(cell_count=self.data.values.size)

    def _check_measurements(self) -> None:
        pass


def _validate_datasets(keys: dict[str, Any]) -> dict[str, StudySpec]:
    """Return, for each dataset, the study's keys with that dataset's sections at the top level."""
    if "data" in keys:
        raise InputError("[data] and [datasets] exclude each other. Move the table to [datasets.NAME.data].")
    spec = DatasetsSpec.model_validate({key: keys[key] for key in DatasetsSpec.model_fields if key in keys})
    return {
        name: StudySpec.model_validate(keys | sections | {"datasets": spec.datasets})
        for name, sections in resolve_dataset_sections(spec).items()
    }


def join_studies(studies: dict[str, Study]) -> Study:
    """Return a study whose datasets are `studies`, by name. They must have the same parameters."""
    study = copy(next(iter(studies.values())))
    study._join_datasets(studies)
    return study


def load_study(path: str | Path) -> Study:
    """Read and validate a study file. Raises `InputError` if it is invalid."""
    return Study(Path(path), **read_study_keys(Path(path)))


def make_study_error(path: Path | None, message: str) -> InputError:
    """Prefix `message` with the study file, if there is one."""
    return InputError(f"{path}: {message}" if path else message)
