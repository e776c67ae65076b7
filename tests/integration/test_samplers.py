"""Every algorithm's draws, compared with closed forms, quadrature and published answers."""

import numpy as np
import pytest
from scipy import stats

from hpcuq.records.diagnostics import DiagnosticCode
from hpcuq.sampling import metropolis
from hpcuq.sampling.proposals.registry import ALGORITHMS
from tests.support.exact_answers import (
    MAX_Z_SCORE,
    compute_max_z_score,
    compute_z_score,
    evaluate_line,
    integrate_moments,
    make_midpoints,
    run_calibration,
    solve_linear_gaussian,
)
from tests.support.reference_cases import REFERENCE_CASES, load_reference_case, make_normal_prior, make_uniform_prior

ALL_ALGORITHMS = ["auto", *ALGORITHMS]
X = np.array([0.0, 1, 2, 3])
Y = np.array([0.4, 1.1, 3.2, 3.5])
DESIGN = np.column_stack([np.ones(4), X])
NORMAL_PRIOR = make_normal_prior(0, 3)
NO_SURROGATE = {"kind": "none"}


def make_line_keys(prior, noise_sd=2.0, **keys):
    return {
        "parameters": {"a": prior, "b": prior},
        "data": {"table": {"x": X, "y": Y}, "outputs": ["y"]},
        "noise": {"sd": noise_sd},
        "model": evaluate_line,
    } | keys


def solve_line(noise_sd=2.0):
    return solve_linear_gaussian(DESIGN, Y, noise_sd**2 * np.eye(4), NORMAL_PRIOR["sd"])


def get_messages(result, code):
    return [diagnostic.message for diagnostic in result.findings.diagnostics if diagnostic.code == code]


@pytest.fixture(scope="module")
def truncated_line_moments():
    axis = make_midpoints(1.5, 6, 300)
    return integrate_moments(lambda a, b: -0.5 * ((a + b * X - Y) ** 2).sum() / 4, axis, axis)


@pytest.mark.parametrize("algorithm", ALL_ALGORITHMS)
def test_linear_gaussian(algorithm):
    result = run_calibration(**make_line_keys(NORMAL_PRIOR, sampler={"algorithm": algorithm}))
    assert result.trustworthy
    assert compute_max_z_score(result.draws, *solve_line()) < MAX_Z_SCORE


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALL_ALGORITHMS)
def test_posterior_concentrated_at_a_bound(algorithm, truncated_line_moments):
    result = run_calibration(**make_line_keys(make_uniform_prior(1.5, 6), sampler={"algorithm": algorithm}))
    assert compute_max_z_score(result.draws, *truncated_line_moments) < MAX_Z_SCORE
    assert min(draws.min() for draws in result.draws.values()) >= 1.5
    messages = get_messages(result, DiagnosticCode.POSTERIOR_AT_BOUND)
    assert any({"b", "lower"} <= set(message.split()) for message in messages)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["auto", "scaled-am"])
def test_direct_sampling_passes_and_a_biased_transition_fails(algorithm, monkeypatch):
    sampler = {"algorithm": algorithm, "chains": 4, "steps": 4000, "burn_in": 500}
    keys = make_line_keys(NORMAL_PRIOR, surrogate=NO_SURROGATE, sampler=sampler)
    assert compute_max_z_score(run_calibration(**keys).draws, *solve_line()) < MAX_Z_SCORE

    run_correct_loop = metropolis._run_loop

    def run_biased_loop(density, proposal, state, workspace, uniforms, *others):
        uniforms[:, :, metropolis._ACCEPTANCE_UNIFORM] **= 2.5  # accepts with the probability to the power of 0.4
        run_correct_loop(density, proposal, state, workspace, uniforms, *others)

    monkeypatch.setenv("HPCUQ_IN_PROCESS", "1")
    monkeypatch.setattr(metropolis, "_run_loop", run_biased_loop)
    assert compute_max_z_score(run_calibration(**keys).draws, *solve_line()) > MAX_Z_SCORE


@pytest.mark.slow
def test_scaled_am_reaches_its_acceptance_rate_and_metropolis_does_not_adapt():
    def measure_acceptance(**sampler):
        sampler |= {"steps": 200_000, "thin": 500, "chains": 32}
        return run_calibration(**make_line_keys(NORMAL_PRIOR, sampler=sampler)).findings.sampler["acceptance"]

    assert measure_acceptance(algorithm="scaled-am") == pytest.approx(0.234, abs=0.01)
    assert measure_acceptance(algorithm="metropolis", proposal_sd=1e-3) > 0.98
    assert measure_acceptance(algorithm="metropolis", proposal_sd={"a": 1e-3, "b": 100}) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["auto", "scaled-am"])
