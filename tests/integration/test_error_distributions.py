"""Calibrations of a nonlinear model with relative, log-scale and Student-t errors, compared with quadrature."""

import inspect
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import hpcuq
from hpcuq.io.hdf5.propagation import read_propagation
from hpcuq.io.tables.writing import write_table
from hpcuq.records.diagnostics import DiagnosticCode
from tests.support.exact_answers import make_midpoints, run_calibration
from tests.support.reference_cases import make_uniform_prior
from tests.support.studies import format_toml_value

MAX_ERROR = 0.1  # of a mean or an sd, in posterior sd: what the surrogate's check guarantees
BOUNDS = {"start": (2, 20), "rate": (0.05, 1.5)}
TIMES = np.linspace(0, 5, 40)
TRUTH = 10 * np.exp(-0.5 * TIMES)
ERRORS = np.random.default_rng(0).standard_normal(len(TIMES))
OUTLIERS = np.isin(np.arange(len(TIMES)), [5, 12])

# The `[noise]` section, the measurements, and their distribution given the predictions.
CASES = {
    "relative": ({"relative_sd": 0.2}, TRUTH * (1 + 0.2 * ERRORS), lambda f: stats.norm(f, 0.2 * f)),
    "log": ({"sd": 0.3, "transform": "log"}, TRUTH * np.exp(0.3 * ERRORS), lambda f: stats.lognorm(0.3, scale=f)),
    "student": (
        {"sd": 0.1, "distribution": "student-t"},
        np.where(OUTLIERS, TRUTH / 10, TRUTH + 0.1 * ERRORS),
        lambda f: stats.t(4, f, 0.1),
    ),
}


def evaluate_decay(values, conditions):
    return {"y": values["start"] * np.exp(-values["rate"] * conditions["t"])}


def make_keys(noise, measurements, times=TIMES):
    table = {"run": np.arange(len(times)) % 4, "t": times, "y": measurements}
    return {
        "parameters": {name: make_uniform_prior(*bounds) for name, bounds in BOUNDS.items()},
        "data": {"table": table, "outputs": ["y"], "experiment": "run", "conditions": ["t"]},
        "noise": noise,
        "model": evaluate_decay,
    }


def assert_matches_quadrature(result, measurements, make_distribution):
    grid = np.stack(np.meshgrid(make_midpoints(6, 16, 200), make_midpoints(0.3, 0.7, 200))).reshape(2, -1)
    log_densities = make_distribution(grid[0, :, None] * np.exp(-np.outer(grid[1], TIMES))).logpdf(measurements).sum(1)
    weights = np.exp(log_densities - log_densities.max())
    for values, draws in zip(grid, result.draws.values()):
        mean = np.average(values, weights=weights)
        sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        assert [draws.mean(), draws.std()] == pytest.approx([mean, sd], abs=MAX_ERROR * sd)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sparse-grid", "none"])
@pytest.mark.parametrize("name", CASES)
def test_posterior_matches_quadrature_and_resumes(name, kind, tmp_path):
    noise, measurements, make_distribution = CASES[name]
    keys = make_keys(noise, measurements) | {"surrogate": {"kind": kind}}
    result = run_calibration(tmp_path, **keys)
    assert result.trustworthy
    assert_matches_quadrature(result, measurements, make_distribution)
    if name == "student":
        notes = {diagnostic.code: diagnostic.message for diagnostic in result.findings.diagnostics}
        assert notes[DiagnosticCode.READINGS_DOWNWEIGHTED].count("data row") == OUTLIERS.sum()

    point = {variable: draws[0, -1] for variable, draws in result.draws.items()}
    prediction = evaluate_decay(point, {"t": TIMES})["y"]
    log_likelihood = hpcuq.load_posterior(tmp_path).sample_stats["total_log_likelihood"][0, -1]
    assert log_likelihood == pytest.approx(make_distribution(prediction).logpdf(measurements).sum(), abs=0.2)
    assert result.predict(point)["y"][0] == pytest.approx(prediction, rel=0.01)
    if kind != "none":
        assert hpcuq.load_surrogate(tmp_path)(point)[0] == pytest.approx(prediction, rel=0.01)
        resumed = run_calibration(tmp_path, **keys)
        assert resumed.findings.surrogate["points"] == result.findings.surrogate["points"]
        assert (resumed.draws["rate"] == result.draws["rate"]).all()


