"""Over many synthetic data sets, the matching error model's 95 % predictions hold, and the plain model's do not."""

import numpy as np
import pytest

from tests.support.exact_answers import evaluate_line, run_calibration
from tests.support.reference_cases import make_normal_prior

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
FIXED_EFFECT_PRIORS = {"a": make_normal_prior(0, 3), "b": make_normal_prior(0, 3)}


def measure_coverage(tables, parameters, noise):
    scores = []
    for seed, table in enumerate(tables):
        data = {"table": table, "outputs": ["y"], "experiment": "test", "conditions": ["x"], "validate": [2, 7, 11]}
        result = run_calibration(
            parameters=parameters,
            data=data,
            noise=noise,
            model=evaluate_line,
            seed=seed,
            surrogate={"precision": 1, "refine": False},  # exact for a line
            sampler={"steps": 300},
        )
        scores += result.findings.left_out
    coverage = sum(score["covered"] for score in scores) / sum(score["measurements"] for score in scores)
    print(f"{coverage:.3f} covered with {parameters}, {noise}")
    return coverage


def test_discrepancy_restores_coverage_for_a_biased_model():
    rng = np.random.default_rng(1)
    tables = []
    for _ in range(100):
        x = rng.uniform(0, 2, 14)
        bias = rng.uniform(0.3, 0.8) * np.sin(rng.uniform(3, 6) * x + rng.uniform(0, 6))
        tables.append(
            {"test": np.arange(14), "x": x, "y": rng.normal() + rng.normal() * x + bias + rng.normal(0, 0.1, 14)}
        )
    assert measure_coverage(tables, FIXED_EFFECT_PRIORS, {"sd": 0.1}) < 0.8
    assert 0.9 <= measure_coverage(tables, FIXED_EFFECT_PRIORS, {"sd": 0.1, "discrepancy": {}}) <= 0.99


def test_spread_restores_coverage_when_parameters_vary_between_experiments():
    rng = np.random.default_rng(2)
    test = np.repeat(np.arange(14), 3)
    x = np.tile([0.5, 1, 2], 14)
    tables = [
        {"test": test, "x": x, "y": rng.normal() + rng.normal(rng.normal(), 0.4, 14)[test] * x + rng.normal(0, 0.1, 42)}
        for _ in range(100)
    ]
    assert measure_coverage(tables, FIXED_EFFECT_PRIORS, {"sd": 0.1}) < 0.8
    slope_prior = make_normal_prior(0, 3) | {"spread": make_normal_prior(0, 1, lower=0)}
    assert 0.9 <= measure_coverage(tables, FIXED_EFFECT_PRIORS | {"b": slope_prior}, {"sd": 0.1}) <= 0.99
