"""The digests that identify a model and an experiment's inputs, and so decide whether a stored run is reused.

    fingerprint   = digest(fingerprint components)      the model: its code, files and commands
    inputs digest = digest(fingerprint, parameter names, conditions that the model receives)
    run id        = hash(inputs digest, parameter values)
    output label  = "name@" + digest(reader)            the key of an output within a run

Everything that is hashed here is part of the file format, including the order and nesting of the arguments.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hpcuq.io.digest import compute_digest
from hpcuq.models import fingerprint_labels
from hpcuq.models.files import HashedFile, find_files, hash_path
from hpcuq.models.model import ExperimentInputs
from hpcuq.study.data import Experiment
from hpcuq.study.study import Study

READER_LABEL_FORMAT = "{name}@{digest:.12}"
IMPORTED_LABEL_FORMAT = "{name}@imported-{digest:.8}"


class DeclaredInputs(NamedTuple):
    """What the keys `version` and `depends` add to a fingerprint."""

    components: dict[str, str]
    files: list[HashedFile]


def build_experiment_inputs(
    study: Study,
    experiment: Experiment,
    *,
    fingerprint_components: dict[str, str],
    hashed_files: list[HashedFile],
    parameter_names: Iterable[str],
    received_conditions: Any,
    output_labels: list[str],
) -> ExperimentInputs:
    """Compute the digests of one experiment.

    Args:
        study: The study that contains the experiment.
        experiment: The experiment.
        fingerprint_components: The digest or text of each component of the model, by label.
        hashed_files: The files behind those components that a run reads.
        parameter_names: The parameters that the model receives.
        received_conditions: Everything that the model receives of the experiment, as JSON values and arrays.
        output_labels: Per output, its key in `Run.outputs`.
    """
    fingerprint = compute_fingerprint(fingerprint_components)
    sorted_names = sorted(parameter_names)
    rows_digest = compute_digest(len(experiment.rows), normalize_times(experiment))
    return ExperimentInputs(
        experiment=experiment.name,
        conditions=experiment.conditions,
        times=experiment.times,
        required_mask=study.data.required[experiment.rows],
        excusable_mask=study.data.required[experiment.rows] & np.isnan(study.data.values[experiment.rows]),
        fingerprint_components=fingerprint_components,
        fingerprint=fingerprint,
        hashed_files=hashed_files,
        parameter_names=sorted_names,
        received_conditions=received_conditions,
        digest=compute_digest(fingerprint, sorted_names, received_conditions),
        output_labels=output_labels,
        condition_errors=experiment.condition_errors,
        imported_labels=[IMPORTED_LABEL_FORMAT.format(name=name, digest=rows_digest) for name in study.data.outputs],
    )


def compute_fingerprint(components: dict[str, str]) -> str:
    return compute_digest(sorted(components.items()))


def replace_components(inputs: ExperimentInputs, components: dict[str, str]) -> ExperimentInputs:
    """Return the inputs that a model with these fingerprint components has for the same experiment."""
    fingerprint = compute_fingerprint(components)
    digest = compute_digest(fingerprint, inputs.parameter_names, inputs.received_conditions)
    return replace(inputs, fingerprint_components=components, fingerprint=fingerprint, digest=digest)


def normalize_column(column: np.ndarray) -> np.ndarray | list[str]:
    """Make a column's digest independent of its dtype: one more row can turn integers into floats, or widen text."""
    if column.dtype.kind in "biuf":
        return column.astype(float) + 0.0  # the addition turns -0.0 into 0.0
    return list(column.astype(str).tolist())


def normalize_times(experiment: Experiment) -> np.ndarray | list[str] | None:
    return None if experiment.times is None else normalize_column(experiment.times)


def hash_declared_inputs(study: Study) -> DeclaredInputs:
    spec = study.spec.model
    components = {}
    files = []
    if spec.version is not None:
        components[fingerprint_labels.VERSION] = spec.version
    for pattern in spec.depends:
        for name, path in find_files(pattern, study.directory, "depends").items():
            label = fingerprint_labels.FILE.format(name)
            hashed_path = hash_path(path)
            files += hashed_path.files
            # Files in different directories can have the same name, so their digests are chained.
            components[label] = compute_digest(components.get(label), hashed_path.digest)
    return DeclaredInputs(components, files)
