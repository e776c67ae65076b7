"""The diagnostics of `export`."""

from pathlib import Path

from hpcuq.analysis.copula import ApproximationLoss
from hpcuq.analysis.population import get_spread_parameters
from hpcuq.analysis.prediction import has_discrepancy
from hpcuq.analysis.settings import COPULA_REGION_PROBABILITY
from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.reporting.inherited_diagnostics import inherit_diagnostics


def describe_exported_files(draws_path: Path, draw_count: int, dakota_path: Path) -> list[Diagnostic]:
    messages = [
        f"{draw_count:,} joint draws, without approximation: {draws_path}",
        f"The fitted marginals and their rank correlations, for Dakota: {dakota_path}",
    ]
    return [Diagnostic(DiagnosticCode.FILE_WRITTEN, Severity.INFO, message) for message in messages]


def diagnose_export(posterior: PosteriorRecord, loss: ApproximationLoss) -> list[Diagnostic]:
    """Describe the error of the copula approximation, and what the exported parameters include."""
    diagnostics = [_assess_loss(loss)]
    spread_names = get_spread_parameters(posterior.findings)
    if spread_names:
        message = f"The values of {', '.join(spread_names)} are those of a new experiment: they include the spread."
        diagnostics.append(Diagnostic(DiagnosticCode.DRAWN_FROM_POPULATION, Severity.INFO, message))
    joint_prior = posterior.provenance.get("joint_prior")
    if joint_prior and joint_prior["constraints"]:
        texts = "; ".join(" ".join(constraint["text"].split()) for constraint in joint_prior["constraints"])
        message = f"The draws satisfy the constraints ({texts}), but samples of the fitted form may violate them."
        diagnostics.append(Diagnostic(DiagnosticCode.CONSTRAINTS_NOT_EXPORTED, Severity.WARNING, message))
    if has_discrepancy(posterior):
        message = "The parameters do not include the model's discrepancy; `hpcuq propagate` adds it."
        diagnostics.append(Diagnostic(DiagnosticCode.DISCREPANCY_OMITTED, Severity.WARNING, message))
    return diagnostics + inherit_diagnostics(posterior.findings)


def _assess_loss(loss: ApproximationLoss) -> Diagnostic:
    region_percent = 100 * COPULA_REGION_PROBABILITY
    message = (
        f"The fitted form has an error of at most {loss.max_cdf_error:.3f} in a marginal CDF and "
        f"{loss.max_correlation_error:.3f} in a linear correlation. It puts {100 * loss.outside_fraction:.0f} % of its "
        f"points outside the region that holds {region_percent:g} % of the posterior, where {100 - region_percent:g} % "
        "would mean no loss."
    )
    if loss.is_excessive:
        message += " The loss is too large: use the draws."
        return Diagnostic(DiagnosticCode.EXPORT_LOSS_EXCESSIVE, Severity.WARNING, message)
    return Diagnostic(DiagnosticCode.EXPORT_LOSS_ACCEPTABLE, Severity.INFO, message)
