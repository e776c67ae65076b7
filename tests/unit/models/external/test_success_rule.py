"""Exit statuses, markers and required files."""

import pytest

from tests.support.external_models import PRINT_OUTPUT, get_failure_reason
from tests.support.studies import evaluate_study, make_study, read_model_calls, write_script_model


@pytest.mark.parametrize(
    ("success", "expected"),
    [
        ({"marker": "finished"}, "stdout lacks the marker 'finished'"),
        ({"marker": "y", "marker_file": ["stdout", "case.msg"]}, "no file case.msg"),
        ({"failure_marker": "y = 0"}, "stdout has the failure marker"),
        ({"files": ["case.dump"]}, "no file case.dump"),
        ({"status": 4}, "exited with status 0"),
    ],
)
def test_exit_status_0_need_not_be_success(success, expected):
    assert expected in get_failure_reason(write_script_model(PRINT_OUTPUT, success=success))


@pytest.mark.parametrize("status", [[0, 4], "any"])
def test_an_exit_status_can_be_accepted_later_without_repeating_runs(status):
    model = write_script_model(f"{PRINT_OUTPUT}\nexit 4", retries=0)
    assert "status 4" in get_failure_reason(model)
    assert evaluate_study(make_study(model | {"success": {"status": status}}))[0] == 0.5
    assert len(read_model_calls()) == 1 + 2  # the second job's repeat, and its state check


def test_termination_by_a_signal_is_never_accepted():
    assert "killed" in get_failure_reason(write_script_model(f"{PRINT_OUTPUT}\nkill -9 $$", success={"status": "any"}))


@pytest.mark.parametrize("lines", [500, 300_000])
def test_the_marker_is_found_at_the_start_of_a_long_log(lines):
    model = write_script_model(
        f"{PRINT_OUTPUT}\necho end of problem\nseq {lines}", success={"marker": "end of problem"}
    )
    assert evaluate_study(make_study(model))[0] == 0.5
