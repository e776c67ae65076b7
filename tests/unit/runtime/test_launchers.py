"""Detection of the launcher from the environment, and of silent ranks."""

import pytest

from hpcuq.errors import InputError
from hpcuq.runtime import heartbeats
from hpcuq.runtime.launchers import detect_launcher


@pytest.mark.parametrize(
    ("variables", "expected_rank_and_min_size"),
    [
        ("", None),
        ("SLURM_PROCID=0 SLURM_NTASKS=64", None),  # a batch script
        ("PMI_RANK=0 PMI_SIZE=1 SLURM_STEP_NUM_TASKS=4", None),
        ("PMI_RANK=2 PMI_SIZE=3", (2, 3)),
        ("PMI_RANK=2 PMI_SIZE=3 HPCUQ_SERIAL=1", None),
        ("PMI_ID=1 PMI_RANK=0 PMI_SIZE=1", (1, 2)),
        ("PALS_RANKID=5", (5, 6)),
        ("PMIX_RANK=0", (0, 1)),
        ("PMIX_RANK=0 SLURM_STEP_NUM_TASKS=1", (0, 1)),
        ("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=3 SLURM_PTY_PORT=1", (1, 3)),
    ],
)
def test_a_rank_variable_identifies_a_launcher(monkeypatch, variables, expected_rank_and_min_size):
    monkeypatch.setattr("os.ctermid", lambda: "/no-controlling-terminal")
    for assignment in variables.split():
        monkeypatch.setenv(*assignment.split("="))
    launcher = detect_launcher()
    assert (launcher and (launcher.rank, launcher.min_size)) == expected_rank_and_min_size


def test_a_silent_rank_is_lost_after_the_timeout_but_not_after_a_suspension(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(heartbeats.time, "monotonic", lambda: clock[0])
    monitor = heartbeats.HeartbeatMonitor(timeout=60)
    monitor.record_message(1)
    clock[0] = 1e4
    assert monitor.pop_silent_ranks() == []
    loss_times = {}
    for second in range(1, 200):
        clock[0] = 1e4 + second
        monitor.record_message(2)
        loss_times |= dict.fromkeys(monitor.pop_silent_ranks(), second)
    assert loss_times == {1: 60}


@pytest.mark.parametrize("text", ["soon", "0", "nan"])
def test_an_invalid_rank_timeout_is_rejected(monkeypatch, text):
    monkeypatch.setenv("HPCUQ_RANK_TIMEOUT", text)
    with pytest.raises(InputError, match="HPCUQ_RANK_TIMEOUT"):
        heartbeats.get_rank_timeout()
