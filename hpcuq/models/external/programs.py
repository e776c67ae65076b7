"""Finding the programs and scripts that a command names, so that they can be fingerprinted."""

import os
import shutil
from pathlib import Path

# Programs whose arguments name another program.
WRAPPER_PROGRAMS = {"mpirun", "mpiexec", "srun", "env", "time", "timeout", "nice", "taskset", "numactl", "stdbuf"}
SCRIPT_SUFFIXES = {".py", ".sh", ".pl", ".r", ".jl", ".m", ".jar", ".js", ".tcl", ".lua", ".rb"}


def find_program(
    argument: str, *, is_first: bool, follows_wrapper: bool, search_path: str, study_directory: Path
) -> Path | None:
    """Return the absolute path of the program or script that an argument names, if any.

    Args:
        argument: One element of a command's argv.
        is_first: Whether it is `argv[0]`.
        follows_wrapper: Whether `argv[0]` is a wrapper such as `mpirun`.
        search_path: The value of PATH, which is searched first.
        study_directory: The base of relative paths.
    """
    local_path = study_directory / os.path.expanduser(argument)
    if "/" not in argument and (is_first or follows_wrapper):
        installed_path = shutil.which(argument, path=search_path)
        if installed_path:
            return Path(installed_path).absolute()
    if not os.path.isfile(local_path):
        return None
    is_script = "\n" not in argument and has_script_suffix(local_path)
    if is_first or is_script or (follows_wrapper and os.access(local_path, os.X_OK)):
        return local_path.absolute()
    return None


def is_wrapper_program(program: str) -> bool:
    return Path(program).name.split(".")[0] in WRAPPER_PROGRAMS


def has_script_suffix(path: Path) -> bool:
    return path.suffix.lower() in SCRIPT_SUFFIXES


def is_executed_file(name: str, commands: list[list[str]]) -> bool:
    """Return whether a file in the run directory is a program or script that one of the commands executes."""
    programs = {os.path.normpath(argv[0]) for argv in commands}
    arguments = {os.path.normpath(argument) for argv in commands for argument in argv}
    return name in programs or (name in arguments and has_script_suffix(Path(name)))
