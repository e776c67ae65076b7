"""The scheduler's interface, in a serial job and on two ranks."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from hpcuq.execution import settings
from hpcuq.execution.store import RunStore
from hpcuq.workflow.status import read_status
from tests.support.paths import REPOSITORY_ROOT
from tests.support.studies import (
    MPIRUN,
    evaluate_study,
    make_study,
    open_test_session,
    read_model_calls,
    wait_until,
    write_script_model,
    write_study,
)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def submit_values(session, values):
    points = np.reshape(values, (-1, 1))
    keys = session.catalog.compute_run_keys(points)
    session.submit_runs(session.catalog.create_missing_tasks(points, keys, "test"), "test")


def test_as_completed_yields_each_submitted_run_once_and_stores_it():
    study = make_study(write_script_model("[ {{ a }} != 0.2 ] && echo y = 1"))
    with open_test_session(study) as session:
        submit_values(session, [0.1, 0.2])
        submit_values(session, [0.3])
        runs = list(session.scheduler.as_completed())
        assert [(run.parameters["a"], run.status) for run in runs] == [(0.1, "ok"), (0.2, "failed"), (0.3, "ok")]
        assert list(session.store.runs) == [run.id for run in runs]
        assert list(session.scheduler.as_completed()) == []


def test_runs_can_be_submitted_during_iteration():
    with open_test_session(make_study(write_script_model("echo y = 1"))) as session:
        submit_values(session, [0.25])
        values = []
        for run in session.scheduler.as_completed():
            values.append(run.parameters["a"])
            if len(values) < 3:
                submit_values(session, [2 * values[-1]])
    assert values == [0.25, 0.5, 1.0]


def test_cancelled_runs_are_neither_executed_nor_returned():
    with open_test_session(make_study(write_script_model("echo y = 1"))) as session:
        submit_values(session, [0.1, 0.2, 0.3])
        assert session.scheduler.idle_rank_count == 0
        assert session.scheduler.poll() == []
        session.scheduler.cancel({session.catalog.compute_run_keys(np.array([[0.2]]))[0].run_id})
        assert [run.parameters["a"] for run in session.scheduler.as_completed()] == [0.1, 0.3]
        assert session.scheduler.idle_rank_count == 1
    assert read_model_calls() == ["0.1", "0.3"]


def test_a_slow_run_is_named_in_the_log_and_in_the_status(monkeypatch, caplog):
    monkeypatch.setattr(settings, "MIN_SLOW_RUN_SECONDS", 0.0)
    monkeypatch.setattr(settings, "SLOW_RUN_CHECK_SECONDS", 0.05)
    slow_values = []

    def release_slow_run():
        try:
            wait_until(lambda: "at a = 0.9" in caplog.text, 30)
            slow_values.extend(start.parameters["a"] for start in read_status(Path("out")).find_slow_runs())
        finally:
            Path("go").touch()

    script = "while [ {{ a }} = 0.9 -a ! -e {{ study_folder }}/go ]; do sleep 0.02; done; echo y = 1"
    thread = threading.Thread(target=release_slow_run)
    thread.start()
    evaluate_study(make_study(write_script_model(script)), [0.1, 0.2, 0.3, 0.9])
    thread.join()
    assert slow_values == [0.9]


BACKGROUND_JOB = """
from pathlib import Path
from hpcuq.runtime.mpi import get_executor

def run_job():
    import numpy as np
    from hpcuq import load_study
    from hpcuq.workflow.session import open_session
    from tests.support.studies import read_model_calls, wait_until
    from tests.unit.execution.test_scheduler import submit_values

    with open_session(load_study("study.toml"), get_executor(), Path("out")) as session:
        scheduler = session.scheduler
        assert scheduler.idle_rank_count == 2
        submit_values(session, [0.9, 0.1, 0.2, 0.3])
        wait_until(lambda: len(read_model_calls()) == 4 and scheduler.idle_rank_count == 1)  # with no call that waits
        assert [(run.parameters["a"], run.rank) for run in scheduler.poll()] == [(0.1, 0), (0.2, 0), (0.3, 0)]
        submit_values(session, [0.8])
        wait_until(lambda: len(read_model_calls()) == 5)
        assert get_executor().map(abs, [-1, -2, -3]) == [1, 2, 3]  # while both ranks are busy
        scheduler.cancel()
        assert list(scheduler.as_completed()) == []
        assert scheduler.timings.cancelled_count == 2
        assert session.evaluate_points(np.array([[0.4], [0.5]]), "test").tolist() == [[0.4], [0.5]]

get_executor().run_on_root(run_job)
"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["external", "python"])
def test_runs_proceed_while_the_caller_computes_and_running_ones_can_be_cancelled(kind):
    Path("model.py").write_text(
        "import time\ndef f(p, c):\n    print(p['a'], file=open('calls', 'a'), flush=True)\n"
        "    time.sleep(600 * (p['a'] > 0.7))\n    return {'y': p['a']}"
    )
    external_model = write_script_model("sleep {{ 600 if a > 0.7 else 0 }}; echo y = {{ a }}")
    write_study(external_model if kind == "external" else {"python": "model.py:f"})
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT)}
    subprocess.run([MPIRUN, "-n", "2", sys.executable, "-c", BACKGROUND_JOB], env=environment, check=True, timeout=60)
    runs = RunStore(Path("out")).runs.values()
    assert sorted(run.parameters["a"] for run in runs) == [0.1, 0.2, 0.3, 0.4, 0.5]
    assert all(0 < run.start_time <= run.finish_time for run in runs)
    assert not list(Path("out").glob("run-folders/*.running*"))
