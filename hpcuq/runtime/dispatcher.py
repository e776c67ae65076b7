"""Rank 0's background threads: one assigns tasks to idle ranks and collects outcomes, one executes rank 0's tasks."""

import itertools
import logging
import queue
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from hpcuq.errors import HpcuqError
from hpcuq.runtime import settings
from hpcuq.runtime.cancellation import CancellationScope
from hpcuq.runtime.channel import Channel, Message, Tag, TaskMessage, compute_poll_interval
from hpcuq.runtime.heartbeats import HeartbeatMonitor
from hpcuq.runtime.outcomes import Outcome, SerializedOutcome, capture_outcome, deserialize_outcome, serialize_object
from hpcuq.runtime.signals import is_interrupt_due
from hpcuq.runtime.tasks import TaskSource

logger = logging.getLogger(__name__)

_source_ids = itertools.count()


class RanksLostError(HpcuqError):
    """Every rank that was given a certain task has been lost."""


@dataclass
class _SourceState:
    source: TaskSource
    id: int = field(default_factory=lambda: next(_source_ids))
    serialized_function: bytes = b""
    ranks_with_function: set[int] = field(default_factory=set)
    loss_counts: Counter[int] = field(default_factory=Counter)  # lost ranks, by the `id` of their task


@dataclass
class _Assignment:
    state: _SourceState
    task: Any
    scope: CancellationScope | None = None  # on rank 0 only
    is_cancel_requested: bool = False
    is_cancel_sent: bool = False
    is_abandoned: bool = False  # its rank was lost, and the source has taken the task back


