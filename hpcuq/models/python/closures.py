"""The fingerprint of a function object: its bytecode, and the values that it references, transitively.

The structure that `_serialize_value` returns is hashed into run ids, so it is part of the file format.
"""

import dis
import hashlib
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from hpcuq.io.digest import compute_digest
from hpcuq.models import fingerprint_labels
from hpcuq.models.python.imports import collect_module_files, get_import_root, is_library_path

BACK_REFERENCE = "as before"  # marks an object that was already visited; part of the file format
GLOBAL_LOAD_OPCODES = {"LOAD_GLOBAL", "LOAD_NAME"}
NAME_LOAD_OPCODES = {*GLOBAL_LOAD_OPCODES, "LOAD_DEREF"}
WRAPPED_FUNCTION_ATTRIBUTES = ("py_func", "pyfunc", "__wrapped__")  # of Numba, numpy.vectorize and functools.cache


def fingerprint_function(function: Any) -> dict[str, str]:
    """Return a callable's fingerprint components: one for its code and one per value, so that a change can be named."""
    if not isinstance(function, FunctionType):
        return {fingerprint_labels.FUNCTION: compute_digest(_serialize_value(function, {}))}
    if _is_from_library(function):  # the model itself is installed, or is wrapped by a library's decorator
        module_digests = _compute_module_digests(sys.modules.get(function.__module__))
        return {fingerprint_labels.FUNCTION: compute_digest(_serialize_value(function, {}), module_digests)}
    components = {fingerprint_labels.FUNCTION: compute_digest(_serialize_value(function.__code__, {}))}
    for name, value in _collect_referenced_values(function).items():
        components[fingerprint_labels.REFERENCED_VALUE.format(name)] = compute_digest(_serialize_value(value, {}))
    return components


def _serialize_value(value: Any, visited: dict[int, tuple[int, Any]]) -> Any:
    """Return a JSON value that differs whenever `value` could make the function behave differently.

    `visited` maps an object's id to its visit index and the object, which it keeps alive so that no id is reused.
    """
    if value is None or isinstance(value, bool | int | float | complex | str | bytes | range | PurePath | np.generic):
        return repr(value)
    if id(value) in visited:
        return [BACK_REFERENCE, visited[id(value)][0]]
    if not isinstance(value, tuple | frozenset):  # whether equal tuples are one object is an implementation detail
        visited[id(value)] = (len(visited), value)
    serialize = partial(_serialize_value, visited=visited)

    # Containers
    if isinstance(value, np.ndarray):
        return serialize(value.tolist()) if value.dtype.hasobject else [str(value.dtype), compute_digest(value)]
    if isinstance(value, list | tuple):
        return [serialize(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(compute_digest(serialize(item)) for item in value)
    if isinstance(value, dict):
        return [[serialize(key), serialize(item)] for key, item in value.items()]

    # Code
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, value.co_varnames, value.co_freevars, serialize(value.co_consts)]
    if isinstance(value, partial):
        return serialize([value.func, value.args, value.keywords])
    if isinstance(value, MethodType):
        return serialize([value.__func__, value.__self__])
    if isinstance(value, property):
        return serialize(value.fget)
    if isinstance(value, ModuleType):
        return value.__name__ if _is_from_library(value) else _compute_module_digests(value)
    if isinstance(value, FunctionType):
        if _is_from_library(value):  # a decorator's wrapper holds the user's function in its closure
            wrapped_functions = [item for item in _get_closure_values(value).values() if callable(item)]
            return [value.__module__, value.__qualname__, serialize(wrapped_functions)]
        return serialize([value.__code__, _collect_referenced_values(value)])
    if isinstance(value, type):
        if _is_from_library(value):
            return value.__qualname__
        members = {name: item for name, item in vars(value).items() if not name.startswith("__") or callable(item)}
        members.pop("__annotate_func__", None)  # it references the class's line number and caches
        return serialize([value.__bases__, members])
    for attribute in WRAPPED_FUNCTION_ATTRIBUTES:
        if callable(value) and hasattr(value, attribute):
            return serialize(getattr(value, attribute))

    # Instances
    if not _is_from_library(type(value)):
        slots = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
        return serialize([type(value), dict(getattr(value, "__dict__", {})), slots])
    if hasattr(value, "to_dict") and hasattr(value, "to_numpy"):  # pandas, whose pickles contain caches
        return serialize(value.to_dict() if hasattr(value, "index") else value.to_numpy())
    with suppress(Exception):  # locks, open files and other unpicklable objects have no content to hash
        return hashlib.sha256(pickle.dumps(value)).hexdigest()
    return type(value).__qualname__


def _compute_module_digests(module: ModuleType | None) -> list[str]:
    path = Path(getattr(module, "__file__", None) or "").absolute()
    if module is None or module.__name__ == "__main__" or not path.is_file():
        return []
    module_files = collect_module_files(module.__name__, path, get_import_root(module.__name__, path))
    return [file.digest for file in module_files.values()]


def _is_from_library(value: FunctionType | ModuleType | type) -> bool:
    if isinstance(value, FunctionType):
        filename = value.__code__.co_filename
        return filename.startswith("<frozen") or is_library_path(Path(filename))
    module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
    if module is None or (module.__name__ == "__main__" and module is not value):
        return False
    path = getattr(module, "__file__", None)
    return path is None or is_library_path(Path(path)) or module.__name__.split(".")[0] == "hpcuq"


def _get_closure_values(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # the cell is not assigned yet
            values[name] = cell.cell_contents
    return values


def _collect_referenced_values(function: FunctionType) -> dict[str, Any]:
    """Return the globals, closure variables and argument defaults that a function reads."""
    code = function.__code__
    instructions = list(_iterate_instructions(code))
    global_names = {instruction.argval for instruction in instructions if instruction.opname in GLOBAL_LOAD_OPCODES}
    values = {name: function.__globals__[name] for name in sorted(global_names) if name in function.__globals__}
    values |= _get_closure_values(function)
    argument_names = code.co_varnames[: code.co_argcount]
    values |= dict(zip(reversed(argument_names), reversed(function.__defaults__ or ())))
    values |= function.__kwdefaults__ or {}
    # A loaded module can differ from its file: the file may have been edited, or an attribute set from outside.
    for previous, instruction in zip(instructions, instructions[1:]):
        owner = values.get(previous.argval) if previous.opname in NAME_LOAD_OPCODES else None
        if isinstance(owner, ModuleType) and not _is_from_library(owner) and instruction.opname == "LOAD_ATTR":
            values[f"{previous.argval}.{instruction.argval}"] = vars(owner).get(instruction.argval)
    return values


def _iterate_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of a code object and of the code objects nested in it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_instructions(constant)
