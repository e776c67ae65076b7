"""Several ranks: task distribution, error propagation, signals and mismatched launchers."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from hpcuq.execution.store import RunStore
from tests.support.studies import (
    MPIRUN,
    SUM_OVER_RANKS,
    build_job_command,
    find_processes_in,
    find_ranks_in,
    read_model_calls,
    wait_until,
    write_script_model,
    write_study,
)

OPEN_MPI = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"]
requires_open_mpi = pytest.mark.skipif(not shutil.which(OPEN_MPI[0]), reason="Open MPI is not installed")
MAP_SCRIPT = """
import json, sys, time
from pathlib import Path
from hpcuq.runtime.mpi import get_executor
executor = get_executor()

def block_first_task(task):
    Path(f"task-{task}").touch()
    while task == 0 and not Path("task-19").exists():
        time.sleep(0.01)
    return task, get_executor().rank

def raise_on_rank_2(task):
    if get_executor().rank == 2:
        raise KeyError("on rank two")

def run_job():
    results = executor.map(block_first_task, range(20))
    assert executor.map(bytes, [10**7] * 4) == [bytes(10**7)] * 4 and executor.map(abs, []) == []
    try:
        executor.map(raise_on_rank_2, range(9))
    except KeyError as error:
        return results, error.args[0], executor.map(lambda task: get_executor().rank, range(9), max_ranks=2)

result = executor.run_on_root(run_job)
try:
    executor.run_on_root(lambda: 1 / 0)
except ZeroDivisionError:
    Path(f"rank-{executor.rank}").write_text(json.dumps(result))
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_command(command, status=0, **env):
    process = subprocess.run(command, capture_output=True, text=True, timeout=120, env=os.environ | env)
    assert process.returncode == status, process.stdout + process.stderr
    return process


def test_tasks_go_to_idle_ranks_and_every_rank_gets_the_outcome():
    run_command([MPIRUN, "-n", "3", sys.executable, "-c", MAP_SCRIPT])
    (text,) = {Path(f"rank-{rank}").read_text() for rank in range(3)}
    results, error, limited_ranks = json.loads(text)
    assert [task for task, _ in results] == list(range(20))
    assert results[0][1] == 0 and {rank for _, rank in results[1:]} == {1, 2}
    assert error == "on rank two" and set(limited_ranks) == {0, 1}


@pytest.mark.slow
def test_workers_import_no_heavy_module_and_mpi_requires_a_launcher():
    Path("model.py").write_text(
        "import os\ndef f(p, c):\n"
        "    rank_id = open(f'/proc/{os.getppid()}/stat').read().split()[3]  # the parent of the fork server\n"
        "    libraries = open(f'/proc/{rank_id}/maps').read()\n"
        "    heavy = [name for name in ('scipy', 'h5py', 'pydantic_core', 'numba') if f'/{name}/' in libraries]\n"
        "    return {'y': len(heavy) + 10 * ('/mpi4py/' in libraries)}"
    )
    write_study({"python": "model.py:f", "version": "1"})  # a repeat would show that the output depends on the rank
    assert json.loads(run_command(build_job_command(2, ranks=2)).stdout).count(10) == 1
    assert json.loads(run_command(build_job_command(3)).stdout)[2] < 10
    assert "numpy" not in run_command([sys.executable, "-c", "import sys, hpcuq.cli.main; print(*sys.modules)"]).stdout


@pytest.mark.parametrize("action", ["raise RuntimeError('the pump seized')", "sys.exit('the pump seized')"])
def test_an_error_on_one_rank_ends_the_job_with_one_message(action):
    Path("model.py").write_text(
        f"import os, sys\ndef f(p, c):\n    if os.environ['PMI_RANK'] == '2': {action}\n    return {{'y': 1}}"
    )
    write_study({"python": "model.py:f"})
    stderr = run_command(build_job_command(50, ranks=3), status=1).stderr
    assert (
        stderr.count("Traceback") == stderr.count("hpcuq:") == 1 and "the pump seized" in stderr and "a = 0." in stderr
    )
    assert len(RunStore(Path("out")).runs) >= 2


def test_an_invalid_study_gives_one_message_and_status_2(run_cli):
    assert run_cli("import", "absent.toml", "runs.csv", ranks=3, status=2).stderr.count("absent.toml") == 1


@pytest.mark.parametrize(
    ("variable", "hint"),
    [("SLURM_STEP_NUM_TASKS", "srun --mpi=pmi2"), ("OMPI_COMM_WORLD_SIZE", "MPI4PY_MPIABI=openmpi")],
)
def test_a_launcher_that_does_not_match_the_library_is_rejected(run_cli, variable, hint):
    stderr = run_cli("sample", status=2, env={variable: "4"}).stderr
    assert "started 4 ranks" in stderr and hint in stderr and not os.listdir()


