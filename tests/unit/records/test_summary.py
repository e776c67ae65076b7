from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity
from tests.support.synthetic_results import make_paper_like_draws, make_summary


def make_summary_with(*severities):
    diagnostics = [
        Diagnostic(DiagnosticCode.UNCLASSIFIED, severity, severity.value, "act" if severity == Severity.ERROR else "")
        for severity in severities
    ]
    return make_summary(make_paper_like_draws(1), diagnostics=diagnostics)


def test_only_an_error_makes_a_result_untrustworthy():
    assert make_summary_with(Severity.NOTE, Severity.INFO, Severity.WARNING).trustworthy
    assert not make_summary_with(Severity.INFO, Severity.ERROR).trustworthy


def test_messages_are_divided_by_severity():
    summary = make_summary_with(Severity.INFO, Severity.NOTE, Severity.ERROR, Severity.WARNING)
    assert summary.verdict == ["info", "error", "warning"]
    assert summary.notes == ["note"]
    assert summary.advice == ["act"]
