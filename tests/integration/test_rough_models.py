"""Whole calibrations of models that step, round, scatter or return corrupt runs, against their known moments."""

import logging

import numpy as np
import problems
import public_problems
import pytest
import rough_problems

import hpcuq
from hpcuq.records.diagnostics import DiagnosticCode
from tests.support.decay_problem import TIMES, DecayProblem, assert_accurate, get_diagnostics_by_code
from tests.support.exact_answers import run_calibration

TOLERANCE = 0.15  # the check's 0.1 posterior sd, and the Monte Carlo errors of the chains and the reference


def assert_solved(problem, max_points, out=None, seed=0):
    result = run_calibration(out, **problem.keys, seed=seed)
    assert_accurate(result, problem.means, problem.sds, TOLERANCE)
    assert result.findings.surrogate["points"] <= max_points
    return result


def test_sentinel_value_cuts_the_posterior_and_is_stored(tmp_path):
    result = assert_solved(rough_problems.make_sentinel_problem(), max_points=150, out=tmp_path)
    assert result.draws["gain"].max() < 2.11
    assert DiagnosticCode.RESPONSE_STEPS in get_diagnostics_by_code(result)
    assert hpcuq.load_surrogate(tmp_path)([[2.0], [2.2]])[:, 0] == pytest.approx([2.0, -999.0], abs=0.01)
    resumed = run_calibration(tmp_path, **rough_problems.make_sentinel_problem().keys, seed=0)
    assert np.array_equal(resumed.draws["gain"], result.draws["gain"])


def test_rounded_parameter_is_rounded_by_the_surrogate(tmp_path):
    result = assert_solved(rough_problems.make_rounded_problem(), max_points=150, out=tmp_path)
    assert "p0 to multiples of 1," in get_diagnostics_by_code(result)[DiagnosticCode.PARAMETER_ROUNDED].message
    first, second = hpcuq.load_surrogate(tmp_path)([[18.1, 1.0], [18.9, 1.0]])
    assert np.array_equal(first, second)


def test_stochastic_model_reports_its_noise():
    result = assert_solved(rough_problems.make_stochastic_problem(seed=0), max_points=300)
    assert result.findings.surrogate["solver_noise"]["y"] == pytest.approx(0.05, rel=0.25)
    assert DiagnosticCode.SOLVER_NOISE in get_diagnostics_by_code(result)


def test_corrupt_runs_are_named_and_survived():
    decay = DecayProblem()
    result = run_calibration(**rough_problems.corrupt_runs(decay.keys, probability=0.1, factor=1.5))
    assert_accurate(result, *decay.compute_exact_moments())
    corrupt_runs = result.findings.surrogate["corrupt_runs"]
    is_corrupt = [
        rough_problems.create_point_rng(run["parameters"], {"x": TIMES}).random() < 0.1 for run in corrupt_runs
    ]
    assert any(is_corrupt)
    assert is_corrupt.count(False) <= 1  # in 1 % of the groups of three, two corrupt runs contradict the correct one
    assert corrupt_runs[0]["id"] in get_diagnostics_by_code(result)[DiagnosticCode.CORRUPT_RUNS].message


def test_widened_prior_finds_the_mode_that_the_stored_runs_miss(tmp_path):
    def calibrate_from(lower):
        return run_calibration(
            tmp_path,
            parameters={"a": problems.make_uniform_prior(lower, 3)},
            data={"table": {"y": [np.cosh(2)]}, "outputs": ["y"]},
            noise={"sd": 0.1},
            model=lambda parameters, conditions: {"y": [np.cosh(parameters["a"])]},
        )

    calibrate_from(0.5)
    assert (calibrate_from(-3).draws["a"] < 0).mean() == pytest.approx(0.5, abs=0.05)


def test_each_round_logs_its_budget_error_and_purpose(caplog):
    with caplog.at_level(logging.INFO, logger="hpcuq"):
        history = run_calibration(**DecayProblem().keys).findings.surrogate["history"]
    lines = [message for message in caplog.messages if message.startswith("Round ")]
    assert len(lines) == len(history) - 1
    assert f"{history[-1]['points']} of 700 points" in lines[-1]
    assert f"error {history[-2]['error']:.2g}, tolerance 0.1" in lines[-1]
    assert "to check the surrogate" in lines[-1]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_step_beside_the_posterior(seed):
    assert_solved(rough_problems.make_step_problem(seed), max_points=300, seed=seed)


@pytest.mark.slow
def test_noisy_transient():
    result = assert_solved(rough_problems.make_noisy_transient(seed=0, noise_ratio=0.05), max_points=250)
    assert result.findings.surrogate["solver_noise"]["y"] == pytest.approx(0.75, rel=0.05)


@pytest.mark.slow
def test_refinement_stops_when_runs_no_longer_help():
    def evaluate_model(parameters, conditions):
        """Rough at every scale that the budget can resolve, yet smooth between neighbouring runs."""
        a, b = parameters.values()
        return {"y": [a + 0.1 * np.sin(400 * a) * np.sin(370 * b), b]}

    result = run_calibration(
        parameters=dict.fromkeys("ab", problems.make_uniform_prior(0, 2)),
        data={"table": {"y": [1.0, 1.0]}, "outputs": ["y"]},
        noise={"sd": 0.1},
        model=evaluate_model,
        surrogate={"max_points": 2000},
    )
    assert result.findings.surrogate["points"] < 1200
    assert result.numerically_accurate != (DiagnosticCode.REFINEMENT_STALLED in get_diagnostics_by_code(result))


@pytest.mark.slow
def test_posterior_thousands_of_times_narrower_than_its_prior(shared_directory):
    assert_solved(public_problems.make_nist_problem(shared_directory / "cases", "mgh10"), max_points=400)
