from hpcuq.io.hdf5.diagnostics import deserialize_diagnostics, serialize_diagnostics
from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity

ENTRY = {"code": "chains_not_converged", "severity": "error", "message": "R-hat is 1.5.", "advice": "Raise `steps`."}


def test_stored_form_is_pinned():
    diagnostic = Diagnostic(DiagnosticCode.CHAINS_NOT_CONVERGED, Severity.ERROR, "R-hat is 1.5.", "Raise `steps`.")
    assert serialize_diagnostics([diagnostic]) == [ENTRY]
    assert deserialize_diagnostics([ENTRY]) == [diagnostic]


def test_unknown_code_keeps_its_severity():
    (diagnostic,) = deserialize_diagnostics([ENTRY | {"code": "defined_by_a_later_release"}])
    assert diagnostic.code == DiagnosticCode.UNCLASSIFIED
    assert diagnostic.severity == Severity.ERROR
