"""Results that an earlier release stored open whole, and resume without repeating a run.

A later learner may add runs to those that are stored. So the tests require only that no stored run is changed or made
again, and that the new runs belong to the same model.
"""

import h5py
import numpy as np
import pytest

import hpcuq
from hpcuq.errors import EXIT_UNTRUSTWORTHY
from hpcuq.execution.store import RunStore
from hpcuq.io.hdf5.files import FORMAT_VERSION
from hpcuq.io.journal import serialize_run
from hpcuq.io.tables.reading import read_table
from hpcuq.records.run import RunStatus
from tests.stored.make_archives import answer_request
from tests.support.archives import extract_archive

# OpenBLAS then rounds a fit differently from the processor that made the archives.
OTHER_PROCESSOR = {"OPENBLAS_CORETYPE": "Nehalem"}
MAX_OFFLINE_ROUNDS = 8


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def results_directory(request, tmp_path):
    """The results of every command, in each format."""
    return extract_archive(f"format-{request.param}", tmp_path)


def read_dataset(path, name):
    with h5py.File(path) as file:
        return file[name][()]


def read_finished_runs(results_directory):
    """By id, from `runs.h5` and the journals."""
    runs = RunStore(results_directory).runs
    return {run_id: run for run_id, run in runs.items() if run.status != RunStatus.REQUESTED}


def assert_no_run_repeated(stored_runs, results_directory):
    runs = read_finished_runs(results_directory)
    for run_id, stored_run in stored_runs.items():
        assert serialize_run(runs[run_id]) == serialize_run(stored_run)
    assert {run.inputs_digest for run in runs.values()} == {run.inputs_digest for run in stored_runs.values()}
    distinct_inputs = {(run.experiment, *sorted(run.parameters.items())) for run in runs.values()}
    assert len(distinct_inputs) == len(runs)


def assert_truth_recovered(directory):
    """The data of every archive were generated with `start` near 85 and `time_constant` = 25."""
    findings = hpcuq.load_posterior(directory).findings
    assert findings.trustworthy
    for name, true_value in {"start": 85, "time_constant": 25}.items():
        assert findings.summary[name]["mean"] == pytest.approx(true_value, abs=4 * findings.summary[name]["sd"])


def assert_results_open(run_cli, directory, data_path, status=0, tolerance=1e-3):
    """`export`, `load_surrogate` and `report` work. Returns the text of the report."""
    draws = read_dataset(directory / "posterior.h5", "posterior/time_constant")
    run_cli("export", directory, status=status)
    assert (read_table(directory / "export/draws.csv")["time_constant"] == draws.ravel()).all()

    data = read_table(data_path)
    expected = data["room"] + (85.3 - data["room"]) * np.exp(-data["minutes"] / 24.9)
    predicted = hpcuq.load_surrogate(directory)([[85.3, 24.9]]).reshape(len(expected), -1)
    assert predicted[:, 0] == pytest.approx(expected, abs=tolerance)

    run_cli("report", directory)
    return (directory / "report.html").read_text()


def test_results_of_every_command_open(results_directory, run_cli, tmp_path):
    page = assert_results_open(run_cli, results_directory, tmp_path / "data.csv")
    for phrase in ("The chains have converged", "Sobol", "Wilks"):
        assert phrase in page


@pytest.mark.slow
def test_no_command_adds_runs_on_another_processor(results_directory, run_cli):
    outputs = read_dataset(results_directory / "runs.h5", "outputs")
    start_draws = read_dataset(results_directory / "posterior.h5", "posterior/start")
    for command in ("screen", "sobol", "sample", "propagate"):
        run_cli(command, env=OTHER_PROCESSOR)
    assert np.array_equal(read_dataset(results_directory / "runs.h5", "outputs"), outputs)
    assert np.array_equal(read_dataset(results_directory / "posterior.h5", "posterior/start"), start_draws)


@pytest.mark.slow
def test_damaged_surrogate_is_refitted_from_stored_runs(results_directory, run_cli):
    outputs = read_dataset(results_directory / "runs.h5", "outputs")
    (results_directory / "surrogate.h5").write_bytes(b"truncated")
    run_cli("sample")
    assert hpcuq.load_surrogate(results_directory).parameters == ["start", "time_constant"]
    assert np.array_equal(read_dataset(results_directory / "runs.h5", "outputs"), outputs)


@pytest.mark.slow
@pytest.mark.parametrize(("scenario", "done_count", "failed_count"), [("external", 104, 4), ("spreads", 162, 0)])
def test_finished_job_opens_and_resumes(scenario, done_count, failed_count, run_cli, tmp_path):
    results = extract_archive(f"format-1-{scenario}", tmp_path)
    stored_runs = read_finished_runs(results)
    assert len(stored_runs) == done_count + failed_count
    assert f"{done_count} done" in run_cli("status", results).stdout
    assert "The chains have converged" in assert_results_open(run_cli, results, tmp_path / "data.csv")

    run_cli("sample", env=OTHER_PROCESSOR)
    assert_no_run_repeated(stored_runs, results)
    assert_truth_recovered(results)


@pytest.mark.slow
def test_variants_open_and_resume(run_cli, tmp_path):
    results = extract_archive("format-1-variants", tmp_path)
    stored_runs = read_finished_runs(results)
    assert len(stored_runs) == 172
    assert "172 done" in run_cli("status", results).stdout
    run_cli("report", results)
    assert set(read_table(results / "tables/variant_samplers.csv")["variant"]) == {"stated", "inferred"}

    for variant, study_file in {"stated": "study.toml", "inferred": "inferred.toml"}.items():
        assert_results_open(run_cli, results / variant, tmp_path / "data.csv")
        run_cli("sample", study_file, "--out", results, "--name", variant, env=OTHER_PROCESSOR)
        assert_truth_recovered(results / variant)
    assert_no_run_repeated(stored_runs, results)


@pytest.mark.slow
def test_offline_study_opens_and_resumes(run_cli, tmp_path):
    results = extract_archive("format-1-offline", tmp_path)
    stored_runs = read_finished_runs(results)
    assert len(stored_runs) == 28
    assert "28 done" in run_cli("status", results).stdout
    page = assert_results_open(run_cli, results, tmp_path / "data.csv", status=EXIT_UNTRUSTWORTHY, tolerance=0.5)
    assert "not yet checked" in page

    answered_ids = set(stored_runs)
    for _ in range(MAX_OFFLINE_ROUNDS):
        requested_ids = answer_request(results / "requested/runs.csv", tmp_path / "answer.csv")
        assert requested_ids.isdisjoint(answered_ids)
        answered_ids |= requested_ids
        run_cli("import", "study.toml", "answer.csv")
        process = run_cli("sample", status=None)
        if process.returncode != EXIT_UNTRUSTWORTHY:
            break
    assert process.returncode == 0, process.stdout + process.stderr
    assert set(read_finished_runs(results)) == answered_ids
    assert_no_run_repeated(stored_runs, results)
    assert_truth_recovered(results)


def test_job_killed_during_refinement_resumes(run_cli, tmp_path):
    results = extract_archive("format-1-killed", tmp_path)
    stored_runs = read_finished_runs(results)
    assert len(stored_runs) == 51
    assert not (results / "runs.h5").exists()
    assert "51 done" in run_cli("status", results).stdout

    run_cli("sample", env=OTHER_PROCESSOR)
    assert_no_run_repeated(stored_runs, results)
    assert_truth_recovered(results)
    assert_results_open(run_cli, results, tmp_path / "data.csv", tolerance=0.05)
