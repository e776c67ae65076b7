"""Points used and posterior error on models with steps, noise and corrupt runs, and on hard published problems.

python benchmarks/learner.py [--cases DIRECTORY] [--steps COUNT] [ROW ...]

All jobs use default settings. The published problems are left out unless the directory with their data is given.
"""

import argparse
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import public_problems
import rough_problems
from problems import PROBLEMS, make_jump_study, make_uniform_prior
from rough_problems import Problem

import hpcuq

SEEDS = range(1, 11)
RIGHT_ERROR = 0.15  # in posterior sd, for the means; and relative, for the sds
WRONG_ERROR = 0.25
MONTE_CARLO_ERROR = 0.02  # of the chains and the reference together, which the bound does not claim to cover


class Trial(NamedTuple):
    is_accurate: bool  # by hpcuq's own verdict
    has_passed_check: bool
    point_count: int
    round_count: int
    error: float
    bound: float
    cpu_seconds: float


def run_trial(problem, seed, output_directory=None):
    start_time = time.process_time()
    result = hpcuq.calibrate(hpcuq.Study(**problem.keys, seed=seed), output_directory)
    means, sds = public_problems.get_moments(result.summary().values())
    surrogate = result.findings.surrogate
    check = surrogate["check"] or {"passed": False, "bound": np.inf}
    return Trial(
        is_accurate=result.numerically_accurate,
        has_passed_check=check["passed"],
        point_count=surrogate["points"],
        round_count=len(surrogate["history"]),
        error=max(np.abs((means - problem.means) / problem.sds).max(), np.abs(sds / problem.sds - 1).max()),
        bound=check["bound"],
        cpu_seconds=time.process_time() - start_time,
    )


@cache
def sample_directly(make_keys):
    """The study with the moments that `kind = "none"` gives it."""
    result = hpcuq.calibrate(hpcuq.Study(**make_keys(), surrogate={"kind": "none"}, sampler={"ess": 30_000}))
    assert result.numerically_accurate, result
    return Problem(make_keys(), *public_problems.get_moments(result.summary().values()))


def run_with_widened_prior(seed):
    """The stored runs of a first job cover only one of two modes."""
    problem = sample_directly(PROBLEMS["two_modes"])
    narrow_parameters = problem.keys["parameters"] | {"a": make_uniform_prior(0.5, 2.5)}
    with tempfile.TemporaryDirectory() as directory:
        hpcuq.calibrate(hpcuq.Study(**problem.keys | {"parameters": narrow_parameters}, seed=seed), directory)
        return run_trial(problem, seed, directory)


def make_corrupt_problem(name):
    problem = sample_directly(PROBLEMS[name])
    return problem._replace(keys=rough_problems.corrupt_runs(problem.keys, probability=0.05))


def list_rows(cases_directory, step_count):
    """For each row of the table, a function from a seed to a `Trial`, and its seeds."""

    def define_row(make_problem, seeds=SEEDS):
        return lambda seed: run_trial(make_problem(seed), seed), seeds

    rows = {
        name: define_row(
            partial(rough_problems.make_step_problem, family_index=index), range(3001, 3001 + step_count // 3)
        )
        for index, name in enumerate(["steps", "steps_nonlinear", "steps_held_out"])
    }
    rows["line_steps"] = define_row(lambda seed: Problem(*make_jump_study(seed)), range(6000, 6000 + step_count // 10))
    for percentage in (5, 30):
        make_problem = partial(rough_problems.make_noisy_transient, noise_ratio=percentage / 100)
        rows[f"noise_{percentage}"] = define_row(make_problem, range(11, 21))
        rows[f"noise_{percentage}_held_out"] = define_row(partial(make_problem, held_out=True), range(5))
    rows["noise_100"] = define_row(partial(rough_problems.make_noisy_transient, noise_ratio=1.0), range(2))
    rows["sentinel"] = define_row(lambda seed: rough_problems.make_sentinel_problem())
    rows["rounded"] = define_row(lambda seed: rough_problems.make_rounded_problem())
    rows["stochastic"] = define_row(rough_problems.make_stochastic_problem)
    rows["widened_prior"] = (run_with_widened_prior, SEEDS)
    for name in ("kink", "bundled"):
        rows[f"corrupt_{name}"] = define_row(lambda seed, name=name: make_corrupt_problem(name))
    for name, make_keys in PROBLEMS.items():
        rows[name] = define_row(lambda seed, make_keys=make_keys: sample_directly(make_keys))
    if cases_directory:
        for name in ("mgh10", "hahn1"):
            rows[name] = define_row(lambda seed, name=name: public_problems.make_nist_problem(cases_directory, name))
        rows["sbibm"] = define_row(lambda seed: public_problems.make_sbibm_problem(cases_directory, 1 + seed % 2))
        make_keys = partial(public_problems.make_hudson_bay_study, cases_directory)
        rows["hudson_bay"] = define_row(lambda seed: sample_directly(make_keys))
    return rows


def format_row(name, trials):
    columns = Trial(*map(np.array, zip(*trials)))
    points = columns.point_count
    is_covered = columns.error <= columns.bound + 2 * MONTE_CARLO_ERROR
    cells = [
        name,
        len(trials),
        columns.has_passed_check.sum(),
        (columns.is_accurate & (columns.error <= RIGHT_ERROR)).sum(),
        (columns.is_accurate & (columns.error > WRONG_ERROR)).sum(),
        (columns.is_accurate & ~is_covered).sum(),
        f"{np.median(points):.0f} ({points.min()} to {points.max()}), mean {points.mean():.0f}",
        f"{np.median(columns.round_count):.0f}",
        f"{columns.error[columns.is_accurate].max(initial=0):.2f}",
        f"{np.median(columns.cpu_seconds):.1f}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*")
    parser.add_argument("--cases", type=Path)
    parser.add_argument("--steps", type=int, default=501)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", hpcuq.UntrustworthyWarning)
    print(
        "| Problem | Jobs | Check passed | Right | Wrong | Beyond the bound | Points | Rounds | Worst error | CPU s |"
    )
    print("|---" * 10 + "|")
    for name, (run_seed, seeds) in list_rows(arguments.cases, arguments.steps).items():
        if name in arguments.rows or not arguments.rows:
            print(format_row(name, [run_seed(seed) for seed in seeds]), flush=True)


if __name__ == "__main__":
    main()
