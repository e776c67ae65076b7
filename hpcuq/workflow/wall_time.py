"""The runs and rounds that a command is expected to need, from which its wall time is estimated."""

import math

from hpcuq.active_learning.budget import get_max_points
from hpcuq.execution.durations import Workload
from hpcuq.study.settings import DEFAULT_CHAIN_COUNT
from hpcuq.study.study import Study

# A typical calibration: see the simulated jobs in docs/benchmarks.md. A strongly nonlinear model takes longer.
TYPICAL_BASE_POINTS = 30
TYPICAL_POINTS_PER_PARAMETER = 15
TYPICAL_ROUND_COUNT = 5  # batches that wait for each other: the initial design, refinement and the check
FURTHER_POINT_FRACTION = 0.25  # of the points so far, for a calibration that has passed the typical count
GRID_ROUND_COUNT = 2  # without refinement: the grid, and its check


def create_workload(study: Study, command: str, point_count: int) -> Workload:
    """The runs of a command that uses `point_count` points."""
    run_count = point_count * len(study.data.experiments)
    if command != "sample":
        return Workload(run_count, max_concurrent=study.spec.model.max_concurrent)
    if study.spec.surrogate.kind == "none":  # a chain is sequential
        return Workload(run_count, max_concurrent=study.spec.sampler.chains or DEFAULT_CHAIN_COUNT)
    return create_sample_workload(study, point_count)


def create_sample_workload(study: Study, point_count: int) -> Workload:
    """The runs of a calibration with a surrogate that uses `point_count` points."""
    spec = study.spec.surrogate
    round_count = GRID_ROUND_COUNT
    if spec.batch:
        round_count = max(round_count, math.ceil(point_count / spec.batch))
    elif spec.refine:
        round_count = max(round(TYPICAL_ROUND_COUNT * math.sqrt(point_count / get_typical_point_count(study))), 1)
    return Workload(
        run_count=point_count * len(study.data.experiments),
        round_count=round_count,
        max_concurrent=study.spec.model.max_concurrent,
        can_overlap=spec.refine and not spec.batch,
    )


def get_typical_point_count(study: Study) -> int:
    if not study.spec.surrogate.refine:
        return get_max_points(study)
    return min(TYPICAL_BASE_POINTS + TYPICAL_POINTS_PER_PARAMETER * len(study.input_priors), get_max_points(study))


def estimate_further_point_count(study: Study, used_count: int) -> int:
    """Return the training points that a calibration is expected to add to the `used_count` that it has."""
    if not study.spec.surrogate.refine:
        return 0
    return max(get_typical_point_count(study) - used_count, int(FURTHER_POINT_FRACTION * used_count))
