"""The part of the verdict that concerns the surrogate: its check, and what the learner found out about the model."""

from collections.abc import Mapping

import numpy as np

from hpcuq.active_learning.result import LearningResult, StopReason
from hpcuq.active_learning.settings import ERROR_TOLERANCE, MAX_STORED_BOUND
from hpcuq.active_learning.stopping import CheckOutcome
from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity
from hpcuq.records.summary import CheckSummary, CorruptRunSummary, SurrogateSummary, VariableSummary
from hpcuq.study.study import Study

MAX_MEAN_SHIFT = 0.3  # in posterior sd, between the chains and the pilot sample; more is not Monte Carlo error
MAX_LISTED_ITEMS = 8  # keeps a message readable

UNEXPLORED_REGIONS_DIAGNOSTIC = Diagnostic(
    DiagnosticCode.UNEXPLORED_REGIONS,
    Severity.NOTE,
    "The surrogate is uncertain far from the posterior, so a further mode there cannot be ruled out.",
)


def summarize_check(result: LearningResult) -> CheckSummary | None:
    """None unless every output block has a completed check."""
    if result.pending_point_count or len(result.outcomes) < len(result.surrogate.blocks):
        return None
    outcomes = result.outcomes.values()
    return CheckSummary(
        passed=all(outcome.has_passed for outcome in outcomes),
        bound=min(max(outcome.bound for outcome in outcomes), MAX_STORED_BOUND),
        tolerance=ERROR_TOLERANCE,
        points=sum(len(outcome.check.point_indices) for outcome in outcomes),
        failed=sum(outcome.failed_count for outcome in outcomes),
    )


def summarize_surrogate(
    study: Study, result: LearningResult, corrupt_runs: list[CorruptRunSummary]
) -> SurrogateSummary:
    return SurrogateSummary(
        rule=study.spec.surrogate.rule,
        precision=result.grid_precision,
        refine=study.spec.surrogate.refine,
        grid_points=len(result.grid_points),
        points=result.point_count,
        check=summarize_check(result),
        history=result.history,
        validation=result.prior_errors,
        solver_noise=result.solver_noise_sds,
        corrupt_runs=corrupt_runs,
    )


def assess_surrogate(result: LearningResult, request_instructions: str) -> list[Diagnostic]:
    """State the outcome of the check. `request_instructions` is the advice if an offline model has runs pending."""
    if result.pending_point_count:
        message = "The surrogate is not yet checked against the model."
        estimated_errors = [batch["error"] for batch in result.history if batch["error"] is not None]
        if estimated_errors:
            message += f" Cross-validation estimates its error at {estimated_errors[-1]:.2g} posterior sd."
        return [Diagnostic(DiagnosticCode.SURROGATE_CHECK_PENDING, Severity.ERROR, message, request_instructions)]

    check = summarize_check(result)
    if check is None:
        message = "The surrogate is unchecked: the budget left no points to check it with."
        return [Diagnostic(DiagnosticCode.SURROGATE_UNCHECKED, Severity.ERROR, message, advise_larger_budget(result))]

    bound_text = f"{check['bound']:.2g}" if check["bound"] < 10 else "10 or more"
    subject = f"its check against the model at {check['points']} unseen posterior draws"
    if check["passed"]:
        message = (
            f"The surrogate passed {subject}: with 95 % confidence its error is at most {bound_text} posterior sd."
        )
        return [Diagnostic(DiagnosticCode.SURROGATE_CHECK_PASSED, Severity.INFO, message)]

    worst_outcome = max(result.outcomes.values(), key=lambda outcome: (not outcome.has_passed, outcome.bound))
    if check["bound"] > ERROR_TOLERANCE:
        reason = f"its error may be {bound_text} posterior sd, and {ERROR_TOLERANCE} is allowed"
    else:
        reason = f"it mispredicts {worst_outcome.contradiction_count} other runs near the posterior"
    advice = advise_after_failed_check(result, worst_outcome)
    message = f"The surrogate failed {subject}: {reason}."
    diagnostics = [Diagnostic(DiagnosticCode.SURROGATE_CHECK_FAILED, Severity.ERROR, message, advice)]
    if result.stop_reason == StopReason.FAILURES or check["failed"]:
        message = "The model fails where the posterior has mass, so the posterior there is unknown."
        diagnostics.append(Diagnostic(DiagnosticCode.MODEL_FAILS_IN_POSTERIOR, Severity.WARNING, message))
    if result.stop_reason == StopReason.STALLED:
        message = (
            f"Refinement stopped at {result.point_count} points, because more runs had stopped reducing the error. "
            f"The main cause is {describe_main_cause(worst_outcome)}."
        )
        diagnostics.append(Diagnostic(DiagnosticCode.REFINEMENT_STALLED, Severity.WARNING, message))
    return diagnostics


