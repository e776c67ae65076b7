"""Files that change during a job, and files behind symbolic links."""

import os
from pathlib import Path

import numpy as np
import pytest

from hpcuq.errors import HpcuqError
from hpcuq.execution.store import RunStore
from tests.support.studies import evaluate_study, make_study, open_test_session, write_script_model


@pytest.fixture(params=["depends", "link", "python"])
def model(request):
    """A model whose output is the number in tables/linked/factor, where `linked` is a symbolic link."""
    Path("tables").mkdir()
    Path("shared").mkdir()
    Path("shared/factor").write_text("1")
    Path("shared/cycle").symlink_to(Path("tables").absolute())
    Path("tables/linked").symlink_to(Path("shared").absolute())
    if request.param == "python":
        Path("model.py").write_text("def f(p, c): return {'y': int(open('tables/linked/factor').read())}")
        return {"python": "model.py:f", "depends": ["tables"]}
    return write_script_model(f"echo y = $(cat {Path.cwd()}/tables/linked/factor)", **{request.param: ["tables"]})


def test_a_symlinked_subdirectory_is_fingerprinted(model, caplog):
    assert evaluate_study(make_study(model))[0] == 1
    Path("shared/factor").write_text("2")
    assert evaluate_study(make_study(model))[0] == 2
    assert "The model has changed: file tables." in caplog.text


def test_no_run_is_stored_while_a_file_is_edited(model):
    with pytest.raises(HpcuqError, match="factor changed while"), open_test_session(make_study(model)) as session:
        Path("shared/factor").write_text("22")
        session.evaluate_points(np.array([[0.5]]), "test")
    Path("shared/factor").write_text("1")
    assert evaluate_study(make_study(model))[0] == 1


def test_a_file_with_the_same_bytes_and_another_time_is_accepted(model):
    with open_test_session(make_study(model)) as session:
        os.utime("shared/factor", (1, 1))
        assert session.evaluate_points(np.array([[0.5]]), "test") == 1


def test_a_run_during_which_a_file_was_edited_and_restored_is_not_stored():
    Path("factor").write_text("1")
    script = "cp -p factor backup; sleep 0.02; printf 2 > factor; echo y = $(cat factor); cp -p backup factor"
    with pytest.raises(HpcuqError, match="factor changed while"):
        evaluate_study(make_study(write_script_model(script, link=["factor"])))
    assert Path("factor").read_text() == "1" and not RunStore(Path("out")).runs
