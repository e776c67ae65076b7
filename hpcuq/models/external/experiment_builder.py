"""From the keys of an external model to the run specification and the fingerprint of one experiment."""

import os
import shlex
import stat
from collections.abc import Callable
from pathlib import Path

from hpcuq.errors import InputError
from hpcuq.io.digest import compute_digest
from hpcuq.io.tables.column_names import find_matching_names
from hpcuq.models import fingerprint_labels
from hpcuq.models.external.dakota import DRIVER_ARGUMENTS, DRIVER_ENVIRONMENT, build_dakota_interface
from hpcuq.models.external.logs import LOG_FILE_NAMES
from hpcuq.models.external.outputs import OutputExtractor, build_output_extractor
from hpcuq.models.external.programs import find_program, is_executed_file, is_wrapper_program
from hpcuq.models.external.run_specification import RunSpecification
from hpcuq.models.external.success_rule import SuccessRule
from hpcuq.models.external.template_check import check_templates
from hpcuq.models.external.template_context import TemplateContext
from hpcuq.models.files import HashedPath, find_files, list_files
from hpcuq.models.fingerprint import DeclaredInputs, build_experiment_inputs
from hpcuq.models.model import ExperimentInputs
from hpcuq.models.python.imports import collect_module_files
from hpcuq.study.data import Experiment
from hpcuq.study.study import Study

COMMAND_KEY = "[model] command"
SHELL_OPERATORS = {"<", ">", ">>", "|", "&&", "2>", "2>&1"}


