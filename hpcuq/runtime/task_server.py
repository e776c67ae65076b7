"""The loop of every rank but 0: the main thread executes tasks, while a second thread sends heartbeats."""

import pickle
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from hpcuq.errors import JobStoppedError
from hpcuq.runtime import settings
from hpcuq.runtime.cancellation import CancellationScope
from hpcuq.runtime.channel import Channel, Tag, TaskMessage, compute_poll_interval
from hpcuq.runtime.heartbeats import HeartbeatMonitor
from hpcuq.runtime.outcomes import Outcome, SerializedOutcome, deserialize_outcome, serialize_outcome


class TaskServer:
    """Serves one job. If rank 0 stops answering, it aborts the job.

    Args:
        rank_timeout: The seconds of silence after which rank 0 replaces this rank.
        has_root_started: Whether rank 0 is known to be in the job. If not, it is monitored from its first message.
    """

    def __init__(self, channel: Channel, rank_timeout: float, has_root_started: bool) -> None:
        self._channel = channel
        self._lock = threading.Lock()
        stagger = 1 + settings.ROOT_TIMEOUT_STAGGER * (channel.rank - 1) / channel.size
        self._monitor = HeartbeatMonitor(rank_timeout * settings.ROOT_TIMEOUT_FACTOR * stagger)
        if has_root_started:
            self._monitor.record_message(0)
        self._heartbeat_seconds = rank_timeout / settings.HEARTBEATS_PER_TIMEOUT
        self._next_heartbeat_time = 0.0
        self._is_heartbeat_answered = True
        self._tasks: deque[TaskMessage] = deque()  # at most one
        self._scope = CancellationScope()  # of the latest task
        self._serialized_functions: dict[int, bytes] = {}  # by source id
        self._functions: dict[int, Callable[[Any], Any]] = {}
        self._job_outcome: SerializedOutcome | None = None
        self._has_ended = threading.Event()

    def serve_tasks(self) -> Outcome:
        """Execute tasks until rank 0 sends the outcome of the job."""
        thread = threading.Thread(target=self._poll_in_background, daemon=True)
        thread.start()
        try:
            while True:
                self._poll_until(lambda: bool(self._tasks or self._job_outcome))
                if self._job_outcome:
                    break
                result = serialize_outcome(self._scope.execute(self._execute_task, self._tasks.popleft()))
                with self._lock:
                    self._channel.send_message(0, Tag.RESULT, result)
        finally:
            self._has_ended.set()
            thread.join()
        self._channel.send_message(0, Tag.END)
        self._poll_until(lambda: not self._channel.is_transferring)
        return deserialize_outcome(self._job_outcome)

    def _execute_task(self, message: TaskMessage) -> Any:
        source_id = message.source_id
        if message.serialized_function:
            self._serialized_functions[source_id] = message.serialized_function
        for inactive_id in self._serialized_functions.keys() - set(message.active_source_ids):
            del self._serialized_functions[inactive_id]
            self._functions.pop(inactive_id, None)
        if source_id not in self._functions:
            self._functions[source_id] = pickle.loads(self._serialized_functions[source_id])
        return self._functions[source_id](pickle.loads(message.serialized_task))

    def _poll_until(self, condition: Callable[[], bool]) -> None:
        start_time = time.monotonic()
        while True:
            self._poll()
            if condition():
                return
            time.sleep(compute_poll_interval(start_time))

    def _poll_in_background(self) -> None:
        while not self._has_ended.wait(min(settings.BUSY_POLL_SECONDS, self._heartbeat_seconds)):
            self._poll()

    def _poll(self) -> None:
        with self._lock:
            for _, tag, content in self._channel.receive_messages():
                self._monitor.record_message(0)
                self._handle_message(tag, content)
            is_heartbeat_due = time.monotonic() >= self._next_heartbeat_time
            if is_heartbeat_due and self._is_heartbeat_answered and not self._job_outcome:
                self._channel.send_message(0, Tag.HEARTBEAT)
                self._is_heartbeat_answered = False
                self._next_heartbeat_time = time.monotonic() + self._heartbeat_seconds
            if self._monitor.pop_silent_ranks():
                self._abort_job()

    def _handle_message(self, tag: int, content: Any) -> None:
        if tag == Tag.HEARTBEAT:
            self._is_heartbeat_answered = True
        elif tag == Tag.TASK:
            self._scope = CancellationScope()
            self._tasks.append(content)
        elif tag == Tag.CANCEL:
            self._scope.cancel()
        elif tag == Tag.END:
            self._job_outcome = content
            self._monitor.remove_rank(0)

    def _abort_job(self) -> None:
        channel = self._channel
        print(
            f"hpcuq: Rank 0 on {channel.root_host_name} has not answered rank {channel.rank} for "
            f"{self._monitor.timeout:.0f} s. Finished runs are kept. Run the same command to resume.",
            file=sys.stderr,
        )
        channel.abort_job(JobStoppedError.exit_status)
