"""The decorators that compile kernels with Numba, and the key under which the machine code is cached.

Numba invalidates a cached function when its own file changes, but not when a callee or a constant in another file
does. The cache directory is therefore named after a hash of every source file that a kernel can reach.
"""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numba
from numba.core.registry import cpu_target
from numba.extending import overload, register_jitable

# Kernels allocate nothing, so they need no reference counting (`_nrt`). Division by zero gives inf or NaN.
JIT_OPTIONS: Any = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_NUMBA_CONFIG: Any = numba.config

# The groups are the leading dots and the module of a `from` clause, and the imported names. Every process computes the
# cache key, and this is several times faster than `ast.parse`.
_IMPORT_STATEMENT = re.compile(r"^ *(?:from (\.*)([\w.]*) )?import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Callable[..., Any], inline: Literal["never", "always"] = "never") -> Any:
    """Compile a function that Python and other kernels can call, and cache its machine code on disk."""
    original_directory = _NUMBA_CONFIG.CACHE_DIR
    _NUMBA_CONFIG.CACHE_DIR = get_cache_directory()
    try:
        return numba.njit(cache=True, nogil=True, inline=inline, **JIT_OPTIONS)(function)
    finally:
        _NUMBA_CONFIG.CACHE_DIR = original_directory


def inline_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function into the kernels that call it. A call from Python runs it uncompiled."""
    return register_jitable(forceinline=True, **JIT_OPTIONS)(function)


def inline_source(function: Callable[..., Any]) -> Any:
    """Like `kernel`, for a short function that calls large ones. Those are then optimized one time fewer."""
    return kernel(function, inline="always")


def inline_view(function: Callable[..., Any]) -> Any:
    """Like `inline_kernel`, for a function that returns a view of an array."""
    return register_jitable(inline="always", _nrt=True)(function)


def dispatch_by_type(implementations: dict[type, Any]) -> Any:
    """Create a function that dispatches on the named tuple type of its first argument.

    In a kernel the implementation is selected at compile time; in Python, at each call.
    """

    def dispatch(first: Any, *others: Any) -> Any:
        return implementations[type(first)](first, *others)

    # The implementation is compiled in place of `dispatch`. A forwarding function would have LLVM optimize it twice.
    @overload(dispatch, jit_options=JIT_OPTIONS | {"forceinline": True}, strict=False)
    def select_implementation(first: Any, *others: Any) -> Any:
        implementation = implementations[first.instance_class]
        return getattr(implementation, "py_func", implementation)

    return dispatch


@cache
def get_cache_directory() -> str:
    """Return the cache directory for these kernel sources and this processor, under one that this user owns."""
    cache_key = f"{compute_cache_key(Path(__file__).parents[1])}-{compute_processor_key()}"
    cache_home = _NUMBA_CONFIG.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for parent in (Path(cache_home, "hpcuq"), Path(tempfile.gettempdir(), f"hpcuq-{os.getuid()}")):
        with suppress(OSError):
            parent.mkdir(0o700, parents=True, exist_ok=True)
            if parent.stat().st_uid == os.getuid() and os.access(parent, os.W_OK):
                return str(parent / cache_key)
    return tempfile.mkdtemp()


def compute_processor_key() -> str:
    """Hash the compilation target. Nodes of different types that share a cache index could load each other's code."""
    target = cpu_target.target_context.codegen().magic_tuple()
    return hashlib.sha256(repr(target).encode()).hexdigest()[:8]


def compute_cache_key(package_directory: Path) -> str:
    """Hash the relative path and the contents of every file from `find_kernel_sources`."""
    hasher = hashlib.sha256()
    for path in find_kernel_sources(package_directory):
        hasher.update(os.fsencode(path.relative_to(package_directory)))
        hasher.update(hashlib.sha256(path.read_bytes()).digest())
    return hasher.hexdigest()[:16]


def find_kernel_sources(package_directory: Path) -> list[Path]:
    """Find the modules that can define kernels, and all modules of the package that they import, transitively.

    A module can define kernels if its text names this module, as it must to import the decorators.
    """
    paths = {}
    for path in filter(Path.is_file, package_directory.rglob("*.py")):
        paths[".".join(path.parts[len(package_directory.parts) - 1 :]).removesuffix(".py")] = path
    texts = {name: path.read_text("utf-8", errors="replace") for name, path in paths.items()}
    pending = [name for name, text in texts.items() if "jit_cache" in text]
    reached = set()
    while pending:
        name = pending.pop()
        if name in texts and name not in reached:
            reached.add(name)
            for imported_name in _find_imported_names(texts[name], package_name=name.rpartition(".")[0]):
                pending += [imported_name, f"{imported_name}.__init__"]
    return sorted(paths[name] for name in reached)


def _find_imported_names(text: str, package_name: str) -> Iterator[str]:
    """Yield the absolute names that a module of `package_name` imports, and possibly others that are no modules."""
    for dots, parent_name, name_list in _IMPORT_STATEMENT.findall(text):
        if dots:
            base_name = package_name.rsplit(".", len(dots) - 1)[0]
            parent_name = f"{base_name}.{parent_name}" if parent_name else base_name
        yield parent_name
        for name in re.findall(r"[\w.]+", name_list):
            yield f"{parent_name}.{name}" if parent_name else name
