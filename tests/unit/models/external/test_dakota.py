"""`interface = "dakota"`."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.studies import UNIT_UNIFORM_PRIOR, evaluate_study, make_study, open_test_session

# Like many drivers, it reads its variables by position.
DRIVER = """\
#!/bin/sh
cat "$1" >> "$PARAMETERS_LOG"
awk 'NR == 2 { rate = $1 } NR == 3 { start = $1 } NR == 4 { order = $1 } NR == 5 { power = $1 }
END {
    if (rate > 0.8) { print "FAIL"; exit }
    printf "%.15e peak\\n", start * power
    for (t = 1; t <= 2; t++) printf "%.15e T_%d\\n", start * exp(-rate * t ^ order), t
}' "$1" > "$2"
"""
DAKOTA_INPUT = """\
environment tabular_data
method list_parameter_study list_of_points = 0.25 0.75 2 1.5  0.875 0.5 2 1.5  0.5 0.125 2 1.5
variables active all
  continuous_design 2 descriptors 'rate' 'start'
  discrete_design_range 1 descriptors 'order'
  continuous_state 1 descriptors 'power'
interface fork analysis_drivers './driver.sh' failure_capture recover NaN NaN NaN
responses calibration_terms 2 scalar_calibration_terms 1 field_calibration_terms 1 lengths 2 descriptors 'peak' 'T'
  no_gradients no_hessians
"""
POINTS = np.array([[0.25, 0.75], [0.875, 0.5], [0.5, 0.125]])


def write_driver(text):
    Path("driver.sh").write_text(text)
    Path("driver.sh").chmod(0o755)
    return {"command": ["./driver.sh"], "interface": "dakota", "retries": 0, "version": "1"}  # no point is repeated


def evaluate_driver(monkeypatch):
    """Return peak, T_1 and T_2 at `POINTS`, and the failures."""
    monkeypatch.setenv("PARAMETERS_LOG", str(Path("hpcuq.log").absolute()))
    table = {"test": ["A"] * 2, "t": [1, 2], "power": [1.5] * 2, "peak": [1.0, np.nan], "T": [1.0, 1.0]}
    parameters = {"rate": UNIT_UNIFORM_PRIOR, "start": UNIT_UNIFORM_PRIOR, "order": {"fixed": 2}}
    study = make_study(write_driver(DRIVER), table, parameters, outputs=["peak", "T"], time="t")
    with open_test_session(study) as session:
        return session.evaluate_points(POINTS, "test")[:, [0, 1, 3]], session.compute_cost().failures


def test_a_driver_gets_parameters_and_conditions_and_can_fail(monkeypatch):
    outputs, failures = evaluate_driver(monkeypatch)
    np.testing.assert_allclose(outputs[0], [1.125, 0.75 * np.exp(-0.25), 0.75 * np.exp(-1)], rtol=1e-14)
    assert np.isnan(outputs[1]).all()
    assert [failure["reason"] for failure in failures] == ["the driver wrote FAIL to results.out"]


@pytest.mark.skipif(not shutil.which("dakota"), reason="Dakota is not on the PATH")
def test_dakota_and_hpcuq_get_the_same_results_from_one_driver(monkeypatch):
    outputs, _ = evaluate_driver(monkeypatch)
    monkeypatch.setenv("PARAMETERS_LOG", str(Path("dakota.log").absolute()))
    Path("study.in").write_text(DAKOTA_INPUT)
    subprocess.run(["dakota", "study.in"], check=True, capture_output=True, timeout=120)
    np.testing.assert_allclose(outputs, np.loadtxt("dakota_tabular.dat", skiprows=1, usecols=[-3, -2, -1]), rtol=1e-9)

    def read_entries(name):
        entries = [line.split() for line in Path(name).read_text().splitlines()]
        # With `active all`, Dakota lists `power` among the derivative variables too.
        return [(float(value), tag) for value, tag in entries if not tag.startswith(("eval_id", "deriv", "DVV_3"))]

    assert read_entries("hpcuq.log") == read_entries("dakota.log")


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ("1 2 3", [1, 2, 3]),
        ("1.0D0 f1\n2 f2\n3 f3\n[ 4 5 ]", [1, 2, 3]),
        ("3 y_3\n1 y_1\n2 y_2", [1, 2, 3]),
        ("1 2", "2 values, but 3 functions"),
        ("1 y_1\noops y_2\n2 3", "'oops' where a number is expected"),
        ("1 nan 3", "not finite"),
        (" Failure\n1 2 3", "wrote FAIL"),
    ],
)
def test_results_are_parsed(results, expected):
    model = write_driver(f"#!/bin/sh\necho '{results}' > $DAKOTA_RESULTS_FILE\n")
    outputs, cost = evaluate_study(make_study(model, {"test": ["A"] * 3, "x": [1, 2, 3], "y": [1.0] * 3}))
    if isinstance(expected, str):
        assert expected in cost.failures[0]["reason"]
    else:
        assert outputs[0].tolist() == expected
