"""The learner driven by the scheduler, on simulated ranks."""

from pathlib import Path

import numpy as np
import pytest
from simulated_cluster import SimulatedExecutor, draw_duration, simulation_settings

from hpcuq import Study
from hpcuq.active_learning.budget import get_max_points
from hpcuq.active_learning.result import StopReason
from hpcuq.io.hdf5.design import read_design
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.records.design import PointRole
from hpcuq.workflow.learning import learn_surrogate
from hpcuq.workflow.session import Session, open_session
from hpcuq.workflow.status import read_status

X = np.array([0.2, 1.0, 2.0])
MEASURED = np.array([1.21, 0.56, 0.19])
NOISE_SD = 0.05


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text("import numpy as np\ndef f(p, c): return {'y': p['a'] * np.exp(-p['b'] * c['x'])}")
    with simulation_settings():
        yield


def make_study(model=None, **surrogate):
    return Study(
        parameters={name: {"prior": "uniform", "lower": 0, "upper": 2} for name in "ab"},
        data={"table": {"x": X, "y": MEASURED}, "outputs": ["y"]},
        noise={"sd": NOISE_SD},
        model={"python": "model.py:f"} | (model or {}),
        surrogate=surrogate,
    )


def get_random_duration(run):
    return draw_duration(run.parameters, seed=0)


def learn(study, rank_count, get_duration=get_random_duration, directory="out"):
    executor = SimulatedExecutor(rank_count, get_duration)
    with open_session(study, executor, Path(directory)) as session:
        return learn_surrogate(session, TargetDistribution(study)).result, session


def compute_grid_moments(predict):
    points = np.stack(np.meshgrid(np.linspace(1.1, 1.9, 60), np.linspace(0.6, 1.5, 60)), axis=-1).reshape(-1, 2)
    weights = np.exp(-0.5 * (((predict(points) - MEASURED) / NOISE_SD) ** 2).sum(axis=1))
    means = np.average(points, axis=0, weights=weights)
    return np.array([means, np.sqrt(np.average((points - means) ** 2, axis=0, weights=weights))])


def assert_posterior_is_right(result):
    expected = compute_grid_moments(lambda points: points[:, :1] * np.exp(-points[:, 1:] * X))
    assert result.stop_reason == StopReason.PASSED
    assert (np.abs(compute_grid_moments(result.surrogate) - expected) < 0.1 * expected[1]).all()


def test_a_slow_training_run_is_cancelled_and_a_slow_check_run_is_awaited():
    slow_durations = {"grid": 1000.0, "posterior check": 50.0}  # of the first run with each purpose
    result, session = learn(make_study(), 32, lambda run: slow_durations.pop(run.purpose, get_random_duration(run)))
    assert_posterior_is_right(result)
    assert 50 < session.executor.clock < 60
    assert session.executor.max_running_count == 32
    assert result.max_points == get_max_points(session.study) + 16 * 32
    cancelled_count = (read_design(Path("out/plan.h5")).roles == PointRole.CANCELLED).sum()
    assert cancelled_count == session.scheduler.timings.cancelled_count >= 1

    resumed_result, resumed_session = learn(make_study(), 1)
    assert resumed_session.store.runs.keys() == session.store.runs.keys()
    assert resumed_result.fit_digest == result.fit_digest


def test_training_runs_that_end_during_the_check_are_fitted_and_its_own_runs_are_not():
    def get_duration(run):
        return 10.0 if run.purpose == "posterior check" else get_random_duration(run)

    result, _ = learn(make_study(), 32, get_duration)
    assert_posterior_is_right(result)
    design = read_design(Path("out/plan.h5"))
    (block,) = design.blocks
    is_check = design.roles == PointRole.CHECK
    np.testing.assert_array_equal(np.flatnonzero(is_check), block.check.point_indices)  # the first check passed
    assert not is_check[-1]  # training points were queued behind the check
    np.testing.assert_array_equal(block.fit.point_indices, np.flatnonzero(~is_check))

    for rank_count in (1, 32):
        resumed_result, _ = learn(make_study(), rank_count)
        assert resumed_result.fit_digest == result.fit_digest
        assert resumed_result.outcomes[0].bound == result.outcomes[0].bound


def test_every_point_is_stored_before_it_runs_and_an_interrupted_job_resumes_on_one_rank():
    started_runs = []
    remaining_times = []

    def record_start(run):
        if run.purpose != "repeat":
            assert list(run.parameters.values()) in read_design(Path("out/plan.h5")).points.tolist()
            started_runs.append(run)
        return get_random_duration(run)

    def interrupt_after_40_starts(session):
        if len(started_runs) > 40:
            remaining_times.append(read_status(Path("out")).remaining_time)
            raise KeyboardInterrupt
        session.scheduler.wait_for_runs()

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Session, "wait_for_any_run", interrupt_after_40_starts)
        learn(make_study(), 32, record_start)
    assert 0 < remaining_times[0].expected_seconds < remaining_times[0].max_seconds
    finish_times = {run.id: run.finish_time for run in read_status(Path("out")).runs}
    assert 0 < len(finish_times) < len(started_runs)

    result, session = learn(make_study(), 1)
    assert_posterior_is_right(result)
    assert {run.id for run in started_runs} <= session.store.runs.keys()
    assert {run_id: session.store.runs[run_id].finish_time for run_id in finish_times} == finish_times
    assert result.max_points == get_max_points(session.study) + 16 * 32


def test_max_points_and_max_concurrent_hold():
    result, session = learn(make_study({"max_concurrent": 20}, max_points=60), 256)
    assert session.executor.max_running_count == 20
    assert len(read_design(Path("out/plan.h5")).points) <= result.max_points == 60


@pytest.mark.parametrize(("rank_count", "surrogate"), [(8, {}), (64, {"batch": 12})])
def test_points_do_not_depend_on_ranks_or_timing_on_8_ranks_or_with_batch(rank_count, surrogate):
    serial_result, _ = learn(make_study(**surrogate), 1, directory="serial")
    result, _ = learn(make_study(**surrogate), rank_count)
    np.testing.assert_array_equal(result.training_points, serial_result.training_points)
    assert result.fit_digest == serial_result.fit_digest
