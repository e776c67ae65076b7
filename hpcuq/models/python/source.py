"""Locating and loading a function that a study names as "file.py:function" or "package.module:function"."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module, invalidate_caches
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from hpcuq.errors import HpcuqError, InputError, suggest_name
from hpcuq.models import fingerprint_labels
from hpcuq.models.files import compute_file_digest
from hpcuq.models.model import format_user_traceback
from hpcuq.models.python.imports import ModuleFile, collect_module_files, find_module_file, get_import_root

# What this process has loaded. It outlives a study, since a notebook can edit a model between calls.
_loaded_functions: dict[str, Callable[..., Any]] = {}  # by `FunctionSource.cache_key`
_executed_modules: list[ModuleType] = []  # those created from `source_code`, not by the import system
_imported_files: dict[str, ModuleFile] = {}  # by module name


@dataclass(frozen=True, kw_only=True)
class FunctionSource:
    """A picklable reference to a function, which each rank loads for itself.

    Attributes:
        study_key: The key that names the function, for error messages.
        function_name: The name of the function in its module.
        module_name: The dotted name of the module, or the stem of the file.
        import_root: The directory in which its imports are resolved.
        source_code: The content of the file when the job started, or None for a module that is imported by name.
        module_files: The files of the module and of the local modules that it imports, by module name.
    """

    study_key: str
    function_name: str
    module_name: str
    import_root: Path
    source_code: bytes | None
    module_files: dict[str, ModuleFile]

    @cached_property
    def cache_key(self) -> str:
        return repr((self.function_name, self.module_name, self.module_files))

    def get_fingerprint_components(self) -> dict[str, str]:
        """Return the digest of each file. The files' locations and the main file's name are excluded."""
        components = {}
        for name, file in self.module_files.items():
            is_main_file = name == self.module_name
            label = fingerprint_labels.SOURCE_FILE if is_main_file else fingerprint_labels.MODULE.format(name)
            components[label] = file.digest
        return components

    def load(self) -> Callable[..., Any]:
        """Return the function. Each version of its files is loaded once per process."""
        if self.cache_key not in _loaded_functions:
            _loaded_functions[self.cache_key] = self._import_function()
        return _loaded_functions[self.cache_key]

    def _import_function(self) -> Callable[..., Any]:
        try:
            self._evict_stale_modules()
            module = self._import_by_name() if self.source_code is None else self._execute_source(self.source_code)
        except HpcuqError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{self.study_key}: {self.module_name} could not be loaded.\n{format_user_traceback(error)}"
            ) from error
        function: Callable[..., Any] | None = getattr(module, self.function_name, None)
        if not callable(function):
            callable_names = [name for name, value in vars(module).items() if callable(value)]
            hint = suggest_name(self.function_name, callable_names)
            raise InputError(f"{self.study_key}: {self.module_name} has no function {self.function_name!r}. {hint}")
        return function

    def _evict_stale_modules(self) -> None:
        """Ensure that the code to be imported is the code that was fingerprinted, in a long job or a notebook."""
        files_to_import = dict(self.module_files)
        if self.source_code is not None:
            del files_to_import[self.module_name]
        for file in files_to_import.values():
            if compute_file_digest(file.path) != file.digest:
                raise HpcuqError(f"{file.path} was edited while the job ran. Run the same command again.")
        has_stale_module = any(
            _imported_files.get(name, file) != file or sys.modules.get(name) in _executed_modules
            for name, file in files_to_import.items()
        )
        if has_stale_module:
            for name in files_to_import:
                sys.modules.pop(name, None)
        _imported_files.update(files_to_import)

    def _import_by_name(self) -> ModuleType:
        if self.module_name not in sys.modules and str(self.import_root) not in sys.path:
            _prepend_to_sys_path(self.import_root)
        return import_module(self.module_name)

    def _execute_source(self, source_code: bytes) -> ModuleType:
        """Create the module under its own name, which pickles and Numba's cache record, unless that name is taken."""
        _prepend_to_sys_path(self.import_root)
        path = self.module_files[self.module_name].path
        existing_module = sys.modules.get(self.module_name)
        is_name_free = existing_module is None or existing_module in _executed_modules
        needs_alias = not is_name_free and getattr(existing_module, "__file__", None) != str(path)
        name = f"_hpcuq_{self.module_name}" if needs_alias else self.module_name
        module_spec = spec_from_file_location(name, path)
        assert module_spec
        module = module_from_spec(module_spec)
        _executed_modules.append(module)
        if is_name_free or needs_alias:
            sys.modules[name] = module
        exec(compile(source_code, path, "exec"), vars(module))
        return module


def load_function(function: FunctionSource | Callable[..., Any]) -> Callable[..., Any]:
    return function.load() if isinstance(function, FunctionSource) else function


def find_function_source(reference: str, study_directory: Path, study_key: str) -> FunctionSource:
    """Locate and hash the files of a function, without loading it.

    Args:
        reference: "file.py:function" or "package.module:function".
        study_directory: The base of a relative path, and the first directory in which a module is looked up.
        study_key: The key that holds `reference`, for error messages.
    """
    location, _, function_name = reference.rpartition(":")
    if not location or not function_name.isidentifier():
        raise InputError(f'{study_key}: found {reference!r}. Write "file.py:function" or "package.module:function".')
    if location.endswith(".py"):
        path = (study_directory / Path(location).expanduser()).resolve()
        return _find_in_file(path, function_name, study_key)
    return _find_in_module(location, function_name, study_directory, study_key)


def _find_in_file(path: Path, function_name: str, study_key: str) -> FunctionSource:
    if not path.is_file():
        sibling_names = [file.name for file in path.parent.glob("*.py")]
        hint = suggest_name(path.name, sibling_names) if sibling_names else ""
        raise InputError(f"{study_key}: {path} does not exist. {hint}".strip())
    return FunctionSource(
        study_key=study_key,
        function_name=function_name,
        module_name=path.stem,
        import_root=path.parent,
        source_code=path.read_bytes(),
        module_files=collect_module_files(path.stem, path, path.parent),
    )


def _find_in_module(module_name: str, function_name: str, study_directory: Path, study_key: str) -> FunctionSource:
    package = module_name.split(".")[0]
    if find_module_file(package, study_directory) or (study_directory / package).is_dir():
        _prepend_to_sys_path(study_directory)
    try:
        module_spec = find_spec(module_name)
    except ImportError, ValueError:
        module_spec = None
    if module_spec is None or module_spec.origin is None:
        raise InputError(
            f"{study_key}: there is no module {module_name!r}. "
            f'Install it, or name a file: "{module_name}.py:{function_name}".'
        )
    path = Path(module_spec.origin)
    if path.is_file():
        import_root = get_import_root(module_name, path)
        module_files = collect_module_files(module_name, path, import_root)
    else:  # a built-in or frozen module
        import_root = study_directory
        module_files = {}
    return FunctionSource(
        study_key=study_key,
        function_name=function_name,
        module_name=module_name,
        import_root=import_root,
        source_code=None,
        module_files=module_files,
    )


def _prepend_to_sys_path(directory: Path) -> None:
    sys.path[:] = [str(directory), *(entry for entry in sys.path if entry != str(directory))]
    invalidate_caches()
