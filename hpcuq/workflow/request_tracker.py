"""The link between the learner's requests, each for one point and one block, and the session's runs."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from hpcuq.active_learning.runs import RunRequest, RunResult
from hpcuq.execution.worker import RunTask
from hpcuq.records.design import ROLE_PURPOSES, PointRole
from hpcuq.study.blocks import select_block_experiments
from hpcuq.workflow.session import Session

MAX_OUTPUTS_PER_CHUNK = 20_000_000  # the session returns all cells of each point; this limits that table to 160 MB


class RequestTracker:
    """Submits the missing runs of requests, and answers each request once none of its runs is outstanding.

    Args:
        block_cells: The cells of each output block.
        save_design: Is called before any new run starts, so that a resumed job requests the same points.
    """

    def __init__(self, session: Session, block_cells: list[np.ndarray], save_design: Callable[[], None]) -> None:
        self._session = session
        self._block_cells = block_cells
        self._save_design = save_design
        self._open_requests: list[tuple[RunRequest, set[str]]] = []  # each with the ids of the runs that it needs

    def submit_requests(self, requests: list[RunRequest]) -> None:
        """Submit the missing runs as one batch, in the order of the requests, and return without waiting."""
        if not requests:
            return
        session = self._session
        points, experiment_indices = self.stack_requests(requests)
        keys = session.catalog.compute_run_keys(points, experiment_indices)
        keys = [key for key in keys if requests[key.point_index].role != PointRole.STORED]
        run_ids: list[set[str]] = [set() for _ in requests]
        for key in keys:
            run_ids[key.point_index].add(key.run_id)
        self._open_requests += zip(requests, run_ids)

        new_keys = [key for key in keys if key.run_id not in session.scheduler.unfinished_ids]
        if not session.catalog.find_missing_points(len(points), new_keys).any():
            return
        self._save_design()
        tasks: dict[str, RunTask] = {}
        for role in dict.fromkeys(request.role for request in requests):
            role_keys = [key for key in new_keys if requests[key.point_index].role == role]
            for task in session.catalog.create_executable_tasks(points, role_keys, ROLE_PURPOSES[role]):
                tasks.setdefault(task.run.id, task)
        if tasks:
            ((purpose, _),) = Counter(task.run.purpose for task in tasks.values()).most_common(1)
            session.submit_runs(list(tasks.values()), purpose)

    def collect_results(self) -> list[RunResult]:
        """Return the results of the requests whose runs have all ended. Each is returned once."""
        unfinished_ids = self._session.scheduler.unfinished_ids
        requests = [request for request, ids in self._open_requests if ids.isdisjoint(unfinished_ids)]
        self._open_requests = [entry for entry in self._open_requests if not entry[1].isdisjoint(unfinished_ids)]
        chunk_size = max(1, MAX_OUTPUTS_PER_CHUNK // self._session.study.data.values.size)
        results: list[RunResult] = []
        for start in range(0, len(requests), chunk_size):
            results += self._read_results(requests[start : start + chunk_size])
        return results

    def cancel_requests(self) -> None:
        """Cancel the runs of the requests that are unanswered, and wait until the ranks are idle."""
        run_ids = set().union(*(ids for _, ids in self._open_requests))
        self._open_requests = []
        self._session.scheduler.cancel(run_ids)
        self._session.wait_for_all_runs()

    def stack_requests(self, requests: list[RunRequest]) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the session's `points` and `experiment_indices`."""
        points = np.array([request.point for request in requests])
        if len(self._block_cells) == 1:
            return points, None
        return points, select_block_experiments(self._session.study, [request.block_index for request in requests])

    def _read_results(self, requests: list[RunRequest]) -> Iterator[RunResult]:
        catalog = self._session.catalog
        keys = catalog.compute_run_keys(*self.stack_requests(requests))
        outputs = self._session.study.noise.to_error_scale(catalog.gather_outputs(len(requests), keys))
        is_missing = catalog.find_missing_points(len(requests), keys)
        for index, request in enumerate(requests):
            is_pending = bool(is_missing[index]) and request.role != PointRole.STORED
            yield RunResult(request, outputs[index, self._block_cells[request.block_index]], is_pending)
