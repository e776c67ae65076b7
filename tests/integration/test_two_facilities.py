"""The study of docs/two-facilities.md, and the splits of its benchmark."""

import pytest
import two_facilities

import hpcuq
from tests.support.manual import read_code_blocks


def test_manual_shows_the_benchmark_study():
    assert read_code_blocks("docs/two-facilities.md", "toml") == [two_facilities.STUDY_PATH.read_text("utf-8")]


@pytest.fixture(scope="module")
def study_keys(shared_directory):
    return two_facilities.load_study_keys(shared_directory / "cases" / "bartolomey")


def test_splits_select_the_rows_that_the_study_holds_out(study_keys):
    measurement_counts = []
    for split in two_facilities.list_splits(study_keys):
        data = hpcuq.Study(two_facilities.STUDY_PATH, **two_facilities.apply_split(study_keys, split)).data
        is_held_out = data.measured & ~data.fitted.reshape(data.measured.shape)
        assert (is_held_out.any(axis=1) == split.row_mask).all()
        measurement_counts.append(is_held_out.sum())
    assert measurement_counts == [481, 32, 343, 82, 48, 8]


@pytest.mark.parametrize("name", two_facilities.ERROR_MODELS)
def test_error_model_gives_a_valid_study(study_keys, name):
    keys = two_facilities.merge_keys(study_keys, two_facilities.ERROR_MODELS[name])
    assert hpcuq.Study(two_facilities.STUDY_PATH, **keys).data.fitted.sum() == 513
