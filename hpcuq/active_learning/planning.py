"""Add the next round to the design: a step of the search, more training points, or the checks."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from hpcuq.active_learning import settings, stopping
from hpcuq.active_learning.acquisition import search
from hpcuq.active_learning.acquisition.gauss_newton import GaussNewtonSearch
from hpcuq.active_learning.checks import add_checks
from hpcuq.active_learning.context import LearningContext
from hpcuq.active_learning.rounds import BlockAssessment, RoundLimits, Selection, count_points
from hpcuq.records.design import PointRole


def add_round(context: LearningContext, block_indices: list[int], idle_point_count: int) -> None:
    """Add points for those of the blocks that need them or, if none does, a check for each.

    A round has at least `idle_point_count` points per block, as far as the budget allows.
    """
    design = context.design
    if not context.study.spec.surrogate.refine:
        add_checks(context, dict.fromkeys(block_indices))
        return
    limits = {index: get_round_limits(context, index, idle_point_count) for index in block_indices}
    searches = {
        index: own_selections
        for index in block_indices
        if can_locate_posterior(context, index)
        and (own_selections := select_search_points(context, index, limits[index]))
    }
    if searches:
        for index in searches:
            design.blocks[index].chi_square_level = 0.0
        add_selections(context, searches)
        return

    assessments = {index: context.assess_block(index, design.blocks[index].check_count + 1) for index in block_indices}
    context.record_error(max(assessment.expected_bound for assessment in assessments.values()))
    parameter_count = len(context.study.input_priors)
    if not design.stalled_budget and stopping.has_stalled(
        design.history, design.inherited_point_count, parameter_count
    ):
        design.stalled_budget = context.max_points
    selections = {}
    if design.stalled_budget < context.max_points:
        for index, assessment in assessments.items():
            runs = context.outputs.get_runs(index)
            selections[index] = assessment.select_points(runs, context.get_unfinished_points(index), limits[index])

    if any(selections.values()):
        update_posterior_estimates(context, assessments)
        add_selections(context, selections)
    else:
        add_checks(context, assessments)
        add_spare_points(context, assessments, idle_point_count)


def can_locate_posterior(context: LearningContext, block_index: int) -> bool:
    """Whether the block's best fit says where the posterior is. That of one experiment among several does not."""
    target = context.fit.target
    is_whole_dataset = len(target.block_cells) == 1 or not target.is_hierarchical
    return is_whole_dataset and bool(target.fitted_mask[target.block_cells[block_index]].any())


