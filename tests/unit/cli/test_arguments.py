import pytest

from tests.support.studies import write_study


@pytest.mark.slow
def test_demonstration_runs_only_when_no_study_is_named_or_present(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "demonstration" in run_cli("check").stderr
    assert (tmp_path / "bfbt.results/runs.h5").exists()
    assert "study.toml" in run_cli("check", "study.toml", status=2).stderr
    (tmp_path / "model.py").write_text("def f(parameters, conditions): ...")
    write_study({"python": "model.py:g"})
    assert "no function 'g'" in run_cli("check", status=2).stderr
