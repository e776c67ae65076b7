"""`interface = "dakota"`: the parameters file that Dakota's fork interface gives a driver, in the standard format."""

import zlib
from dataclasses import dataclass
from typing import Any

from hpcuq.models.external.template_values import is_constant
from hpcuq.models.readers.dakota import RESULTS_FILE_NAME
from hpcuq.study.data import Data, Experiment
from hpcuq.study.study import Study

PARAMETERS_FILE_NAME = "params.in"
DRIVER_ARGUMENTS = (PARAMETERS_FILE_NAME, RESULTS_FILE_NAME)
DRIVER_ENVIRONMENT = {"DAKOTA_PARAMETERS_FILE": PARAMETERS_FILE_NAME, "DAKOTA_RESULTS_FILE": RESULTS_FILE_NAME}
VALUE_COLUMNS = 43  # Dakota's own alignment
MAX_EVALUATION_ID = 2**31 - 1  # a driver can read it into a 32-bit integer


@dataclass(frozen=True, kw_only=True)
class DakotaInterface:
    """The parameters file of one experiment.

    Attributes:
        parameter_names: The first variables, in the order of the study.
        conditions: The other variables, by name.
        responses: By output, the names of its functions: one, or one per row.
    """

    parameter_names: list[str]
    conditions: dict[str, Any]
    responses: dict[str, list[str]]

    @property
    def function_names(self) -> list[str]:
        return [name for names in self.responses.values() for name in names]

    def get_reader_keys(self, output_name: str) -> dict[str, Any]:
        return {"responses": self.responses[output_name], "functions": self.function_names, "scale": 1.0, "offset": 0.0}

    def render_parameters_file(self, parameters: dict[str, float]) -> str:
        """Request every function's value, and no derivative."""
        variables = {name: parameters[name] for name in self.parameter_names}
        variables |= {name: parameters.get(name, value) for name, value in self.conditions.items()}  # with any error
        entries: list[tuple[Any, str]] = [(len(variables), "variables")]
        entries += [(value, _format_descriptor(name)) for name, value in variables.items()]
        entries.append((len(self.function_names), "functions"))
        entries += [(1, f"ASV_{number}:{name}") for number, name in enumerate(self.function_names, start=1)]
        continuous_variables = [
            (number, name)
            for number, name in enumerate(self.parameter_names, start=1)
            if isinstance(parameters[name], float)
        ]
        entries.append((len(continuous_variables), "derivative_variables"))
        for position, (number, name) in enumerate(continuous_variables, start=1):
            entries.append((number, f"DVV_{position}:{_format_descriptor(name)}"))
        evaluation_id = zlib.crc32(_format_entries(entries).encode()) % MAX_EVALUATION_ID + 1
        return _format_entries([*entries, (0, "analysis_components"), (evaluation_id, "eval_id"), (0, "metadata")])


def build_dakota_interface(study: Study, experiment: Experiment) -> DakotaInterface:
    data = study.data
    responses = {}
    for output_index, output_name in enumerate(data.outputs):
        descriptor = _format_descriptor(output_name)
        is_field = any(
            data.required[other.rows, output_index].sum() > 1 and not has_replicate_rows(other)
            for other in data.experiments
        )
        numbers = range(1, len(experiment.rows) + 1)
        responses[output_name] = [f"{descriptor}_{number}" for number in numbers] if is_field else [descriptor]
    condition_names = _select_conditions(data, is_explicit=study.spec.data.conditions is not None)
    listed_names = study.spec.model.parameters
    return DakotaInterface(
        parameter_names=[name for name in study.spec.parameters if listed_names is None or name in listed_names],
        conditions={name: experiment.conditions[name][:1].tolist()[0] for name in condition_names},
        responses=responses,
    )


def has_replicate_rows(experiment: Experiment) -> bool:
    """Whether the model cannot tell the rows of an experiment apart."""
    return experiment.times is None and all(map(is_constant, experiment.conditions.values()))


def _select_conditions(data: Data, is_explicit: bool) -> list[str]:
    """Return the conditions that are constant within every experiment, like Dakota's configuration variables."""
    names = [name for name in data.conditions if all(is_constant(item.conditions[name]) for item in data.experiments)]
    id_column = data.experiment_column
    if is_explicit or id_column is None or id_column not in names:
        return names
    # A driver can read its variables by position, so the id comes last, and only if the driver may need it.
    names.remove(id_column)
    is_needed = data.columns[id_column].dtype.kind != "U" or (not names and len(data.experiments) > 1)
    return [*names, id_column] if is_needed else names


def _format_descriptor(name: str) -> str:
    return "_".join(name.split())


def _format_entries(entries: list[tuple[Any, str]]) -> str:
    """A float gets 17 digits, one more than from Dakota, so that the driver reads the exact value."""
    texts = [f"{value:.16e}" if isinstance(value, float) else str(value) for value, _ in entries]
    return "".join(f"{text:>{VALUE_COLUMNS}} {tag}\n" for text, (_, tag) in zip(texts, entries))
