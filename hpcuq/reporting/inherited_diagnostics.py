"""The diagnostics that a propagation or an export inherits from its calibration."""

from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity
from hpcuq.records.summary import CalibrationSummary


def inherit_diagnostics(findings: CalibrationSummary) -> list[Diagnostic]:
    """Return an error, the calibration's verdict and then its advice; nothing if the calibration is trustworthy."""
    if findings.trustworthy:
        return []
    message = "Warning: the posterior is not trustworthy, so neither is this result."
    diagnostics = [Diagnostic(DiagnosticCode.POSTERIOR_UNTRUSTWORTHY, Severity.ERROR, message)]
    for source in findings.diagnostics:
        if source.severity != Severity.NOTE:
            diagnostics.append(Diagnostic(source.code, source.severity, source.message))
    for source in findings.diagnostics:
        if source.advice:
            diagnostics.append(Diagnostic(source.code, Severity.INFO, source.advice))
    return diagnostics