class Dispatcher:
    """The caller of any method but `start` and `stop` holds `lock`, which is notified when a task ends.

    Attributes:
        lost_ranks: The ranks that have sent no heartbeat within the timeout. One that answers again is used again.
        error: An exception that has ended the dispatcher thread.
    """

    def __init__(self, channel: Channel, lock: threading.Condition, rank_timeout: float) -> None:
        self.lost_ranks: set[int] = set()
        self.error: BaseException | None = None
        self._channel = channel
        self._lock = lock
        self._monitor = HeartbeatMonitor(rank_timeout)
        for rank in range(1, channel.size):  # in later jobs of this process, from a rank's first message
            self._monitor.record_message(rank)
        self._sources: list[_SourceState] = []
        self._assignments: dict[int, _Assignment] = {}  # by rank
        # A stack with low ranks on top, so that few tasks use few ranks. Rank 0 also fits, so it comes last.
        self._idle_ranks = [0, *range(channel.size - 1, 0, -1)]
        self._local_assignments: queue.SimpleQueue[_Assignment] = queue.SimpleQueue()
        self._wake_event = threading.Event()
        self._job_outcome: SerializedOutcome | None = None
        self._serving_ranks: set[int] = set()  # have yet to acknowledge the end of the job
        self._is_end_sent = False
        threading.Thread(target=self._execute_local_tasks, daemon=True).start()

    def start(self) -> None:
        self._job_outcome = None
        self._is_end_sent = False
        self._serving_ranks = set(range(1, self._channel.size))
        self._thread = threading.Thread(target=self._run_thread, daemon=True)
        self._thread.start()

    def stop(self, job_outcome: SerializedOutcome) -> None:
        """Send the outcome to all ranks, and wait until each has acknowledged it or is lost."""
        self._job_outcome = job_outcome
        self.wake()
        self._thread.join()

    def wake(self) -> None:
        self._wake_event.set()

    def add_source(self, source: TaskSource) -> None:
        """The latest source has priority: the main thread waits for a `map`, whereas runs proceed without it."""
        self._sources.insert(0, _SourceState(source))
        self._assign_tasks()
        self.wake()

    def remove_source(self, source: TaskSource) -> None:
        self._sources = [state for state in self._sources if state.source is not source]
        for assignment in self._assignments.values():
            assignment.is_cancel_requested |= assignment.state.source is source
        self.wake()

    def cancel_task(self, task: Any) -> None:
        for assignment in self._assignments.values():
            assignment.is_cancel_requested |= assignment.task is task
        self.wake()

    def _run_thread(self) -> None:
        error = capture_outcome(self._dispatch_tasks).error
        with self._lock:
            self.error = error
            self._lock.notify_all()

    def _dispatch_tasks(self) -> None:
        activity_time = time.monotonic()
        while not self._is_end_sent or self._serving_ranks - self.lost_ranks:
            is_woken = self._wake_event.wait(compute_poll_interval(activity_time))
            self._wake_event.clear()
            with self._lock:
                messages = self._channel.receive_messages()
                for message in messages:
                    self._handle_message(message)
                self._handle_lost_ranks(self._monitor.pop_silent_ranks())
                self._send_cancellations()
                self._assign_tasks()
                self._send_job_outcome()
            if is_woken or any(message.tag != Tag.HEARTBEAT for message in messages):
                activity_time = time.monotonic()

    def _handle_message(self, message: Message) -> None:
        rank = message.rank
        self._monitor.record_message(rank)
        if rank in self.lost_ranks:
            logger.warning("%s answers again.", self._describe_ranks([rank]))
            self.lost_ranks.remove(rank)
            if rank not in self._assignments:
                self._idle_ranks.append(rank)
        if message.tag == Tag.HEARTBEAT and not self._is_end_sent:
            self._channel.send_message(rank, Tag.HEARTBEAT)
        elif message.tag == Tag.RESULT:
            self._finish_assignment(rank, deserialize_outcome(message.content))
        elif message.tag == Tag.END and self._is_end_sent:
            self._serving_ranks.discard(rank)
            self._monitor.remove_rank(rank)
            if rank in self._assignments:  # the rank did not start its cancelled task
                self._finish_assignment(rank, Outcome(None, None))

    def _finish_assignment(self, rank: int, outcome: Outcome) -> None:
        assignment = self._assignments.pop(rank)
        self._idle_ranks.insert(len(self._idle_ranks) if rank else 0, rank)
        if not assignment.is_abandoned and any(state is assignment.state for state in self._sources):
            assignment.state.loss_counts.pop(id(assignment.task), None)
            assignment.state.source.finish_task(assignment.task, outcome)
        self._lock.notify_all()

    def _handle_lost_ranks(self, ranks: list[int]) -> None:
        if not ranks:
            return
        logger.warning(
            "%s sent no heartbeat for %g s: dead, frozen or unreachable. The job continues on the other ranks.",
            self._describe_ranks(ranks),
            self._monitor.timeout,
        )
        self.lost_ranks.update(ranks)
        self._idle_ranks = [rank for rank in self._idle_ranks if rank not in self.lost_ranks]
        for rank in ranks:
            if rank in self._assignments and not self._assignments[rank].is_abandoned:
                self._abandon_assignment(self._assignments[rank])
        self._lock.notify_all()

    def _abandon_assignment(self, assignment: _Assignment) -> None:
        assignment.is_abandoned = True
        assignment.is_cancel_requested = True
        state = assignment.state
        state.loss_counts[id(assignment.task)] += 1
        if state.loss_counts[id(assignment.task)] < settings.MAX_LOST_RANKS_PER_TASK:
            state.source.requeue_task(assignment.task)
            return
        error = RanksLostError(
            f"{settings.MAX_LOST_RANKS_PER_TASK} ranks in turn were lost while they executed the same task, which may "
            "exhaust a node's memory. Finished runs are kept. Run the same command to resume."
        )
        state.source.finish_task(assignment.task, Outcome(None, error))

    def _describe_ranks(self, ranks: list[int]) -> str:
        ranks_by_host: dict[str, list[str]] = {}
        for rank in ranks:
            ranks_by_host.setdefault(self._channel.host_names[rank], []).append(str(rank))
        groups = [f"{', '.join(host_ranks)} on {host}" for host, host_ranks in ranks_by_host.items()]
        return f"{'Rank' if len(ranks) == 1 else 'Ranks'} {' and '.join(groups)}"

    def _send_cancellations(self) -> None:
        is_interrupted = is_interrupt_due()
        for rank, assignment in self._assignments.items():
            if (assignment.is_cancel_requested or is_interrupted) and not assignment.is_cancel_sent:
                assignment.is_cancel_sent = True
                if assignment.scope:
                    assignment.scope.cancel()
                else:
                    self._channel.send_message(rank, Tag.CANCEL)

    def _assign_tasks(self) -> None:
        for state in self._sources:
            for rank in self._idle_ranks[::-1]:
                task = state.source.take_task(rank)
                if task is None:
                    continue
                error = capture_outcome(self._start_assignment, rank, _Assignment(state, task)).error
                if error is not None:
                    state.source.finish_task(task, Outcome(None, error))
                    self._lock.notify_all()

    def _start_assignment(self, rank: int, assignment: _Assignment) -> None:
        state = assignment.state
        if rank == 0:
            assignment.scope = CancellationScope()
            self._local_assignments.put(assignment)
        else:
            state.serialized_function = state.serialized_function or serialize_object(state.source.get_function())
            message = TaskMessage(
                source_id=state.id,
                serialized_function=None if rank in state.ranks_with_function else state.serialized_function,
                serialized_task=serialize_object(assignment.task),
                active_source_ids=[active_state.id for active_state in self._sources],
            )
            self._channel.send_message(rank, Tag.TASK, message)
            state.ranks_with_function.add(rank)
        self._assignments[rank] = assignment
        self._idle_ranks.remove(rank)

    def _send_job_outcome(self) -> None:
        if self._job_outcome is not None and not self._is_end_sent:
            for rank in self._serving_ranks:
                self._channel.send_message(rank, Tag.END, self._job_outcome)
            self._is_end_sent = True

    def _execute_local_tasks(self) -> None:
        while True:
            assignment = self._local_assignments.get()
            assert assignment.scope
            outcome = assignment.scope.execute(assignment.state.source.get_function(), assignment.task)
            with self._lock:
                self._finish_assignment(0, outcome)
            self.wake()
