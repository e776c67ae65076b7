from hpcuq.records.diagnostics import DiagnosticCode


def test_no_two_codes_share_a_value():
    """`Enum` would silently make the second an alias of the first."""
    assert len(DiagnosticCode) == len(DiagnosticCode.__members__)
