"""Executing external runs, and handling their failures."""

import os
from pathlib import Path

import numpy as np
import pytest

from hpcuq.errors import HpcuqError, InputError
from hpcuq.execution.probes import RunsAbortedError
from tests.support.external_models import PRINT_OUTPUT, TWO_EXPERIMENTS, get_failure_reason
from tests.support.studies import (
    STDOUT_READERS,
    evaluate_study,
    find_processes_in,
    make_study,
    open_test_session,
    read_model_calls,
    wait_until,
    write_script_model,
)


def test_a_run_that_fails_once_is_retried_and_one_that_always_fails_is_listed(tmp_path):
    fail_once = f"[ {{{{ a }}}} = 0.2 ] && mkdir {tmp_path}/once && exit 1"
    model = write_script_model(f"{fail_once}\n[ {{{{ a }}}} = 0.3 ] && echo diverged >&2 && exit 9\n{PRINT_OUTPUT}")
    model["version"] = "1"  # waives the repeats
    for _ in range(2):
        outputs, cost = evaluate_study(make_study(model), [0.1, 0.2, 0.3])
        np.testing.assert_array_equal(outputs.ravel(), [0.1, 0.2, np.nan])
        assert sorted(read_model_calls()) == ["0.1", "0.2", "0.2", "0.3", "0.3"]
    (failure,) = cost.failures
    assert failure["parameters"] == {"a": 0.3} and failure["reason"] == "sh exited with status 9"
    assert Path(failure["log"]).read_text() == "diverged\n"
    evaluate_study(make_study(model | {"retries": 0}), [0.1, 0.2, 0.3], retry_failed=True)
    assert read_model_calls()[5:] == ["0.3"]


@pytest.mark.parametrize("staging", [{}, {"copy": ["*.txt"]}, {"link": ["result.txt"]}])
def test_a_stale_output_beside_the_template_is_never_read(staging):
    Path("result.txt").write_text("y = 99")
    assert "no file result.txt" in get_failure_reason(
        write_script_model("", outputs={"y": STDOUT_READERS["y"] | {"file": "result.txt"}}, **staging)
    )


def test_a_retry_never_reads_the_first_attempts_output(tmp_path):
    model = write_script_model(f"mkdir {tmp_path}/once && echo y = 99 > result.txt && exit 1\nexit 0")
    assert "no file result.txt" in get_failure_reason(
        model | {"outputs": {"y": STDOUT_READERS["y"] | {"file": "result.txt"}}}
    )


def test_a_timeout_kills_children_that_ignore_sigterm(tmp_path, monkeypatch):
    monkeypatch.setattr("hpcuq.models.settings.TERMINATION_GRACE_SECONDS", 0.1)
    model = write_script_model(
        "[ {{ a }} = 0.5 ] && { trap '' TERM; (sleep 600 &); timeout 600 sleep 600; }\n" + PRINT_OUTPUT,
        timeout=1,
        retries=0,
    )
    with open_test_session(make_study(model)) as session:
        outputs = [session.evaluate_points(np.array([[a]]), "test").item() for a in (0.5, 0.25)]
        assert [run.status for run in session.store.runs.values()] == ["timeout", "ok"] and outputs[1] == 0.25
    wait_until(lambda: not find_processes_in(tmp_path / "out"), 10)


def test_identical_failures_abort_the_job_and_are_retried_by_the_next(tmp_path):
    model = write_script_model(f"[ -e {tmp_path}/fixed ] || {{ echo no server; exit 3; }}\n{PRINT_OUTPUT}", retries=0)
    with pytest.raises(RunsAbortedError, match="(?s)same reason.*status 3.*no server"):
        evaluate_study(make_study(model), np.linspace(0, 1, 1000))
    assert len(read_model_calls()) == 8
    Path("fixed").touch()
    failed_points = [float(value) for value in read_model_calls()]
    assert evaluate_study(make_study(model), failed_points)[0].ravel().tolist() == failed_points


def test_an_always_failing_experiment_aborts_the_job_but_a_failing_region_does_not():
    with pytest.raises(RunsAbortedError, match="(?s)same reason.*experiment 'B'"):
        evaluate_study(
            make_study(write_script_model("[ {{ x }} = 3 ] && exit 1\n" + PRINT_OUTPUT), TWO_EXPERIMENTS),
            np.linspace(0, 1, 500),
        )
    assert len(read_model_calls()) < 60
    _, cost = evaluate_study(
        make_study(write_script_model("{% if a < 0.3 %}exit 1{% endif %}\n\n" + PRINT_OUTPUT)), np.linspace(0, 1, 40)
    )
    assert cost.failed_count == 12


