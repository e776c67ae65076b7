"""`hpcuq init EXAMPLE DIR`: copy a bundled study."""

import os
import shlex
import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path

from hpcuq.errors import InputError, suggest_name
from hpcuq.runtime.mpi import Executor

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"


def add_arguments(parser: ArgumentParser) -> None:
    example_names = ", ".join(_find_examples())
    parser.add_argument("example", nargs="?", metavar="EXAMPLE", help=f"{example_names}; omit it to list them")
    parser.add_argument("destination", nargs="?", type=Path, metavar="DIR", help="where to put it (default: ./EXAMPLE)")


def run_command(arguments: Namespace, executor: Executor) -> int:
    examples = _find_examples()
    if arguments.example is None:
        for name, directory in examples.items():
            print(f"{name:10}{_read_description(directory / 'study.toml')}")
        return 0
    if arguments.example not in examples:
        raise InputError(f"There is no example {arguments.example!r}. {suggest_name(arguments.example, examples)}")
    destination = arguments.destination or Path(arguments.example)
    copied_paths = _copy_example(examples[arguments.example], destination)
    study_argument = shlex.quote(str(destination / "study.toml"))
    print(f"Wrote {', '.join(map(str, copied_paths))} in {destination}. Next:\n")
    print(f"    hpcuq check {study_argument}")
    print(f"    hpcuq sample {study_argument}")
    return 0


def _find_examples() -> dict[str, Path]:
    """Return each bundled example's directory, by name."""
    return {path.parent.name: path.parent for path in sorted(EXAMPLES_DIRECTORY.glob("*/study.toml"))}


def _read_description(study_path: Path) -> str:
    """Return the first sentence of the comment at the top of the study file."""
    header_comment = study_path.read_text("utf-8").split("\n\n")[0]
    text = " ".join(header_comment.replace("#", " ").split())
    return text.split(". ")[0].removesuffix(".") + "."


def _copy_example(source: Path, destination: Path) -> list[Path]:
    """Copy the example's files and return their relative paths. Copy nothing if any file would be overwritten."""
    all_paths = [path.relative_to(source) for path in sorted(source.rglob("*")) if path.is_file()]
    relative_paths = [path for path in all_paths if not _is_generated(path)]
    for path in relative_paths:
        if os.path.lexists(destination / path):
            raise InputError(f"{destination / path} already exists, so nothing was written. Give another directory.")
    try:
        for path in relative_paths:
            (destination / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / path, destination / path)  # without the mode, as the package may be read-only
    except OSError as error:
        raise InputError(f"Cannot write in {destination}: {error.strerror}. Give a writable directory.") from None
    return relative_paths


def _is_generated(relative_path: Path) -> bool:
    return any(part == "__pycache__" or ".results" in part for part in relative_path.parts)
