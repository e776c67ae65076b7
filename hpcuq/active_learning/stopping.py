"""Combine the parts of the error into a bound, and decide when more runs have stopped helping."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from hpcuq.active_learning import error_bound, settings
from hpcuq.active_learning.validation import ValidationSample
from hpcuq.records.design import CheckDesign, ErrorEstimate
from hpcuq.records.summary import BatchSummary


@dataclass(frozen=True, kw_only=True)
class CheckOutcome:
    """The verdict on one block. The errors are upper bounds, in posterior sd."""

    check: CheckDesign
    sample: ValidationSample
    fit_error: float  # of the smooth fit, solver noise included
    is_noisy: bool  # whether `fit_error` rests on the fit's own variance, and not on the check's sd(w)
    estimate: ErrorEstimate
    contradiction_count: int  # runs near the posterior that the surrogate mispredicts
    shared_error: float = 0.0  # of the variables that all blocks share, if this block is among its larger causes

    @property
    def bound(self) -> float:
        return max(combine_errors(self.fit_error, self.estimate), self.shared_error)

    @property
    def has_passed(self) -> bool:
        return self.bound <= settings.ERROR_TOLERANCE and not self.contradiction_count

    @property
    def failed_count(self) -> int:
        return int(np.isnan(self.sample.log_likelihood_errors).sum())


def combine_errors(fit_error: float, estimate: ErrorEstimate) -> float:
    """Independent errors of unknown sign add in quadrature. The mass lost to failed runs is a bias."""
    return float(np.linalg.norm([fit_error, estimate.steps, estimate.noise_bias]) + estimate.failures)


def bound_shared_error(outcomes: list[CheckOutcome]) -> float:
    """The bound for the variables that the blocks share, whose shifts add up over the blocks."""
    shifts = np.zeros(len(outcomes[0].check.shared_score_variances))
    variances = np.zeros(len(shifts))
    risk = min(error_bound.get_risk(outcome.check.number) for outcome in outcomes)
    for outcome in outcomes:
        check = outcome.check
        is_used = outcome.sample.is_used
        if outcome.is_noisy:
            variances += (outcome.fit_error / ndtri(risk)) ** 2 * check.shared_score_variances
        else:
            block_shifts, block_variances = error_bound.estimate_shifts(
                outcome.sample.log_likelihood_errors[is_used],
                check.weights[is_used],
                check.shared_scores[is_used],
                check.shared_score_variances,
            )
            shifts += block_shifts
            variances += block_variances
    point_count = sum(len(outcome.check.weights) for outcome in outcomes)
    return error_bound.bound_largest_shift(shifts, variances, point_count, risk)


def has_stalled(history: list[BatchSummary], first_point: int, parameter_count: int) -> bool:
    """Whether the last half of the points since `first_point` has not reduced the estimated error."""
    point_count = history[-1]["points"] - first_point
    if point_count < settings.MIN_STALL_POINTS + settings.STALL_POINTS_PER_PARAMETER * parameter_count:
        return False
    earlier_errors = []
    later_errors = []
    for batch in history:
        position = (batch["points"] - first_point) / point_count
        if batch["error"] is not None and position > 0.75:
            later_errors.append(batch["error"])
        elif batch["error"] is not None and 0.25 < position <= 0.5:
            earlier_errors.append(batch["error"])
    if not earlier_errors or not later_errors or min(later_errors) <= settings.ERROR_TOLERANCE:
        return False
    return bool(min(later_errors) > settings.STALL_ERROR_RATIO * np.median(earlier_errors))
