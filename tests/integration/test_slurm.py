"""The templates in jobs/, under a real one-node SLURM on loopback. Needs root."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import h5py
import pytest

from tests.support.paths import REPOSITORY_ROOT
from tests.support.studies import (
    MPIRUN,
    SUM_OVER_RANKS,
    find_processes_in,
    read_model_calls,
    wait_until,
    write_script_model,
    write_study,
)

pytestmark = pytest.mark.slurm
JOBS_DIRECTORY = REPOSITORY_ROOT / "jobs"
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
AuthInfo=socket={scratch}/munge.sock,cred_expire=20
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
StateSaveLocation={scratch}/state
SlurmdSpoolDir={scratch}/spool
SlurmctldPidFile={scratch}/slurmctld.pid
SlurmdPidFile={scratch}/slurmd.pid
SlurmctldLogFile={scratch}/slurmctld.log
SlurmdLogFile={scratch}/slurmd.log
NodeName={host} NodeAddr=127.0.0.1 CPUs=16
PartitionName=p Nodes=ALL Default=YES State=UP
"""


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def run_slurm():
    """Yields a function that runs a SLURM command on a private cluster, and returns what it prints."""
    if os.geteuid() or not all(map(shutil.which, ("munged", "slurmctld", "slurmd", "sbatch"))):
        pytest.skip("needs root, munge and SLURM")
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        host = socket.gethostname().split(".")[0]
        ports = (find_free_port(), find_free_port())
        Path(scratch, "slurm.conf").write_text(CONFIGURATION.format(host=host, ports=ports, scratch=scratch))
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        environment = os.environ | {"SLURM_CONF": f"{scratch}/slurm.conf", "PATH": path}

        def run_command(*argv):
            return subprocess.run(argv, env=environment, capture_output=True, text=True, timeout=120).stdout.strip()

        def start_daemon(*argv):
            daemon = subprocess.Popen(argv, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            stack.callback(daemon.wait, 30)
            stack.callback(daemon.terminate)

        run_command("mungekey", "-c", "-k", f"{scratch}/key")
        files = [f"--{name}-file={scratch}/{name}" for name in ("key", "pid", "log", "seed")]
        start_daemon("munged", "--foreground", "--force", f"--socket={scratch}/munge.sock", *files)
        wait_until(Path(scratch, "munge.sock").exists)
        start_daemon("slurmctld", "-D")
        start_daemon("slurmd", "-D")
        wait_until(lambda: run_command("sinfo", "-h", "-o", "%T") == "idle")
        yield run_command
        run_command("scancel", "--partition=p")
        wait_until(lambda: not run_command("squeue", "-h"))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def submit_job(run_slurm, template, *options):
    return run_slurm(
        "sbatch", "--parsable", "--ntasks=2", "--output=log", *options, str(JOBS_DIRECTORY / template), "study.toml"
    )


def wait_for_completion(run_slurm, job):
    """Wait for a job to complete successfully, and return its record and its posterior mean."""
    final_states = ("COMPLETED", "FAILED", "TIMEOUT", "CANCELLED")
    wait_until(lambda: run_slurm("squeue", "-h", "-t", "all", "-j", job, "-o", "%T") in final_states, 200)
    record = run_slurm("scontrol", "show", "job", job)
    assert "JobState=COMPLETED" in record, record + Path("log").read_text()
    wait_until(lambda: not find_processes_in(Path.cwd()), 20)
    with h5py.File("study.results/posterior.h5") as file:
        return record, file["posterior/a"][()].mean()


def test_allocation_template_completes(run_slurm):
    write_study(write_script_model("echo y = {{ a * x }}"))
    assert wait_for_completion(run_slurm, submit_job(run_slurm, "allocation.sbatch"))[1] == pytest.approx(0.5, abs=0.01)


def test_multicore_template_runs_an_mpi_simulator(run_slurm):
    command = [MPIRUN, "-n", "2", sys.executable, "-c", SUM_OVER_RANKS]
    write_study(write_script_model("") | {"command": command, "timeout": 60})
    assert wait_for_completion(run_slurm, submit_job(run_slurm, "multicore.sbatch", "--cpus-per-task=2"))[
        1
    ] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("runs_end_in_time", [True, False])
def test_requeue_template_stops_requeues_and_completes(run_slurm, tmp_path, runs_end_in_time):
    blocking_script = f"while [ ! -e {tmp_path}/go ]; do sleep 0.05; done\necho y = {{{{ a * x }}}}"
    write_study(write_script_model(blocking_script))
    # SLURM checks time limits every 30 s, and this signal is due at the first check.
    options = ["--time=2", "--signal=B:USR1@110"] if runs_end_in_time else ["--export=ALL,STOP_TIMEOUT=1"]
    job = submit_job(run_slurm, "requeue.sbatch", *options)
    wait_until(lambda: len(read_model_calls()) == 2)
    if runs_end_in_time:
        wait_until(lambda: "Stopping" in Path("log").read_text(), 90)
    else:
        run_slurm("scancel", "--batch", "--signal=USR1", job)
        wait_until(lambda: not find_processes_in(tmp_path))
    Path("go").touch()
    wait_until(lambda: "Restarts=1" in run_slurm("scontrol", "show", "job", job))
    run_slurm("scontrol", "update", f"JobId={job}", "TimeLimit=60")
    record, mean = wait_for_completion(run_slurm, job)
    assert "Restarts=1" in record and mean == pytest.approx(0.5, abs=0.01)
    interrupted_count = 0 if runs_end_in_time else 2
    repeat_count = len(read_model_calls()) - len(set(read_model_calls())) - interrupted_count
    assert repeat_count in (1, 2)  # one repeat may verify the stored runs and exclude state too


@pytest.mark.parametrize("command", [["srun", "sh", "sim.sh"], ["sh", "-c", "srun sh sim.sh"]])
def test_a_simulators_srun_makes_one_task_inside_the_allocation(run_slurm, command):
    write_study(
        write_script_model("echo $SLURM_JOB_ID >> {{ study_folder }}/jobs; echo y = {{ a * x }}", command=command)
    )
    job = submit_job(run_slurm, "multicore.sbatch", "--cpus-per-task=2")
    assert wait_for_completion(run_slurm, job)[1] == pytest.approx(0.5, abs=0.01)
    assert set(Path("jobs").read_text().split()) == {job}
    assert len(read_model_calls()) <= len(set(read_model_calls())) + 1  # one point is repeated, to verify the model


def test_multicore_template_ends_when_a_rank_dies(run_slurm, tmp_path):
    write_study(write_script_model("echo $PPID >> {{ study_folder }}/ranks; sleep 600"))
    job = submit_job(run_slurm, "multicore.sbatch", "--cpus-per-task=2")
    wait_until(lambda: Path("ranks").exists() and len(Path("ranks").read_text().split()) == 2)
    os.kill(max(map(int, Path("ranks").read_text().split())), signal.SIGKILL)
    wait_until(lambda: not run_slurm("squeue", "-h", "-j", job))
    assert re.search(r"task \d: Killed", Path("log").read_text())
    wait_until(lambda: not find_processes_in(tmp_path), 20)
