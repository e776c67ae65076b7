"""`[data.uncertainty]`, against quadrature and closed forms."""

import csv
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logsumexp, roots_hermitenorm

import hpcuq
from hpcuq.cli.main import run_with_error_handling
from hpcuq.io.hdf5.propagation import read_propagation
from hpcuq.runtime.mpi import Executor
from tests.support.exact_answers import (
    compute_max_z_score,
    integrate_moments,
    make_midpoints,
    run_calibration,
    solve_linear_gaussian,
)
from tests.support.studies import open_test_session

POWERS = np.array([0.8, 1.0, 1.3, 1.6])
MEASUREMENTS = np.array([0.9, 0.85, 2.1, 2.3])
RELATIVE_SD = 0.15
NOISE_SD = 0.1
MODEL = """
def heat(p, c):
    with open("calls", "a") as log:
        log.write(f"{sorted(p)}\\n")
    return {"y": p["a"] * c["power"] ** 2}
"""
STUDY = f"""
parameters.a = {{ prior = "uniform", lower = 0.2, upper = 3, nominal = 1 }}
noise.sd = {NOISE_SD}
model.python = "model.py:heat"
sampler.ess = 2000

[data]
file = "data.csv"
outputs = ["y"]
experiment = "test"
uncertainty.power = {{ relative_sd = {RELATIVE_SD} }}
"""


@pytest.fixture(autouse=True)
def study_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"T{index},{power},{y}\n" for index, (power, y) in enumerate(zip(POWERS, MEASUREMENTS))]
    Path("data.csv").write_text("test,power,y\n" + "".join(rows))
    Path("model.py").write_text(MODEL)
    Path("study.toml").write_text(STUDY)
    return Path("study.toml")


def run_command(*argv):
    return run_with_error_handling(list(argv), Executor())


def assert_matches_quadrature(result):
    nodes, weights = roots_hermitenorm(150)

    def compute_log_density(a):
        outputs = a * (POWERS[:, None] * (1 + RELATIVE_SD * nodes)) ** 2
        return logsumexp(-0.5 * ((outputs - MEASUREMENTS[:, None]) / NOISE_SD) ** 2, b=weights, axis=1).sum()

    assert result.numerically_accurate, result
    assert compute_max_z_score(result.draws, *integrate_moments(compute_log_density, make_midpoints(0.2, 3, 400))) < 4.5


@pytest.mark.slow
def test_a_nonlinear_error_is_integrated_out_and_propagated(study_path):
    result = hpcuq.calibrate(hpcuq.load_study(study_path), out="study.results")
    assert_matches_quadrature(result)
    np.testing.assert_allclose(result.predict([[2.0]])["y"][0], 2 * POWERS**2, rtol=0.02)
    calls = Path("calls").read_text().splitlines()
    assert set(calls) == {"['a']"}

    resumed = hpcuq.calibrate(hpcuq.load_study(study_path), out="study.results")
    np.testing.assert_array_equal(resumed.draws["a"], result.draws["a"])
    assert resumed.findings.cost["runs"] == result.findings.cost["runs"]

    errors = hpcuq.load_posterior("study.results").condition_errors["power:relative_error"]
    assert errors[:, 0].mean() > 0.05 and errors[:, 1].mean() < -0.05  # the first reading is high, the second low

    assert run_command("propagate", "study.toml", "--draws", "200") == 0
    propagation = read_propagation(Path("study.results/propagation.h5"))
    factors = np.sqrt(propagation.values[:, 0, 0] / propagation.points[:, 0]) / POWERS[0]
    assert abs(factors.std() / RELATIVE_SD - 1) < 4.5 / np.sqrt(2 * 200)


@pytest.mark.slow
def test_every_command_accepts_uncertain_conditions():
    for command in ("check", "screen", "sobol", "collocate", "sample"):
        assert run_command(command, "study.toml") == 0
    for command in ("export", "report"):
        assert run_command(command, "study.results") == 0
    assert Path("study.results/tables/condition_errors.csv").read_text().count("power") == len(POWERS)


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys", ['surrogate.kind = "none"\nmodel.vectorized = true', 'sampler.algorithm = "am"\nsurrogate.refine = false']
)
def test_other_samplers_give_the_same_posterior(study_path, keys):
    Path("model.py").write_text('def heat(p, c):\n    return {"y": p["a"] * c["power"] ** 2}')
    study_path.write_text(STUDY.replace("sampler.ess = 2000", f"sampler.ess = 400\nsampler.chains = 4\n{keys}"))
    assert_matches_quadrature(hpcuq.calibrate(hpcuq.load_study(study_path)))


