"""The entry point. Each command is a module with `add_arguments(parser)` and `run_command(arguments, executor)`."""

import argparse
import os
import sys
import time
import traceback
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from hpcuq.cli.settings import STARTUP_ERROR_DELAY_SECONDS
from hpcuq.errors import HpcuqError, InputError, suggest_name
from hpcuq.io.stale_handles import retry_if_stale
from hpcuq.runtime.launchers import SERIAL_VARIABLE, detect_launcher
from hpcuq.runtime.logging import enable_console_logging
from hpcuq.runtime.mpi import Executor, get_executor
from hpcuq.runtime.signals import install_signal_handlers, watch_stop_file

COMMANDS = {
    "init": "copy a commented, working study to edit",
    "check": "validate a study, run its nominal point and estimate each command's cost",
    "screen": "find the influential parameters, by varying one at a time",
    "sobol": "find the influential parameters, by Sobol' indices",
    "collocate": "run the sparse grid and fit the surrogate, without sampling",
    "sample": "compute whatever is missing for the posterior: runs, surrogate, chains",
    "import": "import runs made elsewhere",
    "status": "show the progress and failures of a running or stopped job",
    "report": "write the HTML report, figures and tables from the results",
    "export": "write the joint posterior for other tools",
    "propagate": "run a model on joint posterior draws",
}
# Only these start MPI: its initialization waits for every task of the launcher, and the others need no ranks.
MODEL_COMMANDS = ("check", "screen", "sobol", "collocate", "sample", "propagate")
# These take no lock, so a job on another host may replace the files that they read.
READING_COMMANDS = ("status", "report", "export")
# Under a launcher these run in task 0 only, because they write files.
SINGLE_TASK_COMMANDS = ("init", "import", "report", "export")


def main(argv: list[str] | None = None) -> NoReturn:
    """Run `hpcuq ARGV` and exit. Every rank calls this; rank 0 runs the command and the others execute its tasks."""
    if argv is None:
        argv = sys.argv[1:]
    launcher = detect_launcher()
    is_root = launcher is None or launcher.rank == 0
    if is_root:
        enable_console_logging()
    command = argv[0] if argv else ""
    if command in SINGLE_TASK_COMMANDS and not is_root:
        _print_error(f"`{command}` runs in task 0 only. Set {SERIAL_VARIABLE}=1 to run it in every task.")
        sys.exit(0)
    try:
        executor = _start_executor() if command in MODEL_COMMANDS and not _is_help_requested(argv) else Executor()
    except HpcuqError as error:
        if is_root:
            _print_error(str(error))
        else:
            time.sleep(STARTUP_ERROR_DELAY_SECONDS)
        sys.exit(error.exit_status)
    executor.exit_process(executor.run_on_root(lambda: run_with_error_handling(argv, executor)))


def run_with_error_handling(argv: list[str], executor: Executor) -> int:
    """Run the command on rank 0, print any error, and return the exit status for every rank."""
    try:
        exit_status = dispatch_command(argv, executor)
        sys.stdout.flush()
        return exit_status
    except SystemExit as exit_request:  # from argparse
        return int(exit_request.code or 0)
    except HpcuqError as error:
        _print_error(str(error))
        return error.exit_status
    except BrokenPipeError:  # as in `hpcuq status DIR | head`; the flush at exit must not raise again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OSError, MemoryError) as error:
        _print_error(f"{_describe_resource_error(error)}. Finished runs are kept.")
    except Exception:
        traceback.print_exc()
    return HpcuqError.exit_status


def dispatch_command(argv: list[str], executor: Executor) -> int:
    """Parse `argv`, run the command that it names, and return its exit status."""
    command = argv[0] if argv else None
    if command == "--version":
        from hpcuq.runtime.versions import format_versions

        print(format_versions())
        return 0
    if command is not None and not command.startswith("-") and command not in COMMANDS:
        raise InputError(f"There is no command {command!r}. {suggest_name(command, COMMANDS)}")
    arguments = _build_parser(command).parse_args(argv, argparse.Namespace(command_line=["hpcuq", *argv]))
    run_command = partial(_import_command(arguments.command).run_command, arguments, executor)
    return int(retry_if_stale(run_command) if command in READING_COMMANDS else run_command())


def _is_help_requested(argv: list[str]) -> bool:
    return "-h" in argv or "--help" in argv


def _start_executor() -> Executor:
    install_signal_handlers()
    executor = get_executor()
    install_signal_handlers()  # again, because MPICH's initialization replaces the SIGUSR1 handler
    if executor.rank == 0:
        enable_console_logging()  # MPI's rank may differ from the launcher's
        watch_stop_file()
    return executor


def _build_parser(selected_command: str | None) -> argparse.ArgumentParser:
    """Only the selected command's module is imported, so that no command pays for another's imports."""
    parser = argparse.ArgumentParser(prog="hpcuq", description="Inverse uncertainty quantification for simulators.")
    parser.add_argument("--version", action="store_true", help="show the versions of hpcuq, MPI and Tasmanian")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for command, help_text in COMMANDS.items():
        subparser = subparsers.add_parser(
            command, help=help_text, description=f"{help_text[0].upper()}{help_text[1:]}."
        )
        if command == selected_command:
            _import_command(command).add_arguments(subparser)
    return parser


def _import_command(command: str) -> ModuleType:
    module_name = "import_runs" if command == "import" else command  # `import` is a Python keyword
    return import_module(f"hpcuq.cli.{module_name}")


def _describe_resource_error(error: OSError | MemoryError) -> str:
    if isinstance(error, MemoryError):
        return f"Out of memory: {error}" if str(error) else "Out of memory"
    return str(error) or type(error).__name__


def _print_error(message: str) -> None:
    print(f"hpcuq: {message}", file=sys.stderr)
