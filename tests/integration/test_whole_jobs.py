"""`hpcuq sample` end to end: with real simulators, at several rank counts, and after signals."""

import csv
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest

from hpcuq.execution.store import RunStore
from hpcuq.records.run import RunStatus
from tests.support.studies import (
    MPIRUN,
    find_processes_in,
    find_ranks_in,
    read_model_calls,
    wait_until,
    write_script_model,
    write_study,
)

BASE_TOML = """
parameters.a = { prior = "uniform", lower = 0, upper = 2 }
parameters.b = { prior = "uniform", lower = 0, upper = 2 }
data = { file = "data.csv", outputs = ["y"], experiment = "x" }
noise.sd = 0.05
"""
PYTHON_MODEL_TOML = 'model.python = "model.py:evaluate_decay"\n'
DIRECT_SAMPLING_TOML = PYTHON_MODEL_TOML + 'surrogate.kind = "none"\n'
EXTERNAL_MODEL_TOML = """
[model]
command = ["sh", "sim.sh"]
templates = ["sim.sh"]
outputs.y = { file = "stdout", regex = 'y = (.*)' }
"""
PYTHON_MODEL_SOURCE = """
import numpy as np

def evaluate_decay(parameters, conditions):
    return {"y": parameters["a"] * np.exp(-parameters["b"] * conditions["x"])}
"""
# `hpcuq sample`, scheduled on two or more ranks as it otherwise is on nine or more.
ASYNCHRONOUS_JOB = """
import os
from hpcuq.cli.main import main
if os.environ.get("PMI_RANK") == "0":
    from hpcuq.workflow import learning_loop
    learning_loop.MAX_SYNCHRONOUS_RANKS = 1
main(["sample"])
"""
# It logs its run id, leaves an orphan process, and fails in a corner of the prior that contains a grid node.
SIMULATOR_TEMPLATE = """
echo ${PWD##*/} >> {{ study_folder }}/calls
sleep 600 &
sleep 0.03
echo y = {{ "NaN" if a + b < 1.1 else a * exp(-b * x) }}
"""


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text("x,y\n0.2,1.21\n1.0,0.56\n2.0,0.19\n")
    Path("sim.sh").write_text(SIMULATOR_TEMPLATE)
    Path("model.py").write_text(PYTHON_MODEL_SOURCE)


def read_draws(directory):
    """Return `(variables, chains, draws)` values, with the variables in alphabetical order."""
    with h5py.File(Path(directory, "posterior.h5")) as file:
        group = file["posterior"]
        return np.array([group[name][()] for name in sorted(group) if group[name].ndim == 2])


def start_job(rank_count, is_asynchronous=False):
    launcher = [MPIRUN, "-n", str(rank_count)] if rank_count > 1 else []
    arguments = ["-c", ASYNCHRONOUS_JOB] if is_asynchronous else ["-m", "hpcuq.sample"]
    return subprocess.Popen([*launcher, sys.executable, *arguments], stdout=subprocess.DEVNULL)


def assert_same_posterior(draws, expected_draws, has_same_points):
    """Surrogates from different points are each within 0.1 sd of the posterior."""
    if has_same_points:
        np.testing.assert_array_equal(draws, expected_draws)
    for statistic in (np.mean, np.std):
        differences = statistic(draws, axis=(1, 2)) - statistic(expected_draws, axis=(1, 2))
        assert (np.abs(differences) < 0.2 * expected_draws.std(axis=(1, 2))).all()


def assert_hdf5_files_are_readable(directory):
    def read_dataset(_, node):
        if isinstance(node, h5py.Dataset):
            assert np.shape(node[()]) == node.shape

    for path in directory.rglob("[!.]*.h5"):
        with h5py.File(path) as file:
            file.visititems(read_dataset)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "executable", "true_values"), [("ngspice", "ngspice", [0.0033, 47]), ("calculix", "ccx", [70, 0.33])]
)
def test_example_recovers_its_known_parameters(run_cli, example, executable, true_values):
    if not shutil.which(executable):
        pytest.skip(f"{executable} is not installed")
    run_cli("init", example, "example")
    run_cli("sample", "example/study.toml", ranks=2)
    draws = read_draws("example/study.results")
    mean = draws.mean(axis=(1, 2))
    sd = draws.std(axis=(1, 2))
    assert (np.abs(mean - true_values) < 3 * sd).all()
    assert (sd < 0.04 * mean).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rank_counts", "extra_toml"),
    [
        ((2, 3), PYTHON_MODEL_TOML),
        pytest.param((64,), PYTHON_MODEL_TOML + "surrogate.batch = 16", marks=pytest.mark.slow),
        pytest.param(
            (2, 3, 64), DIRECT_SAMPLING_TOML + "sampler = { chains = 4, steps = 2000 }", marks=pytest.mark.slow
        ),
    ],
    ids=["surrogate", "surrogate-64-ranks", "direct"],
)
def test_draws_do_not_depend_on_the_rank_count_and_every_chain_differs(run_cli, rank_counts, extra_toml):
    Path("study.toml").write_text(BASE_TOML + extra_toml)
    exit_status = run_cli("sample", "--out", "serial", status=None).returncode
    assert exit_status in (0, 3)
    serial_draws = read_draws("serial")
    assert len(np.unique(serial_draws[0], axis=0)) == serial_draws.shape[1]
    for rank_count in rank_counts:
        run_cli("sample", "--out", rank_count, ranks=rank_count, status=exit_status)
        np.testing.assert_array_equal(read_draws(str(rank_count)), serial_draws)