def evaluate_crossing_line(values, conditions):
    return {"y": values["start"] - 2 * values["rate"] * conditions["t"]}


@pytest.mark.slow
def test_log_scale_errors_where_part_of_the_prior_gives_negative_outputs():
    measurements = (10 - TIMES) * np.exp(0.05 * ERRORS)
    keys = make_keys({"sd": 0.05, "transform": "log"}, measurements) | {"model": evaluate_crossing_line}
    result = run_calibration(**keys)
    assert result.trustworthy
    assert abs(result.draws["rate"].mean() - 0.5) < 3 * result.draws["rate"].std() < 0.1


@pytest.mark.slow
def test_relative_errors_among_many_correlated_measurements_are_unbiased():
    times = np.linspace(0, 5, 300)
    errors = stats.norm.ppf((np.arange(300) * 127 % 300 + 0.5) / 300)
    measurements = 10 * np.exp(-0.5 * times) * (1 + 0.2 * errors)
    keys = make_keys({"relative_sd": 0.2, "discrepancy": {"sd": 0.001}}, measurements, times)
    result = run_calibration(**keys)
    assert result.trustworthy
    assert result.predict()["y"].mean() == pytest.approx(np.mean(10 * np.exp(-0.5 * times)), rel=0.015)  # 8 % if biased
    with pytest.raises(hpcuq.InputError, match="refined surrogate"):
        run_calibration(**keys, surrogate={"kind": "none"})


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_spread_is_recovered(name):
    noise = {"relative": {"relative_sd": 0.01}, "log": {"sd": 0.01, "transform": "log"}}.get(name, CASES[name][0])
    starts = np.array([7.0, 9.0, 11.0, 13.0])
    keys = make_keys(noise, TRUTH / 10 * starts[np.arange(len(TIMES)) % 4] * (1 + 0.01 * ERRORS))
    keys["parameters"]["start"]["spread"] = make_uniform_prior(0.1, 5)
    result = run_calibration(**keys)
    assert result.trustworthy
    assert result.predict()["y"].mean(axis=0)[:4] == pytest.approx(TRUTH[:4] / 10 * starts, rel=0.02)


@pytest.mark.slow
def test_log_scale_errors_and_a_discrepancy_are_factors_in_every_command(run_hpcuq):
    truth = TRUTH * np.exp(0.2 * np.sin(2 * TIMES))
    write_table("data.csv", {"t": TIMES, "y": truth * np.exp(0.03 * ERRORS)})
    Path("model.py").write_text(f"import numpy as np\n{inspect.getsource(evaluate_decay)}")
    keys = make_keys({"sd": make_uniform_prior(0.001, 1), "transform": "log", "discrepancy": {"sd": 0.2}}, TRUTH)
    keys |= {
        "data": {"file": "data.csv", "outputs": ["y"], "time": "t"},
        "model": {"python": "model.py:evaluate_decay"},
    }
    Path("study.toml").write_text("".join(f"{name} = {format_toml_value(own)}\n" for name, own in keys.items()))
    for command in (
        "check study.toml",
        "sample study.toml",
        "export study.results",
        "propagate study.toml --draws 500",
    ):
        run_hpcuq(command)
    assert "`sampling` method" in Path("study.results/export/dakota.in").read_text()
    log_ratios = np.log(read_propagation(Path("study.results/propagation.h5")).values[:, :, 0] / truth)
    assert log_ratios.mean(axis=0) == pytest.approx(0, abs=0.05)
    assert log_ratios.std(axis=0) == pytest.approx(0.03, abs=0.012)


@pytest.mark.slow
def test_a_variant_counts_no_point_that_another_ran_for_one_experiment(tmp_path):
    keys = make_keys(*CASES["log"][:2])
    alone = hpcuq.calibrate(hpcuq.Study(**keys))
    parameters = keys["parameters"] | {"start": keys["parameters"]["start"] | {"spread": make_uniform_prior(0.1, 5)}}
    run_calibration(tmp_path, **keys | {"parameters": parameters})
    beside = hpcuq.calibrate(hpcuq.Study(**keys), tmp_path, name="plain")
    assert beside.findings.surrogate["points"] < 1.5 * alone.findings.surrogate["points"]
