"""hpcuq, PyVBMC, GPry and Dakota on the same problems: points, rounds, error and CPU time."""

import argparse
import os
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from learner_adapters.dakota_adapter import run_dakota
from learner_adapters.gpry_adapter import run_gpry_in_log_parameters, run_least_squares_and_gpry
from learner_adapters.pyvbmc_adapter import run_least_squares_and_pyvbmc, run_pyvbmc
from learner_adapters.reference import compute_reference_moments
from learner_adapters.target import Estimate, Status, Target, get_cpu_seconds
from problems import make_bundled_study, make_synthetic_study, make_uniform_prior
from public_problems import make_hudson_bay_study
from threadpoolctl import threadpool_limits

import hpcuq


def make_smooth_study():
    """Seven multipliers, whose logarithms act almost linearly on 28 outputs."""
    rng = np.random.default_rng(0)
    names = [f"p{index}" for index in range(7)]
    mixing = rng.standard_normal((28, len(names))) * 0.8 ** np.arange(len(names))

    def evaluate_model(x, **values):
        signal = mixing @ np.log(list(values.values()))
        return signal * (1 + 0.3 * np.tanh(np.roll(signal, 1)))

    priors = dict.fromkeys(names, make_uniform_prior(0.5, 2))
    truth = dict(zip(names, rng.uniform(0.7, 1.6, len(names))))
    return make_synthetic_study(evaluate_model, priors, truth, x=np.arange(28.0), sd=0.1)


def summarize_result(result):
    return Estimate(
        status=Status.CONVERGED if result.trustworthy else Status.NOT_CONVERGED,
        means=np.array([row["mean"] for row in result.summary().values()]),
        point_count=result.findings.surrogate["points"],
        round_count=len(result.findings.surrogate["history"]),
    )


def select_peers(problem_name):
    """GPry needs a box that the posterior fills, which the prior's is only for the channel."""
    peers = {"PyVBMC": run_pyvbmc, "Least squares, then PyVBMC": run_least_squares_and_pyvbmc}
    if problem_name == "channel":
        peers["GPry, in log parameters"] = run_gpry_in_log_parameters
    else:
        peers["Least squares, then GPry"] = run_least_squares_and_gpry
    return peers | {"Dakota": run_dakota}


def benchmark_problem(problem_name, keys, seed, cpu_limit_seconds):
    """Print one table row per tool."""
    target = Target(keys, cpu_limit_seconds=np.inf)
    target.compute_residuals(target.compute_prior_quantiles(0.5))  # compiles the model, if it uses Numba
    start_seconds = get_cpu_seconds()
    result = hpcuq.calibrate(hpcuq.Study(**keys, seed=seed))
    hpcuq_seconds = get_cpu_seconds() - start_seconds
    reference_means, reference_sds = compute_reference_moments(target, result.draws)

    def print_row(tool_name, estimate, cpu_seconds):
        error = "" if estimate.means is None else f"{np.max(abs(estimate.means - reference_means) / reference_sds):.2f}"
        cells = [problem_name, tool_name, estimate.status, estimate.point_count, estimate.round_count, error]
        print(f"| {' | '.join(map(str, cells))} | {cpu_seconds:.0f} |", flush=True)

    print_row("hpcuq", summarize_result(result), hpcuq_seconds)
    for peer_name, run_peer in select_peers(problem_name).items():
        start_seconds = get_cpu_seconds()
        with redirect_stdout(sys.stderr):
            estimate = run_peer(Target(keys, cpu_limit_seconds), seed)
        print_row(peer_name, estimate, get_cpu_seconds() - start_seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases_directory",
        nargs="?",
        type=Path,
        help="holds lotka_volterra/data.csv and lotka_volterra/reference.json; without it, that problem is left out",
    )
    parser.add_argument("--cpu-limit", type=float, default=300, help="seconds per peer and problem (default: 300)")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()

    problems = {"channel": make_bundled_study()}
    if arguments.cases_directory:
        problems["lotka_volterra"] = make_hudson_bay_study(arguments.cases_directory)
    problems["smooth"] = make_smooth_study()
    os.environ["HPCUQ_IN_PROCESS"] = "1"  # all tools call the same model in this process, compiled once
    warnings.simplefilter("ignore", hpcuq.UntrustworthyWarning)
    print("| Problem | Tool | Status | Points | Rounds | Error | CPU s |")
    print("|---|---|---|---|---|---|---|")
    with threadpool_limits(1):
        hpcuq.calibrate(hpcuq.Study(**make_bundled_study()))  # compiles hpcuq's kernels
        for problem_name, keys in problems.items():
            benchmark_problem(problem_name, keys, arguments.seed, arguments.cpu_limit)


if __name__ == "__main__":
    main()
