"""The fork server, which starts workers on request and kills them, with their descendants, when the job ends.

It reads one-byte commands from a socket, and answers each START_COMMAND with the worker's exit status. The socket
closes however the job terminates, even by SIGKILL.
"""

import os
import pickle
import select
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from hpcuq.models.python.worker.main import LoadFunction, run_worker
from hpcuq.models.python.worker.system import (
    PR_SET_CHILD_SUBREAPER,
    PR_SET_PDEATHSIG,
    STOP_SIGNALS,
    ignore_signal,
    set_process_option,
)

START_COMMAND = b"S"  # comes with the descriptors that `run_worker` takes
KILL_COMMAND = b"K"
MAX_DESCRIPTOR_COUNT = 3
EXIT_STATUS = struct.Struct("i")  # minus the signal number if the worker was killed
WAKEUP_READ_BYTES = 4096


def serve_spawned() -> NoReturn:
    """The entry point of a new interpreter. Its arguments are the socket's descriptor and that of a pickle file."""
    control_descriptor, pickle_descriptor = map(int, sys.argv[1:3])
    del sys.argv[1:3]
    with open(pickle_descriptor, "rb") as file:
        serialized_function = file.read()
    control = socket.socket(fileno=control_descriptor)
    control.set_inheritable(False)
    serve_commands(control, partial(pickle.loads, serialized_function))


def serve_commands(control: socket.socket, load_function: LoadFunction) -> NoReturn:
    """Serve until `control` closes. `load_function` is called in each worker, and returns the model's function."""
    _exit_after(partial(_serve_commands, control, load_function))


def _exit_after(function: Callable[[], None]) -> NoReturn:
    """A forked process must never return into the code of the job."""
    try:
        function()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _serve_commands(control: socket.socket, load_function: LoadFunction) -> None:
    set_process_option(PR_SET_CHILD_SUBREAPER, 1)  # orphaned descendants become children of this process
    job_group_id = os.getpgrp()
    os.setpgid(0, 0)  # a launcher kills the job's whole process group, and this process must outlive that
    wakeup_reader, wakeup_writer = socket.socketpair()
    wakeup_writer.setblocking(False)
    signal.set_wakeup_fd(wakeup_writer.fileno(), warn_on_full_buffer=False)
    # A terminal or a batch scheduler signals every process. The job alone decides when a run is interrupted.
    for signal_number in (*STOP_SIGNALS, signal.SIGCHLD):
        signal.signal(signal_number, ignore_signal)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [*STOP_SIGNALS, signal.SIGCHLD])
    with suppress(ConnectionError):
        while True:
            command, descriptors, _, _ = socket.recv_fds(control, 1, MAX_DESCRIPTOR_COUNT)
            if not command:
                return
            if command != START_COMMAND:
                continue  # the worker had ended before the request to kill it arrived
            worker_id = os.fork()
            if worker_id == 0:
                server_sockets = [control, wakeup_reader, wakeup_writer]
                _exit_after(partial(_start_worker, job_group_id, server_sockets, descriptors, load_function))
            for descriptor in descriptors:
                os.close(descriptor)
            exit_status = _wait_for_worker(worker_id, control, wakeup_reader)
            _kill_descendants()
            control.sendall(EXIT_STATUS.pack(exit_status), socket.MSG_NOSIGNAL)


def _start_worker(
    job_group_id: int, server_sockets: list[socket.socket], descriptors: list[int], load_function: LoadFunction
) -> None:
    with suppress(OSError):
        os.setpgid(0, job_group_id)  # only the foreground group may read the terminal, as pdb does
    set_process_option(PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for server_socket in server_sockets:
        server_socket.close()
    run_worker(descriptors, load_function)


def _wait_for_worker(worker_id: int, control: socket.socket, wakeup_reader: socket.socket) -> int:
    """Return the worker's exit status. It is killed as soon as `control` has a command or is closed."""
    poller = select.poll()
    poller.register(control, select.POLLIN)
    poller.register(wakeup_reader, select.POLLIN)
    while True:
        process_id, wait_status = os.waitpid(-1, os.WNOHANG)
        if process_id == worker_id:
            return os.waitstatus_to_exitcode(wait_status)
        if process_id:
            continue
        if control.fileno() in dict(poller.poll()):
            os.kill(worker_id, signal.SIGKILL)
            return os.waitstatus_to_exitcode(os.waitpid(worker_id, 0)[1])
        wakeup_reader.recv(WAKEUP_READ_BYTES)


def _kill_descendants() -> None:
    """Kill one generation at a time: the children of a killed process become children of this one."""
    with suppress(ChildProcessError):  # no child remains
        while True:
            os.waitpid(-1, os.WNOHANG)
            killed_ids = []
            for child_id in _find_children():
                with suppress(PermissionError):
                    os.kill(child_id, signal.SIGKILL)
                    killed_ids.append(child_id)
            if not killed_ids:
                return
            for child_id in killed_ids:
                os.waitpid(child_id, 0)


def _find_children() -> list[int]:
    child_ids = []
    for directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # the process has ended
            _, parent_id, *_ = (directory / "stat").read_bytes().rpartition(b")")[2].split()
            if int(parent_id) == os.getpid():
                child_ids.append(int(directory.name))
    return child_ids
