"""Calibrations in which parameters differ between experiments, compared with published answers and quadrature."""

import json

import numpy as np
import pytest
from scipy import stats

from hpcuq.io.tables.reading import read_table
from tests.support.exact_answers import (
    MAX_Z_SCORE,
    compute_max_z_score,
    evaluate_line,
    integrate_moments,
    make_midpoints,
    run_calibration,
)
from tests.support.reference_cases import make_half_cauchy_prior, make_normal_prior, make_uniform_prior


def test_eight_schools_with_a_spread(shared_directory):
    case_directory = shared_directory / "cases" / "eight_schools"
    result = run_calibration(
        parameters={"mu": make_normal_prior(0, 5) | {"spread": make_half_cauchy_prior(5)}},
        noise={"sd": "sigma"},
        data={"table": read_table(case_directory / "data.csv"), "outputs": ["y"], "experiment": "school"},
        model=lambda values, conditions: {"y": [values["mu"]]},
    )
    reference = json.loads((case_directory / "reference.json").read_text())["parameters"]
    means = [reference[name]["mean"] for name in ("mu", "tau")]
    sds = [reference[name]["sd"] for name in ("mu", "tau")]
    assert result.trustworthy
    assert list(result.draws) == ["mu", "mu_spread"]
    assert compute_max_z_score(result.draws, means, sds, reference_draws=10_000) < MAX_Z_SCORE


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prior", "study_keys"),
    [
        ("uniform", {}),
        ("loguniform", {}),
        ("uniform", {"sampler": {"algorithm": "scaled-am"}}),
        ("uniform", {"surrogate": {"kind": "none"}, "sampler": {"chains": 4, "steps": 1500}}),
    ],
)
def test_population_is_truncated_to_the_bounds(prior, study_keys):
    measurements = np.array([0.9, 1.1, 1.3, 2.0, 1.0])
    result = run_calibration(
        parameters={"a": {"prior": prior, "lower": 1, "upper": 3, "spread": make_uniform_prior(0.15, 1)}},
        noise={"sd": 0.3},
        data={"table": {"test": list("ABCDE"), "y": measurements}, "outputs": ["y"], "experiment": "test"},
        model=lambda values, conditions: {"y": [values["a"]]},
        **study_keys,
    )
    to_coordinate = np.log if prior == "loguniform" else np.asarray
    from_coordinate = np.exp if prior == "loguniform" else np.asarray
    bounds = to_coordinate([1, 3])
    coordinates = make_midpoints(*bounds, 200)
    likelihoods = stats.norm.pdf(measurements[:, None], from_coordinate(coordinates), 0.3)

    def compute_log_posterior(mean, sd):
        population = np.exp(-0.5 * ((coordinates - mean) / sd) ** 2)
        return np.log(likelihoods @ population / population.sum()).sum()

    means, sds = integrate_moments(compute_log_posterior, make_midpoints(*bounds, 100), make_midpoints(0.15, 1, 100))
    draws = {"a": to_coordinate(result.draws["a"]), "a_spread": result.draws["a_spread"]}
    assert compute_max_z_score(draws, means, sds) < MAX_Z_SCORE


@pytest.mark.slow
def test_shared_and_varying_parameters_with_precise_data():
    rng = np.random.default_rng(1)
    experiments = np.repeat(np.arange(6), 3)
    x = np.tile([1.0, 2, 3], 6)
    y = 1 + rng.normal(2, 0.5, 6)[experiments] * x + rng.normal(0, 0.02, 18)
    result = run_calibration(
        parameters={
            "a": make_normal_prior(0, 3),
            "b": make_normal_prior(0, 3) | {"spread": make_uniform_prior(0.1, 2)},
        },
        noise={"sd": 0.02},
        data={"table": {"test": experiments, "x": x, "y": y}, "outputs": ["y"], "experiment": "test"},
        model=evaluate_line,
    )

    def compute_log_evidence(spread):
        slope_covariance = 9 + spread**2 * np.equal.outer(experiments, experiments)
        return stats.multivariate_normal.logpdf(y, cov=0.02**2 * np.eye(18) + 9 + np.outer(x, x) * slope_covariance)

    means, sds = integrate_moments(compute_log_evidence, make_midpoints(0.1, 2, 400))
    assert result.trustworthy
    assert compute_max_z_score({"b_spread": result.draws["b_spread"]}, means, sds) < MAX_Z_SCORE
