"""Loading a function from a file or a module."""

import pickle
from pathlib import Path

import pytest

from hpcuq.errors import InputError
from tests.support.studies import LINE_MODEL_SOURCE, evaluate_study, make_study


@pytest.fixture(autouse=True)
def write_line_model(tmp_path):
    (tmp_path / "line.py").write_text(LINE_MODEL_SOURCE)


def test_a_module_in_a_package_beside_the_study():
    Path("physics_package").mkdir()
    Path("physics_package/__init__.py").touch()
    Path("physics_package/model.py").write_text("from .laws import K\ndef f(p, c): return {'y': K}")
    for value in (2, 300):
        Path("physics_package/laws.py").write_text(f"K = {value}")
        assert evaluate_study(make_study({"python": "physics_package.model:f"}))[0] == value


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("lines.py:line", "Did you mean 'line.py'"),
        ("line.py:lin", "Did you mean 'line'"),
        ("line.py", "file.py:function"),
        ("no.such:line", "no module 'no.such'"),
    ],
)
def test_an_invalid_reference_is_explained(reference, message):
    with pytest.raises(InputError, match=message):
        evaluate_study(make_study({"python": reference}))


def test_a_model_file_keeps_its_own_name_without_displacing_another_module():
    for name in ("own_name", "pickle"):
        Path(f"{name}.py").write_text("def f(p, c): return {'y': float(__name__ == 'own_name')} # " + name)
        assert evaluate_study(make_study({"python": f"{name}.py:f"}))[0] == (name == "own_name")
        Path(f"{name}.py").unlink()
    assert __import__("pickle") is pickle
