from hpcuq.io.hdf5.posterior import read_posterior
from hpcuq.io.hdf5.sensitivity import read_screening, read_sobol, write_sensitivity
from hpcuq.records.diagnostics import DiagnosticCode, Severity
from tests.support.archives import extract_archive


def test_untrustworthy_verdict_of_format_1_keeps_its_advice(tmp_path):
    findings = read_posterior(extract_archive("format-1-offline", tmp_path) / "posterior.h5").findings
    (error,) = [diagnostic for diagnostic in findings.diagnostics if diagnostic.severity == Severity.ERROR]
    assert not findings.trustworthy
    assert error.code == DiagnosticCode.UNCLASSIFIED
    assert "not yet checked" in error.message
    assert "hpcuq import" in error.advice


def test_rewriting_one_sensitivity_group_migrates_the_other(tmp_path):
    results = extract_archive("format-1", tmp_path)
    expected = read_sobol(results).diagnostics
    write_sensitivity(results, read_screening(results), {})
    assert expected
    assert read_sobol(results).diagnostics == expected
