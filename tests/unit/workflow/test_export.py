import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

from hpcuq.io.tables.reading import read_table
from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity, get_messages
from hpcuq.workflow.export import export_posterior
from tests.support.synthetic_results import make_paper_like_draws, write_synthetic_results

UNBOUNDED_PRIOR = {"prior": "normal", "mean": 0.0, "sd": 10.0}


def parse_outside_percentage(result):
    return int(re.search(r"puts (\d+) %", " ".join(get_messages(result.diagnostics)))[1])


def has_excessive_loss(result):
    return any(diagnostic.code == DiagnosticCode.EXPORT_LOSS_EXCESSIVE for diagnostic in result.diagnostics)


def test_the_draws_and_the_dakota_block_keep_the_correlation(tmp_path, run_cli):
    draws = make_paper_like_draws(shape=(8, 2000))
    draws = {name: draws[name] for name in ("P3", "P4", "P1", "P5", "P2")}  # not Dakota's order
    run_cli("export", write_synthetic_results(tmp_path / "r", draws))
    table = read_table(tmp_path / "r/export/draws.csv")
    assert all((table[name] == draws[name].ravel()).all() for name in draws)
    assert np.corrcoef(table["P1"], table["P2"])[0, 1] == pytest.approx(-0.84, abs=0.01)

    block = (tmp_path / "r/export/dakota.in").read_text()
    names = re.findall(r"'(\w+)'", block)
    assert names == ["P1", "P5", "P2", "P4", "P3", "held"]
    matrix = np.array(block.split("matrix =")[1].split("continuous_state")[0].split(), float).reshape(5, 5)
    assert matrix == pytest.approx(stats.spearmanr(np.column_stack([table[name] for name in names[:5]]))[0], abs=1e-6)
    assert "gamma_uncertain" not in block  # Dakota's gamma would exceed the bounds


@pytest.mark.skipif(not shutil.which("dakota"), reason="Dakota is not on the PATH")
def test_dakota_samples_the_block(tmp_path):
    draws = dict(reversed(make_paper_like_draws(shape=(8, 2000)).items()))
    export_posterior(write_synthetic_results(tmp_path, draws))
    (tmp_path / "study.in").write_text(
        "environment tabular_data\nmethod sampling samples 4000 seed 1\n"
        + (tmp_path / "export/dakota.in").read_text()
        + "interface direct analysis_drivers 'text_book'\nresponses response_functions 1 no_gradients no_hessians\n"
    )
    subprocess.run(["dakota", "study.in"], cwd=tmp_path, check=True, capture_output=True, timeout=120)
    table = read_table(tmp_path / "dakota_tabular.dat")
    assert np.corrcoef(table["P1"], table["P2"])[0, 1] == pytest.approx(-0.84, abs=0.02)
    assert (table["held"] == 2).all()
    for name, values in draws.items():
        assert stats.ks_2samp(table[name], values.ravel()).statistic < 0.02
        assert 0.05 <= table[name].min() < table[name].max() <= 5


def test_loss_distinguishes_linear_from_curved_dependence(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 4, 2000))
    linear = export_posterior(
        write_synthetic_results(tmp_path / "e", {"x": x, "y": x + 0.3 * y}, prior=UNBOUNDED_PRIOR)
    )
    curved = export_posterior(
        write_synthetic_results(tmp_path / "b", {"x": x, "y": 0.3 * x**2 + 0.1 * y}, prior=UNBOUNDED_PRIOR)
    )
    assert 3 <= parse_outside_percentage(linear) <= 7
    assert not has_excessive_loss(linear)
    assert parse_outside_percentage(curved) > 25
    assert has_excessive_loss(curved)


def test_a_parameter_with_a_spread_is_exported_for_a_new_experiment(tmp_path):
    scores = np.random.default_rng(0).normal(size=(2, 4, 2000))
    draws = {"k": 2 + 0.01 * scores[0], "k_spread": 0.3 + 0.001 * scores[1]}
    result = export_posterior(write_synthetic_results(tmp_path, draws), max_draws=4000)
    table = read_table(tmp_path / "export/draws.csv")
    assert len(table["k"]) == 4000
    assert [table[name].std() for name in ("k", "k_centre")] == pytest.approx([0.3, 0.01], rel=0.05)
    assert result.fits_table.rows[0][5] == pytest.approx(0.3, rel=0.05)


def test_an_untrustworthy_posterior_exits_3_and_is_flagged_in_the_block(tmp_path, run_cli):
    diagnostic = Diagnostic(DiagnosticCode.CHAINS_NOT_CONVERGED, Severity.ERROR, "R-hat is 1.5.\nmethod")
    write_synthetic_results(tmp_path / "r", make_paper_like_draws(1), diagnostics=[diagnostic])
    assert "R-hat is 1.5." in run_cli("export", "r", status=3).stdout
    comments = (tmp_path / "r/export/dakota.in").read_text().split("variables\n")[0].splitlines()
    assert all(line.startswith("#") for line in comments) and "not trustworthy" in " ".join(comments)


def test_error_for_a_directory_of_variants_lists_them(tmp_path, run_cli):
    write_synthetic_results(tmp_path / "r/wide", make_paper_like_draws(1))
    assert "r/wide" in run_cli("export", "r", status=2).stderr
