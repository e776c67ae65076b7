"""Frozen ranks, launchers without a size, two jobs in one directory, and the job templates under mock launchers."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from hpcuq.execution.store import RunStore
from tests.support.paths import REPOSITORY_ROOT
from tests.support.studies import (
    MPIRUN,
    build_job_command,
    find_processes_in,
    read_model_calls,
    wait_until,
    write_script_model,
    write_study,
)

# A run writes its rank's process id to the file `pid-A`, and blocks while the file `hold-A` exists.
HELD_SIMULATOR = """
echo $PPID > {{ study_folder }}/pid-{{ (a * 1024) | int }}
while [ -e {{ study_folder }}/hold-{{ (a * 1024) | int }} ]; do sleep 0.02; done
echo y = {{ a }}
"""
# It is a shell script that does not `exec`, as Intel MPI's is.
WRAPPER_MPIRUN = f'#!/bin/sh\n{MPIRUN} "$@"\nexit $?\n'


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_study(write_script_model(HELD_SIMULATOR))


@contextmanager
def start_job(command, log_name="log", **environment):
    with (
        open(log_name, "w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | environment) as job,
    ):
        try:
            yield job
        finally:
            job.kill()


def wait_for_rank(point_number):
    """Return the process id of the rank that executes the point, once it does."""
    path = Path(f"pid-{point_number}")
    wait_until(lambda: path.exists() and path.read_text().endswith("\n"))
    return int(path.read_text())


def get_stored_point_numbers():
    return sorted(round(run.parameters["a"] * 1024) for run in RunStore(Path("out")).runs.values())


def write_program(name, text):
    Path("bin").mkdir(exist_ok=True)
    Path("bin", name).write_text(text)
    Path("bin", name).chmod(0o755)
    return f"{Path('bin').absolute()}:{Path(sys.executable).parent}:{os.environ['PATH']}"


@pytest.mark.slow
def test_a_frozen_rank_is_named_and_another_makes_its_run(tmp_path):
    Path("hold-1").touch()
    with start_job(build_job_command(6, ranks=3), HPCUQ_RANK_TIMEOUT="3") as job:
        os.kill(wait_for_rank(1), signal.SIGSTOP)
        Path("hold-1").unlink()
        assert job.wait(60) == 0
    assert f"Rank 1 on {os.uname().nodename} sent no heartbeat for 3 s" in Path("log").read_text()
    assert get_stored_point_numbers() == [1, 2, 3, 4, 5, 6]
    assert len(read_model_calls()) == 7 + 1  # the state check
    wait_until(lambda: not find_processes_in(tmp_path), 20)


@pytest.mark.slow
def test_a_rank_that_answers_again_rejoins_the_job():
    Path("hold-1").touch()
    with start_job(build_job_command(2, ranks=3), HPCUQ_RANK_TIMEOUT="3") as job:
        process_id = wait_for_rank(1)
        os.kill(process_id, signal.SIGSTOP)
        wait_until(lambda: len(read_model_calls()) == 3)
        os.kill(process_id, signal.SIGCONT)
        wait_until(lambda: "answers again" in Path("log").read_text())
        Path("hold-1").unlink()
        assert job.wait(60) == 0
    assert "MPI_Abort" not in Path("log").read_text()
    assert get_stored_point_numbers() == [1, 2]


@pytest.mark.slow
def test_a_frozen_rank_0_ends_the_job_resumably(tmp_path):
    Path("hold-1").touch()
    with start_job(build_job_command(2, ranks=2), HPCUQ_RANK_TIMEOUT="2") as job:
        root_process_id = wait_for_rank(2)
        wait_until(lambda: get_stored_point_numbers() == [2])
        os.kill(root_process_id, signal.SIGSTOP)
        assert job.wait(60) == 75
    assert f"Rank 0 on {os.uname().nodename} has not answered" in Path("log").read_text()
    wait_until(lambda: not find_processes_in(tmp_path), 20)
    assert get_stored_point_numbers() == [2]


def test_two_jobs_that_both_get_the_lock_lose_no_run():
    Path("hold-3").touch()
    with start_job(build_job_command(6)) as first_job:
        wait_for_rank(3)
        Path("out/.lock").unlink()
        subprocess.run(build_job_command(2), check=True, capture_output=True, timeout=60)  # merges the first's journals
        Path("hold-5").touch()
        Path("hold-3").unlink()
        wait_for_rank(5)
        first_job.kill()
    assert get_stored_point_numbers() == [1, 2, 3, 4]


def test_a_launcher_that_gives_no_size_starts_one_job():
    launcher, *arguments = build_job_command(4, ranks=2)
    stale_variables = {"SLURM_PTY_PORT": "1", "SLURM_STEP_NUM_TASKS": "1"}
    with start_job([launcher, "-pmi-port", *arguments], **stale_variables) as job:
        assert job.wait(60) == 0
    assert json.loads(Path("log").read_text().splitlines()[-1]) == [1 / 1024, 2 / 1024, 3 / 1024, 4 / 1024]
    assert {run.rank for run in RunStore(Path("out")).runs.values()} == {0, 1}


def test_the_shell_of_an_interactive_step_is_not_a_rank():
    variables = {"SLURM_PTY_PORT": "1", "SLURM_STEP_NUM_TASKS": "4", "PMI_RANK": "0", "PMI_SIZE": "4"}
    script = "import os; os.login_tty(0); from hpcuq.runtime.launchers import *; exit(detect_launcher() is not None)"
    controller, terminal = pty.openpty()
    with open(controller), open(terminal):
        subprocess.run(
            [sys.executable, "-c", script], stdin=terminal, env=os.environ | variables, check=True, timeout=60
        )


def test_commands_that_run_no_model_start_no_mpi(run_cli):
    variables = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1"}
    Path("out").mkdir()
    Path("out/.lock").touch()
    assert "no job is running" in run_cli("status", "out", env=variables).stdout
    assert "task 0 only" in run_cli("init", "python", "example", env=variables).stderr
    assert not Path("example").exists()


@pytest.mark.slow
def test_sigterm_ends_a_computation_that_never_checks_for_it():
    # Python would not handle a signal that arrives just before one long sleep until the sleep had ended.
    computation = "[time.sleep(0.1) for _ in range(600)]"
    script = f"from hpcuq.runtime.signals import *; install_signal_handlers(); print(flush=True); {computation}"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        start_time = time.monotonic()
        job.terminate()
        assert job.wait(30) == 75
    assert time.monotonic() - start_time < 10


@pytest.mark.slow
def test_requeue_template_requeues_with_an_mpirun_that_is_a_shell_script():
    write_study(write_script_model("while [ ! -e {{ study_folder }}/go ]; do sleep 0.02; done; echo y = {{ a }}"))
    write_program("mpirun", WRAPPER_MPIRUN)
    path = write_program("scontrol", '#!/bin/sh\necho "$@" > requeued\n')
    command = ["bash", REPOSITORY_ROOT / "jobs/requeue.sbatch", "study.toml"]
    with start_job(command, PATH=path, SLURM_NTASKS="2", SLURM_JOB_ID="7") as job:
        wait_until(lambda: len(read_model_calls()) == 2)
        job.send_signal(signal.SIGUSR1)
        wait_until(lambda: "Stopping" in Path("log").read_text())
        Path("go").touch()
        assert job.wait(60) == 75
    assert Path("requeued").read_text() == "requeue 7\n"
    assert len(RunStore(Path("study.results")).runs) == 2
    assert "resource_tracker" not in Path("log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("stop_seconds", "exit_status"), [("600", 0), ("0", 75)])
def test_pbs_template_completes_or_stops_before_the_time_limit(tmp_path, stop_seconds, exit_status):
    write_study(write_script_model("sleep 0.1; echo y = {{ a * x }}"))
    Path("nodes").write_text("localhost\nlocalhost\n")
    variables = {"PBS_NODEFILE": str(tmp_path / "nodes"), "PBS_JOBID": "7", "PBS_O_WORKDIR": str(tmp_path)}
    command = ["bash", REPOSITORY_ROOT / "jobs/allocation.pbs"]
    with start_job(command, PATH=write_program("mpirun", WRAPPER_MPIRUN), STOP_AFTER=stop_seconds, **variables) as job:
        assert job.wait(120) == exit_status, Path("log").read_text()
    assert ("on 2 ranks" in Path("log").read_text()) == (exit_status == 0)
    assert not list(tmp_path.glob(".hpcuq-stop-*"))
