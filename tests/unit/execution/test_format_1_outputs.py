"""Stored outputs that the readers of release 0.1.0 may have misread."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hpcuq.execution.store import RunStore
from hpcuq.io.journal import serialize_run
from hpcuq.records.run import RunStatus
from tests.support.studies import evaluate_study, make_study, open_test_session, write_script_model

POINTS = [0.25, 0.5, 0.75]
SCRIPT = "echo 1,0.125; echo '2,{{ a if a < 0.7 else \"-nan(ind)\" }}'"


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_study(write_script_model(SCRIPT, outputs={"y": {"file": "stdout", "column": 2}}, version="1"))


def store_format_1_runs(study, values):
    """Store successful runs with these outputs at the first of `POINTS`, and return them in that order."""
    evaluate_study(study, POINTS[: len(values)])
    with open_test_session(study) as session:
        runs = sorted(session.store.runs.values(), key=lambda run: run.parameters["a"])
        for run, value in zip(runs, values):
            outputs = {label: np.array([value]) for label in run.outputs}
            session.store.record(replace(run, outputs=outputs, status=RunStatus.OK, reason="", start_time=0.0))
    return [RunStore(Path("out")).runs[run.id] for run in runs]


def get_stored_outputs(study):
    with open_test_session(study) as session:
        return session.get_stored_outputs(np.reshape(POINTS, (-1, 1))).ravel()


def test_misread_outputs_are_corrected_and_the_others_stay_as_they_are(study, caplog):
    runs = store_format_1_runs(study, [0.25, 9.0, 0.125])
    np.testing.assert_array_equal(get_stored_outputs(study), [0.25, 0.5, np.nan])
    assert "2 stored runs now give other outputs" in caplog.text
    stored_runs = RunStore(Path("out")).runs
    assert serialize_run(stored_runs[runs[0].id]) == serialize_run(runs[0])
    assert "not finite" in stored_runs[runs[2].id].reason
    caplog.clear()
    np.testing.assert_array_equal(get_stored_outputs(study), [0.25, 0.5, np.nan])
    assert "0.1.0" not in caplog.text


def test_runs_without_files_are_used_with_a_warning(study, caplog):
    runs = store_format_1_runs(study, [0.25, 0.5])
    shutil.rmtree(Path("out/run-folders", runs[0].id))
    Path("out/run-folders", runs[1].id, "stdout").unlink()
    assert get_stored_outputs(study)[:2].tolist() == [0.25, 0.5]
    assert "2 stored runs were read by hpcuq 0.1.0" in caplog.text


def test_runs_without_files_are_set_aside_if_their_reader_misread_another(study):
    runs = store_format_1_runs(study, [8.0, 9.0])
    shutil.rmtree(Path("out/run-folders", runs[0].id))
    np.testing.assert_array_equal(get_stored_outputs(study)[:2], [np.nan, 0.5])
    assert evaluate_study(study, POINTS[:2])[0].ravel().tolist() == [0.25, 0.5]
