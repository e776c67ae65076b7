"""The joined table and error model of `[datasets]`, and the selection of whole datasets and campaigns."""

import re
from dataclasses import fields

import numpy as np
import pytest

from hpcuq import InputError, Study
from hpcuq.study.noise import Noise

PARAMETERS = {"a": {"prior": "uniform", "lower": 0, "upper": 1}}
INFERRED_SD = {"sd": {"prior": "uniform", "lower": 0, "upper": 1}}
FIRST_DATA = {"table": {"x": [1, 2], "y": [1.0, 2.0]}, "outputs": "y"}
SECOND_DATA = {
    "table": {"test": [1, 2, 3], "campaign": ["A", "A", "B"], "z": [3.0, 4.0, 5.0], "y": [6.0, None, 8.0]},
    "outputs": ["z", "y"],
    "experiment": "test",
}


def make_study(first=None, second=None, **keys):
    datasets = {"first": {"data": FIRST_DATA} | (first or {}), "second": {"data": SECOND_DATA} | (second or {})}
    keys = {"parameters": PARAMETERS, "noise": {"sd": 1}, "model": {"offline": True}, "datasets": datasets} | keys
    return Study(**{key: value for key, value in keys.items() if value is not None})


def test_tables_are_stacked_with_a_block_each():
    study = make_study()
    assert study.data.outputs == ["y", "z"]
    np.testing.assert_array_equal(study.data.values, [[1, np.nan], [2, np.nan], [6, 3], [np.nan, 4], [8, 5]])
    assert [own.name for own in study.data.experiments] == ["first", "second/1", "second/2", "second/3"]
    assert study.blocks == [[0], [1, 2, 3]]
    assert study.data.get_source_row_number(4) == 3


def test_errors_are_independent_between_datasets():
    study = make_study(noise={"sd": 1, "systematic_sd": 2, "outputs": {"z": {"sd": 3}}})
    y_cells = [0, 2, 4, 8]
    expected = np.eye(4) + 4 * np.kron(np.eye(2), np.ones((2, 2)))
    np.testing.assert_allclose(study.noise.compute_covariance(np.array(y_cells), {}), expected)
    np.testing.assert_allclose(study.noise.compute_variances({})[[5, 7, 9]], 13)


def test_join_noise_covers_every_field_of_noise():
    """A new field must be joined in `joining.join_noise`, or datasets would silently lose it."""
    joined_names = {"cell_count", "terms", "priors", "joins_experiments", "log_cells", "student_groups"}
    assert {field.name for field in fields(Noise)} == joined_names


def test_only_a_top_level_noise_variable_is_shared():
    assert list(make_study(noise=INFERRED_SD).noise.priors) == ["noise_sd"]
    study = make_study(second={"noise": INFERRED_SD}, noise=INFERRED_SD)
    variances = study.noise.compute_variances({"noise_sd": 2, "noise_sd_second": 3})
    np.testing.assert_array_equal(variances[study.data.measured.ravel()], [4, 4, 9, 9, 9, 9, 9])


@pytest.mark.parametrize(
    ("keys", "fitted_names", "held_out_names"),
    [
        ({"exclude": True}, ["first"], []),
        ({"validate": True}, ["first"], ["second/1", "second/2", "second/3"]),
        ({"validate": {"campaign": "A"}}, ["first", "second/3"], ["second/1", "second/2"]),
        ({"validate": {"campaign": "A"}, "exclude": 1}, ["first", "second/3"], ["second/2"]),
        ({"exclude": {"Campaign": ["B"]}}, ["first", "second/1", "second/2"], []),
    ],
)
def test_a_dataset_or_a_campaign_is_left_out_as_a_whole(keys, fitted_names, held_out_names):
    experiments = make_study(second={"data": SECOND_DATA | keys}).data.experiments
    assert [own.name for own in experiments if not own.held_out] == fitted_names
    assert [own.name for own in experiments if own.held_out] == held_out_names


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data": FIRST_DATA}, "[data] and [datasets] exclude each other"),
        ({"datasets": {}, "noise": None, "model": None}, "datasets: there is none"),
        ({"datasets": {"a/b": {"data": FIRST_DATA}}}, "'a/b' cannot be part of a file name"),
        ({"noise": None}, "[datasets.first.noise] is missing"),
        ({"first": {"noise": {"sd": 1}}, "second": {"noise": {"sd": 1}}}, "[noise] has no effect"),
        ({"noise": {"sd": 1, "outputs": {"w": {"sd": 1}}}}, "noise.outputs.w: no dataset"),
        ({"first": {"noise": {"sd": -1}}}, "datasets.first.noise.sd: found -1"),
        ({"first": {"data": FIRST_DATA | {"outputs": "w"}}}, "datasets.first: data.outputs"),
        ({"first": {"model": {"offline": True, "parameters": ["b"]}}}, "model.parameters: there is no parameter 'b'"),
        ({"first": {"data": FIRST_DATA | {"validate": {"x": 1}}}}, "x selects only some rows"),
        ({"second": {"data": SECOND_DATA | {"validate": {"campaign": "C"}}}}, "no row has campaign = 'C'"),
        ({"datasets": {"first": {"data": FIRST_DATA | {"validate": True}}}}, "no measurement is left to fit"),
    ],
)
def test_invalid_keys_are_named(keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        make_study(**keys)
