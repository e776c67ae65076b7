"""The search for stored runs that have another fingerprint or other conditions, yet may be this model's."""

from collections import Counter, defaultdict
from collections.abc import Callable
from types import FunctionType

from hpcuq.execution.identity import settings
from hpcuq.execution.identity.versions import Aliases, ModelVersion, apply_fingerprint_alias, get_base_fingerprint
from hpcuq.execution.store import RunStore, StoredConditions
from hpcuq.io.digest import compute_digest
from hpcuq.models import fingerprint_labels
from hpcuq.models.fingerprint import normalize_column
from hpcuq.models.model import ExperimentInputs
from hpcuq.study.study import Study

type AliasFilter = Callable[[ExperimentInputs, str], bool]  # whether the inputs may take a stored fingerprint


def find_fingerprint_aliases(store: RunStore, version: ModelVersion, is_allowed: AliasFilter) -> list[Aliases]:
    """Return the models that have run the same experiments more often than `version` has, the latest first."""
    run_counts: dict[str, Counter[str]] = defaultdict(Counter)  # by experiment and fingerprint, the latest first
    for run in sorted(store.runs.values(), key=lambda run: -run.finish_time):
        if run.outputs:
            run_counts[run.experiment][run.model_fingerprint] += 1
    candidates: dict[str, list[str]] = defaultdict(list)
    for source, base in zip(version.source_inputs, version.base_inputs):
        base_counts: Counter[str] = Counter()
        for fingerprint, run_count in run_counts[source.experiment].items():
            base_counts[get_base_fingerprint(store, fingerprint)] += run_count
        for fingerprint, run_count in base_counts.items():
            is_new = fingerprint in store.models and fingerprint not in candidates[source.fingerprint]
            has_more_runs = run_count > base_counts[base.fingerprint]
            if is_new and has_more_runs and source.fingerprint == base.fingerprint and is_allowed(source, fingerprint):
                candidates[source.fingerprint].append(fingerprint)
    candidate_count = min(max(map(len, candidates.values()), default=0), settings.MAX_TRIED_VERSION_COUNT)
    return [
        Aliases({source: ranked[rank] for source, ranked in candidates.items() if rank < len(ranked)})
        for rank in range(candidate_count)
    ]


def is_hashed_differently(store: RunStore, study: Study, inputs: ExperimentInputs, fingerprint: str) -> bool:
    """Return whether `fingerprint` may be what format 1 computed for this very model.

    It omitted the values that a function object seemed only to add to, and the files in symlinked subdirectories.
    """
    stored_model = store.models[fingerprint]
    if "conditions" in stored_model:
        return False
    prefixes = [fingerprint_labels.REFERENCED_VALUE.format("")]
    if not isinstance(study.spec.model.python, FunctionType | str | None):
        prefixes.append(fingerprint_labels.FUNCTION)
    if any(file.path.parent.resolve() != file.path.parent for file in inputs.hashed_files):
        prefixes.append(fingerprint_labels.FILE.format(""))
    differences = stored_model["covers"].items() ^ inputs.fingerprint_components.items()
    return all(label.startswith(tuple(prefixes)) for label, _ in differences)


def record_conditions(store: RunStore, version: ModelVersion, receives_all_conditions: bool) -> None:
    """Store a digest of each column that the model receives, for `find_digest_aliases` in later jobs."""
    for fingerprint, first_inputs in {inputs.fingerprint: inputs for inputs in version.base_inputs}.items():
        conditions = dict(store.get_model(fingerprint).get("conditions", {}))
        for inputs in version.base_inputs:
            if receives_all_conditions and inputs.fingerprint == fingerprint and inputs.digest not in conditions:
                conditions[inputs.digest] = _hash_conditions(inputs)
        store.update_model(fingerprint, {"covers": first_inputs.fingerprint_components, "conditions": conditions})


def find_digest_aliases(store: RunStore, study: Study, version: ModelVersion, is_declared: bool) -> dict[str, str]:
    """Match each experiment without runs to a stored one that differs only in its name, or in which columns it has.

    A Python function receives every column, but seldom reads notes or ids. If `is_declared`, the name alone suffices.
    """
    run_counts = Counter(run.inputs_digest for run in store.runs.values() if run.outputs)
    used_digests = {inputs.digest for inputs in version.base_inputs}
    aliases = {}
    for source, base, current in zip(version.source_inputs, version.base_inputs, version.build_experiment_inputs()):
        is_aliased = apply_fingerprint_alias(store, source, version.new_aliases).digest != base.digest
        if is_aliased or (run_counts[current.digest] and not is_declared):
            continue
        conditions = _hash_conditions(base)
        stored_conditions = store.get_model(base.fingerprint).get("conditions", {})
        matches = [
            digest
            for digest, stored in stored_conditions.items()
            if digest not in used_digests and _may_be_equal(stored, conditions, study.data.experiment_column)
        ]
        matches.sort(
            key=lambda digest: (stored_conditions[digest]["experiment"] != base.experiment, -run_counts[digest])
        )
        if is_declared:
            matches += _find_digests_by_name(store, base, used_digests)
        if matches and (not run_counts[current.digest] or run_counts[matches[0]] > run_counts[current.digest]):
            aliases[base.digest] = matches[0]
    return aliases


def _hash_conditions(inputs: ExperimentInputs) -> StoredConditions:
    return StoredConditions(
        experiment=inputs.experiment,
        shape=compute_digest(inputs.row_count, inputs.parameter_names),
        columns={name: compute_digest(normalize_column(column)) for name, column in inputs.conditions.items()},
    )


def _may_be_equal(stored: StoredConditions, current: StoredConditions, experiment_column: str | None) -> bool:
    common_names = (stored["columns"].keys() & current["columns"].keys()) - {experiment_column}
    has_equal_columns = all(stored["columns"][name] == current["columns"][name] for name in common_names)
    return has_equal_columns and stored["shape"] == current["shape"]


def _find_digests_by_name(store: RunStore, inputs: ExperimentInputs, used_digests: set[str]) -> list[str]:
    run_counts = Counter(
        run.inputs_digest
        for run in store.runs.values()
        if (run.experiment, run.model_fingerprint) == (inputs.experiment, inputs.fingerprint)
        and inputs.has_parameters_of(run)
    )
    return [digest for digest, _ in run_counts.most_common() if digest not in used_digests]
