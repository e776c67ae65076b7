"""Importing runs made elsewhere, and the requests of an offline job."""

import csv
import subprocess
from pathlib import Path

import numpy as np
import pytest

from hpcuq.errors import InputError
from hpcuq.workflow.importing import import_runs
from tests.support.studies import (
    LINE_MODEL_SOURCE,
    UNIT_UNIFORM_PRIOR,
    evaluate_study,
    make_study,
    open_test_session,
    read_model_calls,
    write_script_model,
    write_study,
)

OFFLINE = {"offline": True}
STEADY = {"test": ["007", "4101-58"], "x": [2.0, 3.0], "y": [1.0, 1.0], "z": [1.0, 1.0]}
TRANSIENT = {"test": ["A", "A", "B", "B"], "t": [1.0, 2.0, 1.0, 3.0], "y": [1.0] * 4}
POINTS = np.array([[1 / 3], [2 / 7]])


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def import_text(study, text):
    Path("runs.txt").write_text(text)
    with open_test_session(study) as session:
        return import_runs(session, Path("runs.txt")).outcomes


@pytest.mark.parametrize(
    "text",
    [
        "a,test,y,z\n0.5,4101-58,3,4\n0.5,007,1,2\n",
        "A;Experiment;X;Y;Z\n0,5;7;2;1;2\n0,5;4101-58;3;3;4\n",
        "a,x,y,z\n0.5,3.0000001,3,4\n0.5,2,1,2\n",
        "a,z@007,y@007,y@4101-58,z@4101-58\n0.5,2,1,3,4\n",
        "a,007_y,007_z,4101-58_y,4101-58_z\n0.5,1,2,3,4\n",
        "%eval_id interface a y_1 y_2 z_1 z_2\n1 NO_ID 0.5 1 3 2 4\n",
        "%a least_sq_term_1 least_sq_term_2 least_sq_term_3 least_sq_term_4\n0.5 1 2 3 4\n",
        "a (m),y_1 (K),y_2 (K),z[1],z[2]\n0.5,1,3,2,4\n",
        "%eval_id interface   a response_fn_1 response_fn_2 response_fn_3 response_fn_4 \n1   NO_ID   0.5 1 2 3 4 \n",
    ],
)
def test_layouts_for_several_experiments(text):
    study = make_study(OFFLINE, STEADY, outputs=["y", "z"])
    assert import_text(study, text) == {"new": 2}
    assert evaluate_study(study)[0].tolist() == [[1, 2, 3, 4]]
    assert import_text(study, text) == {"already stored": 2}


@pytest.mark.parametrize(
    "text",
    [
        "a,test,y\n0.5,A,1\n0.5,A,2\n0.5,B,11\n0.5,B,13\n",
        "a,test,t,y\n0.5,B,3,13\n0.5,A,2,2\n0.5,B,1,11\n0.5,A,1,1\n",
        "a,test,t,y\n0.5,A,0,0\n0.5,A,4,4\n0.5,B,0,10\n0.5,B,2,12\n0.5,B,4,14\n",
        "a,y@A@1,y@A@2,y@B@1,y@B@3\n0.5,1,2,11,13\n",
        "a,y_0,y_1,y_2,y_3\n0.5,1,2,11,13\n",
    ],
)
def test_layouts_for_transients(text):
    study = make_study(OFFLINE, TRANSIENT, time="t")
    import_text(study, text)
    assert evaluate_study(study)[0].tolist() == [[1, 2, 11, 13]]


def test_an_imported_transient_is_not_extrapolated():
    assert import_text(make_study(OFFLINE, TRANSIENT, time="t"), "a,test,t,y\n0.5,B,0,0\n0.5,B,2,2\n") == {"failed": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("aa,test,y,z\n0.5,007,1,2\n", "no column 'a'. Did you mean 'aa'"),
        ("a,test,yy,z\n0.5,007,1,2\n", "no column 'y'. Did you mean 'yy'"),
        ("a,y,z\n0.5,1,2\n", "does not identify one of the 2 experiments"),
        ("a,test,y,z\n0.5,007,1,2\n0.5,4101-85,1,2\n", "line 3.*Did you mean '4101-58'"),
        ("a,test,x,y,z\n0.5,007,2,1,2\n0.5,4101-58,9,1,2\n", "line 3: x is 9.0, but 3.0"),
        ("a,test,y,z\n0.5,007,1,2\n,007,1,2\n", "line 3, column 'a'"),
        ("a,test,y,z\n0.5,007,one,2\n", "line 2, column 'y'"),
        ("a,test,y,z\n0.5,007,,\n", "contains no outputs"),
        ("a,response_fn_1,response_fn_2\n0.5,1,2\n", "response_fn_1 to response_fn_4"),
        ("a,b,test,y,z\n0.5,2,007,1,2\n", "not the study's fixed value"),
    ],
)
def test_an_invalid_table_is_rejected_as_a_whole(text, message):
    study = make_study(OFFLINE, STEADY, {"a": UNIT_UNIFORM_PRIOR, "b": {"fixed": 1}}, outputs=["y", "z"])
    with pytest.raises(InputError, match=message):
        import_text(study, text)
    assert evaluate_study(study)[1].run_count == 0


