from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from hpcuq.io.hdf5.posterior import read_posterior, write_posterior
from hpcuq.io.hdf5.propagation import read_propagation
from hpcuq.io.tables.reading import read_table
from hpcuq.io.tables.writing import write_table
from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity

MODEL_SOURCE = """
import numpy as np

def evaluate_line(parameters, conditions):
    return {"y": parameters["a"] + parameters["b"] * conditions["x"] * parameters["constant"]}

def evaluate_pulse(parameters, conditions):
    return {"heat": parameters["b"] * parameters["gain"] * np.sin(conditions["time"])}

def evaluate_or_fail(parameters, conditions):
    return {"y": np.where(parameters["b"] > conditions["x"], np.nan, parameters["b"])}
"""
STUDY_TEMPLATE = """
[parameters]
a = {{ prior = "normal", mean = 0, sd = 3 {spread} }}
b = {{ prior = "normal", mean = 0, sd = 3 }}
constant = {{ fixed = 1 }}
[data]
file = "data.csv"
outputs = ["y"]
experiment = "test"
[noise]
{noise}
[model]
python = "model.py:evaluate_line"
[sampler]
chains = 16
ess = 2000
"""
X = np.linspace(1, 4, 12)


def calibrate_line(run_hpcuq, y=1 + 2 * X, noise="sd = 0.1", spread=""):
    Path("model.py").write_text(MODEL_SOURCE)
    Path("study.toml").write_text(STUDY_TEMPLATE.format(noise=noise, spread=spread))
    write_table("data.csv", {"test": [f"t{number}" for number in range(len(X))], "x": X, "y": y})
    run_hpcuq("sample study.toml")
    return read_posterior(Path("study.results/posterior.h5"))


def write_forward_study(function, output, extra_toml="", **table):
    write_table("other.csv", table)
    Path("other.toml").write_text(
        f'[model]\npython = "model.py:{function}"\n[data]\nfile = "other.csv"\noutputs = ["{output}"]\n{extra_toml}'
    )


def read_result(path="study.results/propagation.h5"):
    return read_propagation(Path(path))


def read_messages(path="study.results/propagation.h5"):
    """Return the messages of a stored result, by diagnostic code."""
    return {diagnostic.code: diagnostic.message for diagnostic in read_result(path).diagnostics}


def test_joint_draws_limits_and_reuse(run_hpcuq):
    draws = calibrate_line(run_hpcuq).posterior
    assert "95/95, upper, order 1 of 59" in run_hpcuq("propagate study.toml")
    first = read_result()
    assert set(map(tuple, first.points)) <= set(zip(draws["a"].ravel(), draws["b"].ravel()))
    assert first.values[:, :, 0] == pytest.approx(first.points @ [np.ones(len(X)), X])
    assert (
        read_table("study.results/tables/propagation_limits.csv")["upper limit"] == first.values.max(axis=0)[:, 0]
    ).all()

    assert "two-sided, order 1 of 93" in run_hpcuq("propagate study.toml --side both")
    assert (read_result().points[:59] == first.points).all()
    assert "order 2 of 93" in run_hpcuq("propagate study.toml --order 2")
    assert read_result().limits[0].upper == np.sort(read_result().values[:, 0, 0])[-2]
    assert "Give 59 or more" in run_hpcuq("propagate study.toml --draws 58", status=2)


@pytest.mark.slow
def test_bands_on_new_conditions_match_the_closed_form(run_hpcuq):
    calibrate_line(run_hpcuq)
    write_table("new.csv", {"x": [2.5, 8.0]})
    run_hpcuq("propagate study.toml --conditions new.csv --draws 800 --measurement-error")
    result = read_result("study.results/propagation-new.h5")
    design = np.vander(X, 2)
    new_design = np.vander([2.5, 8.0], 2)
    variance = np.diag(new_design @ np.linalg.inv(design.T @ design / 0.01 + np.eye(2) / 9) @ new_design.T)
    assert result.row_experiments == ["1", "2"] and np.isnan(result.measured).all()
    assert result.bands[1, :, 0] == pytest.approx([6, 17], abs=0.03)
    assert np.ptp(result.bands, axis=0)[:, 0] == pytest.approx(3.92 * variance**0.5, rel=0.12)
    assert np.ptp(result.measurement_bands, axis=0)[:, 0] == pytest.approx(3.92 * (variance + 0.01) ** 0.5, rel=0.12)
    write_table("new.csv", {"xx": [2.5]})
    assert "new.csv has no column 'x'" in run_hpcuq("propagate study.toml --conditions new.csv", status=2)


