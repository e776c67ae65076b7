"""Changes that no fingerprint covers, and edits that change no output."""

import os
from pathlib import Path

import numpy as np
import pytest

from hpcuq import Study
from hpcuq.errors import HpcuqError, InputError
from hpcuq.execution.store import RunStore
from hpcuq.workflow.check import evaluate_nominal_point
from hpcuq.workflow.status import read_status
from tests.support.studies import (
    UNIT_UNIFORM_PRIOR,
    evaluate_study,
    make_study,
    open_test_session,
    read_model_calls,
    write_script_model,
)

POINTS = np.linspace(0.05, 0.95, 10)
MODEL_SOURCE = """
import os, random
def f(p, c):
    with open("calls", "a") as log:
        log.write(f"{{p['a']}}\\n")
    factor = float(open("factor").read())
    a = p["a"]
    return {{"y": {}}}
"""
TABLE = {"test": ["A", "B", "B"], "x": [2, 3, 4], "y": [1.0, 1.0, 1.0]}


@pytest.fixture(autouse=True)
def factor_file(working_directory):
    Path("factor").write_text("1")


@pytest.fixture
def strict_guard(monkeypatch):
    monkeypatch.setattr("hpcuq.execution.settings.RERUN_CONFIRMATION_SECONDS", 0.0)


def write_model(expression="factor * a", **keys):
    Path("model.py").write_text(MODEL_SOURCE.format(expression))
    return {"python": "model.py:f"} | keys


def evaluate(model, table=None, **options):
    """Return the outputs at POINTS, and the number of model calls that this took."""
    previous_call_count = len(read_model_calls())
    outputs, _ = evaluate_study(make_study(model, table), POINTS, **options)
    return outputs.squeeze(), len(read_model_calls()) - previous_call_count


def test_a_job_repeats_one_point_per_experiment_and_stores_no_repeat():
    model = write_model()
    assert evaluate(model, TABLE)[1] == 21
    stored_runs = {run.id: run.finish_time for run in RunStore(Path("out")).runs.values()}
    assert evaluate(model, TABLE)[1] == 2
    assert {run.id: run.finish_time for run in RunStore(Path("out")).runs.values()} == stored_runs
    assert len(stored_runs) == 20


def test_version_waives_the_repeat():
    assert [evaluate(write_model(version="1"))[1] for _ in range(2)] == [10, 0]


def test_a_change_is_named_and_guarded_and_can_be_undone(strict_guard, caplog):
    model = write_model()
    evaluate(model)
    Path("factor").write_text("2")
    with pytest.raises(InputError, match="changed: behaviour in repeated runs.*--rerun"):
        evaluate(model)
    assert "output 'y' of experiment 'A' was 0.95 and is now 1.9, at a = 0.95" in caplog.text
    assert not read_status(Path("out")).runs
    with pytest.raises(InputError, match="--rerun"):
        evaluate(model, same_model=True)
    assert evaluate(model, rerun=True)[0] == pytest.approx(2 * POINTS)
    assert len(RunStore(Path("out")).runs) == 20 and evaluate(model)[1] == 1
    for factor in (1, 2):
        Path("factor").write_text(str(factor))
        assert evaluate(model)[0] == pytest.approx(factor * POINTS)
        assert len(RunStore(Path("out")).runs) == 20 and evaluate(model)[1] == 1


@pytest.mark.parametrize(
    "expression",
    [
        "a * (factor if c['x'][0] == 3 else 1)",
        "a * (factor if a > 0.8 else 1)",
        "a + 1e-4 * factor",
        "a if factor == 1 or a < 0.8 else float('nan')",
    ],
)
def test_a_partial_or_small_change_is_detected(expression, caplog):
    evaluate(write_model(expression), TABLE)
    Path("factor").write_text("2")
    evaluate(write_model(expression), TABLE)
    assert "The model has changed" in caplog.text and len(RunStore(Path("out")).runs) == 40


@pytest.mark.parametrize("bad_value", ["1e9", "float('nan')"])
def test_one_corrupt_or_failed_repeat_discards_nothing(bad_value, caplog):
    model = write_model(f"{bad_value} if len(open('calls').readlines()) == 12 else a")
    evaluate(model)
    outputs, call_count = evaluate(model)
    assert (outputs.tolist(), call_count, caplog.text) == (POINTS.tolist(), 2, "")


def test_a_broken_environment_is_an_error_that_discards_nothing():
    model = write_script_model(f"test -e {Path.cwd()}/factor && echo y = {{{{ a }}}}", retries=0)
    evaluate(model)
    Path("factor").unlink()
    with pytest.raises(HpcuqError, match="every repeat failed.*exited with status 1"):
        evaluate(model)
    Path("factor").touch()
    assert evaluate(model)[1] == 1