class ExperimentBuilder:
    """Each `_add_*` method validates some keys, and adds them to the run specification and to the fingerprint."""

    def __init__(
        self,
        study: Study,
        experiment: Experiment,
        declared_inputs: DeclaredInputs,
        hash_path: Callable[[Path], HashedPath],
    ) -> None:
        self.study = study
        self.experiment = experiment
        self.model_spec = study.spec.model
        self.hash_path = hash_path
        self.context = TemplateContext(study, experiment)
        self.components = dict(declared_inputs.components)
        self.hashed_files = list(declared_inputs.files)
        self.experiment_specific_components: set[str] = set()
        self.dakota_interface = build_dakota_interface(study, experiment) if self.model_spec.interface else None
        success_rule = self._build_success_rule()
        self.specification = RunSpecification(
            success_rule=success_rule,
            extractors=self._build_extractors(success_rule),
            max_columns=self.model_spec.max_columns,
            dakota_interface=self.dakota_interface,
        )

    def build(self) -> tuple[ExperimentInputs, RunSpecification]:
        specification = self.specification
        self._add_decks()
        self._add_linked_and_copied_files()
        self._add_environment()
        self._add_stdin()
        self._add_commands()
        self._add_dakota_interface()
        specification.variables = self.context.variables
        specification.literal_names = self.context.literal_names
        check_templates(specification, self.study)
        if (
            self.context.differs_from_jinja
        ):  # the runs of release 0.1.0 had other decks, so they belong to another model
            self.components[fingerprint_labels.TEMPLATE_SYNTAX] = "2"

        # A deck renders `3` and `3.0` differently, so the parameters that are integers are part of a run's identity.
        integer_names = sorted(
            name for name in self.context.parameter_names if isinstance(self.study.fixed.get(name), int)
        )
        labels = {extractor.output_name: extractor.label for extractor in specification.extractors}
        inputs = build_experiment_inputs(
            self.study,
            self.experiment,
            fingerprint_components=self.components,
            hashed_files=self.hashed_files,
            parameter_names=self.context.parameter_names,
            received_conditions=[self.context.serialize_variables(), integer_names],
            output_labels=[labels.get(name, name) for name in self.study.data.outputs],
        )
        return inputs, specification

    def _build_success_rule(self) -> SuccessRule:
        spec = self.model_spec.success
        render_path = self.context.render_run_path
        return SuccessRule(
            accepted_statuses=spec.status,
            marker=spec.marker,
            failure_marker=spec.failure_marker,
            marker_files=[render_path(name, "[model.success] marker_file") for name in spec.marker_file],
            required_files=[render_path(name, "[model.success] files") for name in spec.files],
            has_dakota_results=self.dakota_interface is not None,
        )

    def _build_extractors(self, success_rule: SuccessRule) -> list[OutputExtractor]:
        reader_specs = self.model_spec.outputs
        extractors = []
        for name in self.study.data.outputs:
            matching_names = find_matching_names(name, reader_specs)
            if matching_names:
                reader_keys = reader_specs[matching_names[0]].get_specified_keys()
            elif self.dakota_interface:
                reader_keys = self.dakota_interface.get_reader_keys(name)
            else:
                continue  # an offline model needs no readers
            extractors.append(build_output_extractor(name, reader_keys, self.context, success_rule))
        return extractors

    def _find_files(self, patterns: list[str], key: str) -> dict[str, Path]:
        paths: dict[str, Path] = {}
        for pattern in patterns:
            matches = find_files(self.context.render_name(pattern, f"[model] {key}"), self.study.directory, key)
            paths |= matches
            if "{" in pattern:  # the file is named after a condition of the experiment
                for name in matches:
                    self.experiment_specific_components.add(fingerprint_labels.TEMPLATE.format(name))
                    self.experiment_specific_components.add(fingerprint_labels.FILE.format(name))
        return paths

    def _fingerprint_path(self, label: str, path: Path, is_code: bool) -> None:
        if is_code and self.model_spec.version is not None:  # `version` replaces the code in the fingerprint
            return
        hashed_path = self.hash_path(path)
        self.components[label] = hashed_path.digest
        self.hashed_files += hashed_path.files

    def _add_decks(self) -> None:
        for name, path in self._find_files(self.model_spec.templates, "templates").items():
            if not path.is_file():
                raise InputError(f'[model] templates: {path} is a directory. Name its files, as in "{name}/*.inp".')
            self.components[fingerprint_labels.TEMPLATE.format(name)] = self.hash_path(path).digest
            template = path.read_bytes().decode(errors="surrogateescape")
            self.context.register_template(template, name)
            self.specification.deck_templates[name] = template
            if path.stat().st_mode & stat.S_IXUSR:
                self.specification.executable_decks.add(name)

    def _add_linked_and_copied_files(self) -> None:
        specification = self.specification
        # What a run generates is never staged, so that a stale output beside the templates is never read.
        success_rule = specification.success_rule
        generated_names = {*LOG_FILE_NAMES, *success_rule.required_files, *success_rule.marker_files}
        generated_names |= {item.options["file"] for item in specification.extractors if "file" in item.options}
        generated_names |= specification.deck_templates.keys()
        if self.dakota_interface:
            generated_names.update(DRIVER_ARGUMENTS)

        linked_files = self._find_files(self.model_spec.link, "link")
        for name in linked_files:
            shared_names = [generated for generated in generated_names if generated.startswith(f"{name}/")]
            if shared_names:
                raise InputError(f"[model] link: all runs would share {min(shared_names)}. List {name} under `copy`.")
        copied_files = {}
        for name, path in self._find_files(self.model_spec.copy_files, "copy").items():
            for file in list_files(path):
                copied_files[os.path.normpath(Path(name) / file.relative_to(path))] = file

        specification.linked_files = self._select_input_files(linked_files, generated_names)
        specification.copied_files = self._select_input_files(copied_files, generated_names | linked_files.keys())
        for name, path in (specification.linked_files | specification.copied_files).items():
            is_code = path.is_file() and is_executed_file(name, self.model_spec.command or [])
            self._fingerprint_path(fingerprint_labels.FILE.format(name), path, is_code)

    def _select_input_files(self, paths: dict[str, Path], excluded_names: set[str]) -> dict[str, Path]:
        """Drop `excluded_names`, and the study file and results directories, which a pattern such as `*` matches."""
        study_file_name = self.study.path.name if self.study.path else None
        return {
            name: path
            for name, path in paths.items()
            if name not in excluded_names and name != study_file_name and ".results/" not in f"{name}/"
        }

    def _add_environment(self) -> None:
        for name, value in self.model_spec.environment.items():
            template = str(value)
            self.context.register_template(template, f"[model.environment] {name}")
            self.specification.environment[name] = template
            self.components[fingerprint_labels.ENVIRONMENT_VARIABLE.format(name)] = template

    def _add_stdin(self) -> None:
        if not self.model_spec.stdin:
            return
        name = self.context.render_run_path(self.model_spec.stdin, "[model] stdin")
        if not self.specification.has_input_file(name):
            raise InputError(f"[model] stdin: {name} is not in the run directory. List it under `templates`.")
        self.specification.stdin_name = name
        self.components[fingerprint_labels.STDIN] = name

    def _add_commands(self) -> None:
        hashed_commands = []
        for command_index, argv in enumerate(self.model_spec.command or ()):
            shell_operators = SHELL_OPERATORS & set(argv)
            if shell_operators:
                raise InputError(
                    f"{COMMAND_KEY}: {min(shell_operators)!r} has no effect without a shell. A command's output is in "
                    'the file "stdout", and `stdin = "FILE"` sets its input; for anything else use ["sh", "-c", "..."].'
                )
            for argument in argv:
                self.context.register_template(argument, COMMAND_KEY)
            self.specification.commands.append(list(argv))
            hashed_argv = [self._add_argument(argv, index, command_index) for index in range(len(argv))]
            hashed_commands.append(shlex.join(hashed_argv))
        self.components[fingerprint_labels.COMMAND] = "; ".join(hashed_commands)

    def _add_dakota_interface(self) -> None:
        interface = self.dakota_interface
        if interface is None:
            return
        for argv in self.specification.commands:
            argv += DRIVER_ARGUMENTS
        self.specification.environment |= DRIVER_ENVIRONMENT
        self.context.parameter_names.update(interface.parameter_names)
        self.context.variables |= interface.conditions
        variable_names = [*interface.parameter_names, *interface.conditions]
        self.components[fingerprint_labels.DAKOTA_LAYOUT] = compute_digest(variable_names, interface.function_names)
        self.experiment_specific_components.add(fingerprint_labels.DAKOTA_LAYOUT)

    def _add_argument(self, argv: list[str], argument_index: int, command_index: int) -> str:
        """Fingerprint the program or script that an argument names, if any.

        Returns the argument as it is hashed: without a program's directory, so that moving it repeats no run.
        """
        template = argv[argument_index]
        if self.context.find_variables(template, COMMAND_KEY) & set(self.study.spec.parameters):
            return template
        argument = self.context.render_name(template, COMMAND_KEY)
        is_first = argument_index == 0
        if self.specification.has_input_file(os.path.normpath(argument)):
            if is_first and "/" not in argument:
                self.specification.program_paths[argument] = f"./{argument}"
            return template

        search_path = self.model_spec.environment.get("PATH", os.environ.get("PATH", ""))
        program_path = find_program(
            argument,
            is_first=is_first,
            follows_wrapper=is_wrapper_program(argv[0]),
            search_path=os.path.expandvars(str(search_path)),
            study_directory=self.study.directory,
        )
        if program_path:
            self._add_program(argument, program_path)
            has_templated_name = "{" in template.rpartition("/")[2]
            return template if has_templated_name else program_path.name

        may_be_built_by_run = command_index > 0 and "/" in argument and not os.path.isabs(argument)
        if is_first and not self.model_spec.offline and not may_be_built_by_run:
            hint = "List each argument separately." if " " in argument else "Load its module, or give its full path."
            raise InputError(f"{COMMAND_KEY}: the program {argument!r} is not in PATH or beside the study. {hint}")
        return template

    def _add_program(self, argument: str, path: Path) -> None:
        self.specification.program_paths[argument] = str(path)
        self._fingerprint_path(fingerprint_labels.PROGRAM.format(path.name), path, is_code=True)
        if path.suffix == ".py":
            for module_name, file in collect_module_files("__main__", path, path.parent).items():
                if module_name != "__main__":
                    self._fingerprint_path(fingerprint_labels.MODULE.format(module_name), file.path, is_code=True)