def describe_main_cause(outcome: CheckOutcome) -> str:
    estimate = outcome.estimate
    errors = {
        "the solver's noise" if outcome.is_noisy else "a response that is too rough to fit": outcome.fit_error,
        "a step of the response that cannot be located": estimate.steps,
        "solver noise that is correlated between measurements": estimate.noise_bias,
        "a region of failed runs that cannot be located": estimate.failures,
    }
    return max(errors, key=lambda cause: errors[cause])


def advise_larger_budget(result: LearningResult) -> str:
    return (
        f"Raise `max_points` under [surrogate] above {result.max_points} and run the same command: "
        "it resumes from the stored runs."
    )


def advise_after_failed_check(result: LearningResult, outcome: CheckOutcome) -> str:
    """The remedy for the most likely cause."""
    if result.stop_reason == StopReason.FAILURES or outcome.failed_count:
        return "Fix the model where it fails (see `hpcuq status`) and add --retry-failed, or narrow the priors."
    if result.stop_reason == StopReason.NO_REFINEMENT:
        return "Remove `refine = false`, so that runs are added where the posterior is."
    if outcome.is_noisy or result.stop_reason == StopReason.STALLED:
        return f"Tighten the solver's tolerances, or print more digits. Or: {advise_larger_budget(result)}"
    return advise_larger_budget(result)


def describe_model_behaviour(result: LearningResult, corrupt_runs: list[CorruptRunSummary]) -> list[Diagnostic]:
    """Report solver noise, steps and corrupt runs."""
    diagnostics = []
    if result.solver_noise_sds:
        names = sorted(result.solver_noise_sds, key=lambda name: -result.solver_noise_sds[name])[:MAX_LISTED_ITEMS]
        sds = ", ".join(f"{result.solver_noise_sds[name]:.2g} in {name}" for name in names)
        message = f"The model has numerical noise, whose variance was added to the errors. Its sd is {sds}."
        diagnostics.append(Diagnostic(DiagnosticCode.SOLVER_NOISE, Severity.INFO, message))
    step_count = sum(len(block.steps) for block in result.surrogate.blocks)
    if step_count:
        surfaces = "one surface" if step_count == 1 else f"{step_count} surfaces"
        message = f"The model's response steps across {surfaces} in the parameters; the surrogate fits both sides."
        diagnostics.append(Diagnostic(DiagnosticCode.RESPONSE_STEPS, Severity.INFO, message))
    rounding = result.surrogate.basis.rounding
    for name, (period, _) in zip(result.surrogate.parameters, () if rounding is None else rounding):
        if period:
            message = f"The model rounds {name} to multiples of {period:g}, and so does the surrogate."
            diagnostics.append(Diagnostic(DiagnosticCode.PARAMETER_ROUNDED, Severity.INFO, message))
    if corrupt_runs:
        run_ids = ", ".join(run["id"] for run in corrupt_runs[:MAX_LISTED_ITEMS])
        others = " and others" if len(corrupt_runs) > MAX_LISTED_ITEMS else ""
        message = (
            f"{len(corrupt_runs)} of the runs finished, but are contradicted by runs at almost the same point, "
            f"and were excluded as corrupt: {run_ids}{others}."
        )
        diagnostics.append(Diagnostic(DiagnosticCode.CORRUPT_RUNS, Severity.WARNING, message))
    return diagnostics


def assess_posterior_agreement(result: LearningResult, summaries: Mapping[str, VariableSummary]) -> list[Diagnostic]:
    """Report if the chains' means differ from those of the posterior on which the surrogate was checked."""
    if result.checked_moments is None:
        return []
    means, sds = np.array([[summary["mean"], summary["sd"]] for summary in summaries.values()]).T
    if (np.abs(means - result.checked_moments[0]) <= MAX_MEAN_SHIFT * sds).all():
        return []
    message = "The chains sampled a different posterior from the one that was checked, possibly a further mode."
    advice = 'Run again with another `seed` and `algorithm = "auto"`: the stored runs are reused.'
    return [Diagnostic(DiagnosticCode.POSTERIOR_MISMATCH, Severity.ERROR, message, advice)]
