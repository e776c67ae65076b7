"""Whole jobs whose model changes behind its source, or keeps state."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hpcuq
from hpcuq.errors import HpcuqError, InputError
from hpcuq.execution.store import RunStore
from tests.support.studies import STDOUT_READERS, evaluate_study, make_study, write_study

PYTHON_HEADER = "import ctypes, importlib, json, os, pickle, runpy, sqlite3, subprocess, numpy\n"
# Each function stores `factor` somewhere, and returns a model that multiplies by it. The source never depends on it.
WAYS = {}


def register(function):
    WAYS[function.__name__] = function


def write_python_model(expression, setup=""):
    Path("model.py").write_text(f"{PYTHON_HEADER}{setup}\ndef f(p, c): return {{'y': p['a'] * float({expression})}}")
    return {"python": "model.py:f"}


def write_shell_model(script, *arguments, **keys):
    """`script` must set the variable `factor`."""
    Path("sim.sh").write_text(f'cd {Path.cwd()}\n{script}\nawk "BEGIN {{ print \\"y =\\", {{{{ a }}}} * $factor }}"\n')
    return {"command": ["sh", "sim.sh", *arguments], "templates": ["sim.sh"], "outputs": STDOUT_READERS} | keys


def write_file(name, text, is_executable=False):
    path = Path(name).absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    if is_executable:
        path.chmod(0o755)
    return path


@register
def change_data_file(factor, monkeypatch):
    write_file("factor.txt", str(factor))
    return write_python_model("numpy.loadtxt('factor.txt')")


@register
def change_file_read_on_import(factor, monkeypatch):
    write_file("settings.json", str(factor))
    return write_python_model("FACTOR", "FACTOR = json.load(open('settings.json'))")


@register
def change_pickle(factor, monkeypatch):
    write_file("factor.pickle", f"I{factor}\n.")
    return write_python_model("pickle.load(open('factor.pickle', 'rb'))")


@register
def change_array_file(factor, monkeypatch):
    np.save("table.npy", [0, factor])
    return write_python_model("numpy.load('table.npy')[1]")


@register
def change_database(factor, monkeypatch):
    subprocess.run([sys.executable, "-m", "sqlite3", "x.db", f"pragma user_version = {factor}"], check=True, timeout=60)
    return write_python_model("sqlite3.connect('x.db').execute('pragma user_version').fetchone()[0]")


@register
def change_environment_of_function(factor, monkeypatch):
    monkeypatch.setenv("FACTOR", str(factor))
    return write_python_model("os.environ['FACTOR']")


@register
def change_editable_package(factor, monkeypatch):
    directory = write_file("source/editable_physics.py", f"FACTOR = {factor}" + " " * factor).parent
    return write_python_model(
        "FACTOR", f"import sys; sys.path.append('{directory}')\nfrom editable_physics import FACTOR"
    )


@register
def change_dynamic_import(factor, monkeypatch):
    write_file("dynamic_physics.py", f"FACTOR = {factor}" + " " * factor)
    return write_python_model("importlib.import_module('dynamic_physics').FACTOR")


@register
def change_executed_source(factor, monkeypatch):
    write_file("constants.py", f"FACTOR = {factor}")
    return write_python_model("runpy.run_path('constants.py')['FACTOR']")


@register
def change_shared_library(factor, monkeypatch):
    write_file("factor.c", f"int get_factor(void) {{ return {factor}; }}")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "libfactor.so", "factor.c"], check=True, timeout=60)
    return write_python_model("ctypes.CDLL('./libfactor.so').get_factor()")


@register
def change_program_of_function(factor, monkeypatch):
    write_file("solver", f"#!/bin/sh\necho {factor}", is_executable=True)
    return write_python_model("subprocess.check_output('./solver')")


@register
def change_link_target(factor, monkeypatch):
    Path("current").unlink(missing_ok=True)
    Path("current").symlink_to(write_file(f"release-{factor}", str(factor)))
    return write_python_model("open('current').read()")


@register
def change_directory_listing(factor, monkeypatch):
    write_file(f"plugins/{factor}", "")
    return write_python_model("len(os.listdir('plugins'))")


@register
def change_program_of_wrapper(factor, monkeypatch):
    write_file("solver", f"#!/bin/sh\necho {factor}", is_executable=True)
    return write_shell_model("factor=$(./solver)")


@register
def change_included_file(factor, monkeypatch):
    write_file("materials.inc", f"factor={factor}")
    return write_shell_model(". ./materials.inc")


@register
def change_argument_file(factor, monkeypatch):
    return write_shell_model("factor=$(cat $1)", str(write_file("mesh.dat", str(factor))))


@register
def change_inherited_environment(factor, monkeypatch):
    monkeypatch.setenv("FACTOR", str(factor))
    return write_shell_model("factor=$FACTOR")


@register
def change_expanded_environment(factor, monkeypatch):
    monkeypatch.setenv("SITE_FACTOR", str(factor))
    return write_shell_model("factor=$FACTOR", environment={"FACTOR": "$SITE_FACTOR"})


@register
def change_search_path(factor, monkeypatch):
    program = write_file(f"module-{factor}/solver", f"#!/bin/sh\necho {factor}", is_executable=True)
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
    return write_shell_model("factor=$(solver)")


@register
def change_library_of_program(factor, monkeypatch):
    write_file("factor.c", f"int get_factor(void) {{ return {factor}; }}")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "libfactor.so", "factor.c"], check=True, timeout=60)
    if not Path("solver").exists():
        write_file("main.c", "int get_factor(void);\nint main(void) { return get_factor(); }")
        subprocess.run(["cc", "-o", "solver", "main.c", Path("libfactor.so").absolute()], check=True, timeout=60)
    return write_shell_model("./solver; factor=$?")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_a_change_behind_the_source_is_detected(way, monkeypatch, caplog):
    points = np.array([0.125, 0.25, 0.75])
    for factor in (1, 2):
        outputs, _ = evaluate_study(make_study(WAYS[way](factor, monkeypatch)), points)
        assert outputs.ravel().tolist() == list(factor * points)
    assert "although its fingerprint has not: output 'y'" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["surrogate", "none"])
def test_no_result_outlives_a_change_and_undoing_it_restores_them(kind, run_cli, monkeypatch):
    extra_toml = "sampler = { ess = 400 }\n" + ('surrogate = { kind = "none" }' if kind == "none" else "")
    write_file("factor.txt", "4")
    write_study(write_python_model("open('factor.txt').read()"), extra_toml)

    def sample_posterior():
        return hpcuq.calibrate("study.toml", "study.results").draws["a"]

    draws = sample_posterior()
    assert draws.mean() == pytest.approx(0.25, abs=0.006)  # 4.5 standard errors
    write_file("factor.txt", "2")
    assert "was sampled before a change to the model" in run_cli("propagate", status=2).stderr
    assert "no posterior.h5" in run_cli("export", "study.results", status=2).stderr
    assert sample_posterior().mean() == pytest.approx(0.5, abs=0.012)

    run_count = len(RunStore(Path("study.results")).runs)
    write_file("factor.txt", "4")
    assert np.array_equal(sample_posterior(), draws) and len(RunStore(Path("study.results")).runs) == run_count

    Path("model.py").write_text(Path("model.py").read_text() + "  # a comment")
    assert np.array_equal(hpcuq.calibrate("study.toml", "study.results", same_model=True).draws["a"], draws)
    assert len(RunStore(Path("study.results")).runs) == run_count
    run_cli("propagate")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["surrogate", "none"])
def test_a_solver_that_is_not_reset_is_refused(kind):
    Path("model.py").write_text(
        "state = {'start': 4.0}\ndef f(p, c):\n    y = state['start'] * p['a']\n    state['start'] = 3.8\n"
        "    return {'y': y}"
    )
    write_study({"python": "model.py:f"}, 'surrogate = { kind = "none" }' if kind == "none" else "")
    for _ in range(2):
        with pytest.raises(InputError, match="a repeated run differs"):
            hpcuq.calibrate("study.toml", "out")
        assert not Path("out/posterior.h5").exists()


def test_an_edit_to_a_dependency_during_direct_sampling_discards_the_chains():
    write_file("factor.txt", "4")
    edit_once = "(len(calls) == 100 and os.utime('factor.txt')) or calls.append(0) or open('factor.txt').read()"
    model = write_python_model(edit_once, "calls = []") | {"depends": ["factor.txt"]}
    write_study(model, 'surrogate = { kind = "none" }\nsampler = { ess = 400 }')
    with pytest.raises(HpcuqError, match="factor.txt changed while the job ran"):
        hpcuq.calibrate("study.toml", "out")
    assert not Path("out/chains").exists() and not Path("out/posterior.h5").exists()