def test_inactive_parameter_keeps_its_prior(algorithm):
    priors = {
        "loguniform": ({"lower": 0.1, "upper": 10}, stats.loguniform(0.1, 10)),
        "lognormal": ({"log_mean": 1, "log_sd": 0.5}, stats.lognorm(0.5, scale=np.e)),
        "normal": ({"mean": 1, "sd": 2, "upper": 0}, stats.truncnorm(-np.inf, -0.5, 1, 2)),
        "gamma": ({"shape": 3, "scale": 2}, stats.gamma(3, scale=2)),
    }
    if algorithm == "auto":
        priors["cauchy"] = ({"location": 1, "scale": 2}, stats.cauchy(1, 2))
    keys = make_line_keys(NORMAL_PRIOR, sampler={"algorithm": algorithm})
    keys["parameters"] |= {name: {"prior": name, **prior_keys} for name, (prior_keys, _) in priors.items()}
    result = run_calibration(**keys)
    for name, (_, distribution) in priors.items():
        for probability in (0.05, 0.5, 0.9):
            indicators = (result.draws[name] < distribution.ppf(probability)).astype(float)
            assert abs(compute_z_score(indicators, probability)) < MAX_Z_SCORE
        for code in (DiagnosticCode.PARAMETER_NOT_INFORMED, DiagnosticCode.PARAMETER_INACTIVE):
            assert sum(message.startswith(f"{name} ") for message in get_messages(result, code)) == 1


@pytest.mark.parametrize("algorithm", ["auto", "am", "scaled-am"])
def test_parameter_scales_of_one_and_ten_million(algorithm):
    def evaluate_scaled_line(values, conditions):
        return evaluate_line(values | {"b": values["b"] / 1e7}, conditions)

    keys = make_line_keys(NORMAL_PRIOR, model=evaluate_scaled_line, sampler={"algorithm": algorithm})
    keys["parameters"]["b"] = make_normal_prior(0, 3e7)
    result = run_calibration(**keys)
    assert compute_max_z_score(result.draws, *np.multiply(solve_line(), [1, 1e7])) < MAX_Z_SCORE


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["auto", "rb-am", "scaled-am"])
def test_narrow_posterior_that_rejects_all_early_steps(algorithm):
    result = run_calibration(**make_line_keys(NORMAL_PRIOR, noise_sd=2e-3, sampler={"algorithm": algorithm}))
    assert result.numerically_accurate  # the readings scatter far more than this sd
    assert compute_max_z_score(result.draws, *solve_line(noise_sd=2e-3)) < MAX_Z_SCORE


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_separated_modes_have_the_correct_weights(seed):
    result = run_calibration(
        parameters={"a": make_normal_prior(0.25, 1), "b": make_normal_prior(0, 1)},
        noise={"sd": 0.02},
        seed=seed,
        data={"table": {"y": [4.0], "w": [0.5]}, "outputs": ["y", "w"]},
        model=lambda values, conditions: {"y": [values["a"] ** 2], "w": [values["b"]]},
    )
    is_in_positive_mode = (result.draws["a"] > 0).astype(float)
    assert result.trustworthy
    assert abs(compute_z_score(is_in_positive_mode, 1 / (1 + np.exp(-1)))) < MAX_Z_SCORE


def test_narrow_ridge_between_bounds():
    def evaluate_sum(values, conditions):
        return {"y": Y + values["a"] + values["b"] - 1.2}

    result = run_calibration(**make_line_keys(make_uniform_prior(0, 1), noise_sd=1e-4, model=evaluate_sum))
    assert result.trustworthy
    assert compute_max_z_score(result.draws, [0.6] * 2, [0.8 / 12**0.5] * 2) < MAX_Z_SCORE


def test_nan_region_is_rejected_and_reported():
    def evaluate_model(values, conditions):
        assert all(0 <= value <= 2 for value in values.values())
        return {"y": Y + (np.nan if values["a"] > 1.5 else 0)}

    sampler = {"chains": 8, "ess": 1500}
    keys = make_line_keys(make_uniform_prior(0, 2), model=evaluate_model, surrogate=NO_SURROGATE, sampler=sampler)
    result = run_calibration(**keys)
    assert compute_max_z_score(result.draws, [0.75, 1], np.array([1.5, 2]) / 12**0.5) < MAX_Z_SCORE
    assert get_messages(result, DiagnosticCode.PROPOSALS_FAILED)
    assert get_messages(result, DiagnosticCode.MODEL_FAILS_IN_POSTERIOR) and not result.trustworthy


def assert_matches_reference(shared_directory, name, **study_keys):
    keys, reference = load_reference_case(shared_directory, name)
    result = run_calibration(**keys, **study_keys)
    draws = {variable: result.draws[variable] for variable in reference}
    means = [row["mean"] for row in reference.values()]
    sds = [row["sd"] for row in reference.values()]
    # NIST certifies a least-squares fit, which differs from the posterior mean by up to 0.023 sd.
    reference_draws = 2_000 if name == "nist_misra1a" else 10_000
    assert result.trustworthy
    assert compute_max_z_score(draws, means, sds, reference_draws) < MAX_Z_SCORE


@pytest.mark.parametrize("name", [name for name in REFERENCE_CASES if name != "lotka_volterra"])
def test_published_answers(shared_directory, name):
    assert_matches_reference(shared_directory, name)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_misra1a_with_the_papers_algorithms(shared_directory, algorithm):
    sampler = {"algorithm": algorithm}
    if algorithm == "metropolis":
        sampler["proposal_sd"] = {"b1": 0.3, "b2": 8e-7}
    assert_matches_reference(shared_directory, "nist_misra1a", sampler=sampler)


@pytest.mark.slow
def test_lotka_volterra_without_a_surrogate(shared_directory):
    sampler = {"chains": 16, "ess": 3000}
    assert_matches_reference(shared_directory, "lotka_volterra", surrogate=NO_SURROGATE, sampler=sampler)
