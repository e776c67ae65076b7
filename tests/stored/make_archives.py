"""Write archives of stored results, using only the command line of whichever hpcuq is importable.

    PYTHONPATH=CHECKOUT python tests/stored/make_archives.py OUTPUT_DIRECTORY [SCENARIO ...]

A committed archive is never regenerated: it is the evidence of what its release stored. Each new format needs at least
the scenario `example`.
"""

import csv
import math
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import h5py

# Runs the command line with a neutral host name, since each run records its host.
LAUNCHER = """
import os
import runpy
real = os.uname()
os.uname = lambda: os.uname_result((real.sysname, "node", real.release, real.version, real.machine))
runpy.run_module("hpcuq", run_name="__main__")
"""

STUDY = """\
seed = 1

[parameters.start]
prior = "normal"
mean = 80.0
sd = 10.0
{spread}
[parameters.time_constant]
prior = "loguniform"
lower = {lower}
upper = 100.0

[data]
file = "data.csv"
outputs = {outputs}
experiment = "trial"
time = "minutes"

[noise]
{noise}

[sampler]
chains = 4
ess = 400

[model]
{model}
"""

PYTHON_MODEL = '''\
"""A body that cools towards the temperature of the room."""

import itertools
import os
import signal

import numpy as np

call_numbers = itertools.count(1)


def cooling(parameters, conditions):
    if str(next(call_numbers)) == os.environ.get("KILL_AT_CALL"):
        os.kill(os.getpid(), signal.SIGKILL)
    room = conditions["room"]
    excess = (parameters["start"] - room) * np.exp(-conditions["minutes"] / parameters["time_constant"])
    return {"temperature": room + excess}
'''

# Only a program that the command names is fingerprinted, so the machine's `sh` and `awk` do not affect the run ids.
SOLVER = """\
#!/bin/sh
LC_ALL=C exec awk '{ card[$1] = $2 }
END {
    if (card["start"] > 105) { print "DIVERGED"; exit 1 }
    print "time temperature" > "history.txt"
    for (i = 1; i <= split("2 5 10 20 40", times); i++) {
        excess = (card["start"] - card["room"]) * exp(-times[i] / card["tau"])
        printf "%d %.10g\\n", times[i], card["room"] + excess > "history.txt"
        printf "t= %d rate= %.10g\\n", times[i], excess / card["tau"]
    }
    print "NORMAL END"
}' "$1"
"""

EXTERNAL_MODEL = """\
command = ["./solver.sh", "deck.inp"]
templates = ["deck.inp"]
copy = ["materials.dat"]
environment = { SOLVER_MODE = "transient" }

[model.success]
marker = "NORMAL END"

[model.outputs]
temperature = { file = "history.txt", time_column = "time", column = "temperature" }
rate = { file = "stdout", regex = 't= (\\S+) rate= (\\S+)' }"""


def run_cli(directory, *argv, status=0, env=None):
    command = [sys.executable, "-B", "-c", LAUNCHER, *argv]
    process = subprocess.run(command, cwd=directory, env=os.environ | (env or {}), capture_output=True, text=True)
    assert process.returncode == status, process.stdout + process.stderr


def write_study(path, **overrides):
    keys = {
        "spread": "",
        "lower": 5.0,
        "outputs": '["temperature"]',
        "noise": "sd = 0.5",
        "model": 'python = "model.py:cooling"',
    }
    path.write_text(STUDY.format_map(keys | overrides))


def write_data(directory, start_by_room, with_rate=False):
    """Measurements at time_constant = 25, with deterministic errors of about 0.4."""
    lines = ["trial,minutes,room,temperature,rate" if with_rate else "trial,minutes,room,temperature"]
    for room, start in start_by_room.items():
        for minutes in (2, 5, 10, 20, 40):
            excess = (start - room) * math.exp(-minutes / 25)
            error = 0.55 * math.sin(2.4 * len(lines))
            line = f"room{room},{minutes},{room},{room + excess + error:.1f}"
            lines.append(f"{line},{excess / 25 - error:.2f}" if with_rate else line)
    (directory / "data.csv").write_text("\n".join(lines) + "\n")


