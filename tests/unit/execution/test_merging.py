"""Two jobs in one directory, and the ways in which network file systems fail."""

import errno
import fcntl
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hpcuq.errors import HpcuqError
from hpcuq.execution import store as store_module
from hpcuq.execution.locking import is_directory_locked, lock_directory
from hpcuq.execution.merging import get_file_version, replace_if_unchanged
from hpcuq.execution.store import RunStore
from hpcuq.records.run import Run, RunStatus
from tests.support.studies import evaluate_study, make_study, read_model_calls, write_script_model


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_run(run_id, status=RunStatus.OK):
    return Run(run_id, "model", "inputs", "A", "test", {"a": 0.5}, status=status, outputs={"y": np.ones(1)})


def test_the_lock_is_an_fcntl_lock_that_a_status_query_does_not_release():
    script = "import fcntl; fcntl.lockf(open('out/.lock', 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    with lock_directory(Path("out")):
        assert is_directory_locked(Path("out"))
        assert (
            b"BlockingIOError" in subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=30).stderr
        )
    with open("out/.lock", "a") as file:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_any_interleaving_of_two_jobs_keeps_every_run(tmp_path):
    rng = np.random.default_rng(0)
    stores = [RunStore(tmp_path), RunStore(tmp_path)]
    expected_ids = set()
    for step in range(30):
        store = stores[rng.integers(2)]
        if rng.random() < 0.3:
            store.merge_journals({})
        else:
            store.record(make_run(str(step)))
            expected_ids.add(str(step))
        assert set(RunStore(tmp_path).runs) == expected_ids


def test_a_merge_that_another_overtakes_is_repeated(tmp_path, monkeypatch):
    first_store = RunStore(tmp_path)
    second_store = RunStore(tmp_path)
    first_store.record(make_run("first"))
    first_store.record(make_run("both", RunStatus.FAILED))
    write_runs = store_module.write_runs

    def write_and_let_the_second_job_merge(*arguments):
        write_runs(*arguments)
        monkeypatch.setattr(store_module, "write_runs", write_runs)
        second_store.record(make_run("second"))
        second_store.record(make_run("both"))
        second_store.merge_journals({})

    monkeypatch.setattr(store_module, "write_runs", write_and_let_the_second_job_merge)
    first_store.merge_journals({})
    assert os.listdir(tmp_path) == ["runs.h5"]
    assert {run.id: run.status for run in RunStore(tmp_path).runs.values()} == dict.fromkeys(
        ["first", "second", "both"], "ok"
    )


def test_a_file_that_changed_after_it_was_read_is_not_replaced(tmp_path):
    path = tmp_path / "file"
    assert replace_if_unchanged(path, None, lambda candidate: candidate.write_text("first")) == get_file_version(path)
    assert replace_if_unchanged(path, None, lambda candidate: candidate.write_text("second")) is None
    assert path.read_text() == "first"


def test_a_disk_that_is_full_at_fsync_stops_the_job_before_a_run_starts(monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(HpcuqError, match="No space left"):
        evaluate_study(make_study(write_script_model("echo y = 1")))
    assert not read_model_calls()


def test_a_read_is_repeated_after_a_stale_file_handle(tmp_path, monkeypatch):
    store = RunStore(tmp_path)
    store.record(make_run("stored"))
    store.merge_journals({})
    read_runs = store_module.read_runs

    def fail_once(path):
        monkeypatch.setattr(store_module, "read_runs", read_runs)
        raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))

    monkeypatch.setattr(store_module, "read_runs", fail_once)
    assert list(RunStore(tmp_path).runs) == ["stored"]
