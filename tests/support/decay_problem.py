"""A small calibration problem with a quadrature reference, and assertions on results."""

import numpy as np

from tests.support.call_log import create_call_log
from tests.support.exact_answers import integrate_moments, make_midpoints
from tests.support.reference_cases import make_uniform_prior

TIMES = np.linspace(0, 2, 9)
MEASUREMENTS = 2 * np.exp(-TIMES / 0.3)


class DecayProblem:
    """y = a exp(-x / b), which is steep in b. `calls` records (a, b, *x) for each call of the model."""

    def __init__(self):
        calls = create_call_log()

        def evaluate_model(parameters, conditions):
            calls.append((*parameters.values(), *conditions["x"]))
            return {"y": parameters["a"] * np.exp(-conditions["x"] / parameters["b"])}

        self.calls = calls
        self.keys = {
            "parameters": {"a": make_uniform_prior(0.1, 5), "b": make_uniform_prior(0.02, 5)},
            "data": {"table": {"x": TIMES, "y": MEASUREMENTS}, "outputs": ["y"]},
            "noise": {"sd": 0.1},
            "model": evaluate_model,
        }

    def compute_exact_moments(self, noise_sd=0.1):
        def compute_log_posterior(a, b):
            return -0.5 * ((a * np.exp(-TIMES / b) - MEASUREMENTS) ** 2).sum() / noise_sd**2

        return integrate_moments(compute_log_posterior, make_midpoints(1, 3, 100), make_midpoints(0.1, 0.7, 100))

    def make_failing_keys(self, is_failure):
        """The study's keys, with a model that returns NaN where `is_failure(a, b)`."""
        model = self.keys["model"]

        def evaluate_failing_model(parameters, conditions):
            return {"y": np.full(len(TIMES), np.nan)} if is_failure(**parameters) else model(parameters, conditions)

        return self.keys | {"model": evaluate_failing_model}


def get_moments(findings):
    """The posterior means and sds."""
    return np.array([[row["mean"], row["sd"]] for row in findings.summary.values()]).T


def assert_accurate(result, expected_means, expected_sds, tolerance=0.1):
    """The result is trustworthy, and its means and sds are within `tolerance` posterior sd of those expected."""
    assert result.findings.trustworthy, result.findings.verdict
    means, sds = get_moments(result.findings)
    assert np.abs((means - expected_means) / expected_sds).max() < tolerance
    assert np.abs(sds / expected_sds - 1).max() < tolerance


def get_diagnostics_by_code(result):
    return {diagnostic.code: diagnostic for diagnostic in result.findings.diagnostics}
