"""Resolving the variables of one experiment's templates, and recording which of them its runs depend on."""

import os
from typing import Any

import numpy as np

from hpcuq.errors import InputError, suggest_name
from hpcuq.models.external.template_syntax import is_plain_name
from hpcuq.models.external.template_values import TEMPLATE_BUILTINS, VaryingCondition, convert_condition
from hpcuq.models.external.templates import analyze_template, render_template, select_literal_names
from hpcuq.study.data import Experiment
from hpcuq.study.study import Study


class TemplateContext:
    """The variables of one experiment's templates.

    Attributes:
        parameter_names: The parameters that the registered templates use.
        variables: The value of every other variable that they use.
        literal_names: The parameters and conditions that are no identifiers, but need no backticks.
        differs_from_jinja: Whether release 0.1.0 rendered any of the templates differently.
    """

    def __init__(self, study: Study, experiment: Experiment) -> None:
        self.study = study
        self.experiment = experiment
        self.parameter_names: set[str] = set()
        self.variables: dict[str, Any] = {}
        self.literal_names = select_literal_names([*study.spec.parameters, *experiment.conditions])
        self.differs_from_jinja = False

    def find_variables(self, template: str, location: str) -> frozenset[str]:
        """Return the names of the variables that a template uses without defining them."""
        if "{" not in template:
            return frozenset()
        parsed_template = analyze_template(template, location, self.literal_names)
        self.differs_from_jinja |= parsed_template.differs_from_jinja
        for name in self.study.spec.parameters:
            if not is_plain_name(name) and name not in self.literal_names:
                self._check_name_is_quoted(name, template, location)
        return parsed_template.variable_names

    def register_template(self, template: str, location: str) -> None:
        """Record the variables of a template that is rendered for every run."""
        for name in sorted(self.find_variables(template, location)):
            if name in self.study.spec.parameters:
                self.parameter_names.add(name)
            else:
                self.variables[name] = self._resolve_variable(name, location)

    def render_name(self, template: str, location: str) -> str:
        """Render a name that is the same for all runs of the experiment, so cannot use parameters."""
        variables = {}
        for name in sorted(self.find_variables(template, location)):
            if name in self.study.spec.parameters:
                raise InputError(f"{location}: {template!r} uses the parameter {name}. A name may use only conditions.")
            variables[name] = self._resolve_variable(name, location)
        return render_template(template, variables, location, self.literal_names)

    def render_run_path(self, template: str, location: str) -> str:
        """Render and normalize a path, which must be inside the run directory."""
        path = os.path.normpath(self.render_name(template, location))
        if os.path.isabs(path) or path.startswith(".."):
            raise InputError(
                f"{location}: {path} is outside the run directory, so all runs would share it. Give a path inside it."
            )
        return path

    def serialize_variables(self) -> list[tuple[str, Any]]:
        """Return the variables that identify a run. The layout is hashed, so it is part of the file format."""
        return [
            (name, value.tolist() if isinstance(value, VaryingCondition) else value)
            for name, value in sorted(self.variables.items())
            if value is not TEMPLATE_BUILTINS.get(name) and name != "study_folder"
        ]

    def _check_name_is_quoted(self, name: str, template: str, location: str) -> None:
        """Refuse a bare parameter name that is also an expression, such as `a-b`."""
        masked_template = template.replace(f"`{name}`", "pi")
        if name in analyze_template(masked_template, location, self.literal_names | {name}).variable_names:
            raise InputError(
                f"{location}: {name} is both a parameter and an expression. Write {{{{ `{name}` }}}} for the "
                "parameter, or rename it."
            )

    def _resolve_variable(self, name: str, location: str) -> Any:
        conditions = self.experiment.conditions
        if name in conditions:
            column = conditions[name]
            if column.dtype.kind == "f" and np.isnan(column).all():
                raise InputError(f"{location} uses {name!r}, which is empty for experiment {self.experiment.name!r}.")
            return convert_condition(column)
        if name in TEMPLATE_BUILTINS:
            return TEMPLATE_BUILTINS[name]
        if name == "experiment":
            return self.experiment.name
        if name == "study_folder":
            return str(self.study.directory)
        if name == "rows":
            columns = [column.tolist() for column in conditions.values()]
            return [dict(zip(conditions, row)) for row in zip(*columns)]
        hint = suggest_name(name, [*self.study.spec.parameters, *conditions])
        raise InputError(f"{location}: {name!r} is neither a parameter nor a condition. {hint}")
