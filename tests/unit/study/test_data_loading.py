"""Conversion of a table to experiments, conditions and measurements."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from hpcuq.errors import InputError
from hpcuq.study.data_loading import build_forward_data
from hpcuq.study.schema import DataSpec
from hpcuq.study.sources import load_source_table
from hpcuq.study.study import Study
from tests.unit.study.conftest import DELETE, TABLE


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2.5", "2.5.", "line 3, column 'y': '2.5.' is not a number"),
        ("2.5", "inf", "line 3, column 'y': 'inf' is too large"),
        ("0.2", "o.2", "line 3, column 'sigma'"),
        ("3.5,5\n", "3.5,5\nTotal,1,40,0.6,7.5,9\n", "line 5, column 'test': 'Total' sums up"),
        ("B,", ",", "line 4, column 'test': the cell is empty"),
        (",20,", ",,", "line 4, column 'load': the cell gives the model no value"),
        (",10,0.1", ",10.5,0.1,1,1\n007,2,1O.5,0.1", "line 3, column 'load': '1O.5' is text in a column of numbers"),
        (TABLE[TABLE.index("\n") :], "\n", "no data rows"),
    ],
)
def test_invalid_cell_is_reported_by_line_and_column(build_study, old, new, message):
    with pytest.raises(InputError, match=f"data.csv.*{message}"):
        build_study(table=TABLE.replace(old, new))


def test_rows_become_experiments(build_study):
    study = build_study({"data.time": "t", "data.validate": "B"})
    first, second = study.data.experiments
    assert (first.name, first.held_out, second.name, second.held_out) == ("007", False, "B", True)
    assert {name: values.tolist() for name, values in first.conditions.items()} == {
        "test": ["007", "007"],
        "t": [0, 1],
        "load": [10, 10],
    }
    assert first.conditions["load"].dtype == np.int64 and first.times.tolist() == [0, 1]
    assert second.cells.tolist() == [4, 5]
    assert study.data.fitted.tolist() == [True, False, True, True, False, False]
    assert list(study.priors) == ["a"] and study.fixed == {"b": 2}


def test_conditions_and_exclude_filter_the_table(build_study):
    data = build_study({"data.conditions": ["load"], "data.exclude": [7]}, TABLE.replace("007,1,10", "007,,")).data
    assert [(experiment.name, list(experiment.conditions)) for experiment in data.experiments] == [("B", ["load"])]
    assert data.included_rows.tolist() == [False, False, True] and data.values.tolist() == [[3.5, 5]]


@pytest.mark.parametrize(
    ("ids", "values"),
    [
        (["1", "2"], [1, 2]),
        (["1.1", "1.10"], None),
        (["007", "7"], None),
        (["1e3", "NA"], None),
        (["300", "310.5"], [300.0, 310.5]),
    ],
)
def test_experiment_ids_keep_their_spelling(build_study, ids, values):
    experiments = build_study(table=TABLE.replace("007", ids[0]).replace("B", ids[1])).data.experiments
    assert [experiment.name for experiment in experiments] == ids
    assert [experiment.conditions["test"].tolist()[0] for experiment in experiments] == (values or ids)


def test_headers_match_in_any_case_and_spacing(build_study):
    study = build_study(table=TABLE.replace("test,t,load,sigma,y,z", " Test ,T,Lo ad,SIGMA,Y , Z"))
    conditions = pickle.loads(pickle.dumps(study.data.experiments[1].conditions))
    assert conditions["load"] == [20] and conditions.get("t") == [0] and "sigma" not in conditions
    np.testing.assert_array_equal(study.noise.compute_variances({}), build_study().noise.compute_variances({}))


@pytest.mark.parametrize("extra_edits", [{}, {"data.experiment": "case"}])
def test_glob_pattern_concatenates_files_as_experiments(build_study, tmp_path, extra_edits):
    (tmp_path / "010.csv").write_text("t,y,z\n0,1,2\n1,3,4\n")
    (tmp_path / "002.csv").write_text("Z;Y;T\n6,5;5;0\n")
    edits = {"data.file": str(tmp_path / "*.csv"), "data.experiment": DELETE, "noise.sd": 1} | extra_edits
    data = build_study(edits).data
    assert [(experiment.name, experiment.conditions["t"].tolist()) for experiment in data.experiments] == [
        ("002", [0]),
        ("010", [0, 1]),
    ]
    assert data.values.tolist() == [[5, 6.5], [1, 2], [3, 4]]
    assert not extra_edits or data.columns["case"].tolist() == ["002", "010", "010"]
    (tmp_path / "003.csv").write_text("t,y\n0,1\n")
    with pytest.raises(InputError, match="003.csv has no column 'z'"):
        build_study(edits)


@pytest.mark.parametrize("key", ["table", "file"])
@pytest.mark.parametrize("kind", ["dictionary", "frame", "nullable frame"])
def test_table_from_python_is_accepted(build_study, key, kind):
    import pandas

    table = {"test": ["007", "007", "B"], "t": range(3), "x": np.ones(3), "y": (1.5, 2.5, 3.5), "z": [None, 4, 5]}
    if kind != "dictionary":
        table = pandas.DataFrame(table).astype({"z": "Int64"} if kind == "nullable frame" else {})
    study = Study(
        parameters={"a": {"prior": "normal", "mean": np.float32(1), "sd": np.int64(2)}},
        data={key: table, "outputs": ("y", "z"), "experiment": "test"},
        noise={"sd": 1},
        model=lambda parameters, conditions: {},
        sampler={"steps": 1e3},
    )
    np.testing.assert_array_equal(study.data.values, build_study().data.values)
    assert [study.data.columns[name].dtype.kind for name in ("test", "t", "x")] == ["U", "i", "f"]
    assert json.loads(json.dumps(study.to_resolved_keys()))["data"][key] == "<given from Python>"


@pytest.mark.parametrize(
    ("table", "message"),
    [({"y": [1, 2], "z": [1]}, "lengths differ"), ({"y": np.ones((2, 2))}, "shape"), ([1, 2], "Give a DataFrame")],
)
def test_invalid_table_from_python_is_refused(build_study, table, message):
    with pytest.raises(InputError, match=message):
        build_study({"data.file": table})


def test_calibration_requires_exactly_the_measured_cells(build_study):
    data = build_study().data
    assert data.required.tolist() == data.measured.tolist() == [[True, False], [True, True], [True, True]]


def test_forward_data_require_unmeasured_rows_and_outputs():
    columns = {"x": [1, 2, 3], "y": [1.5, None, None], "z": [4, 5, None], "w": [None, None, None]}
    spec = DataSpec(table=columns, outputs=["y", "z", "w"])
    data = build_forward_data(*load_source_table(spec, Path()), spec)
    assert data.measured.tolist() == [[True, True, False], [False, True, False], [False, False, False]]
    assert data.required.tolist() == [[True, True, True], [False, True, True], [True, True, True]]