def select_search_points(context: LearningContext, block_index: int, limits: RoundLimits) -> list[Selection]:
    """The next round, if the posterior is not yet located."""
    parameter_count = len(context.study.input_priors)
    if limits.max_count <= 0:
        return []
    fit = context.fit.block_fits[block_index]
    purpose = f"to search for the posterior from a chi-square of {fit.training.chi_squares.min():.3g}"
    selections = []
    unfinished_roles = context.design.roles[context.outputs.list_unfinished_points(block_index)]
    is_descending = np.isin(unfinished_roles, (PointRole.STENCIL, PointRole.DESCENT)).any()
    if (
        not is_descending
        and limits.max_count >= parameter_count
        and (descent := GaussNewtonSearch(fit).select_points(context.create_rng(block_index)))
    ):
        selections.append(Selection(descent[0], purpose, descent[1][: limits.max_count]))
        point_count = limits.min_count - count_points(selections)
    else:
        point_count = max(settings.SEARCH_BASE_POINTS + parameter_count // 2, limits.min_count)
    point_count = min(point_count, limits.max_count - count_points(selections))
    if point_count > 0:
        path = search.trace_search_path(fit)
        if selections or is_descending or not search.is_posterior_located(fit, path):
            unfinished_points = context.get_unfinished_points(block_index)
            points = search.select_search_points(
                fit, path, point_count, unfinished_points, context.create_rng(block_index)
            )
            selections.append(Selection(PointRole.SEARCH, purpose, points))
    return [selection for selection in selections if len(selection.points)]


def get_round_limits(context: LearningContext, block_index: int, idle_point_count: int) -> RoundLimits:
    design = context.design
    spec = context.study.spec
    batch = spec.surrogate.batch or 0
    parameter_count = len(context.study.input_priors)
    remaining_count = context.count_remaining_points(block_index)
    used_count = context.max_points - remaining_count
    usual_count = max(settings.MIN_ROUND_POINTS, 2 * parameter_count, int(settings.ROUND_GROWTH * used_count))
    min_count = idle_point_count
    if spec.model.offline:  # each round is a trip to another machine
        min_count = settings.OFFLINE_ROUND_FACTOR * usual_count
    check_size = context.get_check_size(block_index)
    max_count = remaining_count - min(check_size, max(settings.MIN_CHECK_POINTS, context.max_points // 2))

    groups, sizes = np.unique(
        design.group_indices[design.get_point_indices(block_index, *PointRole)], return_counts=True
    )
    unfinished_groups = design.group_indices[context.outputs.list_unfinished_points(block_index)]
    enclosure_count = (design.get_point_indices(block_index, PointRole.ENCLOSURE) >= design.inherited_point_count).sum()
    max_enclosure_count = settings.ENCLOSURE_POINTS_PER_PARAMETER * (parameter_count + 1)
    max_enclosure_count = min(max_enclosure_count, settings.MAX_ENCLOSURE_POINTS) + settings.RESERVED_MIDPOINT_COUNT
    return RoundLimits(
        usual_count=usual_count,
        min_count=batch or min_count,
        max_count=min(max_count, batch or max_count),
        may_explore=used_count < settings.EXPLORATION_BUDGET_FRACTION * context.max_points,
        enclosure_count=max_enclosure_count - int(enclosure_count),
        exhausted_groups=np.union1d(groups[sizes >= settings.MAX_GROUP_SIZE], unfinished_groups),
    )


def update_posterior_estimates(context: LearningContext, assessments: Mapping[int, BlockAssessment]) -> None:
    """Keep what the next fit needs to know of the posterior."""
    design = context.design
    for index, assessment in assessments.items():
        design.blocks[index].chi_square_level = assessment.view.chi_square_level
    if all(state.check is None for state in design.blocks):
        median = np.median(context.get_pilot_sample().posterior, axis=0)
        design.noise_values = context.fit.target.get_noise_values(median)


def add_selections(context: LearningContext, selections: Mapping[int, list[Selection]]) -> None:
    counts: Counter[str] = Counter()
    for block_index, block_selections in selections.items():
        prior = context.fit.block_fits[block_index].prior
        for selection in block_selections:
            points = prior.to_values(selection.points)
            context.design.add_points(points, selection.role, block_index, selection.group_indices)
            counts[selection.purpose] += len(points)
    context.builder.update_box(context.fit.block_fits)
    context.record_round(PointRole.REFINEMENT, ", ".join(f"{count} {purpose}" for purpose, count in counts.items()))


def add_spare_points(
    context: LearningContext, assessments: Mapping[int, BlockAssessment], idle_point_count: int
) -> None:
    """Queue training points behind the checks, for the ranks that are idle now or while the slowest runs end."""
    # Fewer than fill the ranks, so that all have started before the checks end. A longer queue would delay the verdict.
    queued_count = min(settings.MIN_ROUND_POINTS, context.max_idle_point_count - 1)
    point_count = max(idle_point_count - settings.FIRST_CHECK_POINTS, queued_count)
    for index, assessment in assessments.items():
        count = min(point_count, context.count_remaining_points(index) - 2 * settings.LATER_CHECK_POINTS)
        if count > 0:
            points = assessment.reduce_fit_error(count, context.get_unfinished_points(index))
            context.design.add_points(assessment.fit.prior.to_values(points), PointRole.REFINEMENT, index)
