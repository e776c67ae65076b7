"""Static analysis of the local modules that a Python file imports."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hpcuq.models.files import compute_file_digest


class ModuleFile(NamedTuple):
    path: Path
    digest: str


def collect_module_files(module_name: str, path: Path, import_root: Path) -> dict[str, ModuleFile]:
    """Return a module's file and every file below `import_root` that it imports, transitively, sorted by module name.

    hpcuq is excluded. If `import_root` holds installed libraries, so is every package but the module's own.
    """
    module_files = {}
    pending_modules = [(module_name, path)]
    is_installed = is_library_path(import_root)
    own_package = module_name.split(".")[0]
    while pending_modules:
        name, file = pending_modules.pop()
        if name in module_files:
            continue
        module_files[name] = ModuleFile(file, compute_file_digest(file))
        for imported_name in _iterate_imported_names(name, file):
            package = imported_name.split(".")[0]
            if package == "hpcuq" or (is_installed and package != own_package):
                continue
            if imported_file := find_module_file(imported_name, import_root):
                pending_modules.append((imported_name, imported_file))
    return dict(sorted(module_files.items()))


def find_module_file(module_name: str, import_root: Path) -> Path | None:
    """Return the package, source or extension file of a module below `import_root`, if there is one."""
    stem = import_root.joinpath(*module_name.split("."))
    candidates = [stem / "__init__.py", stem.with_suffix(".py")]
    if stem.name.isidentifier():
        candidates += [*sorted(stem.parent.glob(f"{stem.name}.*.so")), stem.with_suffix(".so")]
    return next((path for path in candidates if path.is_file()), None)


def get_import_root(module_name: str, path: Path) -> Path:
    """Return the directory that contains the top-level package of the module in `path`."""
    depth = module_name.count(".")
    if path.stem == "__init__":
        depth += 1
    return path.parents[depth]


def is_library_path(path: Path) -> bool:
    """Return whether the path belongs to an installed package or to the standard library."""
    standard_library = Path(ast.__file__).parent
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or path.is_relative_to(standard_library)


def _iterate_imported_names(module_name: str, path: Path) -> Iterator[str]:
    """Yield each dotted name that the file imports, and its prefixes. Not all of them are modules."""
    try:
        tree = ast.parse(path.read_bytes() if path.suffix == ".py" else "")
    except SyntaxError, ValueError:
        return  # reported when the module is loaded
    module_parts = module_name.split(".")
    if path.stem == "__init__":
        module_parts.append("__init__")
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        base_parts = []
        if isinstance(node, ast.ImportFrom):
            base_parts = module_parts[: -node.level]  # empty for an absolute import, whose level is 0
            if node.module:
                base_parts += node.module.split(".")
        for alias in node.names:
            parts = base_parts + alias.name.split(".")
            for length in range(1, len(parts) + 1):
                yield ".".join(parts[:length])
