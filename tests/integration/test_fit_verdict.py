"""The part of the verdict that says whether the model fits the data."""

import h5py
import numpy as np
import pytest
from scipy import stats

from hpcuq.records.diagnostics import DiagnosticCode
from tests.support.exact_answers import evaluate_line, run_calibration
from tests.support.reference_cases import make_normal_prior, make_uniform_prior

INFERRED_SD = make_uniform_prior(0.001, 10)


def make_errors(count):
    """Return the quantiles of the standard normal distribution, in an order without a trend."""
    return stats.norm.ppf((np.arange(count) * 7 % count + 0.5) / count)


def calibrate_line(errors, noise, out=None, model=evaluate_line, **data_keys):
    x = np.linspace(1, 4, len(errors))
    table = {"test": [f"t{row + 1}" for row in range(len(x))], "x": x, "y": 1 + 2 * x + errors}
    table |= data_keys.pop("columns", {})
    return run_calibration(
        out,
        parameters={"a": make_normal_prior(0, 3), "b": make_normal_prior(0, 3)},
        data={"table": table, "outputs": ["y"], "experiment": "test"} | data_keys,
        noise=noise,
        model=model,
    )


def get_errors(result):
    return {diagnostic.code: diagnostic for diagnostic in result.findings.diagnostics if diagnostic.severity == "error"}


@pytest.mark.parametrize("sd_ratio", [1.0, 2.4])
def test_the_verdict_has_two_parts(sd_ratio, tmp_path):
    result = calibrate_line(0.1 * sd_ratio * make_errors(12), {"sd": 0.1}, tmp_path)
    is_correct = sd_ratio == 1
    assert (result.numerically_accurate, result.fits_data, result.trustworthy) == (True, is_correct, is_correct)
    with h5py.File(tmp_path / "posterior.h5") as file:
        assert (file.attrs["numerically_accurate"], file.attrs["fits_data"]) == (1, int(is_correct))
    if not is_correct:
        assert "`sd`" in get_errors(result)[DiagnosticCode.MODEL_MISFIT].advice


@pytest.mark.slow
@pytest.mark.parametrize("sd", [0.1, INFERRED_SD])
@pytest.mark.parametrize(("count", "rows"), [(83, [10, 70]), (20, [19])])
def test_gross_outliers_are_named(sd, count, rows):
    errors = 0.1 * make_errors(count)
    errors[rows] = -0.9 * (1 + 2 * np.linspace(1, 4, count)[rows])
    result = calibrate_line(errors, {"sd": sd})
    diagnostics = get_errors(result)
    assert result.numerically_accurate
    assert not result.fits_data
    messages = " ".join(diagnostic.message for diagnostic in diagnostics.values())
    assert all(f"data row {row + 1}, experiment t{row + 1} " in messages for row in rows)
    assert "student-t" in diagnostics[DiagnosticCode.GROSS_OUTLIERS].advice
    assert diagnostics[DiagnosticCode.GROSS_OUTLIERS].message.count("data row") == len(rows)


def test_a_held_out_experiment_that_is_not_predicted_denies_the_fit():
    errors = 0.1 * make_errors(24)
    errors[::4] += 1
    names = ["far" if row % 4 == 0 else "near" for row in range(24)]
    result = calibrate_line(errors, {"sd": 0.1}, columns={"test": names}, validate=["far"])
    assert list(get_errors(result)) == [DiagnosticCode.POOR_LEFT_OUT_COVERAGE]
    assert "0 of 6" in get_errors(result)[DiagnosticCode.POOR_LEFT_OUT_COVERAGE].message


def evaluate_line_and_marker(values, conditions):
    return evaluate_line(values, conditions) | {"drain": np.full(len(conditions["x"]), 3e29)}


@pytest.mark.parametrize("noise", [{"sd": 0.1}, {"sd": 0.1, "relative_sd": 0.5}])
def test_a_no_data_marker_is_named(noise):
    columns = {"drain": [np.nan, 0.5, np.nan, np.nan, np.nan]}
    result = calibrate_line(np.zeros(5), noise, model=evaluate_line_and_marker, columns=columns, outputs=["y", "drain"])
    assert not result.fits_data
    assert "drain in data row 2" in get_errors(result)[DiagnosticCode.PREDICTION_OUT_OF_RANGE].message
