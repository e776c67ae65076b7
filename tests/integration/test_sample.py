"""`hpcuq sample` and `hpcuq.calibrate`: results files, resumed chains and the Python interface."""

import os
import re

import h5py
import numpy as np
import pytest

import hpcuq
from hpcuq.errors import HpcuqError, JobStoppedError
from hpcuq.io.hdf5.files import FORMAT_VERSION
from hpcuq.sampling import driver
from tests.support.exact_answers import evaluate_line, run_calibration
from tests.support.reference_cases import make_normal_prior, make_uniform_prior

LINE_STUDY = {
    "parameters": {"a": make_normal_prior(0, 3), "b": make_uniform_prior(0, 4)},
    "data": {
        "table": {"test": ["p", "q", "r"], "x": [0.0, 1, 2], "y": [0.2, 1.1, 2.3]},
        "outputs": ["y"],
        "experiment": "test",
    },
    "noise": {"sd": 0.5},
    "model": evaluate_line,
}
SPREAD_PARAMETERS = {
    "a": make_normal_prior(0, 3) | {"spread": make_uniform_prior(0.1, 1)},
    "b": make_uniform_prior(0, 4),
}


def have_equal_draws(first, second):
    return all(np.array_equal(first.draws[name], second.draws[name]) for name in first.draws)


@pytest.mark.slow
def test_demonstration(run_cli, tmp_path):
    import arviz

    process = run_cli("sample", ranks=2)
    assert "demonstration" in process.stderr
    assert "stand-in" in process.stdout
    assert "Verdict: trustworthy" in process.stdout
    path = tmp_path / "bfbt.results" / "posterior.h5"
    data = arviz.from_netcdf(path)
    assert {"posterior", "sample_stats", "observed_data"} <= set(data.children)
    assert data.posterior["P1008"].dims == ("chain", "draw")
    assert data.observed_data["VoidF4"][0] == 64.5
    printed_row = re.search(r"^P1012 +(.*)", process.stdout, re.MULTILINE)[1].split()
    expected = [data.posterior["P1012"].mean(), arviz.rhat(data)["P1012"], arviz.ess(data)["P1012"]]
    assert [float(printed_row[column]) for column in (0, 5, 6)] == pytest.approx(list(map(float, expected)), rel=2e-4)
    with h5py.File(path) as file:
        assert file.attrs["format_version"] == FORMAT_VERSION
        assert file.attrs["sampling_seconds"] > 0


