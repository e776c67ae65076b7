"""The status of a results directory."""

import os
from pathlib import Path

import pytest

from hpcuq.errors import InputError
from hpcuq.workflow.status import read_status
from tests.support.studies import (
    evaluate_study,
    make_study,
    write_script_model,
)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_status_lists_failures_with_parameters_reason_and_log(run_cli):
    _, cost = evaluate_study(
        make_study(write_script_model("[ {{ a }} = 0.5 ] && echo y = 1 || { echo diverged; exit 3; }")), [0.5, 0.25]
    )
    output = run_cli("status", "out").stdout
    assert all(
        part in output for part in ("1 done, 0 running, 1 failed", "a = 0.25", "status 3", cost.failures[0]["log"])
    )
    output = run_cli("status", "out", "--run", cost.failures[0]["id"]).stdout
    assert os.uname().nodename in output and "diverged" in output
    with pytest.raises(InputError, match="contains no results"):
        read_status(Path("elsewhere"))
