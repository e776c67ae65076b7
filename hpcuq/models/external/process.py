"""Running a simulator process so that it cannot outlive its timeout or its job."""

import os
import signal
import subprocess
import threading
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from hpcuq.models import settings
from hpcuq.runtime.cancellation import call_on_cancel
from hpcuq.runtime.signals import call_interruptibly

# Reports that its traps are set, and blocks until stdin closes or delivers a line. It then kills every process whose
# environment has the variable named by $1, and finally its own process group.
WATCHDOG_SCRIPT = """
trap '' HUP INT TERM USR1 PIPE TTIN TTOU
echo
read line
for pass in 1 2; do
    for file in $(grep -lsa "$1=" /proc/[0-9]*/environ); do file=${file#/proc/}; kill -9 "${file%/*}"; done
done
kill -9 0
"""


class _ProcessGroup:
    """A process group for this rank's simulators, led by a watchdog that kills it when a pipe from the rank closes.

    The pipe closes however the rank terminates, and a simulator is in the group from its first instruction. Children
    that leave the group, as under `timeout` or `setsid`, are identified by an inherited environment variable.
    """

    def __init__(self) -> None:
        self.marker_variable = f"HPCUQ_GROUP_{os.urandom(8).hex()}"
        self.watchdog = subprocess.Popen(
            ["/bin/sh", "-c", WATCHDOG_SCRIPT, "hpcuq-watchdog", self.marker_variable],
            cwd="/",
            env={},
            process_group=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert self.watchdog.stdout
        self.watchdog.stdout.readline()  # returns once the traps are set

    @property
    def is_alive(self) -> bool:
        return self.watchdog.poll() is None

    def interrupt(self, process: subprocess.Popen[bytes]) -> None:
        """Send SIGTERM, so that a launcher can terminate its children; wait for `process`; then kill it."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.watchdog.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(settings.TERMINATION_GRACE_SECONDS)
        process.kill()

    def terminate(self, process: subprocess.Popen[bytes]) -> None:
        self.interrupt(process)
        self.kill()

    def kill(self) -> None:
        self.watchdog.communicate(b"\n" if self.is_alive else None)


@cache
def _get_process_group() -> _ProcessGroup:
    return _ProcessGroup()


def kill_orphan_processes() -> None:
    """Kill every process that this rank's simulators have left running."""
    _get_process_group().kill()
    _get_process_group.cache_clear()


def run_command(
    argv: list[str],
    run_directory: Path,
    environment: dict[str, str],
    stdin_name: str | None,
    timeout: float | None,
) -> int | None:
    """Run one command, and append its output to the files `stdout` and `stderr` in `run_directory`.

    Args:
        argv: The program and its arguments. No shell is used.
        run_directory: The command's working directory.
        environment: The command's complete environment.
        stdin_name: The file in `run_directory` that is its standard input, if any.
        timeout: In seconds, or None for no limit.

    Returns:
        The exit status (minus the signal number if it was killed), or None after a timeout.
    """
    if not _get_process_group().is_alive:
        kill_orphan_processes()
    group = _get_process_group()
    process = _start_process(argv, run_directory, environment, stdin_name, group)
    timed_out = threading.Event()

    def handle_timeout() -> None:
        timed_out.set()
        group.terminate(process)

    timer = None if timeout is None else threading.Timer(timeout, handle_timeout)
    try:
        if timer:
            timer.daemon = True
            timer.start()
        with call_on_cancel(lambda: group.interrupt(process)):
            exit_status = call_interruptibly(process.wait)
    except BaseException:
        if not timed_out.is_set():
            group.terminate(process)
        raise
    finally:
        if timer:
            timer.cancel()
            timer.join()
    return None if timed_out.is_set() else exit_status


def _start_process(
    argv: list[str],
    run_directory: Path,
    environment: dict[str, str],
    stdin_name: str | None,
    group: _ProcessGroup,
) -> subprocess.Popen[bytes]:
    with ExitStack() as stack:
        stdin = stack.enter_context(open(run_directory / stdin_name, "rb", buffering=0)) if stdin_name else None
        stdout = stack.enter_context(open(f"{run_directory}/stdout", "ab", buffering=0))
        stderr = stack.enter_context(open(f"{run_directory}/stderr", "ab", buffering=0))
        # A batch scheduler may send SIGUSR1, its wall-time warning, to every process. The simulator inherits this mask.
        previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, previous_mask)
        return subprocess.Popen(
            argv,
            cwd=run_directory,
            env=environment | {group.marker_variable: "1"},
            stdin=stdin or subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            process_group=group.watchdog.pid,
        )
