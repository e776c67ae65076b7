"""The verdict of a calibration: diagnostics of the chains and of failed runs."""

from collections.abc import Iterable, Mapping

from hpcuq.analysis.settings import MAX_RHAT, MIN_ESS_PER_CHAIN, MIN_TAIL_ESS
from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity
from hpcuq.records.summary import CostSummary, VariableSummary
from hpcuq.sampling.driver import SamplingResult
from hpcuq.sampling.settings import DEFAULT_TARGET_ESS
from hpcuq.study.study import Study

UNMIXED_RHAT = 2.0  # chains with a larger R-hat reflect their starting points, and not the data
MAX_LISTED_EXPERIMENTS = 12  # keeps a message readable

DEMONSTRATION_DIAGNOSTIC = Diagnostic(
    DiagnosticCode.DEMONSTRATION_MODEL,
    Severity.INFO,
    "This is a demonstration: the model is an open stand-in for TRACE, and not TRACE.",
)


def have_chains_mixed(summaries: Mapping[str, VariableSummary]) -> bool:
    return all(summary["rhat"] < UNMIXED_RHAT for summary in summaries.values())


def assess_chains(study: Study, chains: SamplingResult) -> Diagnostic:
    """State whether the chains have converged and, if not, which criteria they miss."""
    rhat = max(summary["rhat"] for summary in chains.summary.values())
    bulk_ess = min(summary["ess_bulk"] for summary in chains.summary.values())
    tail_ess = min(summary["ess_tail"] for summary in chains.summary.values())
    statistics = f"R-hat at most {rhat:.3f}, bulk ESS at least {bulk_ess:,.0f}, tail ESS at least {tail_ess:,.0f}"
    if chains.converged:
        return Diagnostic(DiagnosticCode.CHAINS_CONVERGED, Severity.INFO, f"The chains have converged: {statistics}.")

    spec = study.spec.sampler
    required_ess = max(spec.ess or DEFAULT_TARGET_ESS, MIN_ESS_PER_CHAIN * chains.sampler_summary["chains"])
    unmet_criteria = []
    if rhat >= MAX_RHAT:
        rhat_text = f"{rhat:.3f}" if rhat < UNMIXED_RHAT else f"over {UNMIXED_RHAT:g}"
        unmet_criteria.append(f"R-hat is {rhat_text} and must be under {MAX_RHAT}")
    if bulk_ess <= required_ess:
        unmet_criteria.append(f"bulk ESS is {bulk_ess:,.0f} and must reach {required_ess:,}")
    if tail_ess <= MIN_TAIL_ESS:
        unmet_criteria.append(f"tail ESS is {tail_ess:,.0f} and must reach {MIN_TAIL_ESS}")

    if spec.steps:
        advice = "Raise `steps` under [sampler], or remove it"
    else:
        advice = f"Set `steps` above {chains.sampler_summary['steps']:,}"
    if spec.algorithm != "auto":
        advice += '; or use `algorithm = "auto"`'
    message = f"The chains have not converged: {'; '.join(unmet_criteria) or statistics}."
    return Diagnostic(DiagnosticCode.CHAINS_NOT_CONVERGED, Severity.ERROR, message, f"{advice}.")


def assess_failures(
    cost: CostSummary, failing_experiments: Iterable[str], failed_proposal_fraction: float
) -> list[Diagnostic]:
    """Warn of experiments without a successful run, of failed runs, and of proposals at which the model gave NaN."""
    diagnostics = []
    experiment_names = sorted(failing_experiments)[:MAX_LISTED_EXPERIMENTS]
    if experiment_names:
        message = f"Every run of {', '.join(experiment_names)} failed, so nothing is predicted there."
        diagnostics.append(Diagnostic(DiagnosticCode.EXPERIMENT_ALWAYS_FAILED, Severity.WARNING, message))
    if cost["failed"]:
        message = f"{cost['failed']} of {cost['runs']} runs failed and were excluded; `hpcuq status` gives the reasons."
        diagnostics.append(Diagnostic(DiagnosticCode.RUNS_FAILED, Severity.WARNING, message))
    if failed_proposal_fraction:
        percentage = 100 * failed_proposal_fraction
        message = f"The model failed (NaN) at {percentage:.2g} % of the proposals, which were rejected."
        diagnostics.append(Diagnostic(DiagnosticCode.PROPOSALS_FAILED, Severity.WARNING, message))
    return diagnostics
