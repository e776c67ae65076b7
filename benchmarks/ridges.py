"""Whole jobs on posteriors with thin curved ridges: their error, and their processor time.

python benchmarks/ridges.py [--cases DIRECTORY] [--seeds COUNT] [PROBLEM ...]

All jobs use default settings. A unit is the processor time of `python -c "import numba, scipy.stats, h5py"`.
"""

import argparse
import resource
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from learner import run_trial
from problems import make_uniform_prior
from public_problems import NIST_MODELS, make_nist_problem
from rough_problems import Problem, find_best_fit
from scipy.special import softmax
from scipy.stats import multivariate_t

import hpcuq

REFERENCE_DRAW_COUNT = 400_000


def make_keys(function, x, y, sd, lower, upper):
    return {
        "parameters": {f"b{index + 1}": make_uniform_prior(*bounds) for index, bounds in enumerate(zip(lower, upper))},
        "data": {"table": {"x": x, "y": y}, "outputs": ["y"]},
        "noise": {"sd": sd},
        "model": lambda values, conditions: {"y": function(conditions["x"], np.array([*values.values()]))},
    }


def sample_linear_coefficients(designs, y, sd, rng):
    """For `(n, cells, k)` designs, draw the k coefficients from their Gaussian, and return the log of its integral."""
    orthogonal, triangles = np.linalg.qr(designs / sd)
    projections = orthogonal.mT @ (y / sd)
    residuals = y / sd - np.matvec(orthogonal, projections)
    coefficients = np.linalg.solve(triangles, (projections + rng.standard_normal(projections.shape))[..., None])
    log_determinants = np.log(abs(np.diagonal(triangles, axis1=1, axis2=2))).sum(axis=1)
    return coefficients[..., 0], -0.5 * (residuals**2).sum(axis=1) - log_determinants


def compute_moments(points, log_weights, lower, upper):
    weights = softmax(np.where(((points > lower) & (points < upper)).all(axis=1), log_weights, -np.inf))
    assert 1 / (weights @ weights) > 2000, f"the reference has only {1 / (weights @ weights):.0f} effective draws"
    means = weights @ points
    return means, np.sqrt(weights @ (points - means) ** 2)


def make_exponentials_problem():
    """Lanczos's three exponentials, rounded to four decimals. Two terms can be exchanged, which gives two modes."""
    rng = np.random.default_rng(0)
    truth = np.array([0.0951, 1, 0.8607, 3, 1.5576, 5])
    lower = np.array([0.04755, 0.15, 0.43035, 1.5, 0.7788, 2.5])
    upper = np.array([1.8, 1.5, 8.4, 8.25, 9.75, 11.4])
    x = 0.05 * np.arange(24)
    sd = 3e-5

    def evaluate(x, b):
        return np.exp(-np.outer(x, b[1::2])) @ b[::2]

    y = evaluate(x, truth).round(4)
    centre, factor = find_best_fit(lambda points: [(evaluate(x, points[0]) - y) / sd], truth, lower, upper)
    covariance = (factor @ factor.T)[1::2, 1::2]
    proposal = multivariate_t(centre[1::2], 2 * covariance, df=2, seed=rng)
    rates = proposal.rvs(REFERENCE_DRAW_COUNT)
    rates = rates[((rates > 0) & (rates < upper.max())).all(axis=1)]
    amplitudes, log_weights = sample_linear_coefficients(np.exp(-x[:, None] * rates[:, None]), y, sd, rng)
    points = np.stack([amplitudes, rates], axis=2).reshape(-1, 6)
    points = np.vstack([points, points[:, [0, 1, 4, 5, 2, 3]]])
    moments = compute_moments(points, np.tile(log_weights - proposal.logpdf(rates), 2), lower, upper)
    return Problem(make_keys(evaluate, x, y, sd, lower, upper), *moments)


def make_rational_problem():
    """Kowalik and Osborne's enzyme data. The ridge narrows a hundredfold towards the best fit."""
    rng = np.random.default_rng(0)
    lower = np.array([0.0964, 0.09565, 0.06155, 0.06805])
    upper = np.array([37.5, 58.5, 62.25, 58.5])
    x = np.array([4, 2, 1, 0.5, 0.25, 0.167, 0.125, 0.1, 0.0833, 0.0714, 0.0625])
    y = np.array([0.1957, 0.1947, 0.1735, 0.16, 0.0844, 0.0627, 0.0456, 0.0342, 0.0323, 0.0235, 0.0246])
    sd = 6.63e-3

    def evaluate(x, b):
        return b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3])

    # The model is linear in b1 and b1 · b2, whose Jacobian is b1. The other two are drawn log-uniformly.
    b3, b4 = np.exp(rng.uniform(np.log(lower[2:]), np.log(upper[2:]), (REFERENCE_DRAW_COUNT, 2))).T
    denominators = x**2 + x * b3[:, None] + b4[:, None]
    designs = np.column_stack([x**2, x]) / denominators[..., None]
    coefficients, log_weights = sample_linear_coefficients(designs, y, sd, rng)
    b1, product = coefficients.T
    points = np.column_stack([b1, product / b1, b3, b4])
    moments = compute_moments(points, log_weights + np.log(b3 * b4 / abs(b1)), lower, upper)
    return Problem(make_keys(evaluate, x, y, sd, lower, upper), *moments)


def measure_unit():
    """The least processor time of three imports."""
    seconds = []
    for _ in range(3):
        start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, "-c", "import numba, scipy.stats, h5py"], check=True, timeout=600)
        seconds.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start)
    return min(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*")
    parser.add_argument("--cases", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", hpcuq.UntrustworthyWarning)
    factories = {"exponentials": make_exponentials_problem, "rational": make_rational_problem}
    if arguments.cases:
        factories |= {name: partial(make_nist_problem, arguments.cases, name) for name in NIST_MODELS}
    unit = measure_unit()
    print(f"A unit is {unit:.2f} s. The first job includes any compilation.")
    print("| Problem | Seed | Accurate | Error | Points | Rounds | Units |\n" + "|---" * 7 + "|")
    for name in arguments.problems or factories:
        problem = factories[name]()
        for seed in range(1, arguments.seeds + 1):
            trial = run_trial(problem, seed)
            cells = [name, seed, trial.is_accurate, f"{trial.error:.2f}", trial.point_count, trial.round_count]
            print(f"| {' | '.join(map(str, cells))} | {trial.cpu_seconds / unit:.1f} |", flush=True)


if __name__ == "__main__":
    main()
