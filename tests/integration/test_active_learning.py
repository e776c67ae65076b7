"""Whole calibrations with a refined surrogate, compared with quadrature or with direct sampling of the model."""

import h5py
import numpy as np
import problems
import pytest
from scipy.stats import qmc

import hpcuq
from hpcuq.io.hdf5.design import read_design
from hpcuq.io.tables.reading import read_table
from hpcuq.io.tables.writing import write_table
from hpcuq.records.design import PointRole
from hpcuq.records.diagnostics import DiagnosticCode
from tests.support.call_log import create_call_log
from tests.support.decay_problem import TIMES, DecayProblem, assert_accurate, get_diagnostics_by_code, get_moments
from tests.support.exact_answers import evaluate_line, integrate_moments, make_midpoints, run_calibration
from tests.support.reference_cases import load_reference_case, make_normal_prior, make_uniform_prior


@pytest.fixture
def decay():
    return DecayProblem()


def test_single_grid_fails_the_check_and_refinement_passes(decay):
    with pytest.warns(hpcuq.UntrustworthyWarning, match="failed its check"):
        unrefined = hpcuq.calibrate(hpcuq.Study(**decay.keys, surrogate={"refine": False, "precision": 4}))
    assert not unrefined.trustworthy
    assert "refine = false" in get_diagnostics_by_code(unrefined)[DiagnosticCode.SURROGATE_CHECK_FAILED].advice
    decay.calls.clear()
    refined = run_calibration(**decay.keys)
    assert_accurate(refined, *decay.compute_exact_moments())
    assert len(decay.calls) - 1 == len(set(decay.calls)) == refined.findings.surrogate["points"] < 100
    assert not refined.findings.notes


def test_check_points_are_not_fitted(decay, tmp_path):
    summary = run_calibration(tmp_path, **decay.keys).findings.surrogate
    design = read_design(tmp_path / "plan.h5")
    with h5py.File(tmp_path / "surrogate.h5") as file:
        training_points = set(map(tuple, file["points"][()]))
        assert len(file["pieces/0/centres"]) == len(training_points)
    check_points = design.points[design.get_point_indices(0, PointRole.CHECK)]
    assert len(check_points) == summary["check"]["points"]
    assert training_points.isdisjoint(map(tuple, check_points))


def test_single_grid_is_validated_at_six_unseen_prior_draws(decay, tmp_path):
    result = run_calibration(tmp_path, **decay.keys, surrogate={"refine": False, "precision": 4})
    design = read_design(tmp_path / "plan.h5")
    a, b = design.points[design.get_point_indices(0, PointRole.PRIOR_SAMPLE)].T[:, :, None]
    errors = hpcuq.load_surrogate(tmp_path)(np.hstack([a, b])) - a * np.exp(-TIMES / b)
    assert len(errors) == 6
    assert result.findings.surrogate["validation"]["y"]["max"] == pytest.approx(np.abs(errors).max())


@pytest.mark.slow
def test_raising_the_budget_resumes(decay, tmp_path):
    decay.keys["noise"] = {"sd": 0.02}
    limited = run_calibration(tmp_path, **decay.keys, surrogate={"max_points": 24})
    assert not limited.trustworthy
    assert any("Raise `max_points`" in advice for advice in limited.findings.advice)
    assert len(set(decay.calls)) <= 24
    resumed = run_calibration(tmp_path, **decay.keys, surrogate={"max_points": 200})
    assert_accurate(resumed, *decay.compute_exact_moments(0.02))
    assert len(decay.calls) == len(set(decay.calls)) + 2  # each job makes one repeat


@pytest.mark.slow
def test_edits_repeat_no_run(decay, tmp_path):
    def calibrate_with_noise(sd):
        return run_calibration(tmp_path, **decay.keys | {"noise": {"sd": sd}})

    first = run_calibration(tmp_path, **decay.keys)
    call_count = len(decay.calls)
    repeated = run_calibration(tmp_path, **decay.keys)
    assert np.array_equal(first.draws["a"], repeated.draws["a"])
    hpcuq.calibrate(hpcuq.Study(**decay.keys, sampler={"algorithm": "am"}), tmp_path, name="am")
    assert_accurate(calibrate_with_noise(0.095), *decay.compute_exact_moments(0.095))
    assert len(decay.calls) == call_count + 3  # each job makes one repeat
    assert_accurate(calibrate_with_noise(0.02), *decay.compute_exact_moments(0.02))
    assert len(decay.calls) == len(set(decay.calls)) + 5


