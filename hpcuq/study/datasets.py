"""The `[datasets]` section: several tables, each with its own errors and model, that share the parameters."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import field_validator

from hpcuq.errors import InputError, suggest_name
from hpcuq.study.model_schema import ModelSpec
from hpcuq.study.schema import DataSpec, NoiseSpec
from hpcuq.study.section import Section

if TYPE_CHECKING:
    from hpcuq.study.study import Study

DATASET_SECTIONS = ("data", "noise", "model")
NO_DATASET_MESSAGE = "datasets: there is none to run. Add one as [datasets.NAME.data], or delete an `exclude`."


class DefaultSections(Section):
    """The sections that a dataset can take from the top level."""

    noise: NoiseSpec | None = None
    model: ModelSpec | None = None

    @field_validator("model", mode="before")
    @classmethod
    def _wrap_function(cls, value: Any) -> Any:
        return {"python": value} if callable(value) else value


class DatasetSpec(DefaultSections):
    """`[datasets.NAME]`."""

    data: DataSpec


class DatasetsSpec(DefaultSections):
    """The top-level keys that define a study's datasets."""

    datasets: dict[str, DatasetSpec]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """One dataset, and its position in the study's joined table.

    Attributes:
        name: Its key under `[datasets]`.
        study: The dataset by itself, as a study with a top-level `[data]`.
        rows: Its `(rows,)` indices in the joined table.
        output_indices: The index of each of its outputs in the joined table.
        cells: For each of its cells, the index of the same cell in the joined table.
        experiment_indices: Its experiments in the joined table.
        variable_names: For each noise variable of `study`, its name in the posterior.
    """

    name: str
    study: Study
    rows: np.ndarray
    output_indices: np.ndarray
    cells: np.ndarray
    experiment_indices: range
    variable_names: dict[str, str]


def resolve_dataset_sections(spec: DatasetsSpec) -> dict[str, dict[str, Any]]:
    """Return the three sections of each dataset that is not excluded, with the top level's where it has none."""
    _check_dataset_names(list(spec.datasets))
    for section in ("noise", "model"):
        names = [name for name, dataset in spec.datasets.items() if getattr(dataset, section) is None]
        if names and getattr(spec, section) is None:
            raise InputError(f"[datasets.{names[0]}.{section}] is missing. Add it, or a top-level [{section}].")
        if not names and getattr(spec, section) is not None:
            raise InputError(f"[{section}] has no effect, since every dataset has its own. Delete it.")
    _check_default_noise_outputs(spec)
    sections = {
        name: {
            "data": dataset.data,
            "noise": dataset.noise or _restrict_noise(spec.noise, dataset.data.outputs),
            "model": dataset.model or spec.model,
        }
        for name, dataset in spec.datasets.items()
        if dataset.data.exclude is not True
    }
    if not sections:
        raise InputError(NO_DATASET_MESSAGE)
    return sections


def split_dataset_keys(keys: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the unvalidated keys of each dataset as a study by itself. For a forward study, `[noise]` is optional."""
    datasets = keys["datasets"]
    if "data" in keys or not isinstance(datasets, dict) or not all(isinstance(own, dict) for own in datasets.values()):
        raise InputError("datasets: give each table as [datasets.NAME.data], and no top-level [data].")
    _check_dataset_names(list(datasets))
    common_keys = {key: value for key, value in keys.items() if key != "datasets"}
    dataset_keys = {
        name: common_keys | sections
        for name, sections in datasets.items()
        if not (isinstance(sections.get("data"), dict) and sections["data"].get("exclude") is True)
    }
    if not dataset_keys:
        raise InputError(NO_DATASET_MESSAGE)
    return dataset_keys


def summarize_models(models: list[ModelSpec]) -> ModelSpec:
    """Return the keys that apply to a job as a whole, and not to the runs of one dataset."""
    limits = [model.max_concurrent for model in models if model.max_concurrent]
    return ModelSpec.model_construct(
        offline=any(model.offline for model in models), max_concurrent=min(limits, default=None)
    )


def _check_dataset_names(names: list[str]) -> None:
    """A name becomes part of the names of experiments, variables and files."""
    for name in names:
        if not name or not all(character.isalnum() or character in "_-" for character in name):
            raise InputError(f"datasets: {name!r} cannot be part of a file name. Use letters, digits, _ and -.")


def _check_default_noise_outputs(spec: DatasetsSpec) -> None:
    outputs = [name for dataset in spec.datasets.values() if not dataset.noise for name in dataset.data.outputs]
    for name in spec.noise.outputs if spec.noise else ():
        if name not in outputs:
            raise InputError(
                f"noise.outputs.{name}: no dataset that uses the top-level [noise] has this output. "
                f"{suggest_name(name, outputs)}"
            )


def _restrict_noise(spec: NoiseSpec | None, outputs: list[str]) -> NoiseSpec:
    assert spec is not None
    return spec.model_copy(update={"outputs": {name: keys for name, keys in spec.outputs.items() if name in outputs}})
