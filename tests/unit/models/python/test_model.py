"""Calling a Python model."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from hpcuq.errors import HpcuqError, InputError
from hpcuq.runtime.mpi import Executor
from hpcuq.workflow.session import open_session
from tests.support.studies import LINE_MODEL_SOURCE, evaluate_study, make_study, open_test_session, read_model_calls

TWO_EXPERIMENTS = {"test": ["A", "B", "B"], "x": [2, 3, 4], "y": [1.0, 1.0, 1.0]}
LINE_MODEL = {"python": "line.py:line"}


@pytest.fixture(autouse=True)
def write_line_model(tmp_path):
    (tmp_path / "line.py").write_text(LINE_MODEL_SOURCE)


def test_outputs_are_ordered_by_row_and_each_run_is_made_once():
    for repeat_count in (1, 3):
        outputs, cost = evaluate_study(make_study(LINE_MODEL, TWO_EXPERIMENTS), [0.5, 0.25, 0.5])
        assert outputs.tolist() == [[1, 1.5, 2], [0.5, 0.75, 1], [1, 1.5, 2]]
        assert cost.run_count == len(read_model_calls()) - repeat_count == 4
    assert sorted(path.name for path in Path("out").iterdir()) == [".lock", "runs.h5"]


def test_a_point_can_be_evaluated_on_one_experiment():
    points = np.array([[0.5], [0.25]])
    with open_test_session(make_study(LINE_MODEL, TWO_EXPERIMENTS)) as session:
        outputs = session.evaluate_points(points, "test", [1, 0])
        np.testing.assert_array_equal(outputs, [[np.nan, 1.5, 2], [0.5, np.nan, np.nan]])
        np.testing.assert_array_equal(session.get_stored_outputs(points), outputs)
        assert session.find_missing_points(points).all() and not session.find_missing_points(points, [1, 0]).any()
        assert session.get_stored_points().tolist() == [[0.25], [0.5]]


def test_a_model_cannot_corrupt_later_runs():
    buffer = np.zeros(1)

    def mutate_arguments(parameters, conditions):
        assert Path("line.py").exists()
        os.chdir("/")
        conditions["x"] *= 2
        buffer[:] = conditions.pop("x") * parameters.pop("a")
        return {"y": buffer}

    with open_session(make_study(mutate_arguments), Executor(), None) as session:
        assert session.evaluate_points(np.array([[1.0], [0.5]]), "test").tolist() == [[4], [2]]
        assert session.get_point_function()(np.ones((2, 1))).tolist() == [[4], [4]]
    assert Path("line.py").exists() and not Path("out").exists()


def test_the_point_function_takes_a_point_for_each_experiment():
    with open_test_session(make_study(LINE_MODEL, TWO_EXPERIMENTS)) as session:
        function = pickle.loads(pickle.dumps(session.get_point_function()))
        assert function(np.array([[[1.0], [2.0]]])).tolist() == [[2, 6, 8]]
        assert session.compute_cost().run_count == 0


def test_nan_fails_a_run_only_where_there_is_a_measurement():
    def function(parameters, conditions):
        return {"y": np.where(conditions["x"] * parameters["a"] > 3, np.nan, 1.0)}

    outputs, cost = evaluate_study(make_study(function, TWO_EXPERIMENTS), [0.5, 0.9])
    np.testing.assert_array_equal(outputs, [[1, 1, 1], [1, np.nan, np.nan]])
    assert cost.failed_count == 1 and cost.failures[0]["parameters"] == {"a": 0.9}
    outputs, cost = evaluate_study(make_study(function, TWO_EXPERIMENTS | {"y": [1.0, 1.0, np.nan]}), [0.9])
    np.testing.assert_array_equal(outputs, [[1, 1, np.nan]])
    assert cost.failed_count == 0


def test_an_exception_reports_its_parameters_and_earlier_runs_are_kept():
    Path("model.py").write_text("def f(p, c):\n    return {'y': 1 / (p['a'] - 0.75)}")
    evaluate_study(make_study({"python": "model.py:f"}), [0.25])
    with pytest.raises(HpcuqError, match=r"(?s)'A' at a = 0.75.*model.py\", line 2.*ZeroDivisionError") as caught:
        evaluate_study(make_study({"python": "model.py:f"}), [0.75])
    assert "hpcuq/models" not in str(caught.value)
    outputs, cost = evaluate_study(make_study({"python": "model.py:f", "on_error": "skip"}), [0.75])
    assert np.isnan(outputs).all() and cost.run_count == 2 and "ZeroDivisionError" in cost.failures[0]["reason"]


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ([1.0], "returned list. Return a dictionary"),
        ({"Y": 1.0}, "no output 'y'. Did you mean 'Y'"),
        ({"y": [1.0, 2.0]}, r"shape \(2,\).*has 1 row"),
        ({"y": "3"}, "real numbers"),
        ({"y": 1j}, "real numbers"),
    ],
)
def test_an_invalid_return_value_is_explained(returned, message):
    with pytest.raises(InputError, match=message):
        evaluate_study(make_study(lambda parameters, conditions: returned))
