"""Effective samples per second against the peers, on one core.

python benchmarks/sampling.py [CASE ...]
"""

import os
import sys
import tempfile
import timeit

os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # before any library starts its threads

import numpy as np  # noqa: E402
import peers  # noqa: E402
import problems  # noqa: E402
from arviz_stats.base import array_stats  # noqa: E402

import hpcuq  # noqa: E402
from hpcuq.surrogate.tasmanian import import_tasmanian  # noqa: E402

PAPER_SURROGATE = {"precision": 4, "refine": False}


def make_two_parameter_study():
    keys = problems.make_bundled_study()
    for name in ("P1022", "P1028", "P1029"):
        keys["parameters"][name]["fixed"] = 2.5
    return keys | {"surrogate": PAPER_SURROGATE}


CASES = {
    "paper": lambda: problems.make_bundled_study() | {"surrogate": PAPER_SURROGATE},
    "outputs": lambda: problems.make_channel_study(250) | {"surrogate": PAPER_SURROGATE},
    "two": make_two_parameter_study,
    "twenty": problems.make_twenty_parameter_study,
    "refined": problems.make_bundled_study,
}


def compute_min_ess(draws):
    """The smallest bulk or tail effective sample size of `(chain, draw, parameter)` draws."""
    by_parameter = np.moveaxis(draws, 2, 0)
    bulk = array_stats.ess(by_parameter, method="bulk")
    tail = array_stats.ess(by_parameter, method="tail", prob=(0.05, 0.95))
    return min(bulk.min(), tail.min())


def run_hpcuq(keys, output_directory, **sampler_keys):
    result = hpcuq.calibrate(hpcuq.Study(**keys, sampler=sampler_keys), output_directory)
    sampler = result.findings.sampler
    draws = np.stack(list(result.draws.values()), axis=2)
    return peers.TimedDraws(draws, sampler["seconds"], sampler["steps"] * sampler["chains"])


def build_tasmanian_grids(surrogate):
    """Yield the surrogate's polynomial as a sequence grid, and then as a global grid."""
    parameter_count = len(surrogate.box)
    cell_count = surrogate.coefficients.shape[1]
    precision = int(surrogate.degrees.max())
    for method in ("makeSequenceGrid", "makeGlobalGrid"):
        grid = import_tasmanian().TasmanianSparseGrid()
        getattr(grid, method)(parameter_count, cell_count, precision, "iptotal", "leja")
        grid.setDomainTransform(surrogate.box)
        grid.loadNeededValues(surrogate(grid.getPoints()))
        yield grid


def run_peers(keys, surrogate, predict_batch, posterior_draws):
    """Return each peer's `TimedDraws`, by label."""
    measurements = hpcuq.Study(**keys).data.values.ravel()
    sd = keys["noise"]["sd"]
    box = surrogate.box
    log_likelihood = peers.build_jax_log_likelihood(surrogate, measurements, sd)

    def batch_log_likelihood(points):
        return -0.5 * (((predict_batch(points) - measurements) / sd) ** 2).sum(axis=1)

    test_points = posterior_draws[:3]
    assert np.allclose(batch_log_likelihood(test_points), [log_likelihood(point) for point in test_points])
    results = {}
    for chain_count in (16, 64, 256):
        results[f"BlackJAX random walk, {chain_count}"] = peers.run_random_walk(
            log_likelihood, box, posterior_draws, chain_count, 2_000_000 // chain_count
        )
    for chain_count in (1, 16):
        results[f"BlackJAX NUTS, {chain_count}"] = peers.run_nuts(
            log_likelihood, box, posterior_draws, chain_count, 8000 // chain_count
        )
    results["emcee, 128"] = peers.run_emcee(batch_log_likelihood, box, posterior_draws, 128, 2500)
    results["Tasmanian DREAM, 128"] = peers.run_dream(batch_log_likelihood, box, posterior_draws, 128, 2500)
    return results


def print_speeds(case, results):
    ess_rates = {label: compute_min_ess(result.draws) / result.seconds for label, result in results.items()}
    step_rates = {label: result.step_count / result.seconds for label, result in results.items()}
    print(f"\n{case}\n| Sampler, chains | ESS per second | Steps per second |\n|---|---|---|")
    for label in results:
        print(f"| {label} | {ess_rates[label]:,.0f} | {step_rates[label]:,.0f} |")
    best_peer_rate = max(rate for label, rate in ess_rates.items() if "hpcuq" not in label)
    random_walk_rate = max(rate for label, rate in step_rates.items() if "walk" in label)
    print(f"auto over the best peer: {ess_rates['hpcuq auto'] / best_peer_rate:.1f}")
    print(f"scaled-am's steps over the random walk's: {step_rates['hpcuq scaled-am'] / random_walk_rate:.1f}")


def time_evaluation(function, points):
    """The minimum of three times, since the first call includes page faults."""
    return min(timeit.repeat(lambda: function(points), number=1, repeat=3))


def compare_evaluation(surrogate):
    points = np.random.default_rng(0).uniform(*surrogate.box.T, (1_000_000, len(surrogate.box)))
    seconds = time_evaluation(surrogate, points)
    tasmanian_seconds = min(time_evaluation(grid.evaluateBatch, points) for grid in build_tasmanian_grids(surrogate))
    speedup = tasmanian_seconds / seconds
    print(f"A million points: {seconds:.3f} s, {speedup:.1f} times as fast as Tasmanian's faster grid")


def compare_samplers(case, output_directory):
    keys = CASES[case]()
    results = {
        "hpcuq auto": run_hpcuq(keys, output_directory, ess=500_000),
        "hpcuq scaled-am": run_hpcuq(keys, output_directory, algorithm="scaled-am", steps=30_000),
    }
    surrogate = hpcuq.load_surrogate(output_directory)
    thinned_draws = results["hpcuq auto"].draws.reshape(-1, len(surrogate.box))[::20]
    posterior_draws = np.random.default_rng(0).permutation(thinned_draws)
    predict_batch = surrogate if case == "refined" else next(build_tasmanian_grids(surrogate)).evaluateBatch
    print_speeds(case, results | run_peers(keys, surrogate, predict_batch, posterior_draws))
    if case == "paper":
        compare_evaluation(surrogate)
    sys.stdout.flush()


if __name__ == "__main__":
    for case_name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as directory:
            compare_samplers(case_name, directory)
