"""Sampling without a surrogate: vectorized models, and models that fail or crash within the chains."""

import os

import numpy as np
import pytest

import hpcuq
from hpcuq.errors import HpcuqError
from hpcuq.records.diagnostics import DiagnosticCode
from hpcuq.sampling import driver
from hpcuq.sampling.chain_state import ChainState, ungroup_chains
from tests.support.decay_problem import get_diagnostics_by_code

pytestmark = pytest.mark.filterwarnings("ignore::hpcuq.UntrustworthyWarning")

X = np.array([1.0, 2.0, 3.0])
POSTERIOR_SD = 14**-0.5  # of the slope, whose posterior is normal around 1


def calibrate_slope(function, sampler=None, out=None, **model_keys):
    study = hpcuq.Study(
        parameters={"slope": {"prior": "uniform", "lower": -2, "upper": 4}, "offset": {"fixed": 0}},
        data={"table": {"x": X, "y": X}, "outputs": ["y"]},
        noise={"sd": 1},
        model={"python": function} | model_keys,
        surrogate={"kind": "none"},
        sampler=sampler or {"ess": 4000},
    )
    return hpcuq.calibrate(study, out)


def evaluate_line(parameters, conditions):
    return {"y": parameters["offset"] + parameters["slope"] * conditions["x"]}


def test_a_vectorized_model_gives_the_same_draws_and_the_exact_posterior():
    def evaluate_lines(parameters, conditions):
        assert parameters["slope"].shape == parameters["offset"].shape == (len(parameters["slope"]), 1)
        return evaluate_line(parameters, conditions)

    result = calibrate_slope(evaluate_lines, vectorized=True)
    np.testing.assert_array_equal(result.draws["slope"], calibrate_slope(evaluate_line).draws["slope"])
    summary = result.summary()["slope"]
    assert result.trustworthy and abs(summary["mean"] - 1) < 4.5 * POSTERIOR_SD / np.sqrt(summary["ess_bulk"])
    assert result.predict([[2.0], [3.0]])["y"].tolist() == [[2, 4, 6], [3, 6, 9]]


@pytest.mark.parametrize(
    ("compute_output", "message"),
    [
        (lambda slope: slope[0] * X, "may depend only on row i"),
        (lambda slope: slope.sum() * X + 0 * slope, "may depend only on row i"),
        (lambda slope: (slope * X).T, r"has shape \(3, 1\).*return shape \(1, 3\)"),
        (lambda slope: slope * X if slope > 0 else slope * X, "(?s)for none of them alone.*truth value"),  # noqa: RUF034
    ],
)
def test_a_model_that_is_not_vectorized_is_refused(compute_output, message):
    with pytest.raises(hpcuq.InputError, match=message):
        calibrate_slope(lambda parameters, conditions: {"y": compute_output(parameters["slope"])}, vectorized=True)


@pytest.mark.parametrize(
    ("is_failure", "is_trustworthy"),
    [
        (lambda slope: slope > 1, False),
        (lambda slope: slope > 1 + 1.5 * POSTERIOR_SD, False),
        (lambda slope: slope > 1 + 3.5 * POSTERIOR_SD, True),
        (lambda slope: slope * 1e9 % 1 < 0.05, True),  # scattered failures leave the posterior unchanged
    ],
)
def test_failures_that_truncate_the_posterior_make_it_untrustworthy(is_failure, is_trustworthy):
    def evaluate_model(parameters, conditions):
        return {"y": np.where(is_failure(parameters["slope"]), np.nan, parameters["slope"] * conditions["x"])}

    result = calibrate_slope(evaluate_model, vectorized=True)
    assert result.trustworthy == is_trustworthy
    assert (DiagnosticCode.MODEL_FAILS_IN_POSTERIOR in get_diagnostics_by_code(result)) != is_trustworthy


@pytest.mark.slow
@pytest.mark.parametrize("vectorized", [False, True])
def test_a_crash_within_the_chains_counts_as_nan_or_names_the_point(vectorized):
    def is_failure(slope):
        return slope * 1e9 % 1 < 0.005  # at about 8 of the 1,600 points

    def evaluate_crashing_line(parameters, conditions):
        if np.any(is_failure(parameters["slope"])):
            os._exit(0)
        return evaluate_line(parameters, conditions)

    def evaluate_partial_line(parameters, conditions):
        return {"y": np.where(is_failure(parameters["slope"]), np.nan, parameters["slope"] * conditions["x"])}

    sampler = {"algorithm": "metropolis", "chains": 16, "steps": 100, "burn_in": 0}
    with pytest.raises(HpcuqError, match=r"exit status 0 on experiment .* at slope = \S+, offset = 0"):
        calibrate_slope(evaluate_crashing_line, sampler, vectorized=vectorized)
    result = calibrate_slope(evaluate_crashing_line, sampler, vectorized=vectorized, on_error="skip")
    np.testing.assert_array_equal(result.draws["slope"], calibrate_slope(evaluate_partial_line, sampler).draws["slope"])


def test_chains_that_format_1_stored_in_one_group_each_are_resumed(tmp_path, monkeypatch):
    deserialize_checkpoint = driver.deserialize_checkpoint

    def deserialize_as_format_1(tree):
        checkpoint = deserialize_checkpoint(tree)
        chains = [ungroup_chains(array)[:5] for array in checkpoint.chain_state]
        checkpoint.chain_state = ChainState(*(array[:, :, None] * (np.arange(32) == 0) for array in chains))
        return checkpoint

    sampler = {"algorithm": "am", "chains": 5, "burn_in": 0}
    calibrate_slope(evaluate_line, sampler | {"steps": 100}, tmp_path)
    monkeypatch.setattr(driver, "deserialize_checkpoint", deserialize_as_format_1)
    resumed = calibrate_slope(evaluate_line, sampler | {"steps": 200}, tmp_path)
    expected = calibrate_slope(evaluate_line, sampler | {"steps": 200})
    np.testing.assert_array_equal(resumed.draws["slope"], expected.draws["slope"])