@pytest.mark.slow
@requires_open_mpi
def test_open_mpi_works_with_its_own_library_and_launcher_only():
    write_study(write_script_model("echo y = {{ a }}"))
    wrong_library = run_command(OPEN_MPI + build_job_command(4), status=2)
    # Each rank starts an Open MPI of its own, and those can race to make a shared temporary directory.
    isolated_launcher = [MPIRUN, "-n", "2", "sh", "-c", 'mkdir $PMI_RANK && TMPDIR=$PWD/$PMI_RANK exec "$@"', "sh"]
    wrong_launcher = run_command(isolated_launcher + build_job_command(4), status=2, MPI4PY_MPIABI="openmpi")
    assert [process.stderr.count("do not match") for process in (wrong_library, wrong_launcher)] == [
        1,
        1,
    ] and not read_model_calls()
    run_command(OPEN_MPI + build_job_command(4), MPI4PY_MPIABI="openmpi")
    assert len(read_model_calls()) == 4 + 1  # the state check


@pytest.mark.slow
@pytest.mark.parametrize("simulator_launcher", [[MPIRUN, "-n", "2"], pytest.param(OPEN_MPI, marks=requires_open_mpi)])
def test_a_simulator_can_use_mpi_itself(simulator_launcher):
    library = {} if simulator_launcher[0] == MPIRUN else {"MPI4PY_MPIABI": "openmpi"}
    write_study(
        write_script_model("")
        | {
            "command": [*simulator_launcher, sys.executable, "-c", SUM_OVER_RANKS],
            "environment": library,
            "timeout": 60,
        }
    )
    assert json.loads(run_command(build_job_command(2, ranks=2)).stdout) == [2 / 1024, 4 / 1024]


def test_max_concurrent_limits_concurrent_runs(tmp_path):
    count_tokens = f"touch {tmp_path}/token-{{{{ a }}}}; sleep 0.1; echo y = $(ls {tmp_path} | grep -c token-)"
    # The output depends on the other runs, which the repeat would take for a stateful model; `version` waives it.
    write_study(write_script_model(f"{count_tokens}; rm {tmp_path}/token-{{{{ a }}}}", max_concurrent=2, version="1"))
    assert max(json.loads(run_command(build_job_command(10, ranks=4)).stdout)) == 2


def start_blocked_job(tmp_path, ranks):
    """Start a job of six runs, each of which blocks until the file `go` exists."""
    start_orphans = "(sleep 600 &); (setsid sleep 600 &)"
    write_study(
        write_script_model(f"{start_orphans}; while [ ! -e {tmp_path}/go ]; do sleep 0.02; done; echo y = {{{{ a }}}}")
    )
    job = subprocess.Popen(build_job_command(6, ranks), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_until(lambda: len(read_model_calls()) == (ranks or 1))
    return job


@pytest.mark.slow
def test_sigusr1_lets_running_runs_run_command(tmp_path):
    job = start_blocked_job(tmp_path, ranks=2)
    for pid in find_ranks_in(tmp_path):
        os.kill(pid, signal.SIGUSR1)
    Path("go").touch()
    assert job.wait(60) == 75 and len(RunStore(Path("out")).runs) == 2
    run_command(build_job_command(6))
    assert len(read_model_calls()) == 6 + 2  # the resumed job's repeat, and its state check
    wait_until(lambda: not find_processes_in(tmp_path), 10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("signals", "ranks", "status"),
    [
        ([signal.SIGINT], None, 75),
        pytest.param([signal.SIGTERM] * 2, 2, 75, marks=pytest.mark.slow),
        ([signal.SIGKILL], None, -9),
        ([signal.SIGKILL], 2, -9),
    ],
)
def test_no_simulator_outlives_its_job_and_interrupted_runs_are_not_stored(tmp_path, signals, ranks, status):
    job = start_blocked_job(tmp_path, ranks)
    for signal_number in signals:
        job.send_signal(signal_number)
    assert job.wait(60) == status
    wait_until(lambda: not find_processes_in(tmp_path), 20)
    assert not RunStore(Path("out")).runs


@pytest.mark.slow
def test_status_works_during_a_job_and_a_second_job_is_rejected(tmp_path, run_cli):
    job = start_blocked_job(tmp_path, ranks=2)
    try:
        output = run_cli("status", "out").stdout
        assert "a job is running" in output and "0 done, 2 running" in output and "0 of 6 runs" in output
        running_id = next(Path("out/run-folders").iterdir()).stem
        assert "a = 0.00" in run_cli("status", "out", "--run", running_id[:8]).stdout
        assert "Another job is running" in run_command(build_job_command(6), status=2).stderr
    finally:
        Path("go").touch()
    assert job.wait(60) == 0
    assert "no job is running.\nRuns: 6 done, 0 running, 0 failed" in run_cli("status", "out").stdout