def test_a_stochastic_model_resumes_until_it_shifts_by_five_sd(caplog):
    model = write_model("a + 0.05 * factor + random.Random(len(open('calls').readlines())).gauss(0, 0.01)")
    outputs, _ = evaluate(model)
    for _ in range(5):
        assert evaluate(model)[0].tolist() == outputs.tolist()
    assert not caplog.text
    Path("factor").write_text("2")
    assert (evaluate(model)[0] - outputs).mean() == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("state", ["min(len(state), 2)", "len(state)"])
def test_a_stateful_model_is_refused_by_every_job(state):
    Path("model.py").write_text(f"state = []\ndef f(p, c):\n    state.append(1)\n    return {{'y': p['a'] + {state}}}")
    for _ in range(2):
        with pytest.raises(InputError, match="keeps state between runs"):
            evaluate({"python": "model.py:f"})


def test_check_shows_the_current_outputs_even_with_a_version():
    for model in (write_model(), write_model(version="1")):
        for factor in (1, 2):
            Path("factor").write_text(str(factor))
            with open_test_session(make_study(model)) as session:
                assert evaluate_nominal_point(session).outputs.tolist() == [0.5 * factor]


@pytest.mark.parametrize("keys", [{}, {"version": "1"}, {"depends": ["factor"]}, {"offline": True}])
def test_same_model_keeps_the_runs_after_a_harmless_edit(keys, strict_guard):
    evaluate(write_model())
    model = write_model("factor * a  # a comment\n", **keys)
    outputs, call_count = evaluate(model, same_model=True)
    assert outputs == pytest.approx(POINTS) and call_count == (0 if "offline" in keys else 4)
    outputs, call_count = evaluate(model)
    assert outputs == pytest.approx(POINTS) and call_count <= 1
    assert len(RunStore(Path("out")).runs) == 10


def test_same_model_keeps_the_runs_of_an_external_model_and_leaves_no_directory(strict_guard):
    evaluate(write_script_model("echo y = {{ a }}"))
    model = write_script_model("echo y = {{ a }} # a comment")
    with pytest.raises(InputError, match="--same-model"):
        evaluate(model)
    outputs, call_count = evaluate(model, same_model=True)
    assert outputs == pytest.approx(POINTS) and call_count == 4
    assert set(os.listdir("out/run-folders")) == set(RunStore(Path("out")).runs)


def test_same_model_is_not_believed_if_the_outputs_differ(caplog):
    evaluate(write_model())
    assert evaluate(write_model("3 * a"), same_model=True)[0] == pytest.approx(3 * POINTS)
    assert "the model is not the same: output 'y'" in caplog.text


@pytest.mark.parametrize(
    "table", [TABLE | {"notes": ["new", "old", "old"]}, TABLE | {"test": ["A", "C", "C"]}], ids=["notes", "renamed"]
)
def test_a_column_that_the_function_does_not_read_repeats_no_run(table, strict_guard):
    model = write_model("a * c['x']")
    expected, _ = evaluate(model, TABLE)
    for _ in range(2):
        outputs, call_count = evaluate(model, table)
        assert outputs.tolist() == expected.tolist() and call_count <= 4


@pytest.mark.parametrize("table", [TABLE | {"x": [2, 4, 3]}, TABLE | {"gain": [2, 2, 2]}], ids=["reversed", "read"])
def test_other_conditions_are_guarded(table, strict_guard):
    model = write_model("a * c['x'] * c.get('gain', 1)")
    evaluate(model, TABLE)
    with pytest.raises(InputError, match="conditions that it receives.*--rerun"):
        evaluate(model, table)
    expected = POINTS[:, None] * table["x"] * table.get("gain", 1)
    assert evaluate(model, table, rerun=True)[0] == pytest.approx(expected)


def test_runs_that_format_1_stored_without_a_counter_stay_usable(strict_guard):
    counts = [0]

    def count_and_scale(parameters, conditions):
        counts[0] += 1
        return {"y": 2 * parameters["a"]}

    with pytest.MonkeyPatch.context() as format_1:
        format_1.setattr("hpcuq.models.python.closures._get_closure_values", lambda _: {})
        format_1.setattr("hpcuq.workflow.verification.record_conditions", lambda *_, **__: None)
        evaluate(count_and_scale)
    assert evaluate(count_and_scale)[0] == pytest.approx(2 * POINTS)
    assert len(RunStore(Path("out")).runs) == 10


def test_a_change_to_one_datasets_model_keeps_the_runs_of_the_other():
    Path("other.py").write_text("def f(p, c): return {'y': 3 * p['a']}")
    data = {"table": {"y": [1.0]}, "outputs": ["y"]}
    datasets = {
        "changed": {"data": data, "model": write_model()},
        "same": {"data": data, "model": {"python": "other.py:f"}},
    }
    study = Study(parameters={"a": UNIT_UNIFORM_PRIOR}, noise={"sd": 1}, datasets=datasets)
    for factor in (1, 2, 1):
        Path("factor").write_text(str(factor))
        assert evaluate_study(study, POINTS)[0] == pytest.approx(np.outer(POINTS, [factor, 3]))
    assert len(RunStore(Path("out")).runs) == 30
