"""Distribute the tasks of a directly called model over the ranks, and run each in the model's worker process.

The model's calls are the cost, so ranks can share a group of chains: each runs the same task with the same random
draws, but calls the model only for its own lanes. Lanes do not interact, so the draws are those of a single rank.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from math import gcd
from typing import Any

import numpy as np

from hpcuq.probability.density import Density
from hpcuq.runtime.mpi import Executor
from hpcuq.runtime.simd import LANE_COUNT


def run_direct_tasks[Task, Result](
    executor: Executor,
    function: Callable[[Density, Task], Result],
    density: Density,
    tasks: list[Task],
    chain_count: int,
) -> list[Result]:
    """Return `function(density, task)` for each task, which is one group; see `ChainPool.run_tasks`."""
    # A vectorized model gets whole groups, because its rounding may depend on the number of points.
    part_count = 1 if density.model.function.is_vectorized else executor.size // gcd(executor.size, len(tasks))
    lanes_by_task = [
        _split_lanes(min(LANE_COUNT, chain_count - index * LANE_COUNT), part_count) for index in range(len(tasks))
    ]
    parts = [(task, lanes) for task, task_lanes in zip(tasks, lanes_by_task) for lanes in task_lanes]
    if executor.size == 1:
        part_results = iter(_run_parts(function, density, parts))
    else:
        results = executor.map(partial(_run_parts, function, density), [[part] for part in parts], is_stoppable=False)
        part_results = (result for (result,) in results)
    return [_merge_lanes([next(part_results) for _ in task_lanes], task_lanes) for task_lanes in lanes_by_task]


def _split_lanes(lane_count: int, part_count: int) -> list[range]:
    part_count = min(part_count, lane_count)
    bounds = [lane_count * index // part_count for index in range(part_count + 1)]
    return [range(start, stop) for start, stop in pairwise(bounds)]


def _run_parts(function: Callable[..., Any], density: Density, parts: list[tuple[Any, range]]) -> list[Any]:
    results: list[Any] = density.model.function.run_task(partial(_compute_parts, function, density, parts))
    return results


def _compute_parts(function: Callable[..., Any], density: Density, parts: list[tuple[Any, range]]) -> list[Any]:
    return [function(density.with_active_lanes(lanes), task) for task, lanes in parts]


def _merge_lanes(results: list[Any], lane_ranges: list[range]) -> Any:
    """Combine arrays, or nested tuples of them, taking each range of the last axis from its own result."""
    first, *others = results
    if isinstance(first, np.ndarray):
        for result, lanes in zip(others, lane_ranges[1:]):
            first[..., lanes.start : lanes.stop] = result[..., lanes.start : lanes.stop]
    else:
        for fields in zip(*results):
            _merge_lanes(list(fields), lane_ranges)
    return first
