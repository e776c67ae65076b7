"""The two ask-and-tell loops: in rounds that wait for every run, or overlapping with the runs on many ranks."""

import math

from hpcuq.active_learning import settings
from hpcuq.active_learning.history import count_points_used
from hpcuq.active_learning.learner import ActiveLearner
from hpcuq.active_learning.runs import RunRequest
from hpcuq.errors import RunsPendingError
from hpcuq.execution.activity import JobForecast, serialize_forecast
from hpcuq.execution.offline.requests import format_request_instructions
from hpcuq.execution.settings import MAX_SYNCHRONOUS_RANKS
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.runtime.signals import call_interruptibly, raise_if_stopping
from hpcuq.workflow.kernel_loading import load_kernels
from hpcuq.workflow.request_tracker import RequestTracker
from hpcuq.workflow.session import Session
from hpcuq.workflow.wall_time import create_sample_workload, estimate_further_point_count


def is_asynchronous(session: Session) -> bool:
    """Whether the points follow the allocation and the order in which runs end."""
    has_many_ranks = session.scheduler.rank_count > MAX_SYNCHRONOUS_RANKS
    return has_many_ranks and not session.study.spec.surrogate.batch and not any(session.catalog.is_offline)


def count_points_for_ranks(session: Session, rank_count: int) -> int:
    """Return the number of points whose runs occupy `rank_count` ranks. Experiments with equal inputs share a run."""
    return math.ceil(rank_count / len({inputs.digest for inputs in session.experiment_inputs}))


def run_in_rounds(session: Session, learner: ActiveLearner, tracker: RequestTracker) -> str:
    """Return the instructions for any runs that were requested from an offline model."""
    request_instructions = ""
    while not learner.is_finished:
        _start_next_runs(session, learner, tracker, idle_point_count=None)
        session.wait_for_all_runs()
        results = tracker.collect_results()
        learner.tell(results)
        pending_requests = [result.request for result in results if result.is_pending]
        if pending_requests:
            request_instructions = _request_offline_runs(session, tracker, pending_requests)
            if not learner.design.history:
                raise RunsPendingError(f"There are too few runs to fit. {request_instructions}")
    return request_instructions


def run_asynchronously(
    session: Session, target: TargetDistribution, learner: ActiveLearner, tracker: RequestTracker
) -> None:
    """Ask whenever a rank is idle. Runs proceed while the learner fits, and those it did not need are cancelled."""
    scheduler = session.scheduler
    are_kernels_loaded = False
    while True:
        # While runs are queued, a new point would wait too, and could be chosen with more results.
        if idle_rank_count := scheduler.idle_rank_count:
            _start_next_runs(session, learner, tracker, count_points_for_ranks(session, idle_rank_count))
        if learner.is_finished:
            break
        if scheduler.has_outstanding_runs and not are_kernels_loaded:
            call_interruptibly(load_kernels, target)
            are_kernels_loaded = True
        results = tracker.collect_results()
        if not results:
            session.wait_for_any_run()
            results = tracker.collect_results()
        learner.tell(results)
    tracker.cancel_requests()


def _start_next_runs(
    session: Session, learner: ActiveLearner, tracker: RequestTracker, idle_point_count: int | None
) -> None:
    raise_if_stopping()
    requests = call_interruptibly(learner.ask, idle_point_count)
    tracker.submit_requests(requests)
    if learner.is_finished and session.scheduler.timings.finished_count:
        no_runs = JobForecast(run_count=0, round_count=1, max_run_count=0, max_round_count=1, can_overlap=False)
        session.store.append_entry(serialize_forecast(no_runs))
    elif requests and session.scheduler.has_outstanding_runs:
        session.store.append_entry(serialize_forecast(_create_forecast(session, learner)))


def _create_forecast(session: Session, learner: ActiveLearner) -> JobForecast:
    """Estimate the runs that will follow the outstanding ones, for `hpcuq status`."""
    design = learner.design
    block_indices = range(len(design.blocks))
    used_count = max(count_points_used(design, index, design.inherited_point_count) for index in block_indices)
    max_count = max(learner.max_points - used_count, 0)
    expected_count = 0
    if not all(state.check for state in design.blocks):
        training_count = estimate_further_point_count(session.study, used_count)
        expected_count = min(training_count + settings.FIRST_CHECK_POINTS, max_count)
    workload = create_sample_workload(session.study, expected_count)
    max_workload = create_sample_workload(session.study, max_count)
    return JobForecast(
        run_count=workload.run_count,
        round_count=workload.round_count,
        max_run_count=max_workload.run_count,
        max_round_count=max_workload.round_count,
        can_overlap=workload.can_overlap,
    )


def _request_offline_runs(session: Session, tracker: RequestTracker, requests: list[RunRequest]) -> str:
    """Write the table of runs for an offline model, and return the instructions for the user."""
    requests = sorted(requests, key=lambda request: (request.point_index, request.block_index))
    request_path = session.request_runs(*tracker.stack_requests(requests))
    return format_request_instructions(len({request.point_index for request in requests}), request_path)