@pytest.mark.slow
def test_batch_sets_the_minimum_round_size(decay):
    history = run_calibration(**decay.keys, surrogate={"batch": 40}).findings.surrogate["history"]
    assert np.diff([batch["points"] for batch in history]).min() >= 40


def test_linear_model_stops_early(decay):
    assert run_calibration(**decay.keys | {"model": evaluate_line}).findings.surrogate["points"] <= 36


@pytest.mark.slow
@pytest.mark.parametrize("prior", [make_normal_prior(0, 1), {"prior": "cauchy", "location": 0, "scale": 0.2}])
def test_posterior_far_outside_the_grid(prior):
    def compute_output(a):
        return a + 0.5 * np.sin(a)

    def compute_log_posterior(a):
        log_prior = -(a**2) / 2 if prior["prior"] == "normal" else -np.log(0.04 + a**2)
        return log_prior - 50 * (compute_output(a) - compute_output(5.2)) ** 2

    result = run_calibration(
        parameters={"a": prior},
        data={"table": {"y": [compute_output(5.2)]}, "outputs": ["y"]},
        noise={"sd": 0.1},
        model=lambda parameters, conditions: {"y": [compute_output(parameters["a"])]},
    )
    assert_accurate(result, *integrate_moments(compute_log_posterior, make_midpoints(4, 6.5, 500)))


def test_failures_far_from_the_posterior_are_counted(decay):
    result = run_calibration(**decay.make_failing_keys(lambda a, b: a > 4.5 or b < 0.05))
    assert_accurate(result, *decay.compute_exact_moments())
    failed_count = result.findings.cost["failed"]
    assert failed_count >= 3
    assert f"{failed_count} of" in get_diagnostics_by_code(result)[DiagnosticCode.RUNS_FAILED].message


def test_failures_within_the_posterior_are_untrustworthy(decay):
    result = run_calibration(**decay.make_failing_keys(lambda a, b: 2.0 < a < 2.5))
    assert not result.trustworthy
    assert DiagnosticCode.MODEL_FAILS_IN_POSTERIOR in get_diagnostics_by_code(result)
    assert result.findings.surrogate["points"] < 200


@pytest.mark.slow
def test_rare_random_failures_are_tolerated(decay):
    result = run_calibration(**decay.make_failing_keys(lambda a, b: (1e6 * a + 1e5 * b) % 1 < 0.04))
    assert_accurate(result, *decay.compute_exact_moments())


def test_model_misfit_is_reported():
    result = run_calibration(**problems.make_misfit_study())
    assert result.numerically_accurate
    assert not result.fits_data
    assert {DiagnosticCode.MODEL_MISFIT, DiagnosticCode.RESIDUALS_CORRELATED} <= set(get_diagnostics_by_code(result))


@pytest.mark.slow
def test_each_experiment_is_refined_at_its_own_draws():
    time_constants = np.array([0.3, 0.6, 1.0, 2.0, 3.0])
    called_experiments = create_call_log()

    def evaluate_model(parameters, conditions):
        called_experiments.append(conditions["start"][0])
        return {"y": np.exp(-conditions["x"] / parameters["b"])}

    experiment_indices = np.repeat(np.arange(5), 9)
    times = np.tile(TIMES, 5)
    table = {"start": experiment_indices, "x": times, "y": np.exp(-times / time_constants[experiment_indices])}
    result = run_calibration(
        parameters={"b": make_uniform_prior(0.02, 5) | {"spread": make_uniform_prior(0.2, 3)}},
        data={"table": table, "outputs": ["y"], "experiment": "start"},
        noise={"sd": 0.05},
        model=evaluate_model,
        surrogate={"max_points": 90},
    )
    nodes = make_midpoints(0.02, 5, 500)
    residuals = np.exp(-TIMES / nodes[:, None]) - np.exp(-TIMES / time_constants[:, None, None])
    likelihoods = np.exp(-200 * (residuals**2).sum(axis=2))

    def compute_log_posterior(mean, sd):
        population_density = np.exp(-0.5 * ((nodes - mean) / sd) ** 2)
        return np.log(likelihoods @ population_density / population_density.sum() + 1e-300).sum()

    expected = integrate_moments(compute_log_posterior, make_midpoints(0.02, 5, 80), make_midpoints(0.2, 3, 80))
    assert_accurate(result, *expected)
    assert np.bincount(called_experiments.read_entries()).max() <= 90


