"""The active learner: it asks for runs where the posterior is or may be, until the surrogate passes its check."""

import logging
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hpcuq.active_learning import asynchronous, checks, settings
from hpcuq.active_learning.budget import get_max_points
from hpcuq.active_learning.context import LearningContext, PilotSampler
from hpcuq.active_learning.history import summarize_initial_batch
from hpcuq.active_learning.initial_design import StoredPoints, add_stored_runs
from hpcuq.active_learning.late_runs import finalize_checked_fits
from hpcuq.active_learning.planning import add_round
from hpcuq.active_learning.result import LearningResult, StopReason, build_result
from hpcuq.active_learning.runs import DesignOutputs, RunRequest, RunResult
from hpcuq.active_learning.stopping import CheckOutcome
from hpcuq.active_learning.surrogate_builder import MapFunction, SurrogateBuilder
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.records.design import DesignState, PointRole
from hpcuq.surrogate.serialization import SurrogateFile

logger = logging.getLogger(__name__)


class ActiveLearner:
    """Builds a surrogate through an ask-and-tell interface. The caller runs the model:

        while not learner.is_finished:
            learner.tell(run_model(request) for request in learner.ask())
        result = learner.get_result()

    Each round is a function of `design` and the outputs alone. If the caller stores `design` before running what `ask`
    returned, a learner created from the stored copy asks for its points again, and then continues identically.

    To keep many ranks busy, pass `ask` the number of points that could start now, whenever runs have been told. It then
    plans without waiting for slow runs. Once `is_finished`, the runs that are still outstanding are not needed.

    Args:
        target: the posterior that the surrogate must reproduce.
        design: from `create_design` or from an earlier job; updated in place.
        target_digest: identifies the data, noise and model. If `design` has another, its checks are reassessed.
        draw_pilot_sample: samples a surrogate's posterior.
        map_function: applies a function to each block's fitting task, possibly in parallel.
        stored_points: points that the fit can use without running the model.
        previous_surrogate: is returned in place of a new fit from identical inputs.
        max_points: the budget, if it is not the study's own.
    """

    def __init__(
        self,
        target: TargetDistribution,
        design: DesignState,
        *,
        target_digest: str,
        draw_pilot_sample: PilotSampler,
        map_function: MapFunction = map,
        stored_points: StoredPoints | None = None,
        previous_surrogate: SurrogateFile | None = None,
        max_points: int | None = None,
    ) -> None:
        self.design = design
        self._outcomes: dict[int, CheckOutcome] = {}  # by block index
        self._stop_reason: StopReason | None = None
        self._new_run_count = 0  # told since the last round was planned
        self._has_started = False
        adapt_design(design, target, target_digest)
        if target.study.spec.surrogate.refine:
            add_stored_runs(design, stored_points or {})
        self._outputs = DesignOutputs(design, target.block_cells)
        self._context = LearningContext(
            target.study,
            design,
            outputs=self._outputs,
            builder=SurrogateBuilder(target, design, self._outputs, map_function, previous_surrogate),
            draw_pilot_sample=draw_pilot_sample,
            max_points=max_points or get_max_points(target.study),
        )

    @property
    def is_finished(self) -> bool:
        return self._stop_reason is not None

    @property
    def max_points(self) -> int:
        return self._context.max_points

    def ask(self, idle_point_count: int | None = None) -> list[RunRequest]:
        """Request the runs of the next round. The list is empty if the learner has finished, or must be told more.

        Args:
            idle_point_count: how many points could start now on all their experiments. The round may be larger.
        """
        context = self._context
        if not self._has_started and not self.design.history:
            if idle_point_count:
                asynchronous.extend_initial_design(context, idle_point_count)
            logger.info("Running the initial design of %d points", len(self.design.points))
        self._has_started = True
        context.has_spare_ranks = idle_point_count is not None
        context.max_idle_point_count = max(context.max_idle_point_count, idle_point_count or 0)
        if self.is_finished or self._outputs.has_unrequested_points:
            return self._outputs.create_requests()
        if self._outputs.has_outstanding_runs and (
            idle_point_count is None or not asynchronous.is_worth_planning(context, self._new_run_count)
        ):
            return []

        self._new_run_count = 0
        self._stop_reason = self._advance(asynchronous.limit_idle_points(context, idle_point_count or 0))
        if self.is_finished:
            self._outputs.cancel_outstanding_runs()
        return self._outputs.create_requests()

    def tell(self, runs: Iterable[RunResult]) -> None:
        """Record the results of requested runs, in any order. A pending run ends learning after the next fit."""
        for run in runs:
            self._outputs.record(run)
            self._new_run_count += 1

    def get_result(self) -> LearningResult:
        """The surrogate and its check. Requires `is_finished`."""
        if self._stop_reason is None:
            raise RuntimeError("get_result() requires is_finished; call ask() and tell() until it is true.")
        return build_result(self._context, self._outcomes, self._stop_reason)

    def _advance(self, idle_point_count: int) -> StopReason | None:
        """Add the next round to the design, or return why there is none."""
        context = self._context
        design = self.design
        context.update_fit()
        if self._outputs.pending_point_indices:
            return StopReason.PENDING
        if not design.history:
            design.history.append(summarize_initial_batch(design))

        self._outcomes = {}
        if all(state.check for state in design.blocks):
            if context.has_spare_ranks and context.fit.block_fits and finalize_checked_fits(context):
                return None
            self._outcomes = checks.evaluate_checks(context)
            bound = max(outcome.bound for outcome in self._outcomes.values())
            if design.history[-1]["error"] is None:
                logger.info("Checked against the model: the error is at most %.2g posterior sd", bound)
            context.record_error(bound)
            if checks.add_check_neighbors(context, self._outcomes):
                return None
            failures = {index: outcome for index, outcome in self._outcomes.items() if not outcome.has_passed}
            if stop_reason := self._find_stop_reason(failures):
                return stop_reason
            for block_index in failures:
                checks.discard_check(context, block_index)
            self._outcomes = {}
            context.update_fit()

        open_blocks = [index for index, state in enumerate(design.blocks) if state.check is None]
        if not context.can_afford_checks(open_blocks):
            return StopReason.BUDGET
        add_round(context, open_blocks, idle_point_count)
        return None

    def _find_stop_reason(self, failures: dict[int, CheckOutcome]) -> StopReason | None:
        """Why to stop after the checks, of which these have failed."""
        context = self._context
        if not failures:
            return StopReason.PASSED
        if not any(checks.is_inherited(context, outcome.check) for outcome in failures.values()):
            if any(outcome.estimate.failures > settings.ERROR_TOLERANCE for outcome in failures.values()):
                return StopReason.FAILURES
            if not context.study.spec.surrogate.refine:
                return StopReason.NO_REFINEMENT
            is_biased = any(outcome.estimate.noise_bias > settings.MAX_NOISE_BIAS for outcome in failures.values())
            if is_biased or self.design.stalled_budget >= context.max_points:
                return StopReason.STALLED
        return None if context.can_afford_checks(list(failures)) else StopReason.BUDGET


