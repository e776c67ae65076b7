"""Small studies for the tests of models, runs and ranks. All paths are relative to the working directory."""

import json
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from hpcuq import Study
from hpcuq.runtime.mpi import Executor
from hpcuq.workflow.session import open_session

MPIRUN = str(Path(sys.executable).parent / "mpirun")
UNIT_UNIFORM_PRIOR = {"prior": "uniform", "lower": 0, "upper": 1}
STDOUT_READERS = {"y": {"file": "stdout", "regex": r"y = *(\S+)"}}
SUM_OVER_RANKS = """
from mpi4py import MPI
total = MPI.COMM_WORLD.allreduce({{ a }})
if MPI.COMM_WORLD.rank == 0:
    print("y =", total)
"""
LINE_MODEL_SOURCE = """
def line(p, c):
    with open("calls", "a") as log:
        log.write(f"{p['a']!r} {c['x'][0]}\\n")
    return {"y": p["a"] * c["x"], "z": p["a"] + c["x"]}
"""


def make_study(model, table=None, parameters=None, **data):
    """Return a study that by default has one parameter, `a`, and one measurement, `y`."""
    table = table or {"test": ["A"], "x": [2], "y": [1.0]}
    data = {"table": table, "outputs": ["y"], "experiment": "test"} | data
    return Study(parameters=parameters or {"a": UNIT_UNIFORM_PRIOR}, data=data, noise={"sd": 1}, model=model)


def write_script_model(text, **keys):
    """Write a templated shell script and return its `[model]` section. Each call appends a line to `calls`."""
    Path("sim.sh").write_text(f"echo {{{{ a }}}} >> {Path.cwd()}/calls\n{text}\n")
    return {"command": ["sh", "sim.sh"], "templates": ["sim.sh"], "outputs": STDOUT_READERS} | keys


def open_test_session(study, **options):
    return open_session(study, Executor(), Path("out"), **options)


def evaluate_study(study, values=(0.5,), **options):
    """Return the outputs at `values` of the only parameter, and the `RunCost`."""
    with open_test_session(study, **options) as session:
        outputs = session.evaluate_points(np.reshape(values, (-1, 1)), "test")
        return outputs, session.compute_cost()


def read_model_calls():
    return Path("calls").read_text().splitlines() if Path("calls").exists() else []


def format_toml_value(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {format_toml_value(item)}" for key, item in value.items()) + " }"
    return json.dumps(value)


def write_study(model, extra_toml="", rows="A,2,1.0\n"):
    """Write study.toml, with the one parameter `a`, and data.csv."""
    Path("data.csv").write_text("test,x,y\n" + rows)
    sections = {
        "parameters": {"a": UNIT_UNIFORM_PRIOR},
        "data": {"file": "data.csv", "outputs": ["y"], "experiment": "test"},
        "noise": {"sd": 0.1},
        "model": model,
    }
    lines = [f"{name} = {format_toml_value(section)}\n" for name, section in sections.items()]
    Path("study.toml").write_text("".join(lines) + extra_toml)


def build_job_command(point_count, ranks=None):
    """Return the command of a job that only evaluates the model of study.toml at `point_count` points."""
    launcher = [MPIRUN, "-n", str(ranks)] if ranks else []
    return [*launcher, sys.executable, str(Path(__file__).with_name("evaluation_job.py")), str(point_count)]


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.01)


def find_processes_in(directory):
    """Return the ids of the other processes whose working directory is inside `directory`."""
    process_ids = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (entry / "cwd").readlink().is_relative_to(directory) and entry != Path("/proc/self").resolve():
                process_ids.append(int(entry.name))
    return process_ids


def find_ranks_in(directory):
    """Return the ids of the Python processes among `find_processes_in(directory)`, without their Python children."""
    parent_by_id = {}
    for process_id in find_processes_in(directory):
        with suppress(OSError):
            if Path(f"/proc/{process_id}/cmdline").read_text().startswith(sys.executable + "\0"):
                parent_by_id[process_id] = int(Path(f"/proc/{process_id}/stat").read_text().split()[3])
    return [process_id for process_id, parent_id in parent_by_id.items() if parent_id not in parent_by_id]