def test_commands_run_in_order_in_one_directory_and_stop_at_a_failure():
    commands = [["sh", "-c", "echo y = {{ a }} > restart; [ {{ a }} = 0.5 ]"], ["cat", "restart"]]
    outputs, cost = evaluate_study(make_study({"command": commands, "outputs": STDOUT_READERS}), [0.5, 0.25])
    np.testing.assert_array_equal(outputs.ravel(), [0.5, np.nan])
    assert Path(cost.failures[0]["log"]).read_text() == ""


def test_kept_run_directories_are_reread_without_repeating_runs():
    model = write_script_model("echo y = {{ a }}; echo z = 7")
    assert "nothing in stdout matches" in get_failure_reason(
        model | {"outputs": {"y": STDOUT_READERS["y"] | {"regex": "Y = (.*)"}}, "retries": 0}
    )
    assert evaluate_study(make_study(model))[0] == 0.5
    extended_model = model | {
        "outputs": {"y": STDOUT_READERS["y"] | {"scale": 2}, "z": {"file": "stdout", "regex": "z = (.*)"}}
    }
    table = {"test": ["A"], "y": [1.0], "z": [1.0]}
    assert evaluate_study(make_study(extended_model, table, outputs=["y", "z"]))[0].tolist() == [[1, 7]]
    assert len(read_model_calls()) == 1 + 3  # three of the jobs make one repeat


def test_without_run_directories_a_changed_reader_requires_rerun(monkeypatch):
    monkeypatch.setattr("hpcuq.execution.settings.RERUN_CONFIRMATION_SECONDS", 0.0)
    model = write_script_model("[ {{ a }} = 0.5 ] || exit 1\n" + PRINT_OUTPUT, keep="failed", retries=0)
    _, cost = evaluate_study(make_study(model), [0.5, 0.25])
    assert [path.name for path in Path("out/run-folders").iterdir()] == [cost.failures[0]["id"]]
    doubled = make_study(model | {"outputs": {"y": STDOUT_READERS["y"] | {"scale": 2}}})
    with pytest.raises(InputError, match="readers have changed.*--rerun"):
        evaluate_study(doubled)
    assert evaluate_study(doubled, rerun=True)[0] == 1


def test_a_denied_licence_is_retried_and_is_not_a_failure(tmp_path):
    deny_licence = f"[ $(wc -l < {tmp_path}/calls) -le 3 ] && echo all 50 tokens in use >&2 && exit 1"
    outputs, cost = evaluate_study(
        make_study(
            write_script_model(f"{deny_licence}\n{PRINT_OUTPUT}", retries=0, busy="tokens in use", busy_wait=0.01)
        )
    )
    assert outputs == 0.5 and cost.failed_count == 0 and len(read_model_calls()) == 4 + 1


def test_files_environment_stdin_and_scratch(tmp_path, monkeypatch):
    monkeypatch.setenv("NODE_DISK", str(tmp_path / "disk"))
    monkeypatch.setenv("PMI_RANK", "3")
    Path("mesh").mkdir()
    for name, text in {"mesh/part": "1", "dump": "2", "input": "{{ x }}\n"}.items():
        Path(name).write_text(text)
    model = write_script_model(
        'read x; [ -L dump ] && [ ! -L mesh/part ] && pwd > where && echo "y = $(cat mesh/part dump)$K$x$PMI_RANK"',
        copy=["mesh"],
        link=["dump"],
        environment={"K": "{{ x + 1 }}"},
        stdin="input",
        scratch="$NODE_DISK/runs",
        templates=["sim.sh", "input"],
    )
    assert evaluate_study(make_study(model))[0] == 1232
    (run_directory,) = Path("out/run-folders").iterdir()
    assert (run_directory / "where").read_text().startswith(f"{tmp_path}/disk/runs/")
    assert not os.listdir("disk/runs")
    Path("dump").write_text("5")
    assert evaluate_study(make_study(model))[0] == 1532


def test_a_simulator_that_writes_through_a_link_stops_the_job():
    Path("dump").write_text("2")
    with pytest.raises(HpcuqError, match="dump changed while the job ran"):
        evaluate_study(make_study(write_script_model(f"echo more >> dump; {PRINT_OUTPUT}", link=["dump"])), [0.1, 0.2])


def test_shell_and_template_syntax_in_the_data_is_not_interpreted():
    argv = ["sh", "-c", 'printf %s "$1" > seen; echo y = {{ a }}', "sh", "{{ test }}"]
    name = "a b; $(touch x) {{ 7 * 7 }}"
    evaluate_study(make_study({"command": argv, "outputs": STDOUT_READERS}, {"test": [name], "y": [1.0]}))
    assert next(Path("out/run-folders").glob("*/seen")).read_text() == name
