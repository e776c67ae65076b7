import re
from unittest.mock import Mock

import pytest

from hpcuq.cli.main import run_with_error_handling
from hpcuq.runtime.mpi import Executor


def test_version_reports_the_mpi_library_and_tasmanian(run_cli):
    assert re.search(r"Tasmanian \d.*\nMPI library: (MPICH|Open MPI) v?\d", run_cli("--version").stdout)
    assert "none found" in run_cli("--version", env={"MPI4PY_LIBMPI": "/absent/libmpi.so"}).stdout


@pytest.mark.parametrize(
    ("error", "expected"),
    [(MemoryError(), "Out of memory."), (MemoryError("needs 8 TiB"), "Out of memory: needs 8 TiB.")],
)
def test_a_memory_error_is_named(error, expected, monkeypatch, capsys):
    monkeypatch.setattr("hpcuq.cli.main.dispatch_command", Mock(side_effect=error))
    assert run_with_error_handling(["sample"], Executor()) == 1
    assert f"hpcuq: {expected}" in capsys.readouterr().err