@pytest.mark.slow
def test_another_model_with_an_input_of_its_own(run_hpcuq):
    calibrate_line(run_hpcuq)
    gain = 'time = "time"\n[parameters.gain]\nprior = "uniform"\nlower = 1\nupper = 2'
    write_forward_study("evaluate_pulse", "heat", gain, time=np.linspace(0, np.pi, 21))
    assert "--from RESULTS" in run_hpcuq("propagate other.toml", status=2)
    assert "drawn from the prior: gain" in run_hpcuq("propagate other.toml --from study.results")
    result = read_result("other.results/propagation.h5")
    assert result.parameters == ["a", "b", "gain"] and result.axis == "time"
    assert list(result.limits[0][2:]) == pytest.approx(
        ["peak", np.median(result.values[:, 10]), None, result.points[:, 1:].prod(axis=1).max(), 0]
    )
    assert "no posterior" in run_hpcuq("report other.results")
    assert Path("other.results/figures/propagation.pdf").exists()


@pytest.mark.slow
def test_conditions_in_several_files_or_from_a_spreadsheet(run_hpcuq):
    calibrate_line(run_hpcuq)
    Path("new").mkdir()
    Path("new/low.csv").write_text("X\n1\n2\n")
    Path("new/high.csv").write_text("X\n5\n")
    run_hpcuq("propagate study.toml --conditions new/*.csv")
    assert read_result("study.results/propagation-new.h5").row_experiments == ["high", "low", "low"]
    Path("sheet.csv").write_text("test;x\n007;1,5\n")
    run_hpcuq("propagate study.toml --conditions sheet.csv")
    limit_row = read_result("study.results/propagation-sheet.h5").limits[0]
    assert limit_row[:4] == ("007", "y", "value", pytest.approx(4, abs=0.03))
    Path("sheet.csv").write_text("x\n1.5\n2.5\n3.O\n")
    assert "'3.O' is text in a column of numbers" in run_hpcuq("propagate study.toml --conditions sheet.csv", status=2)


@pytest.mark.slow
def test_a_failed_run_is_never_dropped(run_hpcuq):
    calibrate_line(run_hpcuq)
    run_hpcuq("propagate study.toml --order 2")
    slopes = np.sort(read_result().points[:, 1])
    write_forward_study(
        "evaluate_or_fail", "y", 'experiment = "x"', x=[slopes[-2], 9.0]
    )  # the highest draw fails on the first
    assert "no limit" in run_hpcuq("propagate other.toml --from study.results --draws 93 --order 1", status=3)
    assert [[row.upper, row.failed_run_count] for row in read_result("other.results/propagation.h5").limits] == [
        [np.inf, 1],
        [slopes[-1], 0],
    ]
    run_hpcuq("propagate other.toml --from study.results --order 2")
    assert [row.upper for row in read_result("other.results/propagation.h5").limits] == [slopes[-2], slopes[-2]]


@pytest.mark.slow
def test_untrustworthy_posterior_is_flagged_and_outdated_posterior_is_refused(run_hpcuq):
    posterior = calibrate_line(run_hpcuq)
    diagnostic = Diagnostic(DiagnosticCode.CHAINS_NOT_CONVERGED, Severity.ERROR, "R-hat is 1.5.")
    posterior = replace(posterior, findings=replace(posterior.findings, diagnostics=[diagnostic]))
    write_posterior(Path("study.results/posterior.h5"), posterior)
    output = run_hpcuq("propagate study.toml", status=3)
    assert read_messages()[DiagnosticCode.POSTERIOR_UNTRUSTWORTHY] in output
    Path("study.toml").write_text(STUDY_TEMPLATE.format(noise="sd = 0.2", spread=""))
    assert "[noise]" in run_hpcuq("propagate study.toml", status=2)
    run_hpcuq("sample study.toml")
    run_hpcuq("report study.results")
    assert "an earlier posterior" in Path("study.results/report.html").read_text()


@pytest.mark.slow
def test_a_spread_is_drawn_from_the_population(run_hpcuq):
    deviations = np.random.default_rng(0).normal(0, 1, len(X))
    summary = calibrate_line(
        run_hpcuq, 1 + 2 * X + deviations, spread=', spread = { prior = "uniform", lower = 0, upper = 3 }'
    ).findings.summary
    write_table("new.csv", {"x": [2.5]})
    output = run_hpcuq("propagate study.toml --conditions new.csv --draws 600")
    assert read_messages("study.results/propagation-new.h5")[DiagnosticCode.DRAWN_FROM_POPULATION] in output
    expected = np.linalg.norm([summary["a"]["sd"], summary["a_spread"]["mean"], summary["a_spread"]["sd"]])
    assert read_result("study.results/propagation-new.h5").points[:, 0].std() == pytest.approx(expected, rel=0.12)