@pytest.mark.slow
def test_an_offline_model_gets_the_shifted_conditions(study_path):
    study_path.write_text(STUDY.replace('model.python = "model.py:heat"', "model.offline = true"))
    for _ in range(6):
        if run_command("sample", "study.toml") == 0:
            break
        with open("study.results/requested/runs.csv", encoding="utf-8-sig") as file:
            lines = list(csv.DictReader(file))
        with open("filled.csv", "w") as file:
            writer = csv.DictWriter(file, lines[0])
            writer.writeheader()
            for line in lines:
                rounded_error = f"{float(line['power:relative_error']):.6g}"
                output = float(line["a"]) * float(line["power"]) ** 2
                writer.writerow(line | {"y": output, "power:relative_error": rounded_error})
        assert run_command("import", "study.toml", "filled.csv") == 0
    assert_matches_quadrature(hpcuq.calibrate(hpcuq.load_study(study_path), out="study.results"))


@pytest.mark.slow
def test_errors_combine_with_spreads_and_with_a_dataset_of_exact_conditions():
    sds = np.array([0.0, 0.3, 0.6])
    uncertain = {"test": [1, 2, 3], "x": [1.0, 2.0, 3.0], "x_sd": sds, "y": [1.4, 3.5, 3.2]}
    exact = {"test": [1, 2], "x": [1.0, 2.0], "y": [2.1, 2.6]}
    spread = {"prior": "uniform", "lower": 0.399, "upper": 0.401}
    keys = {"outputs": "y", "experiment": "test"}
    result = run_calibration(
        parameters={"a": {"prior": "normal", "mean": 0, "sd": 2, "spread": spread}},
        noise={"sd": 0.2},
        model=lambda parameters, conditions: {"y": parameters["a"] + conditions["x"]},
        datasets={
            "uncertain": {"data": keys | {"table": uncertain, "uncertainty": {"x": {"sd": "x_sd"}}}},
            "exact": {"data": keys | {"table": exact}},
        },
        sampler={"ess": 2000},
    )
    offsets = np.array([0.4, 1.5, 0.2, 1.1, 0.6])
    covariance = np.diag(0.4**2 + 0.2**2 + np.append(sds, [0, 0]) ** 2)
    assert (
        compute_max_z_score({"a": result.draws["a"]}, *solve_linear_gaussian(np.ones((5, 1)), offsets, covariance, 2))
        < 4.5
    )


def test_a_deck_gets_the_shifted_conditions_and_exact_runs_are_reused():
    Path("sim.sh").write_text("echo run >> ../../../count\necho y = {{ a * inlet_power + rows[0].flow }}\n")

    def make_study(**data_keys):
        table = {"Inlet Power": [10], "flow": [100], "unused": [1], "y": [0.0]}
        return hpcuq.Study(
            parameters={"a": {"prior": "uniform", "lower": 0, "upper": 3}},
            data={"table": table, "outputs": "y"} | data_keys,
            noise={"sd": 1},
            model={"command": ["sh", "sim.sh"], "templates": "sim.sh", "version": "1", "outputs": readers},
        )

    readers = {"y": {"file": "stdout", "regex": r"y = (\S+)"}}
    with open_test_session(make_study()) as session:
        session.evaluate_points(np.array([[2.0]]), "test")
    with open_test_session(make_study(uncertainty={"inlet_power": {"relative_sd": 0.1}, "flow": {"sd": 4}})) as session:
        outputs = session.evaluate_points(np.array([[2.0, 0, 0], [2.0, 1, -0.5]]), "test")
    np.testing.assert_allclose(outputs[:, 0], [120, 2 * 11 + 98])
    assert Path("count").read_text().split() == ["run", "run"]

    Path("sim.sh").write_text("echo y = {{ a * flow }}\n")
    with (
        pytest.raises(hpcuq.InputError, match="no template or command uses this condition"),
        open_test_session(make_study(uncertainty={"unused": {"sd": 1}})),
    ):
        pass
