"""When to plan, and what to wait for, while runs are still outstanding."""

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.budget import get_max_concurrent_points
from hpcuq.active_learning.context import LearningContext
from hpcuq.active_learning.initial_design import sample_initial_points
from hpcuq.records.design import PointRole
from hpcuq.runtime.random_streams import INITIAL_DESIGN_STREAM

# Slow runs are not a random sample: they may be just those in another regime. So a verdict waits for these.
DECISIVE_ROLES = (PointRole.CHECK, PointRole.NEIGHBOR, PointRole.ENCLOSURE, PointRole.EXPLORATION)


def count_unfinished_points(context: LearningContext) -> float:
    """Per block, on average."""
    return float(
        np.mean([len(context.outputs.list_unfinished_points(index)) for index in range(len(context.design.blocks))])
    )


def limit_idle_points(context: LearningContext, idle_point_count: int) -> int:
    max_count = get_max_concurrent_points(context.study)
    return max(min(idle_point_count, max_count - int(count_unfinished_points(context))), 0)


def extend_initial_design(context: LearningContext, idle_point_count: int) -> None:
    """Fill the ranks that the initial design leaves idle with further draws from the prior."""
    design = context.design
    point_count = limit_idle_points(context, idle_point_count - int(count_unfinished_points(context)))
    point_count = min(point_count, context.count_remaining_points(0) // 4)
    if context.study.spec.surrogate.refine and point_count > 0:
        rng = np.random.default_rng([context.study.spec.seed, INITIAL_DESIGN_STREAM, len(design.points)])
        design.add_points(sample_initial_points(context.study, point_count, rng), PointRole.PRIOR_SAMPLE)


def is_worth_planning(context: LearningContext, new_run_count: int) -> bool:
    """Whether enough has finished since the last round, `new_run_count` runs of blocks, to plan the next."""
    design = context.design
    block_indices = range(len(design.blocks))
    unfinished_indices = np.concatenate([context.outputs.list_unfinished_points(index) for index in block_indices])
    if not context.study.spec.surrogate.refine:
        return not len(unfinished_indices)
    if all(state.check for state in design.blocks):
        return not np.isin(design.roles[unfinished_indices], DECISIVE_ROLES).any()
    if not design.history:
        finished_count = min(len(context.outputs.list_finished_points(index)) for index in block_indices)
        if finished_count < 2 * len(context.study.input_priors) + 2 or not context.outputs.has_successful_runs:
            return False
    fraction = settings.REPLANNING_FRACTION if design.history else settings.FIRST_PLANNING_FRACTION
    return new_run_count >= fraction * (new_run_count + len(unfinished_indices))
