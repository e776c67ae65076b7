import pytest


@pytest.mark.slow
def test_report_explains_an_empty_directory_a_study_file_and_a_damaged_posterior(tmp_path, run_cli):
    assert "hpcuq sample" in run_cli("report", ".", status=2).stderr
    (tmp_path / "study.toml").touch()
    assert "study.results" in run_cli("report", "study.toml", status=2).stderr
    (tmp_path / "posterior.h5").write_text("truncated")
    assert "damaged" in run_cli("report", ".", status=1).stderr
