"""The two parts of a calibration's verdict, each with its reasons."""

from typing import NamedTuple

from hpcuq.records.diagnostics import MISFIT_CODES, DiagnosticCode, Severity, get_messages
from hpcuq.records.summary import CalibrationSummary

FIT_CODES = MISFIT_CODES | {DiagnosticCode.FIT_ACCEPTED}
FORMAT_1_FIT_MESSAGE = (
    "The release that wrote these results tested only for a gross misfit, and found none. "
    "`hpcuq sample` makes the full test from the stored runs."
)


class VerdictPart(NamedTuple):
    heading: str
    messages: list[str]


def list_verdict_parts(findings: CalibrationSummary) -> list[VerdictPart]:
    reasons = [diagnostic for diagnostic in findings.diagnostics if diagnostic.severity != Severity.NOTE]
    fit_reasons = [reason for reason in reasons if reason.code in FIT_CODES]
    fit_answer = "yes" if findings.fits_data else "no"
    if any(reason.code == DiagnosticCode.FIT_NOT_ASSESSED for reason in fit_reasons):
        fit_answer = "not assessed"
    return [
        VerdictPart(
            f"Numerically accurate: {'yes' if findings.numerically_accurate else 'no'}",
            get_messages(reason for reason in reasons if reason.code not in FIT_CODES),
        ),
        VerdictPart(f"Fits the data: {fit_answer}", get_messages(fit_reasons) or [FORMAT_1_FIT_MESSAGE]),
    ]
