"""The stored form of diagnostics: a JSON list of objects. The keys are part of the file format."""

from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity


def serialize_diagnostics(diagnostics: list[Diagnostic]) -> list[dict[str, str]]:
    return [
        {
            "code": diagnostic.code.value,
            "severity": diagnostic.severity.value,
            "message": diagnostic.message,
            "advice": diagnostic.advice,
        }
        for diagnostic in diagnostics
    ]


def deserialize_diagnostics(entries: list[dict[str, str]]) -> list[Diagnostic]:
    """A code that another release defined is read as `UNCLASSIFIED`, so that new codes need no new format version."""
    return [
        Diagnostic(
            code=DiagnosticCode(entry["code"]) if entry["code"] in DiagnosticCode else DiagnosticCode.UNCLASSIFIED,
            severity=Severity(entry["severity"]),
            message=entry["message"],
            advice=entry["advice"],
        )
        for entry in entries
    ]