def test_adding_an_experiment_runs_only_that_one(decay, tmp_path):
    times = np.r_[TIMES, TIMES[:6] + 0.1]
    table = {"test": ["old"] * 9 + ["new"] * 6, "x": times, "y": 2 * np.exp(-times / 0.3)}
    data = {"table": table, "outputs": ["y"], "experiment": "test", "conditions": ["x"]}
    run_calibration(tmp_path, **decay.keys | {"data": data | {"exclude": ["new"]}})
    call_count = len(decay.calls)
    assert run_calibration(tmp_path, **decay.keys | {"data": data}).trustworthy
    first_times = [call[2] for call in decay.calls[call_count + 1 :]]  # after the old experiment's repeat
    assert first_times == [0.1] * (call_count - 1)


@pytest.mark.slow
def test_edit_that_moves_the_posterior_past_a_kink_is_checked_again(tmp_path):
    def evaluate_model(parameters, conditions):
        return {"y": [parameters["a"] + max(0, 0.3 - abs(parameters["a"] - 2.5))]}

    def calibrate_to(measurement):
        return run_calibration(
            tmp_path,
            parameters={"a": make_uniform_prior(0, 10)},
            data={"table": {"y": [measurement]}, "outputs": ["y"]},
            noise={"sd": 0.05},
            model=evaluate_model,
        )

    assert_accurate(calibrate_to(1.0), 1.0, 0.05)
    assert_accurate(calibrate_to(2.5), 2.35, 0.025)


def test_edit_that_creates_a_distant_mode_is_checked_again(tmp_path):
    def evaluate_model(parameters, conditions):
        return {"y": [parameters["a"] ** 2], "side": [np.tanh(2 * parameters["a"])]}

    def calibrate_with_noise(side_sd):
        return run_calibration(
            tmp_path,
            parameters={"a": make_uniform_prior(-3, 3)},
            data={"table": {"y": [4.0], "side": [1.0]}, "outputs": ["y", "side"]},
            noise={"sd": 0.1, "outputs": {"side": {"sd": side_sd}}},
            model=evaluate_model,
        )

    unimodal = calibrate_with_noise(0.05)
    bimodal = calibrate_with_noise(50.0)
    assert unimodal.draws["a"].min() > 0
    assert bimodal.findings.surrogate["points"] > unimodal.findings.surrogate["points"]
    assert_accurate(bimodal, 0, 2)


@pytest.fixture(scope="module")
def bundled_moments():
    return get_moments(run_calibration(**problems.make_bundled_study(), surrogate={"kind": "none"}).findings)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_bundled_study(bundled_moments, seed):
    result = run_calibration(**problems.make_bundled_study(), seed=seed)
    assert_accurate(result, *bundled_moments)
    assert result.findings.surrogate["points"] <= 350


@pytest.mark.slow
def test_imported_latin_hypercube_runs_lead_to_the_posterior(bundled_moments, run_cli, tmp_path):
    run_cli("init", "bfbt", "offline")
    study_path = tmp_path / "offline" / "study.toml"
    results_directory = tmp_path / "offline" / "study.results"
    study_path.write_text(study_path.read_text() + "offline = true\n")
    study = hpcuq.load_study(study_path)
    conditions = {experiment.name: experiment.conditions for experiment in study.data.experiments}
    model = problems.make_bundled_study()["model"]

    def import_runs(table):
        rows = [dict(zip(table, values)) for values in zip(*table.values())]
        outputs = [model(study.fixed | row, conditions[row["test"]]) for row in rows]
        output_columns = {name: [output[name][0] for output in outputs] for name in study.data.outputs}
        write_table(tmp_path / "runs.csv", table | output_columns)
        run_cli("import", study_path, "runs.csv")

    points = np.repeat(0.05 + 4.95 * qmc.LatinHypercube(5, seed=1).random(800), 8, axis=0)
    import_runs(dict(zip(study.priors, points.T)) | {"test": list(conditions) * 800})
    for _ in range(4):
        if run_cli("sample", study_path, status=None).returncode == 0:
            break
        (request_path,) = (results_directory / "requested").glob("*.csv")
        import_runs(read_table(request_path, ["test"]))
    posterior = hpcuq.load_posterior(results_directory)
    assert_accurate(posterior, *bundled_moments)
    assert posterior.findings.surrogate["points"] < 950


@pytest.mark.slow
def test_lotka_volterra(shared_directory):
    keys, reference = load_reference_case(shared_directory, "lotka_volterra")
    result = run_calibration(**keys, surrogate={"max_points": 1000})
    assert_accurate(result, *np.array([[reference[name]["mean"], reference[name]["sd"]] for name in result.draws]).T)
