"""The captured standard output and standard error of an external run."""

import os
import re
from pathlib import Path

from hpcuq.models.settings import LOG_TAIL_BYTES, LOG_TAIL_LINE_COUNT, MAX_LOG_LINE_LENGTH

LOG_FILE_NAMES = ("stdout", "stderr")
# The lines of a gfortran backtrace, which would displace its error message from the tail.
BACKTRACE_LINE = re.compile(r"#\d+ +0x|\tat ")


def find_log_path(run_directory: Path) -> str | None:
    """Return the path of `stderr` if it is not empty, else that of `stdout`; None if the directory does not exist."""
    if not run_directory.is_dir():
        return None
    stderr_path = run_directory / "stderr"
    if stderr_path.is_file() and stderr_path.stat().st_size:
        return str(stderr_path)
    return str(run_directory / "stdout")


def read_log_tail(run_directory: Path, line_count: int = LOG_TAIL_LINE_COUNT) -> str:
    """Return the last `line_count` lines of each log, formatted for a message; "" if the directory does not exist."""
    message_lines = []
    for name in LOG_FILE_NAMES:
        path = run_directory / name
        if path.is_file() and path.stat().st_size:
            message_lines.append(f"The end of {path}:\n")
            message_lines += [f"    {line}\n" for line in _read_last_lines(path, line_count)]
    if not message_lines and run_directory.is_dir():
        return f"The run printed nothing. Its directory is {run_directory}\n"
    return "".join(message_lines)


def _read_last_lines(path: Path, line_count: int) -> list[str]:
    with path.open("rb") as file:
        file.seek(-min(path.stat().st_size, LOG_TAIL_BYTES), os.SEEK_END)
        lines = file.read().decode(errors="replace").splitlines()
    informative_lines = [line for line in lines if line.strip() and not BACKTRACE_LINE.match(line)]
    return [line[:MAX_LOG_LINE_LENGTH] for line in informative_lines[-line_count:]]
