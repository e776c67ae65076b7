"""Whole commands and API calls: their time and memory, against the time of importing the core libraries.

python benchmarks/commands.py [start | ranks | growth | table]
"""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from hpcuq.io.tables.writing import write_table

MPIRUN = str(Path(sys.executable).with_name("mpirun"))
FIN_MODEL = """import numpy as np

def compute_excess(parameters, conditions):
    transfer = parameters["transfer"] * conditions["flow"] ** parameters["exponent"]
    fin_number = np.sqrt(transfer / parameters["conductivity"])
    return {"excess": parameters["base"] * np.cosh(fin_number * (1 - conditions["position"])) / np.cosh(fin_number)}
"""
FIN_STUDY = """[parameters]
base = { prior = "normal", mean = 50, sd = 10, nominal = 50 }
transfer = { prior = "loguniform", lower = 1, upper = 100, nominal = 10 }
exponent = { prior = "uniform", lower = 0.2, upper = 1, nominal = 0.5 }
conductivity = { prior = "normal", mean = 4, sd = 0.4, lower = 1, nominal = 4 }
[data]
file = "data.csv"
outputs = ["excess"]
experiment = "test"
[noise]
sd = 0.5
[model]
python = "model.py:compute_excess"
[sampler]
"""


class ResourceUsage(NamedTuple):
    seconds: float
    peak_megabytes: float


@contextmanager
def enter_temporary_directory():
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        yield