def write_python_study(directory, **overrides):
    (directory / "model.py").write_text(PYTHON_MODEL)
    write_data(directory, {21: 85, 5: 85})
    write_study(directory / "study.toml", **overrides)


def make_example_results(directory):
    """The Python example with short chains, after every command that stores a result."""
    run_cli(directory, "init", "python", ".")
    with (directory / "study.toml").open("a") as file:
        file.write("\n[sampler]\nchains = 4\ness = 1000\n")
    for command in ("screen", "sobol", "sample", "propagate"):
        run_cli(directory, command)


def make_external_results(directory):
    """A program with a deck, two readers, kept run directories and a few failed runs."""
    (directory / "solver.sh").write_text(SOLVER)
    (directory / "solver.sh").chmod(0o755)
    (directory / "deck.inp").write_text("start {{ start }}\ntau {{ time_constant }}\nroom {{ room }}\n")
    (directory / "materials.dat").write_text("water\n")
    write_data(directory, {21: 85, 5: 85}, with_rate=True)
    write_study(directory / "study.toml", outputs='["temperature", "rate"]', model=EXTERNAL_MODEL)
    run_cli(directory, "sample")


def make_spreads_results(directory):
    write_python_study(directory, spread='spread = { prior = "uniform", lower = 0.5, upper = 6.0 }\n')
    write_data(directory, {21: 83, 12: 88, 5: 85})
    run_cli(directory, "sample")


def make_variants_results(directory):
    """Two variants that share their runs. The second has another prior, and infers the noise."""
    write_python_study(directory)
    write_study(directory / "inferred.toml", lower=10.0, noise='sd = { prior = "uniform", lower = 0.2, upper = 2.0 }')
    run_cli(directory, "sample", "study.toml", "--name", "stated")
    run_cli(directory, "sample", "inferred.toml", "--out", "study.results", "--name", "inferred")


def make_offline_results(directory):
    """One table of runs is imported, and the second is requested."""
    write_data(directory, {21: 85, 5: 85})
    write_study(directory / "study.toml", model="offline = true")
    run_cli(directory, "sample", status=3)
    answer_request(directory / "study.results/requested/runs.csv", directory / "first.csv")
    run_cli(directory, "import", "study.toml", "first.csv")
    run_cli(directory, "sample", status=3)


def make_killed_results(directory):
    """SIGKILL within the second batch of refinement: the runs are in a journal, and there is no `runs.h5`."""
    write_python_study(directory)
    run_cli(directory, "sample", status=-signal.SIGKILL, env={"KILL_AT_CALL": "52"})


def answer_request(request_path, answer_path):
    """Fill in the outputs of an offline job's request table. Return the ids of its runs."""
    with request_path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        room = float(row["room"])
        decay = math.exp(-float(row["minutes"]) / float(row["time_constant"]))
        row["temperature"] = room + (float(row["start"]) - room) * decay
    with answer_path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return {row["run"] for row in rows}


def remove_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def write_archive(directory, output_directory, scenario):
    with h5py.File(next(directory.rglob("plan.h5"))) as file:
        format_version = file.attrs["format_version"]
    suffix = "" if scenario == "example" else f"-{scenario}"
    with tarfile.open(output_directory / f"format-{format_version}{suffix}.tar.xz", "w:xz") as archive:
        for path in sorted(directory.iterdir()):
            archive.add(path, path.name, filter=remove_owner)


SCENARIOS = {
    "example": make_example_results,
    "external": make_external_results,
    "spreads": make_spreads_results,
    "variants": make_variants_results,
    "offline": make_offline_results,
    "killed": make_killed_results,
}


def main():
    output_directory = Path(sys.argv[1])
    for scenario in sys.argv[2:] or SCENARIOS:
        with tempfile.TemporaryDirectory() as directory:
            SCENARIOS[scenario](Path(directory))
            write_archive(Path(directory), output_directory, scenario)


if __name__ == "__main__":
    main()
