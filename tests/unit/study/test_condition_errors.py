"""The keys of `[data.uncertainty]`, and the conversion between errors in sd and in their own units."""

import re

import numpy as np
import pytest

from hpcuq import InputError, Study
from hpcuq.study.condition_errors import scale_errors, standardize_errors
from hpcuq.study.data import ConditionError

TABLE = {
    "test": ["A", "A", "B"],
    "t": [0, 1, 0],
    "power": [40, 40, 30],
    "ramp": [1.0, 2.0, 1.0],
    "power_sd": [3.0, 3.0, 4.0],
    "y": [1.0, 2.0, 3.0],
}


def make_study(uncertainty, noise=None, **columns):
    return Study(
        parameters={"a": {"prior": "uniform", "lower": 0, "upper": 1}},
        data={"table": TABLE | columns, "outputs": "y", "experiment": "test", "time": "t", "uncertainty": uncertainty},
        noise={"sd": 1} | (noise or {}),
        model={"offline": True},
    )


def test_sds_add_as_variances_and_their_column_is_no_condition():
    study = make_study({"Power": {"sd": "power_sd", "relative_sd": 0.1}, "ramp": {"relative_sd": 0.02}})
    assert "power_sd" not in study.data.conditions
    for experiment in study.data.experiments:
        assert experiment.condition_errors == (ConditionError("power", 5.0, False), ConditionError("ramp", 0.02, True))
    assert study.blocks == [[0], [1]]


def test_an_error_survives_standardization_and_a_spreadsheet():
    rng = np.random.default_rng(0)
    for sd, standardized in zip(10 ** rng.uniform(-6, 6, 500), rng.standard_normal((500, 1))):
        errors = (ConditionError("power", sd, False),)
        (value,) = scale_errors(errors, standardized)
        restored = standardize_errors(errors, {"power:error": float(f"{value:.15g}")}, column_count=1)
        assert scale_errors(errors, np.array(restored)) == value == pytest.approx(sd * standardized[0], rel=1e-10)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"uncertainty": {"powr": {"sd": 1}}}, "data.uncertainty.powr: there is no condition 'powr'"),
        ({"uncertainty": {"power": {}}}, "give `sd` or `relative_sd`"),
        ({"uncertainty": {"power": 1.5}}, "{ sd = 1.5 }"),
        ({"uncertainty": {"t": {"sd": 1}}}, "identify the measurements"),
        ({"uncertainty": {"power": {"sd": 1}, "Power": {"sd": 2}}}, "is named twice"),
        ({"uncertainty": {"power": {"relative_sd": 1.5}}}, "write 1.5 % as 0.015"),
        ({"uncertainty": {"power": {"sd": "ramp"}}}, "the sd varies within experiment 'A'"),
        ({"uncertainty": {"power": {"sd": "power_sd"}}, "power_sd": [1, 1, None]}, "empty or negative in data row 3"),
        ({"uncertainty": {"power": {"sd": 1}}, "power": ["low", "low", "high"]}, "holds text"),
        ({"uncertainty": {"power": {"sd": 1}}, "noise": {"systematic_sd": 1}}, "correlated between experiments"),
    ],
)
def test_invalid_keys_are_named(keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        make_study(**keys)
