"""Studies with `[datasets]`, against closed forms and against the same problem written as one table."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

import hpcuq
from hpcuq.cli.main import run_with_error_handling
from hpcuq.io.hdf5.propagation import read_propagation
from hpcuq.records.diagnostics import DiagnosticCode
from hpcuq.runtime.mpi import Executor
from tests.support.exact_answers import compute_max_z_score, run_calibration, solve_linear_gaussian
from tests.support.studies import open_test_session

MODELS = """
import json

def record(name, parameters):
    with open("calls", "a") as log:
        log.write(json.dumps([name, parameters]) + "\\n")

def loop(p, c):
    record("loop", p)
    return {"y": p["a"] + p["b"] * c["x"]}

def rig(p, c):
    record("rig", p)
    return {"z": p["b"] * c["load"] + p["c"]}
"""
STUDY = """
[parameters]
a = { prior = "normal", mean = 0, sd = 2, nominal = 0 }
b = { prior = "normal", mean = 0, sd = 2, nominal = 0 }
c = { prior = "normal", mean = 0, sd = 2, nominal = 0 }

[sampler]
ess = 2000

[datasets.loop]
data = { file = "loop.csv", outputs = ["y"], time = "x" }
noise = { sd = 0.2, systematic_sd = 0.3 }
model = { python = "models.py:loop", parameters = ["a", "b"] }

