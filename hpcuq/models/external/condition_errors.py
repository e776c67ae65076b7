"""Give the templates of a run the conditions that include its errors."""

from typing import Any

from hpcuq.errors import InputError
from hpcuq.io.tables.column_names import Columns
from hpcuq.models.external.run_specification import RunSpecification
from hpcuq.models.external.template_values import convert_condition
from hpcuq.models.model import ExperimentInputs

ROWS_VARIABLE = "rows"


def add_shifted_conditions(
    specification: RunSpecification, inputs: ExperimentInputs, parameters: dict[str, float]
) -> dict[str, Any]:
    """Return a run's `parameters`, and the new value of each template variable that its errors change."""
    shifted_conditions = inputs.shift_conditions(parameters)
    if not shifted_conditions:
        return parameters
    conditions = Columns(inputs.conditions | shifted_conditions)
    variables: dict[str, Any] = dict(parameters)
    for name in specification.variables:
        if name in conditions:
            variables[name] = convert_condition(conditions[name])
        elif name == ROWS_VARIABLE:
            columns = [column.tolist() for column in conditions.values()]
            variables[name] = [dict(zip(conditions, row)) for row in zip(*columns)]
    return variables


def check_conditions_are_used(specifications: list[RunSpecification], inputs: ExperimentInputs) -> None:
    """Refuse the error of a condition that reaches no run. `inputs` are those of any experiment."""
    names = {name for specification in specifications for name in specification.variables}
    for error in inputs.condition_errors:
        if ROWS_VARIABLE not in names and not any(name in Columns({error.condition: None}) for name in names):
            raise InputError(
                f"data.uncertainty.{error.condition}: no template or command uses this condition, so its error would "
                "have no effect. Put it in a deck, or delete the key."
            )
