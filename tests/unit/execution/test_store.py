"""The run store after a killed job, with damaged files, and on a full disk.

Counts of calls end with the repeats: one for the state check, and one in a job that reuses runs.
"""

import errno
import os
import resource
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from hpcuq.errors import HpcuqError
from hpcuq.execution.store import RunStore
from hpcuq.io.journal import read_journal
from hpcuq.workflow.status import read_status
from tests.support.studies import (
    LINE_MODEL_SOURCE,
    build_job_command,
    evaluate_study,
    make_study,
    open_test_session,
    read_model_calls,
    write_script_model,
    write_study,
)

MODEL = {"python": "line.py:line"}
POINTS = np.arange(1, 127) / 1024


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("line.py").write_text(LINE_MODEL_SOURCE)


@pytest.fixture
def journal():
    """The worker's journal of a job that was killed in run 60 of 126."""
    kill_statement = "    if __import__('os').path.exists('kill-enabled') and len(open('calls').readlines()) == 60:\n"
    kill_statement += "        __import__('time').sleep(0.5)\n"  # the worker may be ahead of the journal by a chunk
    kill_statement += "        __import__('os').kill(int(open('kill-enabled').read()), 9)\n"
    kill_statement += "        __import__('time').sleep(60)\n    return"
    Path("line.py").write_text(LINE_MODEL_SOURCE.replace("    return", kill_statement))
    write_study(MODEL)
    record_process_id = ["sh", "-c", 'echo $$ > kill-enabled; exec "$@"', "sh"]
    assert subprocess.run(record_process_id + build_job_command(126), timeout=60).returncode == -9
    Path("kill-enabled").unlink()
    return max(Path("out/journal").iterdir(), key=lambda path: path.read_bytes().count(b"\n"))


def test_a_killed_job_leaves_no_lock_and_repeats_only_the_interrupted_run(journal):
    status = read_status(Path("out"))
    assert not status.is_running and (status.batch.finished_count, status.batch.run_count) == (59, 126)
    assert status.batch.remaining_seconds > 0
    assert evaluate_study(make_study(MODEL), POINTS)[0].ravel().tolist() == list(2 * POINTS)
    assert len(read_model_calls()) == 127 + 2 and not Path("out/journal").exists()


def test_a_journal_truncated_at_any_byte_yields_its_complete_entries(journal):
    content = journal.read_bytes()[:1500]
    entries, _ = read_journal(journal)
    for length in range(len(content)):
        journal.write_bytes(content[:length] + bytes(20))
        assert read_journal(journal) == (entries[: content[:length].count(b"\n")], 0)


def test_a_damaged_journal_loses_only_the_damaged_run(journal, caplog):
    journal.write_bytes(journal.read_bytes().replace(b'"outputs": {"y": "', b'"outputs": {"y": "B', 1))
    assert evaluate_study(make_study(MODEL), POINTS)[0].ravel().tolist() == list(2 * POINTS)
    assert len(read_model_calls()) == 128 + 2 and "damaged journal" in caplog.text
    assert journal.with_suffix(".damaged").exists()


@pytest.mark.parametrize("damage", ["truncated", "flipped", "text"])
def test_a_damaged_runs_file_is_rejected_and_not_modified(damage):
    evaluate_study(make_study(MODEL), POINTS)
    path = Path("out/runs.h5")
    with h5py.File(path) as file:
        offset = file["outputs"].id.get_chunk_info(0).byte_offset + 20
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    content = {"truncated": content[:5000], "flipped": content, "text": b"hello"}[damage]
    path.write_bytes(content)
    with pytest.raises(HpcuqError, match="runs.h5 is damaged"):
        evaluate_study(make_study(MODEL), POINTS)
    assert path.read_bytes() == content and len(read_model_calls()) == 126 + 1


def test_an_open_runs_file_does_not_block_the_job():
    evaluate_study(make_study(MODEL), [0.1])
    write_study(MODEL)
    with h5py.File("out/runs.h5") as file:
        subprocess.run(build_job_command(1), check=True, timeout=60)
        assert file["parameters"][()].tolist() == [[0.1]] and file["purpose"][0] == b"test"
    assert len(RunStore(Path("out")).runs) == 2


@pytest.mark.parametrize("max_file_bytes", [20_000, 50_000])
def test_a_full_disk_is_a_clear_error_and_loses_no_finished_run(max_file_bytes):
    write_study(MODEL)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    process = subprocess.run(
        build_job_command(126), capture_output=True, text=True, timeout=60, preexec_fn=limit_file_size
    )
    assert process.returncode == 1 and "Cannot write" in process.stderr and "Traceback" not in process.stderr
    assert bool(read_model_calls()) == (max_file_bytes == 50_000)
    evaluate_study(make_study(MODEL), POINTS)
    assert len(read_model_calls()) == 126 + (2 if max_file_bytes == 50_000 else 1)


def test_a_run_that_hit_a_full_disk_is_not_stored_as_failed(monkeypatch):
    def raise_disk_full(path, content):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    with pytest.raises(HpcuqError, match="No space left"):
        evaluate_study(make_study(write_script_model("exit 1")))
    assert not RunStore(Path("out")).runs


def test_a_read_only_output_directory_is_a_clear_error(monkeypatch):
    evaluate_study(make_study(MODEL))
    original_open = Path.open

    def open_read_only(path, mode="r", *args, **kwargs):  # permissions alone do not restrict root
        if "r" not in mode and path.parts[0] == "out":
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return original_open(path, mode, *args, **kwargs)

    monkeypatch.setattr(Path, "open", open_read_only)
    with pytest.raises(HpcuqError, match="Cannot write out: Permission denied"):
        evaluate_study(make_study(MODEL), [0.25])
    assert len(read_model_calls()) == 1 + 1 and len(read_status(Path("out")).runs) == 1


def test_results_contain_no_environment_value_and_no_pickle(monkeypatch, tmp_path):
    monkeypatch.setenv("SECRET", "hunter2")
    model = write_script_model(
        "echo $KEY >&2; [ {{ a }} = 0.5 ] && echo y = 1", environment={"KEY": "$SECRET"}, scratch="$SECRET"
    )
    with open_test_session(make_study(model)) as session:
        session.evaluate_points(np.array([[0.5], [0.25]]), "test")
        stored = repr(session.compute_cost()).encode() + b"".join(
            path.read_bytes() for path in Path("out/journal").iterdir()
        )
    with h5py.File("out/runs.h5") as file:
        assert {dataset.dtype.kind for dataset in file.values()} <= set("Sfib")
        stored += repr([dict(file.attrs), *(dataset[()].tolist() for dataset in file.values())]).encode()
    assert b"$SECRET" in stored and b"hunter2" not in stored
