"""The wall time of a calibration on many ranks, in mean run lengths. Run durations are log-normal with a log sd of 0.5.

python benchmarks/allocation.py simulate [--problems NAME ...] [--ranks N ...] [--seeds N] [--stragglers FRACTION ...]
python benchmarks/allocation.py sleep [--problems NAME ...] [--run-seconds S]

`simulate` drives the real scheduler and learner with a simulated clock. `sleep` runs real jobs on 64 ranks, with runs
that sleep. The problem `lotka-volterra` needs `--cases DIRECTORY`, which holds the published data.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from simulated_cluster import SimulatedExecutor, draw_duration, simulation_settings

import hpcuq
from hpcuq.runtime.mpi import get_executor

MPIRUN = str(Path(sys.executable).with_name("mpirun"))
SLEEP_RANK_COUNT = 64


class JobResult(NamedTuple):
    wall_time: float  # in mean run lengths
    point_count: int  # of the points whose runs all ended
    run_count: int  # of the runs that ended
    root_seconds: float  # the processor time of the job, less that of its runs
    has_passed: bool
    moments: np.ndarray  # (2, parameters): posterior means and sds


def make_uncompiled_lotka_volterra():
    """The compiled model would make each of 64 ranks import Numba and compile it."""
    from public_problems import integrate_predator_prey

    integrate = integrate_predator_prey.py_func

    def run_model(values, conditions):
        states = integrate(tuple(values.values()), np.array([30.0, 1.0]), np.array(conditions["time"]))
        return dict(zip(("prey", "predator"), np.exp(np.clip(states, np.log(1e-10), np.log(1e4))).T))

    return run_model


def make_study_keys(problem, cases_directory):
    """Return the keyword arguments of a `Study`, and the published moments if there are any."""
    from problems import make_bundled_study
    from public_problems import make_sbibm_problem

    from hpcuq.io.tables.reading import read_table

    if problem == "lotka-volterra":
        keys, *moments = make_sbibm_problem(cases_directory, 1)
        return keys | {"model": make_uncompiled_lotka_volterra()}, np.array(moments)
    keys = make_bundled_study()
    if problem == "channel":  # its eight tests as one experiment
        keys["data"] = {"table": read_table(keys["data"]["file"]), "outputs": keys["data"]["outputs"]}
    return keys, None


def make_duration_function(seed, straggler_fraction):
    """Common random numbers: the n-th run of the checks, or of the others, lasts as long at every rank count."""
    run_counts = Counter()
    durations = {}  # a repeat lasts as long as its original

    def get_duration(run):
        key = (run.experiment, *run.parameters.values())
        if key not in durations:
            is_check = run.purpose == "posterior check"
            run_counts[is_check] += 1
            durations[key] = draw_duration((is_check, run_counts[is_check]), seed, straggler_fraction)
        return durations[key]

    return get_duration


def simulate_job(keys, seed, rank_count, straggler_fraction):
    from hpcuq.probability.posterior import TargetDistribution
    from hpcuq.workflow.learning import learn_surrogate
    from hpcuq.workflow.session import open_session

    executor = SimulatedExecutor(rank_count, make_duration_function(seed, straggler_fraction))
    study = hpcuq.Study(**keys, seed=seed)
    start_seconds = time.process_time()
    with simulation_settings(), open_session(study, executor, None) as session:
        result = learn_surrogate(session, TargetDistribution(study)).result
        return JobResult(
            wall_time=executor.clock,
            point_count=result.point_count,
            run_count=len(session.store.runs),
            root_seconds=time.process_time() - start_seconds - executor.model_seconds,
            has_passed=result.stop_reason.name == "PASSED",
            moments=result.checked_moments,
        )


def compute_largest_error(moments, reference):
    """Return the largest difference of a mean or an sd, in posterior sd."""
    return float(np.max(np.abs(moments - reference) / reference[1]))


def benchmark_simulation(arguments):
    print("Simulation; medians over the seeds. The error is the largest, against published moments or a serial job's.")
    print("problem          stragglers  ranks  wall time  points   runs  rank 0 (s)  passed  error (sd)  peak MB  each")
    for problem in arguments.problems:
        keys, reference = make_study_keys(problem, arguments.cases)
        if reference is None:
            reference = simulate_job(keys, 0, 1, 0.0).moments
        for fraction in arguments.stragglers:
            for rank_count in arguments.ranks:
                results = [simulate_job(keys, seed, rank_count, fraction) for seed in range(1, arguments.seeds + 1)]
                wall_time, point_count, run_count, root_seconds = np.median([result[:4] for result in results], axis=0)
                peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
                passed_count = sum(result.has_passed for result in results)
                error = max(compute_largest_error(result.moments, reference) for result in results)
                print(
                    f"{problem:16} {fraction:10.0%} {rank_count:6} {wall_time:10.2f} {point_count:7.0f} "
                    f"{run_count:6.0f} {root_seconds:11.1f} {passed_count:7} {error:11.2f} {peak_megabytes:8.0f} ",
                    *(f"{result.wall_time:.1f}" for result in results),
                    flush=True,
                )


def make_sleeping_model(model, run_seconds):
    def run_model(parameters, conditions):
        first_conditions = [float(column[0]) for column in conditions.values() if column.dtype.kind == "f"]
        time.sleep(run_seconds * draw_duration((parameters, first_conditions), seed=1))
        return model(parameters, conditions)

    return run_model


def measure_sleeping_job(arguments):
    """One real job. Only rank 0 builds the study; the model travels to the others with the runs."""
    from hpcuq.execution.store import RunStore

    (problem,) = arguments.problems
    keys, reference = make_study_keys(problem, arguments.cases)
    study = hpcuq.Study(**keys | {"model": make_sleeping_model(keys["model"], arguments.run_seconds)}, seed=1)
    start_time = time.time()
    start_seconds = time.process_time()
    result = hpcuq.calibrate(study, "out")
    total_time = (time.time() - start_time) / arguments.run_seconds
    root_seconds = time.process_time() - start_seconds
    runs = RunStore(Path("out")).runs.values()
    span = (max(run.finish_time for run in runs) - min(run.start_time for run in runs)) / arguments.run_seconds
    moments = np.array([[row["mean"], row["sd"]] for row in result.summary().values()]).T
    if reference is None:
        reference = simulate_job(keys, 0, 1, 0.0).moments
    error = compute_largest_error(moments, reference)
    print(
        f"{problem}: {total_time:.1f} mean run lengths in all, {span:.1f} from the first run's start to the last run's "
        f"end; {len(runs)} runs; rank 0 {root_seconds:.0f} s; trustworthy {result.trustworthy}; error {error:.2f} sd"
    )


def benchmark_sleeping_jobs(arguments):
    for problem in arguments.problems:
        options = ["--problems", problem, "--run-seconds", str(arguments.run_seconds), "--cases", arguments.cases]
        with tempfile.TemporaryDirectory() as directory:
            command = [MPIRUN, "-n", str(SLEEP_RANK_COUNT), sys.executable, Path(__file__).resolve(), "job", *options]
            subprocess.run(command, cwd=directory, check=True, timeout=600 + 100 * arguments.run_seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", nargs="?", choices=["simulate", "sleep", "job"], default="simulate")
    parser.add_argument("--problems", nargs="+", choices=["channel", "bundled", "lotka-volterra"], default=["channel"])
    parser.add_argument("--cases", type=lambda text: Path(text).resolve(), default=".")
    parser.add_argument("--ranks", nargs="+", type=int, default=[16, 64, 256, 1024])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--stragglers", nargs="+", type=float, default=[0.0, 0.02])
    parser.add_argument("--run-seconds", type=float, default=10.0)
    arguments = parser.parse_args()
    if arguments.mode == "job":
        get_executor().run_on_root(lambda: measure_sleeping_job(arguments))
    elif arguments.mode == "sleep":
        benchmark_sleeping_jobs(arguments)
    else:
        benchmark_simulation(arguments)


if __name__ == "__main__":
    main()
