"""What a result was computed from. It is stored as JSON, so the keys are part of the file format."""

from typing import Any, NotRequired, TypedDict


class ModelProvenance(TypedDict):
    fingerprint: str
    covers: dict[str, str]  # the components of the fingerprint: a digest for each label, such as "source file"
    templates: dict[str, str]  # the text of each deck template, by file name
    source: NotRequired[
        dict[str, str]
    ]  # the components as the files gave them; --same-model keeps the earlier `covers`


class DatasetProvenance(TypedDict):
    rows: list[int]  # the start and the stop of its rows in the joined table
    experiments: list[str]  # their ids within the dataset
    variables: dict[str, str]  # for each noise variable of the dataset by itself, its name in the posterior
    units: dict[str, str]  # by column
    provenance: Provenance  # of the dataset, as a study by itself


class StoredConstraint(TypedDict):
    text: str
    parameters: list[str]  # the inferred parameters that it names
    constants: dict[str, float]  # the values of the fixed ones


class JointPriorProvenance(TypedDict):
    digest: str  # of the correlations, the constraints and the earlier posterior's draws
    constraints: list[StoredConstraint]  # with those that an earlier posterior passed on


class Provenance(TypedDict):
    study: dict[str, Any]  # the study's keys, with defaults filled in
    data: dict[str, list[Any]]  # the data table, by column
    model: ModelProvenance
    command: str
    versions: dict[str, str]  # by package name
    datasets: NotRequired[dict[str, DatasetProvenance]]  # by name, if the study has [datasets]
    joint_prior: NotRequired[JointPriorProvenance]  # absent if the priors are independent
    posterior: NotRequired[Provenance]  # of a propagation: the provenance of the posterior that it drew from
