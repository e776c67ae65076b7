"""Jobs on three hosts, which are network namespaces on a private bridge, and share the file system. Needs root."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest

from hpcuq.execution.store import RunStore
from tests.support.studies import MPIRUN, read_model_calls, wait_until, write_script_model, write_study

pytestmark = pytest.mark.hosts
HOST_NUMBERS = (1, 2, 3)
SUBNET = "192.0.2"  # reserved for documentation; the namespaces have no route to any other network
# Stands in for `ssh -x ADDRESS COMMAND`.
REMOTE_SHELL = """#!/bin/sh
number=${{2##*.}}
shift 2
exec ip netns exec {prefix}$number unshare --uts sh -c "hostname host$number; exec $*"
"""
# Runs on host 3 block while the file `hold` exists, and those elsewhere until one has started on host 3.
SIMULATOR = """
[ $(hostname) = host3 ] && touch {directory}/started
while [ -e {directory}/hold ] && [ $(hostname) = host3 -o ! -e {directory}/started ]; do sleep 0.05; done
sleep 0.1
echo y = {{{{ a * x }}}}
"""


def run_ip(*argv):
    return subprocess.run(["ip", *argv], check=True, capture_output=True, text=True, timeout=30).stdout


@dataclass
class Cluster:
    prefix: str  # of the names of its namespaces

    def start_job(self):
        """Start `hpcuq sample` with two ranks on each host. Its output goes to the file `log`."""
        remote_shell = Path("remote-shell").absolute()
        remote_shell.write_text(REMOTE_SHELL.format(prefix=self.prefix))
        remote_shell.chmod(0o755)
        hosts = ",".join(f"{SUBNET}.{number}:2" for number in HOST_NUMBERS)
        launcher = f"{MPIRUN} -launcher ssh -launcher-exec {remote_shell} -iface eth0 -hosts {hosts} -n 6"
        transport = {"FI_PROVIDER": "tcp", "UCX_TLS": "tcp,self"}  # shared memory would bypass the links
        with open("log", "w") as log:
            return subprocess.Popen(
                [remote_shell, "-x", f"{SUBNET}.1", f"{launcher} {sys.executable} -m hpcuq.sample"],
                env=os.environ | transport | {"HPCUQ_RANK_TIMEOUT": "8"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def list_processes(self, number):
        return [int(text) for text in run_ip("netns", "pids", f"{self.prefix}{number}").split()]

    def kill_host(self, number):
        for process_id in self.list_processes(number):
            with suppress(ProcessLookupError):
                os.kill(process_id, signal.SIGKILL)

    def set_link(self, number, state):
        run_ip("-n", f"{self.prefix}switch", "link", "set", f"port{number}", state)


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    if os.geteuid() or not shutil.which("ip"):
        pytest.skip("needs root and iproute2")
    monkeypatch.chdir(tmp_path)
    write_study(write_script_model(SIMULATOR.format(directory=tmp_path)))
    cluster = Cluster(f"hpcuq-{os.urandom(4).hex()}-")
    switch = f"{cluster.prefix}switch"
    with ExitStack() as stack:
        run_ip("netns", "add", switch)
        stack.callback(run_ip, "netns", "delete", switch)
        run_ip("-n", switch, "link", "add", "bridge0", "up", "type", "bridge")
        for number in HOST_NUMBERS:
            host = f"{cluster.prefix}{number}"
            run_ip("netns", "add", host)
            stack.callback(run_ip, "netns", "delete", host)
            stack.callback(cluster.kill_host, number)
            run_ip("-n", switch, "link", "add", f"port{number}", "type", "veth", "peer", "eth0", "netns", host)
            run_ip("-n", switch, "link", "set", f"port{number}", "master", "bridge0", "up")
            run_ip("-n", host, "address", "add", f"{SUBNET}.{number}/24", "dev", "eth0")
            run_ip("-n", host, "link", "set", "eth0", "up")
            run_ip("-n", host, "link", "set", "lo", "up")
        yield cluster


def read_draws(directory="study.results"):
    with h5py.File(Path(directory, "posterior.h5")) as file:
        return file["posterior/a"][()]


def assert_draws_equal_a_serial_jobs(run_cli):
    run_cli("sample", "--out", "serial")
    np.testing.assert_array_equal(read_draws(), read_draws("serial"))


def start_held_job(cluster):
    """Return a job that has a run in progress on host 3, and a finished one from another host."""
    Path("hold").touch()
    job = cluster.start_job()
    wait_until(lambda: Path("started").exists() and RunStore(Path("study.results")).runs)
    return job


def test_a_job_uses_all_three_hosts_and_gives_the_serial_draws(cluster, run_cli):
    assert cluster.start_job().wait(200) == 0, Path("log").read_text()
    runs = RunStore(Path("study.results")).runs.values()
    assert {run.host for run in runs} == {"host1", "host2", "host3"}
    assert all(run.host == f"host{1 + run.rank // 2}" for run in runs)
    assert_draws_equal_a_serial_jobs(run_cli)


def test_a_killed_host_ends_the_job_and_the_next_job_repeats_no_finished_run(cluster, run_cli):
    job = start_held_job(cluster)
    cluster.kill_host(3)
    job.wait(120)
    wait_until(lambda: not any(map(cluster.list_processes, HOST_NUMBERS)))
    assert "host3" in run_cli("status").stdout.partition("Interrupted when the job ended")[2]
    finish_times = {run.id: run.finish_time for run in RunStore(Path("study.results")).runs.values()}
    Path("hold").unlink()
    assert cluster.start_job().wait(200) == 0, Path("log").read_text()
    runs = RunStore(Path("study.results")).runs
    assert {run_id: runs[run_id].finish_time for run_id in finish_times} == finish_times
    assert_draws_equal_a_serial_jobs(run_cli)


def test_a_host_whose_link_is_cut_is_named_and_the_job_completes_without_it(cluster, run_cli):
    job = start_held_job(cluster)
    cluster.set_link(3, "down")
    exit_status = job.wait(200)
    log = Path("log").read_text()
    assert exit_status == 0, log
    assert "on host3 sent no heartbeat for 8 s" in log
    assert "host3" not in {run.host for run in RunStore(Path("study.results")).runs.values()}
    assert len(read_model_calls()) > len(set(read_model_calls()))  # the held run was made again
    wait_until(lambda: len(cluster.list_processes(3)) <= 1)  # all but the launcher's proxy end by themselves
    Path("hold").unlink()
    assert_draws_equal_a_serial_jobs(run_cli)
