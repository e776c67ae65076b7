"""What a simulator inherits from the launcher and the batch system."""

import os
import subprocess

import pytest

from hpcuq.models.external.environment import build_simulator_environment
from tests.support.studies import MPIRUN


@pytest.mark.parametrize("variable", ["PBS_NODEFILE", "LSB_MCPU_HOSTS", "SLURM_NODELIST"])
def test_a_simulators_mpirun_is_given_no_host_of_the_allocation(monkeypatch, tmp_path, variable):
    (tmp_path / "nodes").write_text("first-host\n")
    monkeypatch.setenv(variable, str(tmp_path / "nodes"))
    environment = build_simulator_environment()
    assert variable not in environment
    process = subprocess.run([MPIRUN, "-n", "1", "hostname"], env=environment, capture_output=True, timeout=30)
    assert process.stdout.decode().strip() == os.uname().nodename


def test_site_settings_are_kept_and_the_launchers_state_is_not(monkeypatch):
    kept = {"OMPI_MCA_btl": "^openib", "OMPI_MCA_orte_tmpdir_base": "/scratch", "SLURM_JOB_ID": "7", "PBS_JOBID": "7"}
    removed = {"OMPI_MCA_ess": "pmi", "OMPI_COMM_WORLD_RANK": "3", "PMI_FD": "9", "SLURM_STEP_ID": "0"}
    for name, value in (kept | removed | {"SLURM_NTASKS": "64"}).items():
        monkeypatch.setenv(name, value)
    environment = build_simulator_environment()
    assert (kept | {"SLURM_OVERLAP": "1", "SLURM_NTASKS": "1"}).items() <= environment.items()
    assert not removed.keys() & environment.keys()