@pytest.mark.slow
def test_discrepancy_corrects_a_biased_model(run_hpcuq):
    def evaluate_truth(x):
        return 1 + 2 * x + np.sin(2 * x)

    calibrate_line(run_hpcuq, evaluate_truth(X), noise="sd = 0.03\ndiscrepancy = { sd = 1.0, length = 0.4 }")
    new_x = np.array([1.7, 2.4, 3.6])
    write_forward_study("evaluate_line", "y", 'experiment = "x"', x=new_x)
    for arguments, path in (
        ("study.toml --conditions other.csv", "study.results/propagation-other.h5"),
        ("other.toml --from study.results", "other.results/propagation.h5"),
    ):
        output = run_hpcuq(f"propagate {arguments}")
        assert read_messages(path)[DiagnosticCode.DISCREPANCY_ADDED] in output
        lower, _, upper = read_result(path).bands[:, :, 0]
        assert (
            (lower < evaluate_truth(new_x)).all()
            and (evaluate_truth(new_x) < upper).all()
            and (upper - lower < 0.4).all()
        )
        output = run_hpcuq(f"propagate {arguments} --no-discrepancy")
        assert read_messages(path)[DiagnosticCode.DISCREPANCY_OMITTED] in output
        assert (np.ptp(read_result(path).bands, axis=0) > 1).all()


@pytest.mark.slow
def test_an_output_that_does_not_apply_leaves_the_others(run_hpcuq):
    calibrate_line(run_hpcuq)
    Path("two.py").write_text(
        "import numpy as np\n"
        "def f(p, c):\n"
        "    return {'y': p['b'] * c['x'], 'z': np.where(c['x'] > 2, np.nan, p['a'])}\n"
    )
    write_table("other.csv", {"test": [1, 2], "x": [1.0, 3.0]})
    data_keys = 'file = "other.csv"\noutputs = ["y", "z"]\nexperiment = "test"'
    Path("other.toml").write_text(f'[model]\npython = "two.py:f"\n[data]\n{data_keys}')
    run_hpcuq("propagate other.toml --from study.results")
    result = read_result("other.results/propagation.h5")
    assert [(row.experiment, row.output, row.failed_run_count) for row in result.limits] == [
        ("1", "y", 0),
        ("1", "z", 0),
        ("2", "y", 0),
    ]
    assert result.limits[2].upper == 3 * result.points[:, result.parameters.index("b")].max()
    assert "z in 2" in read_messages("other.results/propagation.h5")[DiagnosticCode.OUTPUT_NOT_APPLICABLE]


@pytest.mark.slow
def test_limits_include_inferred_noise_unless_it_is_the_instruments(run_hpcuq):
    measured = 1 + 2 * X + np.random.default_rng(0).normal(0, 0.5, len(X))
    draws = calibrate_line(run_hpcuq, measured, noise='sd = { prior = "uniform", lower = 0.01, upper = 3 }').posterior
    write_table("new.csv", {"x": [2.5]})
    path = "study.results/propagation-new.h5"
    model_outputs = (draws["a"] + 2.5 * draws["b"]).ravel()
    expected_sd = np.sqrt(model_outputs.var() + np.mean(draws["noise_sd"] ** 2))

    output = run_hpcuq("propagate study.toml --conditions new.csv --draws 800 --measurement-error")
    result = read_result(path)
    assert read_messages(path)[DiagnosticCode.INFERRED_NOISE_ADDED] in output
    assert result.values.std() == pytest.approx(expected_sd, rel=0.15)
    assert np.ptp(result.measurement_bands) == pytest.approx(4 * expected_sd, rel=0.15)  # the noise is added only once
    exceedance = stats.norm.sf(result.limits[0].upper, model_outputs, draws["noise_sd"].ravel()).mean()
    assert 0.01 < exceedance < 0.07

    run_hpcuq("propagate study.toml --conditions new.csv --draws 800 --no-inferred-noise")
    assert DiagnosticCode.INFERRED_NOISE_OMITTED in read_messages(path)
    assert read_result(path).values.std() == pytest.approx(model_outputs.std(), rel=0.15)


@pytest.mark.slow
def test_a_discrepancy_does_not_limit_the_number_of_distinct_draws(run_hpcuq):
    truth = 1 + 2 * X + np.sin(2 * X)
    calibrate_line(run_hpcuq, truth, noise="sd = 0.03\ndiscrepancy = { sd = 1.0, length = 0.4 }")
    write_table("new.csv", {"x": X[4:5]})
    run_hpcuq("propagate study.toml --conditions new.csv --draws 700")
    result = read_result("study.results/propagation-new.h5")
    assert len(np.unique(result.points, axis=0)) > 650
    assert result.values == pytest.approx(truth[4], abs=0.15)  # each draw is corrected by its own residuals
    Path("study.results/surrogate.h5").unlink()
    assert "700 draws" in run_hpcuq("propagate study.toml --conditions new.csv --draws 700", status=2)
