"""The ordering of the rows in which correlated residuals are found."""

import numpy as np
import pytest

import hpcuq
from hpcuq.analysis.model_checks import find_residual_correlation


@pytest.mark.parametrize(("column_name", "expected_direction"), [("height", "column"), ("pressure", "group")])
def test_trend_is_distinguished_from_offsets_between_groups(column_name, expected_direction):
    rng = np.random.default_rng(0)
    table = {"height": rng.random(200), "pressure": rng.integers(10, size=200), "void": np.zeros(200)}
    study = hpcuq.Study(
        parameters={"offset": {"prior": "normal", "mean": 0, "sd": 1}},
        data={"table": table, "outputs": ["void"]},
        noise={"sd": 1},
        model=lambda parameters, conditions: {"void": parameters["offset"] + conditions["height"]},
    )
    residuals = np.sin(5 * table[column_name])
    correlation = find_residual_correlation(study.data, residuals[:, None])
    assert (correlation.direction, correlation.column_name) == (expected_direction, column_name)
    assert correlation.value > 0.9
