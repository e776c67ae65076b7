"""Whole calibrations with `[joint_prior]`, against closed forms and quadrature."""

from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import hpcuq
from hpcuq.cli.main import main
from hpcuq.records.diagnostics import DiagnosticCode
from tests.support.studies import format_toml_value

MODEL_SOURCE = """
def line(parameters, conditions):
    a, b = parameters["a"], parameters["b"]
    return {"y": a + b * conditions["x"]}

def ordered(parameters, conditions):
    low, high = parameters["a"], parameters["b"]
    assert low < high, "a run was made where the constraint fails"
    return {"y": low + (high - low) * conditions["x"]}

def square(parameters, conditions):
    return {"y": parameters["a"] ** 2 + parameters["b"] * conditions["x"]}
"""
NORMAL_PRIOR = {"prior": "normal", "mean": 0, "sd": 1}
UNIFORM_PRIOR = {"prior": "uniform", "lower": 0, "upper": 2}
ORDERED_ROWS = [(0, 1.0), (0.5, 1.02), (1, 1.1)]
KINDS = ["sparse-grid", "none"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(MODEL_SOURCE)


def write_study(name, function, rows, prior, sd=0.1, **sections):
    Path(f"{name}.csv").write_text("x,y\n" + "".join(f"{x},{y}\n" for x, y in rows))
    sections = {
        "parameters": {"a": prior, "b": prior},
        "data": {"file": f"{name}.csv", "outputs": ["y"]},
        "noise": {"sd": sd},
        "model": {"python": f"model.py:{function}"},
    } | sections
    Path(f"{name}.toml").write_text("".join(f"{key} = {format_toml_value(own)}\n" for key, own in sections.items()))
    return f"{name}.toml"


def calibrate(path):
    return hpcuq.calibrate(hpcuq.load_study(path), out=Path(path).with_suffix(".results"))


def get_codes(result):
    return {diagnostic.code for diagnostic in result.findings.diagnostics}


def assert_matches_quadrature(result, compute_log_density, lower, upper):
    """The means and sds of a, b and a - b must be right to 0.1 sd."""
    axis = np.linspace(lower, upper, 1201)
    a, b = (grid.ravel() for grid in np.meshgrid(axis[1::2], axis[2:-1:2]))
    weights = special.softmax(compute_log_density(a, b))
    draws = result.draws
    for values, actual in ((a, draws["a"]), (b, draws["b"]), (a - b, draws["a"] - draws["b"])):
        mean = weights @ values
        sd = np.sqrt(weights @ (values - mean) ** 2)
        print(
            "ERR", round(max(abs(actual.mean() - mean), abs(actual.std() - sd)) / sd, 3), result.findings.cost["runs"]
        )
        assert (actual.mean(), actual.std()) == pytest.approx((mean, sd), abs=0.1 * sd)
    assert result.trustworthy


def compute_ordered_log_density(a, b):
    return np.where(a < b, -sum((a + (b - a) * x - y) ** 2 for x, y in ORDERED_ROWS) / 0.02, -np.inf)


@pytest.mark.parametrize("kind", KINDS)
def test_correlations_of_uniform_priors(kind):
    joint_prior = {"correlations": [["a", "b", -0.8]]}
    path = write_study("s", "line", [(0, 1.5)], UNIFORM_PRIOR, 0.3, joint_prior=joint_prior, surrogate={"kind": kind})

    def compute_log_density(a, b):
        scores = special.ndtri(np.column_stack([a, b]) / 2)
        log_copula = stats.multivariate_normal(cov=[[1, -0.8], [-0.8, 1]]).logpdf(scores) + (scores**2).sum(axis=1) / 2
        return log_copula - (a - 1.5) ** 2 / 0.18

    assert_matches_quadrature(calibrate(path), compute_log_density, 0, 2)


@pytest.mark.parametrize("kind", KINDS)
def test_constraint_truncates_the_posterior(kind):
    keys = {"joint_prior": {"constraints": ["a < b"]}, "surrogate": {"kind": kind}}
    result = calibrate(write_study("s", "ordered", ORDERED_ROWS, UNIFORM_PRIOR, **keys))
    assert_matches_quadrature(result, compute_ordered_log_density, 0, 2)
    assert (result.draws["a"] < result.draws["b"]).all()


@pytest.mark.slow
def test_no_command_runs_where_a_constraint_fails(capsys):
    def run_command(*argv, status=0):
        with pytest.raises(SystemExit) as exit_info:
            main(list(argv))
        assert exit_info.value.code == status, capsys.readouterr()
        return " ".join("".join(capsys.readouterr()).split())

    keys = {"joint_prior": {"constraints": ["a < b"], "correlations": [["a", "b", 0.3]]}}
    path = write_study("s", "ordered", ORDERED_ROWS, UNIFORM_PRIOR, **keys)
    assert "zero unless a < b" in run_command("check", path)
    assert "Sobol' indices need" in run_command("sobol", path, status=2)
    assert "node of the grid" in run_command("collocate", path, status=2)
    run_command("sample", path)
    draws = hpcuq.load_posterior("s.results").posterior["a"]
    np.testing.assert_array_equal(calibrate(path).draws["a"], draws)
    run_command("propagate", path)
    Path("new.csv").write_text("x\n3\n")
    run_command("propagate", path, "--conditions", "new.csv")
    assert "may violate" in run_command("export", "s.results")
    run_command("report", "s.results")

    forward_path = write_study("f", "ordered", ORDERED_ROWS, {}, parameters={"b": {"fixed": 1.0}})
    assert "'a < b' fails" in run_command("propagate", forward_path, "--from", "s.results", status=2)
    parameters = {"c": UNIFORM_PRIOR}
    write_study("f", "ordered", ORDERED_ROWS, {}, parameters=parameters, joint_prior={"constraints": "a < c < b"})
    run_command("propagate", forward_path, "--from", "s.results")

    keys["joint_prior"]["correlations"] = []
    write_study("s", "ordered", ORDERED_ROWS, UNIFORM_PRIOR, **keys)
    assert "change to [joint_prior]" in run_command("propagate", path, status=2)
    keys["parameters"] = {"a": UNIFORM_PRIOR | {"nominal": 0.9}, "b": UNIFORM_PRIOR | {"nominal": 1.1}}
    write_study("s", "ordered", ORDERED_ROWS, {}, **keys)
    assert "was shortened" in run_command("screen", path)
    write_study("s", "ordered", ORDERED_ROWS, {}, surrogate={"refine": False}, **keys)
    assert "node of the grid" in run_command("sample", path, status=2)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_sequential_calibration_keeps_correlations_and_modes(kind):
    """The first data give two curved ridges, at a = ±1. The second study's own prior is deliberately wrong."""
    surrogate = {"kind": kind}
    calibrate(write_study("first", "square", [(1, 1.5), (1.5, 1.75)], NORMAL_PRIOR, surrogate=surrogate))
    keys = {"joint_prior": {"posterior": "first.results"}, "surrogate": surrogate}
    result = calibrate(write_study("second", "line", [(4, 2.5)], UNIFORM_PRIOR, 1.0, **keys))

    def compute_log_density(a, b):
        first = ((a**2 + b - 1.5) ** 2 + (a**2 + 1.5 * b - 1.75) ** 2) / 0.02
        return -(a**2 + b**2) / 2 - first - (a + 4 * b - 2.5) ** 2 / 2

    assert_matches_quadrature(result, compute_log_density, -2.5, 2.5)


@pytest.mark.slow
def test_constraints_pass_through_a_chain_of_studies():
    joint_prior = {"constraints": ["a < b"]}
    for index, row in enumerate(ORDERED_ROWS):
        result = calibrate(write_study(f"s{index}", "ordered", [row], UNIFORM_PRIOR, joint_prior=joint_prior))
        joint_prior = {"posterior": f"s{index}.results"}
    assert_matches_quadrature(result, compute_ordered_log_density, 0, 2)


@pytest.mark.slow
def test_misuse_of_an_earlier_posterior_is_reported():
    rows = [(0, 0.0), (1, 1.0)]
    calibrate(write_study("first", "line", rows, NORMAL_PRIOR))
    joint_prior = {"posterior": "first.results"}
    result = calibrate(write_study("same", "line", rows, NORMAL_PRIOR, joint_prior=joint_prior))
    assert DiagnosticCode.MEASUREMENTS_REUSED in get_codes(result)
    with pytest.warns(hpcuq.UntrustworthyWarning):
        result = calibrate(write_study("far", "line", [(0, 1.0)], NORMAL_PRIOR, joint_prior=joint_prior))
    assert DiagnosticCode.EARLIER_POSTERIOR_EXTRAPOLATED in get_codes(result)
    with pytest.raises(hpcuq.InputError, match="would overwrite"):
        calibrate(write_study("first", "line", rows, NORMAL_PRIOR, joint_prior=joint_prior))


@pytest.mark.slow
def test_sequential_calibration_passes_on_a_spread():
    spread = {"prior": "uniform", "lower": 0.05, "upper": 2}
    parameters = {"a": NORMAL_PRIOR | {"spread": spread}, "b": NORMAL_PRIOR}
    measurements = np.array([0.3, 1.4, 0.9, -0.2, 1.1, 0.6, 1.8, 0.1, 0.7, 1.2])
    joint_prior = {"correlations": [["a", "b", 0.7]]}
    for index, values in enumerate(np.split(measurements, 2)):
        study = hpcuq.Study(
            parameters=parameters,
            joint_prior=joint_prior,
            data={"table": {"id": range(5), "x": np.zeros(5), "y": values}, "outputs": "y", "experiment": "id"},
            noise={"sd": 0.2},
            model={"python": "model.py:line"},
        )
        result = hpcuq.calibrate(study, out=f"{index}.results")
        joint_prior = {"posterior": f"{index}.results"}
    means, sds = (grid.ravel() for grid in np.meshgrid(np.linspace(-3, 3, 400), np.linspace(0.05, 2, 400)))
    log_likelihoods = stats.norm.logpdf(measurements[:, None], means, np.hypot(sds, 0.2)).sum(axis=0)
    weights = special.softmax(log_likelihoods - means**2 / 2)
    for name, values, extra_variance in (("a", means, 0), ("a_spread", sds, 0), ("b", 0.7 * means, 0.51)):
        mean = weights @ values
        sd = np.sqrt(weights @ (values - mean) ** 2 + extra_variance)
        assert (result.draws[name].mean(), result.draws[name].std()) == pytest.approx((mean, sd), abs=0.1 * sd)
    assert result.trustworthy
