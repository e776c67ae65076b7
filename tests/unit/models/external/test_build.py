"""Validating and fingerprinting an external model."""

from pathlib import Path

import numpy as np
import pytest

from hpcuq.errors import HpcuqError, InputError
from hpcuq.runtime.mpi import Executor
from hpcuq.workflow.session import open_session
from tests.support.external_models import PRINT_OUTPUT, TWO_EXPERIMENTS
from tests.support.studies import (
    STDOUT_READERS,
    UNIT_UNIFORM_PRIOR,
    evaluate_study,
    make_study,
    read_model_calls,
    write_script_model,
)


def test_a_missing_program_is_rejected_before_any_run():
    with pytest.raises(InputError, match="'no-such-simulator' is not in PATH"):
        evaluate_study(make_study({"command": ["no-such-simulator"], "outputs": STDOUT_READERS}))
    Path("solver").write_text("echo y = 1")
    with pytest.raises(InputError, match="chmod"):
        evaluate_study(make_study({"command": ["./solver"], "outputs": STDOUT_READERS}))
    with pytest.raises(HpcuqError, match="(?s)status 127.*no-such-simulator"):
        evaluate_study(make_study(write_script_model("no-such-simulator")), np.linspace(0, 1, 100))
    assert len(read_model_calls()) == 1


def test_each_experiment_can_have_its_own_deck():
    model = {"command": ["sh", "{{ test }}.sh"], "templates": ["{{ test }}.sh"], "outputs": STDOUT_READERS}
    for name, factor in (("A", 2), ("B", 4)):
        Path(f"{name}.sh").write_text(f"echo {name} >> {Path.cwd()}/calls; echo y = {{{{ a * {factor} }}}}")
    evaluate_study(make_study(model))
    assert evaluate_study(make_study(model, TWO_EXPERIMENTS))[0].tolist() == [[1, 2]]
    Path("B.sh").write_text(Path("B.sh").read_text().replace("* 4", "* 6"))
    assert evaluate_study(make_study(model, TWO_EXPERIMENTS))[0].tolist() == [[1, 3]]
    assert "".join(read_model_calls()) == "AA" + "AAB" + "AAB"  # every A but the first is a repeat
    identities = []
    for table in (None, TWO_EXPERIMENTS):
        with open_session(make_study(model, table), Executor(), None) as session:
            identities.append(session.identity)
    assert identities[0].shared_fingerprint == identities[1].shared_fingerprint
    assert identities[0].fingerprint != identities[1].fingerprint


def test_a_run_is_keyed_by_what_its_templates_use():
    model = write_script_model(
        "echo 0 0; echo 10 {{ a }}", outputs={"y": {"file": "stdout", "time_column": 1, "column": 2}}
    )
    table = TWO_EXPERIMENTS | {"t": [2.0, 10.0]}
    assert evaluate_study(make_study(model, table, time="t"))[0].tolist() == [[0.1, 0.5]]
    edited = make_study(
        model | {"timeout": 99},
        table | {"x": [8, 9], "t": [4.0, 5.0]},
        {"a": UNIT_UNIFORM_PRIOR, "b": {"fixed": 1}},
        time="t",
    )
    assert evaluate_study(edited)[0].tolist() == [[0.2, 0.25]]
    assert len(read_model_calls()) == 1 + 2  # each job makes one repeat


def test_the_fingerprint_includes_the_programs_content_but_not_its_path():
    def evaluate_program(path, value, **keys):
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(f"#!/bin/sh\necho >> {Path.cwd()}/calls; echo y = {value}")
        Path(path).chmod(0o755)
        return evaluate_study(make_study({"command": [path, "{{ a }}"], "outputs": STDOUT_READERS} | keys))[0].item()

    assert [evaluate_program("old/solver", 1), evaluate_program("new/solver", 1), len(read_model_calls())] == [1, 1, 3]
    assert [
        evaluate_program("new/solver", 2),
        evaluate_program("new/solver", 3, version="1"),
        evaluate_program("new/solver", 4, version="1"),
    ] == [2, 3, 3]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"command": "sh sim.sh"}, "No shell is used"),
        ({"command": ["sh", "sim.sh", ">", "log"]}, "without a shell"),
        ({"templates": ["sim.shh"]}, "Did you mean 'sim.sh'"),
        ({"outputs": {"yy": STDOUT_READERS["y"]}}, "no reader for the output 'y'. Did you mean 'yy'"),
        ({"outputs": {"y": {"file": "stdout", "regex": "y"}}}, "one group"),
        ({"outputs": {"y": {"file": "stdout", "regex": "(y"}}}, "not a regular expression"),
        ({"outputs": {"y": STDOUT_READERS["y"] | {"file": "../shared.txt"}}}, "outside the run directory"),
        ({"outputs": {"y": STDOUT_READERS["y"] | {"column": 1}}}, "found regex and column"),
        ({"outputs": {"y": {"file": "a.xtv", "channel": "rftn-30A05R08"}}}, "fine mesh.*`height`"),
        ({"python": "a.py:f"}, "exclude each other"),
        ({"timeuot": 3}, "Did you mean 'timeout'"),
        ({"scratch": "$NOT_SET_ANYWHERE/runs"}, "is not set"),
    ],
)
def test_an_invalid_key_is_rejected_before_any_run(keys, message):
    with pytest.raises(InputError, match=message):
        evaluate_study(make_study(write_script_model(PRINT_OUTPUT) | keys))
    assert not read_model_calls()
