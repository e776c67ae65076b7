import h5py
import numpy as np
import pytest
from scipy import stats

from hpcuq.io.hdf5.sensitivity import read_screening, read_sobol
from hpcuq.records.diagnostics import DiagnosticCode
from hpcuq.reporting.result_tables import build_sobol_table
from hpcuq.workflow.screen import run_screening
from hpcuq.workflow.sobol import run_sobol_analysis
from tests.support.sensitivity_studies import CENTRED_PRIOR, get_diagnostic_codes, make_function_study, run_in_session

NONUNIFORM_PRIORS = {
    "a": ({"prior": "normal", "mean": 2, "sd": 0.8}, stats.norm(2, 0.8)),
    "b": ({"prior": "gamma", "shape": 2, "scale": 0.7}, stats.gamma(2, scale=0.7)),
    "c": ({"prior": "lognormal", "log_mean": 0.3, "log_sd": 0.5}, stats.lognorm(0.5, scale=np.exp(0.3))),
    "d": ({"prior": "loguniform", "lower": 0.1, "upper": 4}, stats.loguniform(0.1, 4)),
}


def evaluate_ishigami(x, y, z):
    return np.sin(x) + 7 * np.sin(y) ** 2 + 0.1 * z**4 * np.sin(x)


ISHIGAMI_PRIORS = dict.fromkeys("xyz", {"prior": "uniform", "lower": -np.pi, "upper": np.pi})


@pytest.mark.parametrize(
    "surrogate", [{}, {"rule": "rleja", "precision": 12}, {"rule": "clenshaw-curtis", "precision": 11}]
)
def test_ishigami_indices_match_the_closed_form(surrogate):
    result, _ = run_in_session(
        run_sobol_analysis, make_function_study(evaluate_ishigami, ISHIGAMI_PRIORS, surrogate=surrogate)
    )
    x_variance = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2
    y_variance = 49 / 8
    xz_variance = 8 * 0.01 * np.pi**8 / 225
    variance = x_variance + y_variance + xz_variance
    assert result.main[0] == pytest.approx(np.array([x_variance, y_variance, 0]) / variance, abs=0.01)
    assert result.total[0] == pytest.approx(
        np.array([x_variance + xz_variance, y_variance, xz_variance]) / variance, abs=0.01
    )
    assert result.trustworthy and result.suggested == []


def test_inaccurate_expansion_is_untrustworthy():
    result, _ = run_in_session(
        run_sobol_analysis, make_function_study(evaluate_ishigami, ISHIGAMI_PRIORS, surrogate={"precision": 2})
    )
    assert not result.trustworthy and result.suggested == []
    assert DiagnosticCode.SOBOL_UNRELIABLE in get_diagnostic_codes(result)


def test_sums_products_and_constants_on_nonuniform_priors():
    def evaluate_outputs(a, b, c, d):
        return a + b + c + d, a * b * c * d, 0.1

    study = make_function_study(
        evaluate_outputs, {name: keys for name, (keys, _) in NONUNIFORM_PRIORS.items()}, ("sum", "product", "constant")
    )
    result, _ = run_in_session(run_sobol_analysis, study)
    means, variances = np.array([distribution.stats() for _, distribution in NONUNIFORM_PRIORS.values()]).T
    ratios = variances / means**2
    relative_variance = np.prod(1 + ratios) - 1
    assert result.main[0] == pytest.approx(variances / variances.sum(), abs=0.01)
    assert result.total[0] == pytest.approx(variances / variances.sum(), abs=0.01)
    assert result.main[1] == pytest.approx(ratios / relative_variance, abs=0.01)
    assert result.total[1] == pytest.approx(
        ratios / (1 + ratios) * (relative_variance + 1) / relative_variance, abs=0.01
    )
    assert np.isnan(result.main[2]).all() and result.trustworthy
    assert {tuple(row[2:]) for row in build_sobol_table(result).rows if row[0] == "constant"} == {
        ("undefined", "undefined")
    }


def test_only_undetectable_parameters_are_suggested_for_fixing():
    parameters = dict.fromkeys(["large", "small", "tiny"], CENTRED_PRIOR) | {"constant": CENTRED_PRIOR | {"fixed": 1}}
    study = make_function_study(
        lambda large, small, tiny, constant: 100 * large + small + 0.01 * tiny * constant, parameters
    )
    for analysis in (run_screening, run_sobol_analysis):
        result, _ = run_in_session(analysis, study)
        assert result.parameters == ["large", "small", "tiny"]
        assert result.diagnostics[-1].code == DiagnosticCode.SUGGESTED_TO_FIX
        assert result.diagnostics[-1].message == "Suggested to fix: tiny."


def test_both_analyses_share_a_file_and_repeat_no_run(tmp_path):
    study = make_function_study(
        lambda a, b: (a + b, a * b), {"a": CENTRED_PRIOR, "b": CENTRED_PRIOR}, ("sum", "product")
    )
    run_in_session(run_screening, study, tmp_path)
    result, run_count = run_in_session(run_sobol_analysis, study, tmp_path)
    assert result.trustworthy and result.precision == 2
    assert (
        run_in_session(run_screening, study, tmp_path)[1]
        == run_in_session(run_sobol_analysis, study, tmp_path)[1]
        == run_count
    )
    assert read_screening(tmp_path).outputs == read_sobol(tmp_path).outputs == ["sum", "product"]
    with h5py.File(tmp_path / "sensitivity.h5") as file:
        assert file["sobol/main"][()] == pytest.approx(np.array([[0.5, 0.5], [0, 0]]), abs=1e-9)
        assert file["sobol/total"][()] == pytest.approx(np.array([[0.5, 0.5], [1, 1]]))
