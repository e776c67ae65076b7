"""The reader that calls a user's function."""

from pathlib import Path

from tests.support.external_models import TRANSIENT
from tests.support.studies import evaluate_study, make_study, read_model_calls, write_script_model


def test_a_python_reader_can_be_fixed_without_repeating_runs():
    Path("read.py").write_text("def f(folder):\n    return float((folder / 'wrong').read_text())")
    model = write_script_model("echo 4 > result", outputs={"y": {"python": "read.py:f"}}, retries=0)
    assert "read.py, line 2 raised FileNotFoundError" in evaluate_study(make_study(model))[1].failures[0]["reason"]
    Path("read.py").write_text(
        "def f(folder):\n    return {'y': ([0, 4], [0, float((folder / 'result').read_text())])}"
    )
    assert evaluate_study(make_study(model, TRANSIENT, time="t"))[0].tolist() == [[0.5, 1, 2.5]]
    assert len(read_model_calls()) == 1 + 2  # the second job's repeat, and its state check
