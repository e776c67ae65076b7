"""The versions of a model, each of which has its own run ids.

The study and its files give each experiment a fingerprint and an inputs digest. The store modifies them in two ways:

- An *alias* replaces them by those of a stored model that repeats have shown to be the same.
- A *revision* is added to them when repeats have shown a change that the fingerprint does not cover.
"""

from dataclasses import dataclass, field, replace

from hpcuq.execution.store import RunStore
from hpcuq.io.digest import compute_digest
from hpcuq.models import fingerprint_labels
from hpcuq.models.fingerprint import compute_fingerprint, replace_components
from hpcuq.models.model import ExperimentInputs


@dataclass(frozen=True)
class Aliases:
    """Aliases that are not yet in the store."""

    fingerprints: dict[str, str] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)  # applied after `fingerprints`


@dataclass(frozen=True)
class ModelVersion:
    source_inputs: list[ExperimentInputs]  # as the study and its files give them
    base_inputs: list[ExperimentInputs]  # with aliases, but without the revision
    revision: int
    new_aliases: Aliases

    def build_experiment_inputs(self) -> list[ExperimentInputs]:
        """Return the inputs that identify this version's runs. Revision 0 leaves them as they are."""
        return [_add_revision(inputs, self.revision) if self.revision else inputs for inputs in self.base_inputs]


def list_versions(store: RunStore, source_inputs: list[ExperimentInputs], new_aliases: Aliases) -> list[ModelVersion]:
    """Return the model's revisions, the most recently selected first."""
    base_inputs = []
    selection_numbers = {0: 0}
    for inputs in source_inputs:
        inputs = apply_fingerprint_alias(store, inputs, new_aliases)
        stored_model = store.get_model(inputs.fingerprint)
        digests = stored_model.get("digest_aliases", {}) | new_aliases.digests
        base_inputs.append(replace(inputs, digest=digests.get(inputs.digest, inputs.digest)))
        for revision, number in stored_model.get("revisions", {}).items():
            selection_numbers[int(revision)] = max(number, selection_numbers.get(int(revision), 0))
    revisions = sorted(selection_numbers, key=lambda revision: -selection_numbers[revision])
    return [ModelVersion(source_inputs, base_inputs, revision, new_aliases) for revision in revisions]


def apply_fingerprint_alias(store: RunStore, inputs: ExperimentInputs, new_aliases: Aliases) -> ExperimentInputs:
    alias = new_aliases.fingerprints.get(inputs.fingerprint, store.get_model(inputs.fingerprint).get("same_as"))
    return replace_components(inputs, store.models[alias]["covers"]) if alias else inputs


def create_revision(store: RunStore, version: ModelVersion) -> ModelVersion:
    """Return `version` with a revision that no stored model has."""
    revisions = [int(revision) for model in store.models.values() for revision in model.get("revisions", {})]
    return replace(version, revision=max(revisions, default=0) + 1)


def record_selection(store: RunStore, version: ModelVersion) -> None:
    """Store the version's aliases, and make it the first that `list_versions` returns."""
    numbers = [number for model in store.models.values() for number in model.get("revisions", {}).values()]
    selection = {str(version.revision): max(numbers, default=0) + 1}
    for source, base in zip(version.source_inputs, version.base_inputs):
        if source.fingerprint in version.new_aliases.fingerprints:
            store.update_model(
                source.fingerprint, {"covers": source.fingerprint_components, "same_as": base.fingerprint}
            )
        stored_model = store.get_model(base.fingerprint)
        store.update_model(
            base.fingerprint,
            {
                "covers": base.fingerprint_components,
                "revisions": stored_model.get("revisions", {}) | selection,
                "digest_aliases": stored_model.get("digest_aliases", {}) | version.new_aliases.digests,
            },
        )


def get_base_fingerprint(store: RunStore, fingerprint: str) -> str:
    """Return a stored fingerprint without its revision."""
    components = dict(store.get_model(fingerprint).get("covers", {}))
    return compute_fingerprint(components) if components.pop(fingerprint_labels.REVISION, None) else fingerprint


def is_refuted(store: RunStore, fingerprint: str) -> bool:
    """Return whether another revision of the stored model was selected more recently."""
    selection_numbers = store.get_model(get_base_fingerprint(store, fingerprint)).get("revisions", {})
    revision = store.models[fingerprint]["covers"].get(fingerprint_labels.REVISION, "0")
    return revision != max(selection_numbers, key=lambda name: selection_numbers[name], default=revision)


def _add_revision(inputs: ExperimentInputs, revision: int) -> ExperimentInputs:
    components = inputs.fingerprint_components | {fingerprint_labels.REVISION: str(revision)}
    return replace(
        inputs,
        fingerprint_components=components,
        fingerprint=compute_fingerprint(components),
        digest=compute_digest(inputs.digest, revision),
    )