def measure_python(*argv, launcher=(), env=None):
    start_time = time.perf_counter()
    process = subprocess.Popen(
        [*launcher, sys.executable, *argv],
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, wait_status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(wait_status) == 0, argv
    return ResourceUsage(time.perf_counter() - start_time, usage.ru_maxrss / 1024)


def measure_hpcuq(*argv, **options):
    return measure_python("-m", "hpcuq", *argv, **options)


def evaluate_fin_model(parameters, conditions):
    return runpy.run_path("model.py")["compute_excess"](parameters, conditions)


def write_fin_study(experiment_count=5, rows_per_experiment=20, sampler_keys=""):
    """Write a study of the temperature along a cooling fin to the current directory."""
    Path("model.py").write_text(FIN_MODEL)
    Path("study.toml").write_text(FIN_STUDY + sampler_keys)
    experiments = np.repeat(np.arange(experiment_count), rows_per_experiment)
    conditions = {
        "test": experiments,
        "flow": 1 + 4 * experiments / experiment_count,
        "position": np.tile(np.linspace(0, 1, rows_per_experiment), experiment_count),
    }
    truth = {"base": 55, "transfer": 8, "exponent": 0.7, "conductivity": 4}
    errors = np.random.default_rng(0).normal(0, 0.5, len(experiments))
    write_table(Path("data.csv"), conditions | {"excess": evaluate_fin_model(truth, conditions)["excess"] + errors})


def time_resampling(output_directory, **options):
    """The seconds of `sample` when the runs and the surrogate are stored, and the chains are not."""
    shutil.rmtree(Path(output_directory, "chains"))
    Path(output_directory, "posterior.h5").unlink()
    return measure_hpcuq("sample", "--out", output_directory, **options).seconds


def benchmark_start():
    measure_hpcuq("sample", "--out", "warm")
    import_seconds = min(measure_python("-c", "import numba, scipy.stats, h5py").seconds for _ in range(5))
    cached_seconds = min(time_resampling("warm") for _ in range(5))
    cold_seconds = time_resampling("warm", env={"NUMBA_CACHE_DIR": os.path.abspath("cache")})
    timings = {
        "runs cached": cached_seconds,
        "first compilation": cold_seconds - cached_seconds,
        "with refinement": min(measure_hpcuq("sample", "--out", f"fresh{index}").seconds for index in range(3)),
    }
    print(f"Importing numba, scipy.stats and h5py: {import_seconds:.2f} s")
    for label, seconds in timings.items():
        print(f"The bundled study, {label}: {seconds:.2f} s, {seconds / import_seconds:.1f} times that")


def benchmark_ranks():
    measure_hpcuq("init", "bfbt", ".")
    with open("study.toml", "a") as file:
        file.write("\n[sampler]\nsteps = 2_500_000\nthin = 500\n")
    seconds = []
    for rank_count in ("1", "2"):
        measure_hpcuq("sample", "--out", rank_count, launcher=(MPIRUN, "-n", rank_count))
        with h5py.File(f"{rank_count}/posterior.h5") as file:
            seconds.append(file.attrs["sampling_seconds"])
    print(f"Sampling: {seconds[0]:.1f} s on one rank, {seconds[0] / seconds[1]:.2f} times as fast on two")


def benchmark_growth():
    sizes = {
        "320,000 draws": {"sampler_keys": "steps = 5000"},
        "3,200,000 draws": {"sampler_keys": "steps = 50000"},
        "1,000 outputs": {"rows_per_experiment": 200},
        "10,000 outputs": {"rows_per_experiment": 2000},
        "50 experiments": {"experiment_count": 50},
        "500 experiments": {"experiment_count": 500},
    }
    print("| `sample` with | Seconds | Peak MB |\n|---|---|---|")
    for label, size in sizes.items():
        with enter_temporary_directory():
            write_fin_study(**size)
            usage = measure_hpcuq("sample")
        print(f"| {label} | {usage.seconds:.1f} | {usage.peak_megabytes:.0f} |", flush=True)


def measure_import(point_count):
    data = np.genfromtxt("data.csv", delimiter=",", names=True, encoding="utf-8-sig")
    points = np.random.default_rng(1).uniform([40, 2, 0.3, 3], [60, 20, 0.9, 5], (point_count, 4))
    parameters = dict(zip(("base", "transfer", "exponent", "conductivity"), np.repeat(points, len(data), axis=0).T))
    conditions = {name: np.tile(data[name], point_count) for name in ("flow", "position")}
    conditions["test"] = np.tile(data["test"].astype(int), point_count)
    write_table(Path("runs.csv"), parameters | conditions | evaluate_fin_model(parameters, conditions))
    return measure_hpcuq("import", "study.toml", "runs.csv")


def measure_all_calls():
    """The usage of each command and API call, in turn, on the study in the current directory."""
    load_code = "import hpcuq, numpy; study = hpcuq.load_study('study.toml')"
    calibrate_code = f"{load_code}; result = hpcuq.calibrate(study); result.summary(); result.predict()"
    surrogate_code = "import hpcuq; hpcuq.load_surrogate('study.results')([[55, 8, 0.7, 4]] * 10000)"
    return {
        "`init`": measure_hpcuq("init", "python", "example"),
        **{f"`{name}`": measure_hpcuq(name) for name in ("check", "screen", "sobol", "collocate", "sample")},
        "`sample` again": measure_hpcuq("sample"),
        "`status`": measure_hpcuq("status", "study.results"),
        "`export`": measure_hpcuq("export", "study.results"),
        "`propagate`": measure_hpcuq("propagate"),
        "`report`": measure_hpcuq("report", "study.results"),
        "`import`, 100 points": measure_import(100),
        "`load_study`": measure_python("-c", load_code),
        "`calibrate`, `summary`, `predict`": measure_python("-c", calibrate_code),
        "`load_surrogate`, 10,000 points": measure_python("-c", surrogate_code),
    }


def benchmark_all_calls():
    columns = []
    for experiment_count, ess in ((10, 10_000), (100, 100_000)):
        with enter_temporary_directory():
            write_fin_study(experiment_count, sampler_keys=f"ess = {ess}")
            columns.append(measure_all_calls())
    print("| Call | Small | Ten times larger |\n|---|---|---|")
    for label in columns[0]:
        cells = [f"{column[label].seconds:.1f} s, {column[label].peak_megabytes:.0f} MB" for column in columns]
        print(f"| {label} | {' | '.join(cells)} |")


BENCHMARKS = {
    "start": benchmark_start,
    "ranks": benchmark_ranks,
    "growth": benchmark_growth,
    "table": benchmark_all_calls,
}

if __name__ == "__main__":
    for benchmark_name in sys.argv[1:] or BENCHMARKS:
        with enter_temporary_directory():
            BENCHMARKS[benchmark_name]()
