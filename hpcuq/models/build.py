"""Construct a model from the `[model]` section of a study."""

import logging

from hpcuq.errors import InputError
from hpcuq.models import fingerprint_labels
from hpcuq.models.composite import CompositeModel
from hpcuq.models.files import HashedFile
from hpcuq.models.fingerprint import build_experiment_inputs, hash_declared_inputs, normalize_column
from hpcuq.models.model import ExperimentInputs, Model
from hpcuq.models.python.function import ModelFunction
from hpcuq.models.python.model import PythonModel
from hpcuq.models.python.source import find_function_source
from hpcuq.models.settings import DEFAULT_PYTHON_RETRIES
from hpcuq.study.data import Experiment
from hpcuq.study.study import Study

logger = logging.getLogger(__name__)


def build_model(study: Study) -> Model:
    """Return the study's model, fingerprinted."""
    model = _build_composite_model(study) if study.datasets else build_single_model(study)
    received_names = {name for inputs in model.experiment_inputs for name in inputs.parameter_names}
    for name in study.spec.parameters:
        if name not in received_names:
            logger.warning(
                "The parameter %s is in no template or command, nor in [model] parameters, so it cannot affect any "
                "output.",
                name,
            )
    return model


def _build_composite_model(study: Study) -> CompositeModel:
    models = []
    for dataset in study.datasets:
        try:
            models.append(build_single_model(dataset.study))
        except InputError as error:
            raise InputError(f"datasets.{dataset.name}: {error}") from None
    return CompositeModel(study.data, study.datasets, models)


def build_single_model(study: Study) -> Model:
    """Return the model of one dataset: an external model, a Python model, or one whose runs are imported."""
    spec = study.spec.model
    if spec.is_external:
        from hpcuq.models.external.build import build_external_model

        return build_external_model(study)

    function = spec.python
    components, files = hash_declared_inputs(study)
    hashes_code = spec.version is None  # `version` replaces the code in the fingerprint
    if isinstance(function, str):
        function = find_function_source(function, study.directory, "[model] python")
        components[fingerprint_labels.FUNCTION_NAME] = function.function_name
        if hashes_code:
            components |= function.get_fingerprint_components()
    elif function is not None and hashes_code:
        from hpcuq.models.python.closures import fingerprint_function

        components |= fingerprint_function(function)

    experiment_inputs = [
        _build_function_inputs(study, experiment, components, files) for experiment in study.data.experiments
    ]
    if function is None:
        return Model(study.data.outputs, experiment_inputs)
    model_function = ModelFunction(
        source=function,
        output_names=study.data.outputs,
        experiment_inputs=experiment_inputs,
        skips_errors=spec.on_error == "skip",
        timeout=spec.timeout,
        is_vectorized=spec.vectorized,
        selects_parameters=spec.parameters is not None or bool(study.error_priors),
    )
    return PythonModel(model_function, retries=DEFAULT_PYTHON_RETRIES if spec.retries is None else spec.retries)


def _build_function_inputs(
    study: Study, experiment: Experiment, components: dict[str, str], files: list[HashedFile]
) -> ExperimentInputs:
    """Build the inputs of a model that receives every condition, and by default every parameter."""
    listed_names = study.spec.model.parameters
    conditions = [(name, normalize_column(column)) for name, column in sorted(experiment.conditions.items())]
    return build_experiment_inputs(
        study,
        experiment,
        fingerprint_components=components,
        hashed_files=files,
        parameter_names=study.spec.parameters if listed_names is None else set(listed_names),
        received_conditions=[len(experiment.rows), conditions],
        output_labels=study.data.outputs,
    )