[datasets.rig]
data = { file = "rig.csv", outputs = ["z"], experiment = "test" }
noise = { sd = 0.1 }
model = { python = "models.py:rig", parameters = ["b", "c"] }
"""
DESIGN = np.array([[1, 0, 0], [1, 1, 0], [1, 2, 0], [1, 3, 0], [0, 1, 1], [0, 2, 1], [0, 4, 1]], float)
MEASUREMENTS = np.array([1.1, 1.4, 2.1, 2.4, -0.45, 0.05, 1.0])
COVARIANCE = np.diag([0.04] * 4 + [0.01] * 3) + 0.09 * np.outer(DESIGN[:, 0], DESIGN[:, 0])


@pytest.fixture(autouse=True)
def study_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models.py").write_text(MODELS)
    Path("loop.csv").write_text("x,y\n0,1.1\n1,1.4\n2,2.1\n3,2.4\n")
    Path("rig.csv").write_text("test,load,z\n1,1,-0.45\n2,2,0.05\n3,4,1.0\n")
    Path("study.toml").write_text(STUDY)
    return Path("study.toml")


def run_command(*argv):
    return run_with_error_handling(list(argv), Executor())


def edit_study(old, new):
    text = Path("study.toml").read_text()
    assert old in text
    Path("study.toml").write_text(text.replace(old, new))


def read_calls(name):
    calls = map(json.loads, Path("calls").read_text().splitlines())
    return [parameters for own_name, parameters in calls if own_name == name]


def read_rows(path):
    with open(path, encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def assert_matches_closed_form(result, rows=slice(None)):
    means, sds = solve_linear_gaussian(DESIGN[rows], MEASUREMENTS[rows], COVARIANCE[rows, rows], prior_sd=2)
    assert result.trustworthy, result
    assert compute_max_z_score(result.draws, means, sds) < 4.5


def test_datasets_give_the_joint_posterior_and_work_with_every_command(study_path, capsys):
    result = hpcuq.calibrate(hpcuq.load_study(study_path), out="study.results")
    assert_matches_closed_form(result)
    assert np.isnan(result.predict()["y"][:, 4:]).all() and np.isfinite(result.predict()["z"][:, 4:]).all()
    loop_points = [(call.pop("a"), call.pop("b"), call) for call in read_calls("loop")]
    assert all(not other_parameters for _, _, other_parameters in loop_points)
    assert len({point[:2] for point in loop_points}) == len(loop_points) - 1  # the state check

    for command in ("check", "screen", "sobol", "propagate"):
        assert run_command(command, "study.toml") == 0
    assert "Dataset rig" in capsys.readouterr().out
    limits = read_rows("study.results/tables/propagation_limits.csv")
    assert [(row["experiment"], row["output"]) for row in limits] == [
        ("loop", "y"),
        ("rig/1", "z"),
        ("rig/2", "z"),
        ("rig/3", "z"),
    ]
    propagation = read_propagation(Path("study.results/propagation.h5"))
    np.testing.assert_allclose(propagation.values[:, 4:, 1], propagation.points @ DESIGN[4:].T)
    assert DiagnosticCode.CONDITION_EXTRAPOLATED not in [own.code for own in propagation.diagnostics]

    Path("plant.csv").write_text("test,load\ninside,3\noutside,9\n")
    assert run_command("propagate", "study.toml", "--conditions", "plant.csv") == 2
    assert run_command("propagate", "study.toml", "--conditions", "plant.csv", "--dataset", "rig") == 0
    propagation = read_propagation(Path("study.results/propagation-plant-rig.h5"))
    (warning,) = [own for own in propagation.diagnostics if own.code == DiagnosticCode.CONDITION_EXTRAPOLATED]
    assert "load reaches 9" in warning.message and "outside" in warning.message and "inside" not in warning.message


@pytest.mark.slow
def test_report_and_exports_cover_each_dataset(study_path):
    assert run_command("sample", "study.toml") == 0
    Path("plant.toml").write_text(
        'data = { table = { load = [3] }, outputs = ["z"] }\nmodel = { python = "models.py:rig" }'
    )
    assert run_command("propagate", "plant.toml", "--from", "study.results", "--measurement-error") == 0
    assert run_command("propagate", "study.toml", "--from", "study.results", "--measurement-error") == 0
    assert run_command("export", "study.results") == 0
    assert run_command("report", "study.results") == 0
    assert {"parity-loop.png", "parity-rig.png"} <= {path.name for path in Path("study.results/figures").iterdir()}
    assert len(read_rows("study.results/tables/predictions.csv")) == len(MEASUREMENTS)


@pytest.mark.slow
def test_direct_sampling_gives_the_joint_posterior(study_path):
    edit_study("[sampler]\ness = 2000", '[surrogate]\nkind = "none"\n[sampler]\ness = 400\nchains = 4')
    Path("models.py").write_text(MODELS.replace('    record("', '    # record("'))
    assert_matches_closed_form(hpcuq.calibrate(hpcuq.load_study(study_path)))


def test_a_held_out_dataset_is_predicted_but_not_fitted(study_path):
    edit_study('experiment = "test"', 'experiment = "test", validate = true')
    result = hpcuq.calibrate(hpcuq.load_study(study_path))
    assert_matches_closed_form(result, slice(4))
    assert [score["experiment"] for score in result.findings.left_out] == ["rig/1", "rig/2", "rig/3"]


def test_a_dataset_keeps_its_runs_when_another_changes(study_path):
    points = np.array([[0.0, 1.0, 2.0], [0.0, 1.0, 3.0]])
    with open_test_session(hpcuq.load_study(study_path)) as session:
        session.evaluate_points(points, "test")
    edit_study('c = { prior = "normal", mean = 0, sd = 2, nominal = 0 }', "c = { fixed = 7 }")
    with open_test_session(hpcuq.load_study(study_path)) as session:
        outputs = session.evaluate_points(points[:1, :2], "test")
    np.testing.assert_array_equal(outputs[np.isfinite(outputs)], DESIGN @ [0, 1, 7])
    assert read_calls("loop") == [{"a": 0.0, "b": 1.0}] * 3  # each job makes one repeat


@pytest.mark.slow
def test_a_dataset_that_is_accurate_enough_gets_no_more_runs(study_path):
    Path("models.py").write_text(
        MODELS.replace('p["b"] * c["load"]', '(p["b"] + 0.3 * math.sin(3 * p["b"])) * c["load"]').replace(
            "import json", "import json, math"
        )
    )
    assert hpcuq.calibrate(hpcuq.load_study(study_path)).numerically_accurate
    rig_point_count = len({tuple(call.values()) for call in read_calls("rig")})
    assert len(read_calls("loop")) < rig_point_count


@pytest.mark.slow
def test_an_offline_dataset_joins_one_that_is_run(study_path):
    edit_study('python = "models.py:rig"', "offline = true")
    for _ in range(6):
        if run_command("sample", "study.toml") == 0:
            break
        lines = read_rows("study.results/requested/runs.csv")
        assert {line["experiment"] for line in lines} == {"rig/1", "rig/2", "rig/3"}
        with open("filled.csv", "w") as file:
            writer = csv.DictWriter(file, lines[0])
            writer.writeheader()
            writer.writerows(line | {"z": float(line["b"]) * float(line["load"]) + float(line["c"])} for line in lines)
        assert run_command("import", "study.toml", "filled.csv") == 0
    assert_matches_closed_form(hpcuq.calibrate(hpcuq.load_study(study_path), out="study.results"))


def test_a_transient_and_a_scalar_of_one_test_share_a_run():
    Path("sim.sh").write_text(
        "echo {{ a }} >> ../../../count\necho 0 {{ a }} > history\necho 2 {{ a + power }} >> history\n"
    )
    history = {"file": "history", "time_column": 1, "column": 2}
    transient = {"test": ["A", "A"], "power": [4, 4], "t": [0, 1], "temperature": [0.0, 0.0]}
    scalar = {"test": ["A"], "power": [4], "peak": [0.0]}
    study = hpcuq.Study(
        parameters={"a": {"prior": "uniform", "lower": 0, "upper": 1}},
        noise={"sd": 1},
        model={
            "command": ["sh", "sim.sh"],
            "templates": ["sim.sh"],
            "keep": "failed",
            "version": "1",
            "outputs": {"temperature": history, "peak": history | {"reduce": "max"}},
        },
        datasets={
            "cladding": {"data": {"table": transient, "outputs": "temperature", "experiment": "test", "time": "t"}},
            "peak": {"data": {"table": scalar, "outputs": "peak", "experiment": "test"}},
        },
    )
    assert study.blocks == [[0, 1]]
    with open_test_session(study) as session:
        outputs = session.evaluate_points(np.array([[0.5]]), "test")
    np.testing.assert_array_equal(outputs[np.isfinite(outputs)], [0.5, 2.5, 4.5])
    assert Path("count").read_text() == "0.5\n"


@pytest.mark.slow
def test_spreads_span_the_experiments_of_all_datasets():
    measurements = np.array([0.2, 1.4, 0.9, 1.9, -0.3, 1.0])
    tables = [{"test": [1, 2, 3], "y": part} for part in np.split(measurements, 2)]
    spread = {"prior": "uniform", "lower": 0.699, "upper": 0.701}
    result = run_calibration(
        parameters={"a": {"prior": "normal", "mean": 0, "sd": 2, "spread": spread}},
        noise={"sd": 0.3},
        model=lambda parameters, conditions: {"y": parameters["a"]},
        datasets={
            name: {"data": {"table": table, "outputs": "y", "experiment": "test"}} for name, table in zip("AB", tables)
        },
        sampler={"ess": 1000},
    )
    means, sds = solve_linear_gaussian(np.ones((6, 1)), measurements, (0.7**2 + 0.3**2) * np.eye(6), prior_sd=2)
    assert compute_max_z_score({"a": result.draws["a"]}, means, sds) < 4.5