@pytest.mark.slow
def test_job_stopped_on_four_ranks_resumes_on_two_with_the_same_draws_and_counts_its_failed_runs(run_cli):
    Path("study.toml").write_text(BASE_TOML + EXTERNAL_MODEL_TOML)
    verdict = run_cli("sample", "--out", "uninterrupted").stdout.split("Verdict")[1]
    failed_count = sum(run.status != RunStatus.OK for run in RunStore(Path("uninterrupted")).runs.values())
    assert failed_count
    assert re.search(rf"\b{failed_count} (of [\d,]+ )?(model )?runs", verdict)

    call_count = len(read_model_calls())
    job = start_job(4)
    wait_until(lambda: len(read_model_calls()) > call_count + 40)
    job.send_signal(signal.SIGUSR1)
    assert job.wait(60) == 75
    run_cli("sample", ranks=2)
    np.testing.assert_array_equal(read_draws("study.results"), read_draws("uninterrupted"))

    call_count = len(read_model_calls())
    run_cli("sample", "--retry-failed")
    assert len(read_model_calls()) == call_count + 2 * failed_count + 3  # two attempts, and a repeat per experiment


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("kill_count", "extra_toml", "is_asynchronous"),
    [
        (50, "sampler = { steps = 200_000, thin = 100 }" + EXTERNAL_MODEL_TOML, False),
        (50, EXTERNAL_MODEL_TOML, True),
        (10, DIRECT_SAMPLING_TOML + "sampler = { chains = 4, steps = 50_000 }", False),
    ],
    ids=["surrogate", "asynchronous", "direct"],
)
def test_sigkill_at_random_times_loses_no_run_and_changes_no_draw(
    run_cli, tmp_path, kill_count, extra_toml, is_asynchronous
):
    Path("study.toml").write_text(BASE_TOML + extra_toml)
    run_cli("sample", "--out", "jit-warmup")
    start_time = time.monotonic()
    run_cli("sample", "--out", "uninterrupted")
    job_seconds = time.monotonic() - start_time
    rng = random.Random(1)
    output_directory = Path("study.results")
    stored_run_ids = set()
    remaining_kills = kill_count
    while remaining_kills or output_directory.exists():
        Path("calls").write_text("")
        job = start_job(rng.choice([1, 3, 4] if is_asynchronous else [1, 2, 3]), is_asynchronous)
        try:
            assert job.wait(rng.uniform(0.05, 0.4) * job_seconds if remaining_kills else 200) == 0
        except subprocess.TimeoutExpired:
            assert remaining_kills
            with suppress(ProcessLookupError):
                os.kill(rng.choice([job.pid, *find_ranks_in(tmp_path)]), signal.SIGKILL)
            if job.wait(60) != 0:
                remaining_kills -= 1
        wait_until(lambda: not find_processes_in(tmp_path), timeout=20)
        assert not stored_run_ids & {Path(line).stem for line in read_model_calls()}
        assert_hdf5_files_are_readable(output_directory)
        run_ids = set(RunStore(output_directory).runs)
        print(
            remaining_kills, job.returncode, len(run_ids), sorted(path.name for path in output_directory.rglob("*.h5"))
        )
        assert stored_run_ids <= run_ids
        stored_run_ids = run_ids
        if job.returncode == 0:  # the job completed, so the remaining kills need a new one
            assert_same_posterior(read_draws(output_directory), read_draws("uninterrupted"), not is_asynchronous)
            shutil.rmtree(output_directory)
            stored_run_ids = set()


@pytest.mark.slow
def test_offline_job_reaches_the_posterior_through_its_requested_runs(run_cli):
    write_study(write_script_model("echo y = {{ a * x }}", offline=True))
    for _ in range(10):
        if run_cli("sample", status=None).returncode == 0:
            break
        requested_rows = csv.DictReader(Path("study.results/requested/runs.csv").read_text().splitlines())
        requested_values = [float(row["a"]) for row in requested_rows]
        Path("completed.csv").write_text("a,y\n" + "".join(f"{a:.8g},{2 * a}\n" for a in requested_values))
        run_cli("import", "study.toml", "completed.csv")
    else:
        pytest.fail("the job still requested runs after 10 imports")
    draws = read_draws("study.results")
    assert not read_model_calls()
    assert (draws.mean(), draws.std()) == pytest.approx((0.5, 0.05), rel=0.05)
