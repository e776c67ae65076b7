"""Starting a fork server, and the job's end of the socket that controls it."""

import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from hpcuq.models.python.worker.server import EXIT_STATUS, KILL_COMMAND, START_COMMAND, serve_commands
from hpcuq.models.python.worker.start_method import build_spawn_environment
from hpcuq.models.python.worker.system import STOP_SIGNALS, flush_open_files

SPAWN_STATEMENT = "from hpcuq.models.python.worker.server import serve_spawned; serve_spawned()"


class ForkServer:
    """Starts a server whose workers host `function`: by a fork, or in a new interpreter if it is already pickled."""

    def __init__(self, function: object | bytes) -> None:
        self._control, server_socket = socket.socketpair()
        self._control.setblocking(True)  # whatever `socket.setdefaulttimeout` says
        server_socket.setblocking(True)
        self._wait_for_exit: Callable[[], object]
        # The server inherits this mask, so a stop signal cannot kill it before it has installed its handlers.
        previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            if isinstance(function, bytes):
                self._spawn_server(server_socket, function)
            else:
                self._fork_server(server_socket, function)
        finally:
            server_socket.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)

    def start_worker(self, descriptors: list[int]) -> None:
        with suppress(ConnectionError):  # `wait_for_worker` reports that the server has ended
            socket.send_fds(self._control, [START_COMMAND], descriptors)

    def kill_worker(self) -> None:
        with suppress(OSError):
            self._control.send(KILL_COMMAND)

    def wait_for_worker(self, grace_seconds: float) -> int | None:
        """Return the exit status of the worker, which is killed after `grace_seconds`; None if the server has ended."""
        poller = select.poll()
        poller.register(self._control, select.POLLIN)
        if not poller.poll(1000 * grace_seconds):
            self.kill_worker()
        with suppress(ConnectionError):
            if message := self._control.recv(EXIT_STATUS.size, socket.MSG_WAITALL):
                return int(EXIT_STATUS.unpack(message)[0])
        return None

    def close(self) -> None:
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        self._control.close()
        with suppress(ChildProcessError):  # the caller ignores SIGCHLD
            self._wait_for_exit()

    def release_descriptors(self) -> None:
        self._control.close()

    def _fork_server(self, server_socket: socket.socket, function: object) -> None:
        flush_open_files()
        with warnings.catch_warnings():
            # `choose_start_method` has looked for the threads that matter. Every notebook has others.
            warnings.filterwarnings("ignore", ".*is multi-threaded, use of fork", DeprecationWarning)
            process_id = os.fork()
        if process_id == 0:
            self._control.close()
            serve_commands(server_socket, lambda: function)
        self._wait_for_exit = partial(os.waitpid, process_id, 0)

    def _spawn_server(self, server_socket: socket.socket, serialized_function: bytes) -> None:
        with tempfile.TemporaryFile() as file:
            file.write(serialized_function)
            file.seek(0)
            descriptors = [server_socket.fileno(), file.fileno()]
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", SPAWN_STATEMENT, *map(str, descriptors), *sys.argv[1:]],
                pass_fds=descriptors,
                env=build_spawn_environment(),
            )
        self._wait_for_exit = process.wait