def test_imported_runs_are_reused_and_never_replace_executed_runs(run_cli):
    Path("line.py").write_text(LINE_MODEL_SOURCE)
    study = make_study({"python": "line.py:line"})
    evaluate_study(study, [0.1])
    assert import_text(study, "a,y\n0.1,9\n0.2,9\n0.3,failed\n0.4,\n") == {"already stored": 1, "new": 1, "failed": 1}
    assert import_text(study, "a,y\n0.2,8\n") == {"replaced": 1}
    np.testing.assert_array_equal(evaluate_study(study, [0.1, 0.2, 0.3, 0.4])[0].ravel(), [0.2, 8, np.nan, 0.8])
    assert len(read_model_calls()) == 2 + 2  # each job that runs the model makes one repeat
    write_study({"python": "line.py:line"})
    assert "Runs: 1 new" in run_cli("import", "study.toml", "runs.txt").stdout


@pytest.mark.parametrize(("digits", "keep_ids"), [(17, True), (3, True), (6, False)])
def test_rounded_values_are_snapped_to_the_requested_points(digits, keep_ids):
    study = make_study(OFFLINE, TRANSIENT, time="t")
    with open_test_session(study) as session:
        assert np.isnan(session.evaluate_points(POINTS, "test")).all()
        lines = list(csv.DictReader(session.request_runs(POINTS).read_text().splitlines()))
    for line in lines:
        line.update(y=repr(float(line["a"]) * float(line["t"])), a=f"{float(line['a']):.{digits}g}")
        line["run"] = line["run"] if keep_ids else ""
    text = "\n".join(",".join(line) for line in [lines[0], *(line.values() for line in lines)])
    assert import_text(study, text) == {"new": 4} and import_text(study, text) == {"already stored": 4}
    with open_test_session(study) as session:
        assert session.get_stored_points().tolist() == sorted(POINTS.tolist())
        np.testing.assert_array_equal(session.get_stored_outputs(POINTS), POINTS * TRANSIENT["t"])


def test_an_unrequested_point_is_not_snapped():
    with open_test_session(make_study(OFFLINE)) as session:
        session.request_runs(POINTS)
    import_text(make_study(OFFLINE), "a,y\n0.3,1\n")
    with open_test_session(make_study(OFFLINE)) as session:
        assert session.get_stored_points().tolist() == [[0.3]] and session.find_missing_points(POINTS).all()


def test_requested_directories_can_be_run_elsewhere_and_imported():
    study = make_study(write_script_model("echo y = {{ a * x }}", offline=True))
    with open_test_session(study) as session:
        table = session.request_runs(POINTS)
        edited_text = table.read_text().replace(",\n", ",12.5\n", 1)
        table.write_text(edited_text)
        first_script, _ = sorted(
            table.parent.glob("*/hpcuq-run.sh"), key=lambda path: (path.parent / "sim.sh").read_text()
        )
        assert not read_model_calls()
        subprocess.run(["sh", first_script], check=True, timeout=30)
        session.request_runs(POINTS)
        assert table.with_name("runs.csv.1").read_text() == edited_text
        assert import_runs(session, table.parent).outcomes["new"] == 1
    np.testing.assert_array_equal(evaluate_study(study, POINTS)[0].ravel(), [np.nan, 4 / 7])


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("0,0 1,2 2,4 3,60 2,4 3,6 4,8", [5, 8]),
        ("0,0 1,2 2.5,50 4,60 2.5,5 4,8", [5, 8]),
        ("0,0 1,2 2,4 3,60 2.2,4.4 3.2,6.4 4.2,8.4", [5, 8]),
        ("3,6 0,0 4,8 2,2", [4, 8]),  # merely out of order
    ],
)
def test_lines_after_a_restart_supersede_earlier_ones(lines, expected):
    study = make_study(OFFLINE, {"test": ["A"] * 2, "t": [2.5, 4.0], "y": [1.0] * 2}, time="t")
    import_text(study, "a,t,y\n" + "".join(f"0.5,{line}\n" for line in lines.split()))
    assert evaluate_study(study)[0][0] == pytest.approx(expected)


def test_an_imported_run_that_ends_early_fails_at_a_large_time_origin():
    study = make_study(OFFLINE, {"test": ["A"], "t": [1_700_003_600], "y": [1.0]}, time="t")
    assert import_text(study, "a,t,y\n0.5,1700000000,0\n0.5,1700002400,1\n") == {"failed": 1}
