"""Start the blocks' checks, and evaluate them once their runs have finished."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hpcuq.active_learning import error_bound, settings, stopping, validation
from hpcuq.active_learning.context import LearningContext
from hpcuq.active_learning.contradictions import count_surprising_runs, find_contradictions
from hpcuq.active_learning.rounds import BlockAssessment
from hpcuq.active_learning.stopping import CheckOutcome
from hpcuq.records.design import UNKNOWN_FIT_DIGEST, CheckDesign, ErrorEstimate, PointRole


def add_checks(context: LearningContext, assessments: Mapping[int, BlockAssessment | None]) -> None:
    """Add a check for each of these blocks. Without refinement, a block has no assessment."""
    design = context.design
    old_point_count = len(design.points)
    for block_index, assessment in assessments.items():
        size = context.get_check_size(block_index)
        validation.add_check(
            design,
            context.fit.target,
            block_index,
            draws=context.get_pilot_sample().posterior,
            point_count=min(size, context.count_remaining_points(block_index)),
            fit_digest=context.fit.digest,
            error_estimate=assessment.estimate if assessment else ErrorEstimate(),
            chi_square_level=assessment.view.chi_square_level if assessment else 0.0,
            rng=context.create_rng(block_index),
        )
    design.has_unexplored_regions = any(
        block_assessment is not None and (block_assessment.modes.has_candidates or block_assessment.fit.task.is_local)
        for block_assessment in assessments.values()
    )
    context.record_moments()
    context.record_round(PointRole.CHECK, f"{len(design.points) - old_point_count} to check the surrogate")


def discard_check(context: LearningContext, block_index: int) -> None:
    """Its points become training points."""
    state = context.design.blocks[block_index]
    if state.check is not None:
        context.design.roles[state.check.point_indices] = PointRole.REFINEMENT
    state.check = None


def evaluate_checks(context: LearningContext) -> dict[int, CheckOutcome]:
    """The outcomes of the blocks that have a check, by block index."""
    blocks = context.design.blocks
    outcomes = {index: evaluate_check(context, index, state.check) for index, state in enumerate(blocks) if state.check}
    if len(outcomes) == len(blocks) > 1 and all(outcome.has_passed for outcome in outcomes.values()):
        shared_error = stopping.bound_shared_error(list(outcomes.values()))
        median_bound = np.median([outcome.bound for outcome in outcomes.values()])
        for index, outcome in outcomes.items():
            if outcome.bound >= median_bound:
                outcomes[index] = replace(outcome, shared_error=shared_error)
    return outcomes


def evaluate_check(context: LearningContext, block_index: int, check: CheckDesign) -> CheckOutcome:
    fit = context.fit.block_fits[block_index] if context.fit.block_fits else None
    runs = context.outputs.get_runs(block_index)
    sample = validation.compare_at_check(
        context.fit.target,
        context.fit.surrogate,
        block_index,
        check,
        runs=runs.select_rows(np.isin(runs.group_indices, check.point_indices)),
        observations=context.fit.observations[block_index],
        fit=fit,
    )

    estimate = check.error_estimate
    chi_square_level = check.chi_square_level
    density_ratio_sd = 0.0
    if check.fit_digest not in (context.fit.digest, UNKNOWN_FIT_DIGEST):  # the data or another block have changed
        draws = context.get_pilot_sample().posterior[:, check.variable_indices]
        density_ratio_sd = error_bound.estimate_density_ratio_sd(check.mean, check.covariance, draws)
        context.record_moments()
        if fit is not None:
            assessment = context.assess_block(block_index, check.number)
            estimate = assessment.estimate
            chi_square_level = assessment.view.chi_square_level
            if assessment.modes.has_candidates and is_inherited(context, check):
                density_ratio_sd = np.inf

    risk = error_bound.get_risk(check.number)
    errors = sample.log_likelihood_errors[sample.is_used]
    fit_error = check.score_norm * error_bound.bound_weight_sd(errors, risk, density_ratio_sd)
    is_noisy = estimate.noise > 0 and density_ratio_sd < np.inf and fit_error > settings.ERROR_TOLERANCE
    contradiction_count = 0
    if fit is not None:
        if is_noisy:
            factor = validation.calibrate_noise_error(fit, sample, context.design.points[check.point_indices])
            fit_error = factor * estimate.noise
        contradiction_count = len(find_contradictions(fit, runs, chi_square_level)) + count_surprising_runs(fit, runs)
    return CheckOutcome(
        check=check,
        sample=sample,
        fit_error=fit_error,
        is_noisy=is_noisy,
        estimate=estimate,
        contradiction_count=contradiction_count,
    )


def is_inherited(context: LearningContext, check: CheckDesign) -> bool:
    """Whether the check was drawn for other data or noise."""
    return bool(check.point_indices[0] < context.design.inherited_point_count)


def add_check_neighbors(context: LearningContext, outcomes: Mapping[int, CheckOutcome]) -> bool:
    """Add a neighbour for each anomalous run of a check that failed. Returns whether there was any."""
    design = context.design
    old_point_count = len(design.points)
    for block_index, outcome in outcomes.items():
        groups = outcome.sample.unresolved_groups
        if not outcome.has_passed and 0 < len(groups) <= context.count_remaining_points(block_index):
            # A short step towards another of the check's points stays within the prior's bounds.
            shuffled_indices = context.create_rng(block_index).permutation(outcome.check.point_indices)
            others = [shuffled_indices[shuffled_indices != group][0] for group in groups]
            offsets = settings.CHECK_NEIGHBOR_FRACTION * (design.points[others] - design.points[groups])
            points = design.points[groups] + offsets
            if joint_prior := context.study.joint_parameter_prior:  # its constraints need not be convex
                points = joint_prior.move_inside(points, settings.CONSTRAINT_OVERSHOOT)
            design.add_points(points, PointRole.NEIGHBOR, block_index, groups)
    new_point_count = len(design.points) - old_point_count
    if new_point_count:
        context.record_round(PointRole.NEIGHBOR, f"{new_point_count} to test isolated runs")
    return new_point_count > 0