def adapt_design(design: DesignState, target: TargetDistribution, target_digest: str) -> None:
    """Reset the parts of the state that were chosen for other data, noise or variables."""
    is_edited = design.target_digest not in ("", target_digest)
    has_new_variables = design.variable_names != target.variable_names
    if is_edited:
        design.inherited_point_count = len(design.points)
        design.stalled_budget = 0
        if design.solver_noise_sds is not None:
            design.solver_noise_sds = None
            has_new_variables = True  # the noise must be estimated again, which changes the fit
    if has_new_variables:
        design.noise_values = {}
    experiment_indices = np.repeat(target.study.data.row_experiment_indices, len(target.study.data.outputs))
    for state, cells in zip(design.blocks, target.block_cells):
        if state.check is not None and has_new_variables:
            design.roles[state.check.point_indices] = PointRole.REFINEMENT
            state.check = None
        if is_edited:
            state.chi_square_level = 0.0
            state.check_count = 0
            if state.check is not None:
                state.check = replace(state.check, fit_digest=design.target_digest)  # equals no fit's digest
        experiment_count = len(np.unique(experiment_indices[cells]))
        if state.fit is not None and state.fit.is_outlier.shape[1] != experiment_count:
            state.fit = replace(state.fit, is_outlier=np.zeros((len(state.fit.point_indices), experiment_count), bool))
    design.target_digest = target_digest
    design.variable_names = target.variable_names
