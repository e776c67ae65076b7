"""Which edits to a study or its Python model invalidate stored runs."""

from pathlib import Path

import numpy as np
import pytest

from hpcuq.errors import InputError
from tests.support.studies import (
    LINE_MODEL_SOURCE,
    UNIT_UNIFORM_PRIOR,
    evaluate_study,
    make_study,
    open_test_session,
    read_model_calls,
)

TWO_EXPERIMENTS = {"test": ["A", "B", "B"], "x": [2, 3, 4], "y": [1.0, 1.0, 1.0]}
LINE_MODEL = {"python": "line.py:line"}


@pytest.fixture(autouse=True)
def write_line_model(tmp_path):
    (tmp_path / "line.py").write_text(LINE_MODEL_SOURCE)


def test_edits_that_the_model_never_receives_repeat_no_run():
    evaluate_study(make_study(LINE_MODEL, TWO_EXPERIMENTS | {"note": [1, 2, 3]}, conditions=["x"]))
    edited = TWO_EXPERIMENTS | {"note": [4, 5, 6], "y": [7.0, np.nan, 9.0], "z": [0.0, 0.0, 0.0]}
    wider = {"a": UNIT_UNIFORM_PRIOR | {"upper": 9}}
    outputs, _ = evaluate_study(
        make_study(LINE_MODEL, edited, wider, conditions=["x"], outputs=["z", "y"]), name="variant"
    )
    assert outputs.tolist() == [[2.5, 1, 3.5, 1.5, 4.5, 2]]
    assert len(read_model_calls()) == 2 + 3  # the state check, and a repeat of each experiment


def test_adding_an_experiment_runs_only_that_one():
    evaluate_study(make_study(LINE_MODEL, TWO_EXPERIMENTS))
    evaluate_study(
        make_study(
            LINE_MODEL,
            {"test": ["longer", *TWO_EXPERIMENTS["test"]], "x": [0.5, *TWO_EXPERIMENTS["x"]], "y": [1.0] * 4},
        )
    )
    assert read_model_calls()[3:] == ["0.5 2.0", "0.5 3.0", "0.5 0.5"]  # after a repeat of each stored one


def test_fixing_a_parameter_reuses_only_the_runs_at_that_value():
    with open_test_session(
        make_study(LINE_MODEL, parameters={"a": UNIT_UNIFORM_PRIOR, "b": UNIT_UNIFORM_PRIOR})
    ) as session:
        session.evaluate_points(np.array([[0.1, 0.5], [0.2, 0.75]]), "test")
    with open_test_session(
        make_study(LINE_MODEL, parameters={"b": {"fixed": 0.5}, "a": UNIT_UNIFORM_PRIOR})
    ) as session:
        assert session.get_stored_points().tolist() == [[0.1]]
        assert session.find_missing_points(np.array([[0.1], [0.2]])).tolist() == [False, True]


@pytest.mark.parametrize(
    ("file", "component"),
    [("model.py", "source file"), ("deeper.py", "module deeper"), ("table.txt", "file table.txt")],
)
def test_a_change_is_named_and_no_old_run_is_used(file, component, caplog):
    Path("table.txt").write_text("1")
    Path("deeper.py").write_text("K = 1")
    Path("neighbour.py").write_text("from deeper import K")
    Path("model.py").write_text(
        "import neighbour\ndef f(p, c): return {'y': 1 * neighbour.K * int(open('table.txt').read())}"
    )
    model = {"python": "model.py:f", "depends": ["table.txt"]}
    assert evaluate_study(make_study(model))[0] == 1
    Path(file).write_text(Path(file).read_text().replace("1", "300"))
    assert evaluate_study(make_study(model))[0] == 300
    assert f"The model has changed: {component}." in caplog.text


def test_version_replaces_the_code_and_the_file_path_is_not_hashed():
    evaluate_study(make_study(LINE_MODEL | {"version": "1"}))
    Path("line.py").write_text(LINE_MODEL_SOURCE + "# a comment")
    evaluate_study(make_study(LINE_MODEL | {"version": "1"}))
    assert len(read_model_calls()) == 1
    evaluate_study(make_study(LINE_MODEL | {"version": "2"}))
    evaluate_study(make_study(LINE_MODEL))
    Path("moved").mkdir()
    Path("line.py").rename("moved/renamed.py")
    evaluate_study(make_study({"python": "moved/renamed.py:line"}))
    assert len(read_model_calls()) == 3 + 2  # the jobs without `version` make one repeat each


def test_expensive_runs_are_repeated_only_on_request(monkeypatch):
    monkeypatch.setattr("hpcuq.execution.settings.RERUN_CONFIRMATION_SECONDS", 0.0)
    evaluate_study(make_study(LINE_MODEL), [0.1, 0.2, 0.3])
    Path("line.py").write_text(LINE_MODEL_SOURCE + "# a comment")
    with pytest.raises(InputError, match="changed: source file.*--rerun"):
        evaluate_study(make_study(LINE_MODEL), [0.1])
    assert len(read_model_calls()) == 3 + 1
    evaluate_study(make_study(LINE_MODEL), [0.1], rerun=True)
    evaluate_study(make_study(LINE_MODEL), [0.2])  # a requeued job does not ask again
    Path("line.py").write_text(LINE_MODEL_SOURCE)
    evaluate_study(make_study(LINE_MODEL), [0.1, 0.2, 0.3])  # and nothing was deleted
    assert len(read_model_calls()) == 5 + 4  # each job that was not refused makes one repeat
