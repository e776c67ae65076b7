import numpy as np
import pytest

from hpcuq import InputError, Study
from hpcuq.analysis.screening import build_screening_points
from hpcuq.errors import RunsPendingError
from hpcuq.records.diagnostics import DiagnosticCode
from hpcuq.reporting.result_tables import build_screening_table
from hpcuq.workflow.screen import run_screening
from tests.support.sensitivity_studies import CENTRED_PRIOR, get_diagnostic_codes, make_function_study, run_in_session


def test_a_shared_offset_hides_no_effect():
    data = {"table": {"x": [-1.0, 1.0], "y": [0.0, 0.0]}, "outputs": ["y"]}
    study = Study(
        parameters={"slope": CENTRED_PRIOR},
        data=data,
        noise={"sd": 0.1, "systematic_sd": 50},
        model=lambda parameters, conditions: {"y": parameters["slope"] * conditions["x"]},
    )
    result, _ = run_in_session(run_screening, study)
    assert result.suggested == []


def test_screening_36_parameters_costs_73_points():
    study = make_function_study(
        lambda **values: values["p0"] + 0.5 * values["p7"] ** 2, {f"p{number}": CENTRED_PRIOR for number in range(36)}
    )
    result, run_count = run_in_session(run_screening, study)
    assert run_count == 73
    assert result.effect[[0, 7]] == pytest.approx([0.8 / 0.1, 0.5 * 0.8**2 / 0.1])
    assert len(result.suggested) == 34
    assert DiagnosticCode.PARAMETER_INACTIVE in get_diagnostic_codes(result)
    assert run_in_session(run_screening, study, step_count=2)[1] == 145


def test_steps_are_in_the_logarithm_and_need_a_nominal_value():
    prior = {"prior": "loguniform", "lower": 1e-5, "upper": 1e5}
    assert build_screening_points(make_function_study(abs, {"k": prior | {"nominal": 1}}), 1).ravel() == pytest.approx(
        [1, 1e-4, 1e4]
    )
    with pytest.raises(InputError, match="parameters.k.*nominal"):
        build_screening_points(make_function_study(abs, {"k": prior}), 1)


def test_parameter_with_a_failed_run_is_not_suggested_for_fixing():
    result, _ = run_in_session(
        run_screening,
        make_function_study(lambda a, b: np.nan if b > 0.5 else a, {"a": CENTRED_PRIOR, "b": CENTRED_PRIOR}),
    )
    assert result.suggested == [] and not result.trustworthy
    assert build_screening_table(result).rows[0][4] == "unknown"


def test_offline_study_requests_its_runs(tmp_path):
    with pytest.raises(RunsPendingError, match="hpcuq import"):
        run_in_session(run_screening, make_function_study(abs, {"a": CENTRED_PRIOR}, model={"offline": True}), tmp_path)
    assert not (tmp_path / "sensitivity.h5").exists()
