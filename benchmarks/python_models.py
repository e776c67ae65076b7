"""What hpcuq adds to the time of a cheap Python model: per stored run, and in a job with `kind = "none"`.

All times are CPU times of this process and its workers, after a first job that loads the kernels. Each posterior is
compared with quadrature.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import hpcuq
from hpcuq.runtime.mpi import Executor
from hpcuq.workflow.session import open_session

RUN_COUNT = 20_000
MODEL_SECONDS = 20e-6
REPEAT_COUNT = 3
EMCEE_WALKER_COUNT = 32
EMCEE_STEP_COUNT = 4000
EMCEE_BURN_IN_STEPS = 500
NOISE_SD = 0.05
BOUNDS = {"amplitude": (0.5, 5), "rate": (0.1, 4), "offset": (-1, 1)}
TIMES = np.linspace(0, 4, 40)
MEASUREMENTS = 2 * np.exp(-1.3 * TIMES) + 0.2 + np.random.default_rng(0).normal(0, NOISE_SD, len(TIMES))


def get_cpu_seconds():
    """A worker's time is included once its session has ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + usage.ru_utime + usage.ru_stime


def measure_cpu_seconds(function, *arguments):
    """Return the result, and the minimum time of REPEAT_COUNT calls."""
    durations = []
    for _ in range(REPEAT_COUNT):
        start_seconds = get_cpu_seconds()
        result = function(*arguments)
        durations.append(get_cpu_seconds() - start_seconds)
    return result, min(durations)


def make_decay_model(term_count):
    """The cost of the model grows with `term_count`, the number of equal terms into which the decay is split."""

    def evaluate_decay(parameters, conditions):
        values = parameters["offset"]
        for _ in range(term_count):
            values = values + parameters["amplitude"] / term_count * np.exp(-parameters["rate"] * conditions["time"])
        return {"y": values}

    return evaluate_decay


def measure_call_seconds(model, call_count=5000):
    def call_repeatedly():
        for _ in range(call_count):
            model(parameters, conditions)

    parameters = {"amplitude": 2.0, "rate": 1.3, "offset": 0.2}
    conditions = {"time": TIMES}
    return measure_cpu_seconds(call_repeatedly)[1] / call_count


def make_study(model, **keys):
    return hpcuq.Study(
        parameters={name: {"prior": "uniform", "lower": low, "upper": high} for name, (low, high) in BOUNDS.items()},
        data={"table": {"time": TIMES, "y": MEASUREMENTS}, "outputs": ["y"]},
        noise={"sd": NOISE_SD},
        model=model,
        **keys,
    )


def compute_log_posterior(model, points):
    outputs = model(dict(zip(BOUNDS, points.T[:, :, None])), {"time": TIMES})["y"]
    lower, upper = np.transpose(list(BOUNDS.values()))
    is_inside = ((points > lower) & (points < upper)).all(axis=1)
    return np.where(is_inside, -0.5 * ((outputs - MEASUREMENTS) ** 2).sum(axis=1) / NOISE_SD**2, -np.inf)


def compute_min_ess(draws):
    """Return the smallest bulk ESS of (parameters, chains, draws), whose means must match those of quadrature."""
    from arviz_stats.base import array_stats

    axes = [np.linspace(1.8, 2.25, 40), np.linspace(1.05, 1.6, 40), np.linspace(0.12, 0.28, 40)]
    nodes = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))
    weights = np.exp(compute_log_posterior(make_decay_model(1), nodes))
    ess = np.array([array_stats.ess(parameter_draws, method="bulk") for parameter_draws in draws])
    errors = draws.mean(axis=(1, 2)) - np.average(nodes, axis=0, weights=weights)
    assert (np.abs(errors) < 4.5 * draws.std(axis=(1, 2)) / np.sqrt(ess)).all(), errors
    return ess.min()


def run_emcee(model):
    import emcee

    np.random.seed(0)  # noqa: NPY002 (emcee copies the global state)
    start = np.random.default_rng(0).normal([2, 1.3, 0.2], 0.01, (EMCEE_WALKER_COUNT, len(BOUNDS)))
    sampler = emcee.EnsembleSampler(
        *start.shape, lambda points: compute_log_posterior(model, points), vectorize=True, moves=emcee.moves.DEMove()
    )
    sampler.run_mcmc(start, EMCEE_STEP_COUNT)
    return sampler.get_chain(discard=EMCEE_BURN_IN_STEPS).T


def benchmark_runs():
    def execute_runs():
        with tempfile.TemporaryDirectory() as directory, open_session(study, Executor(), Path(directory)) as session:
            session.evaluate_points(points, "benchmark")

    study = make_study(lambda parameters, conditions: {"y": parameters["rate"]})
    points = np.random.default_rng(0).uniform(0.5, 1, (RUN_COUNT, len(BOUNDS)))
    print(f"A trivial stored run: {1e6 * measure_cpu_seconds(execute_runs)[1] / RUN_COUNT:.0f} µs")


def benchmark_direct_sampling():
    term_count = round(10 * MODEL_SECONDS / measure_call_seconds(make_decay_model(10)))
    model = make_decay_model(term_count)
    rates = {}
    for vectorized in (False, True):
        study = make_study({"python": model, "vectorized": vectorized}, surrogate={"kind": "none"})
        hpcuq.calibrate(study)
        result, seconds = measure_cpu_seconds(hpcuq.calibrate, study)
        rates[vectorized] = compute_min_ess(np.array(list(result.draws.values()))) / seconds
        call_count = result.findings.sampler["evaluations"]
        print(f"vectorized = {vectorized}: {seconds:.2f} s, {call_count:,} points, {rates[vectorized]:,.0f} ESS/s")
        if not vectorized:
            call_seconds = measure_call_seconds(model)
            print(
                f"  the model takes {1e6 * call_seconds:.1f} µs, {call_count * call_seconds / seconds:.0%} of the job"
            )
    draws, seconds = measure_cpu_seconds(run_emcee, model)
    emcee_rate = compute_min_ess(draws) / seconds
    print(f"Vectorized emcee: {emcee_rate:,.0f} ESS/s; hpcuq has {rates[True] / emcee_rate:.1f} times that")


BENCHMARKS = {"runs": benchmark_runs, "direct": benchmark_direct_sampling}

if __name__ == "__main__":
    for benchmark_name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[benchmark_name]()
