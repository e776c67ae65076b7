"""Uncertain conditions: the runs that they cost, the error of the posterior, and the coverage of its intervals.

python benchmarks/conditions.py [cost | coverage]

The cost is measured on the void fraction of a heated channel, with four uncertain conditions in 30 experiments.
"""

import sys
import time
import warnings

import numpy as np

import hpcuq
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.runtime.mpi import Executor
from hpcuq.sampling.pilot_sample import draw_pilot_sample
from hpcuq.workflow.learning import learn_surrogate
from hpcuq.workflow.session import open_session

EXPERIMENT_COUNT = 30
HEIGHTS = np.array([0.4, 0.7, 1.0])
NOISE_SD = 0.01
PRIORS = {
    "distribution": {"prior": "uniform", "lower": 1.0, "upper": 1.4},
    "drift": {"prior": "uniform", "lower": 0.05, "upper": 0.6},
    "onset": {"prior": "uniform", "lower": 0.01, "upper": 0.06},
}
CONDITION_RANGES = {"power": (0.15, 0.35), "flow": (0.7, 1.4), "pressure": (4.0, 8.0), "subcooling": (0.02, 0.06)}
UNCERTAINTY = {
    "power": {"relative_sd": 0.03},
    "flow": {"relative_sd": 0.02},
    "pressure": {"relative_sd": 0.02},
    "subcooling": {"sd": 0.005},
}


def compute_void(parameters, conditions):
    """A drift-flux relation, with a smooth onset of subcooled boiling."""
    equilibrium_quality = conditions["power"] / conditions["flow"] * conditions["height"] - conditions["subcooling"]
    quality = parameters["onset"] * np.logaddexp(0, equilibrium_quality / parameters["onset"])
    density_ratio = 0.007 * conditions["pressure"]
    vapour_flux = conditions["flow"] * quality / density_ratio
    total_flux = vapour_flux + conditions["flow"] * (1 - quality)
    return {"void": vapour_flux / (parameters["distribution"] * total_flux + parameters["drift"])}


def simulate_table(seed):
    """Return true parameters from the prior, and a table of recorded conditions and measurements."""
    rng = np.random.default_rng(seed)
    truth = {name: rng.uniform(prior["lower"], prior["upper"]) for name, prior in PRIORS.items()}
    tests = np.repeat(np.arange(EXPERIMENT_COUNT), len(HEIGHTS))
    table = {"test": tests, "height": np.tile(HEIGHTS, EXPERIMENT_COUNT)}
    true_conditions = dict(table)
    for name, bounds in CONDITION_RANGES.items():
        recorded = rng.uniform(*bounds, EXPERIMENT_COUNT)
        sds = UNCERTAINTY[name].get("sd") or UNCERTAINTY[name]["relative_sd"] * recorded
        table[name] = recorded[tests]
        true_conditions[name] = rng.normal(recorded, sds)[tests]
    table["void"] = rng.normal(compute_void(truth, true_conditions)["void"], NOISE_SD)
    return truth, table


def calibrate(**keys):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", hpcuq.UntrustworthyWarning)
        return hpcuq.calibrate(hpcuq.Study(**keys))


def compute_reference_moments(table, draws, rng):
    """The posterior's means and sds by importance sampling, with the errors integrated by quasi-Monte Carlo."""
    from scipy.special import logsumexp
    from scipy.stats import multivariate_t, qmc

    proposal = multivariate_t(draws.mean(axis=0), 1.3 * np.cov(draws.T), df=6, seed=rng)
    points = proposal.rvs(3000)
    lower, upper = np.array([[prior["lower"], prior["upper"]] for prior in PRIORS.values()]).T
    points = points[((points > lower) & (points < upper)).all(axis=1)]
    errors = qmc.MultivariateNormalQMC(np.zeros(len(UNCERTAINTY)), seed=rng).random(512)
    conditions = dict(table)
    for (name, keys), own_errors in zip(UNCERTAINTY.items(), errors.T):
        conditions[name] = table[name] + own_errors[:, None] * (keys.get("sd") or keys["relative_sd"] * table[name])
    log_weights = -proposal.logpdf(points)
    for index, point in enumerate(points):
        residuals = (compute_void(dict(zip(PRIORS, point)), conditions)["void"] - table["void"]) / NOISE_SD
        chi_squares = (residuals**2).reshape(len(errors), EXPERIMENT_COUNT, -1).sum(axis=2)
        log_weights[index] += logsumexp(-chi_squares / 2, axis=0).sum()
    weights = np.exp(log_weights - log_weights.max())
    means = np.average(points, axis=0, weights=weights)
    return means, np.sqrt(np.average((points - means) ** 2, axis=0, weights=weights))


