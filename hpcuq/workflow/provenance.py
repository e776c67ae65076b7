"""The identity of a model, and the provenance record that every result file stores."""

from collections.abc import Sequence
from dataclasses import dataclass

from hpcuq.io.digest import compute_digest
from hpcuq.models.composite import CompositeModel
from hpcuq.models.model import ExperimentInputs, Model
from hpcuq.records.provenance import DatasetProvenance, ModelProvenance, Provenance
from hpcuq.study.study import Study

PYTHON_COMMAND_LINE = ("python",)  # a Python caller's own arguments may be private, so they are not stored


@dataclass(frozen=True)
class ModelIdentity:
    """Digests of a model over all experiments of a study. Their values are part of the file format."""

    fingerprint: str
    fingerprint_components: dict[str, str]
    shared_fingerprint: str  # omits the files of single experiments, so adding an experiment does not change it
    readers_digest: str  # empty for a model without output readers


def compute_model_identity(model: Model, experiment_inputs: list[ExperimentInputs]) -> ModelIdentity:
    """`experiment_inputs` are the model's own, or those of one of its versions."""
    if isinstance(model, CompositeModel):
        own_inputs = model.split_inputs(experiment_inputs)
        return _join_identities(
            {
                name: compute_model_identity(dataset_model, own_inputs[name])
                for name, dataset_model in model.models.items()
            }
        )
    components: dict[str, str] = {}
    for inputs in experiment_inputs:
        components |= inputs.fingerprint_components
    shared_components = {
        label: content for label, content in components.items() if label not in model.experiment_specific_components
    }
    output_labels = [inputs.output_labels for inputs in experiment_inputs]
    return ModelIdentity(
        fingerprint=compute_digest(sorted({inputs.fingerprint for inputs in experiment_inputs})),
        fingerprint_components=components,
        shared_fingerprint=compute_digest(sorted(shared_components.items())),
        readers_digest=compute_digest(output_labels) if model.has_run_directories else "",
    )


def _join_identities(identities: dict[str, ModelIdentity]) -> ModelIdentity:
    """`identities` are those of the datasets' models, by dataset name."""
    return ModelIdentity(
        fingerprint=compute_digest([identity.fingerprint for identity in identities.values()]),
        fingerprint_components={
            f"{name}: {label}": content
            for name, identity in identities.items()
            for label, content in identity.fingerprint_components.items()
        },
        shared_fingerprint=compute_digest([identity.shared_fingerprint for identity in identities.values()]),
        readers_digest=compute_digest([identity.readers_digest for identity in identities.values()]),
    )


def build_provenance(
    study: Study,
    model: Model,
    experiment_inputs: list[ExperimentInputs],
    command_line: Sequence[str] = PYTHON_COMMAND_LINE,
) -> Provenance:
    """Return the study, data, model, command and package versions from which a result is computed."""
    from hpcuq.runtime.versions import get_package_versions

    identity = compute_model_identity(model, experiment_inputs)
    columns = study.data.columns | dict(zip(study.data.outputs, study.data.values.T))
    provenance = Provenance(
        study=study.to_resolved_keys(),
        data={name: column.tolist() for name, column in columns.items()},
        model=ModelProvenance(
            fingerprint=identity.fingerprint,
            covers=identity.fingerprint_components,
            templates=model.get_templates(),
            source=compute_model_identity(model, model.experiment_inputs).fingerprint_components,
        ),
        command=" ".join(command_line),
        versions=get_package_versions(),
    )
    if isinstance(model, CompositeModel):
        own_inputs = model.split_inputs(experiment_inputs)
        provenance["datasets"] = {
            dataset.name: DatasetProvenance(
                rows=[int(dataset.rows[0]), int(dataset.rows[-1]) + 1],
                experiments=[experiment.name for experiment in dataset.study.data.experiments],
                variables=dataset.variable_names,
                units=dict(dataset.study.data.units),
                provenance=build_provenance(
                    dataset.study, model.models[dataset.name], own_inputs[dataset.name], command_line
                ),
            )
            for dataset in study.datasets
        }
    if not study.joint_prior_definition.is_empty:
        provenance["joint_prior"] = study.joint_prior_definition.to_provenance()
    return provenance
