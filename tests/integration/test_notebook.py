"""The Python API as a notebook uses it: functions without a file, edits between calls, DataFrames."""

import importlib
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import hpcuq
from tests.support.call_log import create_call_log
from tests.support.exact_answers import evaluate_line
from tests.support.reference_cases import make_normal_prior, make_uniform_prior

TABLE = {"x": [0.0, 1, 2, 3], "y": [0.2, 1.1, np.nan, 3.3]}


def make_study(model=evaluate_line, table=TABLE, **data):
    return hpcuq.Study(
        parameters={"a": make_normal_prior(0, 3), "b": make_uniform_prior(0, 4)},
        data={"table": table, "outputs": ["y"]} | data,
        noise={"sd": 0.1},
        model=model,
        sampler={"chains": 8, "ess": 800},
    )


def estimate_slope(model, output_directory):
    return hpcuq.calibrate(make_study(model), output_directory).draws["b"].mean()


def test_points_are_read_by_name(tmp_path):
    result = hpcuq.calibrate(make_study(), tmp_path)
    surrogate = hpcuq.load_surrogate(tmp_path)
    for points in (pd.DataFrame({"b": [2.0], "other": [7], "a": [1.0]}), {"b": 2, "a": 1}, pd.Series({"b": 2, "a": 1})):
        np.testing.assert_allclose(result.predict(points)["y"], [[1, 3, 5, 7]], atol=1e-4)
        np.testing.assert_allclose(surrogate(points), [[1, 3, 5, 7]], atol=1e-4)
    np.testing.assert_allclose(result.predict(result.draws)["y"][:, 0], result.draws["a"].ravel(), atol=1e-4)
    with pytest.raises(hpcuq.InputError, match="no 'b'. Did you mean 'B'"):
        surrogate({"a": 1, "B": 2})
    with pytest.warns(hpcuq.UntrustworthyWarning, match="b lies outside its prior"):
        result.predict({"a": 1, "b": 50})
    assert repr(surrogate) == "<surrogate from a, b to 4 cells>" and "measurements to fit: 3" in repr(make_study())


def test_no_measurement_is_predicted_without_its_error():
    result = hpcuq.calibrate(make_study())
    assert np.isnan(result.predict(noise=True)["y"]).any(axis=0).tolist() == [False, False, True, False]
    result.predict()["y"][:] = np.nan
    assert np.isfinite(result.predict()["y"]).all()


def test_a_spreadsheets_blank_row_is_skipped_in_its_data_frame_too():
    frame = pd.DataFrame({"test": ["p", None, "q"], "x": [0, np.nan, 1], "y": [0.2, np.nan, 1.1]})
    for table in (frame, frame.convert_dtypes()):
        assert make_study(table=table, experiment="test").data.values.tolist() == [[0.2], [1.1]]
    assert len(make_study(table={"y": [0.2, np.nan, 1.1]}).data.values) == 3  # the model knows these rows by position
    with pytest.raises(hpcuq.InputError, match="row 3, column 'x'"):
        make_study(table=frame.assign(x=[0, np.nan, np.nan]))


def test_an_invalid_call_is_explained():
    with pytest.raises(hpcuq.InputError, match="hpcuq.Study"):
        hpcuq.calibrate({"parameters": {}})
    with pytest.raises(hpcuq.InputError, match="Give `out` too"):
        hpcuq.calibrate(make_study(), name="wide")


@pytest.mark.slow
def test_edited_cells_never_get_old_runs(tmp_path):
    namespace = {"__name__": "__main__"}
    exec("K = 1\ndef term(x): return K * x\ndef f(p, c): return {'y': p['a'] + p['b'] * term(c['x'])}", namespace)
    original_slope = estimate_slope(namespace["f"], tmp_path)
    for edit, factor in (("K = 2", 2), ("def term(x): return 2 * K * x", 4)):
        exec(edit, namespace)
        assert estimate_slope(namespace["f"], tmp_path) == pytest.approx(original_slope / factor, rel=0.02)


@pytest.mark.slow
def test_a_module_is_fingerprinted_as_it_is_in_memory(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source = "K = 1\ndef term(x): return {} * K * x"
    output_directory = tmp_path / "out"
    (tmp_path / "notebook_physics.py").write_text(source.format(1))
    physics = importlib.import_module("notebook_physics")
    calls = create_call_log()

    def model(parameters, conditions):
        calls.append(parameters)
        return {"y": parameters["a"] + parameters["b"] * physics.term(conditions["x"])}

    original_slope = estimate_slope(model, output_directory)
    call_count = len(calls)
    assert estimate_slope(model, output_directory) == original_slope and len(calls) == call_count + 1
    physics.K = 2
    assert estimate_slope(model, output_directory) == pytest.approx(original_slope / 2, rel=0.02)
    physics.K = 1
    (tmp_path / "notebook_physics.py").write_text(source.format(3))
    assert estimate_slope(model, output_directory) == pytest.approx(
        original_slope, rel=0.02
    )  # edited, but the old code still runs
    importlib.reload(physics)
    assert estimate_slope(model, output_directory) == pytest.approx(original_slope / 3, rel=0.02)


def test_an_edited_model_file_is_loaded_again(tmp_path):
    slopes = []
    for factor in (1, 2):
        (tmp_path / "edited.py").write_text(f"def f(p, c): return {{'y': p['a'] + {factor} * p['b'] * c['x']}}")
        slopes.append(estimate_slope({"python": f"{tmp_path}/edited.py:f"}, tmp_path / "out"))
    assert slopes[1] == pytest.approx(slopes[0] / 2, rel=0.02)


def test_ctrl_c_keeps_the_runs_and_a_thread_can_resume(tmp_path):
    calls = create_call_log()

    def model(parameters, conditions):
        calls.append(tuple(parameters.values()))
        if len(calls) == 10:
            raise KeyboardInterrupt
        return evaluate_line(parameters, conditions)

    versioned = {"python": model, "version": "1"}
    with pytest.raises(KeyboardInterrupt):
        estimate_slope(versioned, tmp_path)
    with ThreadPoolExecutor(1) as pool:
        resumed = pool.submit(estimate_slope, versioned, tmp_path).result(timeout=100)
    assert len(calls) == len(set(calls)) + 1 and resumed == estimate_slope(evaluate_line, None)


def test_an_external_model_needs_no_output_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = {"command": ["echo", "{{ a + b * x }}"], "outputs": {"y": {"file": "stdout", "regex": r"(\S+)"}}}
    result = hpcuq.calibrate(make_study(model, experiment="x"))
    assert result.draws["b"].mean() == pytest.approx(estimate_slope(evaluate_line, None), abs=0.01) and not list(
        tmp_path.iterdir()
    )
