"""The last update of a fit whose check was drawn while training runs were still in progress.

The check's runs take no part in it, so they still test the fit independently. It happens once, before the check is
first evaluated, and `checks.evaluate_check` widens the bound for the change of the posterior since the check was drawn.
"""

from hpcuq.active_learning.asynchronous import DECISIVE_ROLES
from hpcuq.active_learning.context import LearningContext
from hpcuq.active_learning.contradictions import count_surprising_runs
from hpcuq.active_learning.planning import add_selections, get_round_limits
from hpcuq.active_learning.rounds import BlockAssessment, Selection
from hpcuq.records.design import ROLE_PURPOSES, PointRole


def finalize_checked_fits(context: LearningContext) -> bool:
    """Fit the late runs, and add any points that the verdict still needs. Returns whether there were such points."""
    design = context.design
    last_batch = design.history[-1]
    if last_batch["purpose"] != ROLE_PURPOSES[PointRole.CHECK] or last_batch["error"] is not None:
        return False
    checks = {
        index: state.check
        for index, state in enumerate(design.blocks)
        if state.check and state.check.fit_digest == context.fit.digest
    }
    # A surprising run must fail the check. Once fitted, it would no longer be surprising.
    if any(count_surprising_runs(context.fit.block_fits[index], context.outputs.get_runs(index)) for index in checks):
        return False

    context.fit = context.builder.fit_surrogate(updated_blocks=checks.keys())
    selections = {
        index: select_decisive_points(context, index, context.assess_block(index, check.number))
        for index, check in checks.items()
    }
    if any(selections.values()):
        add_selections(context, selections)
    return any(selections.values())


def select_decisive_points(context: LearningContext, block_index: int, assessment: BlockAssessment) -> list[Selection]:
    """Unfinished runs will be cancelled, so they no longer count as enclosing the posterior or excluding a mode."""
    runs = assessment.fit.task.runs
    limits = get_round_limits(context, block_index, idle_point_count=0)
    selections = assessment.select_points(runs, runs.points[:0], limits)
    return [selection for selection in selections if selection.role in DECISIVE_ROLES]
