"""Construct an external model from the `[model]` section of a study."""

from functools import cache

from hpcuq.errors import InputError, suggest_name
from hpcuq.io.tables.column_names import find_matching_names
from hpcuq.models.external.condition_errors import check_conditions_are_used
from hpcuq.models.external.experiment_builder import ExperimentBuilder
from hpcuq.models.external.model import ExternalModel
from hpcuq.models.files import hash_path
from hpcuq.models.fingerprint import hash_declared_inputs
from hpcuq.models.settings import DEFAULT_EXTERNAL_RETRIES
from hpcuq.study.study import Study


def build_external_model(study: Study) -> ExternalModel:
    """Validate the templates, files, commands and readers of every experiment, and compute their fingerprints."""
    spec = study.spec.model
    if not spec.offline and not spec.interface:
        _check_outputs_have_readers(study)

    declared_inputs = hash_declared_inputs(study)
    hash_path_once = cache(hash_path)  # experiments share most of their files
    experiment_inputs = []
    run_specifications = []
    experiment_specific_components: set[str] = set()
    for experiment in study.data.experiments:
        builder = ExperimentBuilder(study, experiment, declared_inputs, hash_path_once)
        inputs, specification = builder.build()
        experiment_inputs.append(inputs)
        run_specifications.append(specification)
        experiment_specific_components |= builder.experiment_specific_components

    check_conditions_are_used(run_specifications, experiment_inputs[0])
    if spec.parameters is not None:
        unlisted_names = {name for inputs in experiment_inputs for name in inputs.parameter_names} - {*spec.parameters}
        if unlisted_names:
            raise InputError(
                f"[model] parameters lacks {min(unlisted_names)}, which a template or command uses. Add it, or delete "
                "the key: an external model needs none."
            )
    return ExternalModel(
        output_names=study.data.outputs,
        experiment_inputs=experiment_inputs,
        run_specifications=run_specifications,
        retries=DEFAULT_EXTERNAL_RETRIES if spec.retries is None else spec.retries,
        timeout=spec.timeout,
        study_directory=study.directory,
        scratch=spec.scratch,
        keeps_successful_runs=spec.keep == "all",
        busy_pattern=spec.busy,
        busy_wait_seconds=spec.busy_wait,
        experiment_specific_components=experiment_specific_components,
    )


def _check_outputs_have_readers(study: Study) -> None:
    reader_names = study.spec.model.outputs.keys()
    for name in study.data.outputs:
        if not find_matching_names(name, reader_names):
            has_unused_reader = bool(reader_names - set(study.data.outputs))
            hint = suggest_name(name, reader_names) if has_unused_reader else ""
            raise InputError(
                f"[model.outputs] has no reader for the output {name!r}. {hint} A reader looks like: "
                f"{name} = {{ file = \"stdout\", regex = '{name}\\s*=\\s*(\\S+)' }}"
            )
