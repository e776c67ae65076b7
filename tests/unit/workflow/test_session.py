"""Opening a session."""

import pytest

from hpcuq.errors import InputError
from tests.support.studies import evaluate_study, make_study


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["..", "a/b", "journal", ""])
def test_invalid_variant_names_are_rejected(name):
    with pytest.raises(InputError, match="--name"):
        evaluate_study(make_study({"offline": True}), name=name)