def benchmark_cost(seeds=(0,)):
    for seed in seeds:
        _, table = simulate_table(seed)
        data = {"table": table, "outputs": "void", "experiment": "test"}
        keys = {"parameters": PRIORS, "noise": {"sd": NOISE_SD}, "model": compute_void, "sampler": {"ess": 4000}}
        exact = calibrate(data=data, **keys)
        start_time = time.process_time()
        uncertain = calibrate(data=data | {"uncertainty": UNCERTAINTY}, **keys)
        seconds = time.process_time() - start_time
        draws = np.column_stack([values.ravel() for values in uncertain.draws.values()])
        means, sds = compute_reference_moments(table, draws, np.random.default_rng(seed))
        error = max(np.abs((draws.mean(axis=0) - means) / sds).max(), np.abs(draws.std(axis=0) / sds - 1).max())
        exact_runs = exact.findings.cost["runs"]
        runs = uncertain.findings.cost["runs"]
        print(
            f"Data set {seed}: {runs} runs against {exact_runs}, {runs / exact_runs:.2f} times; error {error:.3f} sd; "
            f"accurate: {uncertain.numerically_accurate}; {seconds:.0f} s"
        )


def compute_cubic(parameters, conditions):
    return {
        "y": parameters["a"] * conditions["power"] ** 2 * conditions["height"] + parameters["b"] * conditions["flow"]
    }


def benchmark_coverage(data_set_count=100, experiment_count=6):
    """One grid represents the model exactly for all data sets. The draws are those that end the sampler's warm-up."""
    rng = np.random.default_rng(0)
    tests = np.repeat(np.arange(experiment_count), 2)
    powers, flows = rng.uniform(0.5, 1.5, (2, experiment_count))
    table = {"test": tests, "height": [0.5, 1.0] * experiment_count, "power": powers[tests], "flow": flows[tests]}
    uncertainty = {"power": {"relative_sd": 0.05}, "flow": {"sd": 0.05}}
    data_keys = {"exact": {}, "uncertain": {"uncertainty": uncertainty}}
    keys = {
        "parameters": {name: {"prior": "normal", "mean": 1, "sd": 0.3} for name in "ab"},
        "noise": {"sd": 0.03},
        "model": compute_cubic,
        "surrogate": {"refine": False, "precision": 3},
    }
    surrogates = {}
    is_covered = {kind: [] for kind in data_keys}
    for seed in range(data_set_count):
        truth = rng.normal(1, 0.3, 2)
        true_conditions = {"power": rng.normal(powers, 0.05 * powers)[tests], "flow": rng.normal(flows, 0.05)[tests]}
        table["y"] = rng.normal(compute_cubic(dict(zip("ab", truth)), table | true_conditions)["y"], 0.03)
        for kind, own_keys in data_keys.items():
            study = hpcuq.Study(data={"table": table, "outputs": "y", "experiment": "test"} | own_keys, **keys)
            target = TargetDistribution(study)
            if kind not in surrogates:
                with open_session(study, Executor(), None) as session:
                    surrogates[kind] = learn_surrogate(session, target).result.surrogate
            draws = draw_pilot_sample(target, surrogates[kind], Executor(), [seed]).posterior[:, :2]
            is_covered[kind].append(np.abs((draws < truth).mean(axis=0) - 0.5) < 0.475)
    for kind, flags in is_covered.items():
        percentages = " and ".join(f"{100 * fraction:.0f} %" for fraction in np.mean(flags, axis=0))
        print(f"With {kind} conditions, the 95 % intervals cover {percentages} of {len(flags)} data sets")


if __name__ == "__main__":
    benchmarks = {"cost": benchmark_cost, "coverage": benchmark_coverage}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