@pytest.mark.slow
def test_collocate_writes_a_surrogate_and_short_chains_exit_3(run_cli, tmp_path):
    run_cli("init", "bfbt", ".")
    with (tmp_path / "study.toml").open("a") as file:
        file.write("\n[surrogate]\nprecision = 4\n[sampler]\nsteps = 20\n")
    assert "126 points" in run_cli("collocate").stdout
    surrogate = hpcuq.load_surrogate(tmp_path / "study.results" / "surrogate.h5")
    assert surrogate(np.ones((3, 5))).shape == (3, 32)
    assert len(surrogate.degrees) == 126
    process = run_cli("sample", status=3)
    assert "NOT TRUSTWORTHY" in process.stdout
    assert "Raise `steps`" in process.stdout


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["auto", "scaled-am"])
def test_extended_chains_equal_uninterrupted_chains(algorithm, tmp_path):
    def sample_steps(output_directory, step_count):
        sampler = {"algorithm": algorithm, "steps": step_count, "burn_in": 130, "thin": 7, "chains": 40}
        return run_calibration(output_directory, **LINE_STUDY, sampler=sampler)

    uninterrupted = sample_steps(None, 10_000)
    first_half = sample_steps(tmp_path, 5_001)
    extended = sample_steps(tmp_path, 10_000)
    assert uninterrupted.draws["a"].shape == (40, 9870 // 7)
    assert have_equal_draws(uninterrupted, extended)
    assert np.array_equal(first_half.draws["a"], uninterrupted.draws["a"][:, : 4871 // 7])
    assert extended.findings.sampler["evaluations"] == uninterrupted.findings.sampler["evaluations"]
    assert len(np.unique(uninterrupted.draws["a"][:, -1])) == 40


def test_higher_target_ess_extends_the_chains(tmp_path):
    first = run_calibration(tmp_path, **LINE_STUDY, sampler={"ess": 7_000})
    extended = run_calibration(tmp_path, **LINE_STUDY, sampler={"ess": 60_000})
    assert extended.summary()["a"]["ess_bulk"] >= 60_000
    assert np.array_equal(first.draws["a"], extended.draws["a"][:, : first.draws["a"].shape[1]])


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [{}, {"sampler": {"algorithm": "rb-am"}}, {"parameters": SPREAD_PARAMETERS, "sampler": {"steps": 600}}],
)
def test_stopping_at_every_checkpoint_changes_no_draw(overrides, tmp_path, monkeypatch):
    def raise_stop():
        raise JobStoppedError("stop")

    keys = LINE_STUDY | overrides
    uninterrupted = run_calibration(**keys)
    monkeypatch.setattr(driver, "raise_if_stopping", raise_stop)
    stop_count = 0
    while stop_count < 99:
        try:
            assert have_equal_draws(uninterrupted, run_calibration(tmp_path, **keys))
            break
        except JobStoppedError:
            stop_count += 1
            for path in (tmp_path / "chains").glob("*.draws"):  # simulate a kill during the next write
                path.write_bytes(path.read_bytes() + b"torn")
    assert 3 < stop_count < 99


def test_api_predicts_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = hpcuq.calibrate(hpcuq.Study(**LINE_STUDY))
    assert not os.listdir()
    assert "converged" in repr(result)
    outputs = result.predict()["y"]
    measurements = result.predict(noise=True)["y"]
    assert outputs.shape == (400, 3)
    assert (measurements - outputs).std() == pytest.approx(0.5, abs=4.5 * 0.5 / np.sqrt(2400))
    np.testing.assert_allclose(result.predict([[1, 2]])["y"], [[1, 3, 5]], atol=1e-6)
    with pytest.raises(hpcuq.InputError, match="a, b"):
        result.predict([[1, 2, 3]])


def test_load_posterior_reads_a_directory_or_a_file(tmp_path):
    with pytest.raises(hpcuq.InputError, match="posterior.h5"):
        hpcuq.load_posterior(tmp_path)
    result = run_calibration(tmp_path, **LINE_STUDY)
    for path in (tmp_path, str(tmp_path / "posterior.h5")):
        record = hpcuq.load_posterior(path)
        assert record.findings == result.findings
        assert np.array_equal(record.posterior["a"], result.draws["a"])


@pytest.mark.slow
def test_draws_depend_on_the_seed():
    result = run_calibration(**LINE_STUDY, seed=4)
    assert have_equal_draws(result, run_calibration(**LINE_STUDY, seed=4))
    assert not have_equal_draws(result, run_calibration(**LINE_STUDY, seed=5))


def test_open_results_file_does_not_block_the_job(tmp_path):
    run_calibration(tmp_path, **LINE_STUDY)
    with h5py.File(tmp_path / "posterior.h5") as open_file, h5py.File(tmp_path / "plan.h5"):
        original_draws = open_file["posterior/a"][()]
        assert run_calibration(tmp_path, **LINE_STUDY | {"noise": {"sd": 0.4}}).trustworthy
        assert np.array_equal(original_draws, open_file["posterior/a"][()])


@pytest.mark.slow
@pytest.mark.parametrize("file_name", ["plan.h5", "chains/checkpoint.h5"])
def test_damaged_working_file_is_reported_and_can_be_deleted(file_name, tmp_path):
    run_calibration(tmp_path, **LINE_STUDY)
    path = tmp_path / file_name
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(HpcuqError, match=f"{file_name} is damaged"):
        run_calibration(tmp_path, **LINE_STUDY)
    path.unlink()
    assert run_calibration(tmp_path, **LINE_STUDY).trustworthy


@pytest.mark.slow
def test_ranks_compile_once_with_a_cold_cache_and_an_unwritable_home(run_cli, tmp_path):
    run_cli("init", "python", ".")
    with (tmp_path / "study.toml").open("a") as file:
        file.write("\n[sampler]\nchains = 128\nsteps = 300000\nthin = 300\n")
    (tmp_path / "home").touch()  # a file, so that not even root can create a directory in it
    (tmp_path / "tmp").mkdir()
    env = {"XDG_CACHE_HOME": f"{tmp_path}/home", "TMPDIR": f"{tmp_path}/tmp", "NUMBA_DEBUG_CACHE": "1"}
    cache_log = run_cli("sample", ranks=4, env=env).stdout
    assert len(re.findall(r"data saved to .*_run_loop", cache_log)) == 1
    assert re.search(r"data loaded from .*_run_loop", cache_log)
