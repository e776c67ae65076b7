"""The input files, commands and outputs of the runs of one experiment."""

import os
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hpcuq.models.external.dakota import PARAMETERS_FILE_NAME, DakotaInterface
from hpcuq.models.external.outputs import OutputExtractor
from hpcuq.models.external.success_rule import SuccessRule
from hpcuq.models.external.templates import check_line_widths, render_template


@dataclass(kw_only=True)
class RunSpecification:
    """Everything but the parameter values that is needed to execute a run. File names are relative to its directory.

    Attributes:
        success_rule: What a run must show before its outputs are read.
        extractors: One per output that has a reader.
        max_columns: The maximum width of a rendered line of a deck.
        dakota_interface: Generates the parameters file, if the command is a Dakota driver.
        variables: The values of the variables that the templates use, except parameters.
        literal_names: The variables that are no identifiers, but that the templates write without backticks.
        commands: The argv of each command. Every argument is a template.
        program_paths: The path to execute, by the argument that names a program or script.
        environment: A template per environment variable.
        stdin_name: The file that is the standard input of every command.
        deck_templates: The template of each deck, by file name.
        executable_decks: The names of the decks that are made executable.
        copied_files: The source of each copied file, by name.
        linked_files: The target of each symbolic link, by name.
    """

    success_rule: SuccessRule
    extractors: list[OutputExtractor]
    max_columns: int | None
    dakota_interface: DakotaInterface | None = None
    variables: dict[str, Any] = field(default_factory=dict)
    literal_names: frozenset[str] = frozenset()
    commands: list[list[str]] = field(default_factory=list)
    program_paths: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    stdin_name: str | None = None
    deck_templates: dict[str, str] = field(default_factory=dict)
    executable_decks: set[str] = field(default_factory=set)
    copied_files: dict[str, Path] = field(default_factory=dict)
    linked_files: dict[str, Path] = field(default_factory=dict)

    def has_input_file(self, name: str) -> bool:
        return name in self.deck_templates or name in self.copied_files or name in self.linked_files

    def render_decks(self, parameters: dict[str, float]) -> dict[str, str]:
        decks = {name: self._render(template, parameters, name) for name, template in self.deck_templates.items()}
        if self.max_columns:
            for name, deck in decks.items():
                check_line_widths(deck, self.deck_templates[name], self.max_columns, name)
        if self.dakota_interface:
            decks[PARAMETERS_FILE_NAME] = self.dakota_interface.render_parameters_file(parameters)
        return decks

    def render_commands(self, parameters: dict[str, float]) -> list[list[str]]:
        return [[self._render(argument, parameters, "[model] command") for argument in argv] for argv in self.commands]

    def render_environment(self, parameters: dict[str, float], expand_variables: bool = True) -> dict[str, str]:
        """`$NAME` is expanded before rendering, so that a `$` in the data is not interpreted."""
        environment = {}
        for name, template in self.environment.items():
            expanded_template = os.path.expandvars(template) if expand_variables else template
            environment[name] = self._render(expanded_template, parameters, f"[model.environment] {name}")
        return environment

    def render_shell_script(self, parameters: dict[str, float]) -> str:
        """Return a script that executes the run in the script's own directory, on another machine."""
        commands = self.render_commands(parameters)
        lines = ['cd "$(dirname "$0")" || exit', "exec > stdout 2> stderr"]
        for name, value in self.render_environment(parameters, expand_variables=False).items():
            if "$" not in value:  # a reference to another variable is specific to this machine
                lines.append(f"export {shlex.quote(f'{name}={value}')}")
        redirection = f" < {shlex.quote(self.stdin_name)}" if self.stdin_name else ""
        lines += [shlex.join(argv) + redirection for argv in commands]
        return "\n".join(lines) + "\n"

    def write_input_files(self, run_directory: Path, parameters: dict[str, float], copy_links: bool = False) -> None:
        """Populate an empty directory. With `copy_links` it contains no links, so can be moved to another machine."""
        decks = self.render_decks(parameters)
        for name in (*self.copied_files, *self.linked_files, *decks):
            if "/" in name:
                (run_directory / name).parent.mkdir(parents=True, exist_ok=True)
        for name, source in self.copied_files.items():
            shutil.copy(source, run_directory / name)
        for name, source in self.linked_files.items():
            if not copy_links:
                (run_directory / name).symlink_to(source)
            elif source.is_dir():
                shutil.copytree(source, run_directory / name)
            else:
                shutil.copy(source, run_directory / name)
        for name, deck in decks.items():
            with open(f"{run_directory}/{name}", "xb") as file:
                file.write(deck.encode(errors="surrogateescape"))
            if name in self.executable_decks:
                (run_directory / name).chmod(0o755)

    def _render(self, template: str, parameters: dict[str, float], location: str) -> str:
        return render_template(template, self.variables | parameters, location, self.literal_names)
