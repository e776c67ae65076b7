"""Error models on synthetic data sets: the coverage of credible intervals, and false alarms of the verdict on the fit.

python benchmarks/error_coverage.py [coverage | verdict] [DATA_SET_COUNT]

The model is a straight line, so its surrogate is exact, and each posterior is a pilot sample of the compiled sampler.
"""

import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np

import hpcuq
from hpcuq.analysis.cross_validation import cross_validate
from hpcuq.analysis.posterior_summary import predict_measurements
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.reporting.fit_verdict import assess_fit
from hpcuq.runtime.mpi import Executor
from hpcuq.sampling.pilot_sample import draw_pilot_sample
from hpcuq.surrogate.sparse_grid import SparseGrid

TRUE_POINT = np.array([2.0, 3.0])
PARAMETERS = {name: {"prior": "uniform", "lower": 0.1, "upper": 8} for name in ("a", "b")}
INFERRED_SD = {"prior": "loguniform", "lower": 0.01, "upper": 10}


def make_line(count):
    x = np.linspace(0, 4, count)
    return x, TRUE_POINT[0] + TRUE_POINT[1] * x


def sample_posterior(x, y, noise, seed, experiment_count=1, **data_keys):
    """Return the target, the surrogate and `(draws, variables)` posterior draws."""
    table = {"run": np.arange(len(x)) * experiment_count // len(x), "x": x, "y": y, "old_sd": 0.2 * np.abs(y)}
    data = {"table": table, "outputs": ["y"], "experiment": "run", "time": "x", "conditions": ["x"]} | data_keys
    study = hpcuq.Study(parameters=PARAMETERS, data=data, noise=noise, model={"offline": True})
    grid = SparseGrid(list(study.priors.values()), "leja", 1)
    surrogate = grid.interpolate(grid.points @ [np.ones(len(x)), x])
    target = TargetDistribution(study)
    return target, surrogate, draw_pilot_sample(target, surrogate, Executor(), [seed]).posterior


def make_outlier_data(rng):
    """One reading in twenty is a tenth of its value."""
    x, truth = make_line(80)
    return x, (truth + rng.normal(0, 0.3, len(x))) * np.where(rng.random(len(x)) < 0.05, 0.1, 1)


def make_relative_data(rng):
    x, truth = make_line(200)
    return x, truth * (1 + rng.normal(0, 0.2, len(x)))


def benchmark_coverage(data_set_count=100):
    cases = {
        "outliers, normal errors": (make_outlier_data, {"sd": 0.3}),
        "outliers, Student-t errors": (make_outlier_data, {"sd": 0.3, "distribution": "student-t"}),
        "relative errors, as a share of the reading": (make_relative_data, {"sd": "old_sd"}),
        "relative errors, `relative_sd`": (make_relative_data, {"relative_sd": 0.2}),
    }
    for label, (make_data, noise) in cases.items():
        covered_counts = np.zeros(2, int)
        for seed in range(data_set_count):
            *_, draws = sample_posterior(*make_data(np.random.default_rng(seed)), noise, seed)
            lower, upper = np.quantile(draws[:, :2], [0.025, 0.975], axis=0)
            covered_counts += (lower < TRUE_POINT) & (upper > TRUE_POINT)
        print(f"{label}: intercept and slope covered in {covered_counts} of {data_set_count}", flush=True)


def benchmark_verdict(data_set_count=100):
    """Each case is the number of readings and of experiments, `[noise]`, the true errors, and more `[data]` keys."""
    cases = [
        (12, 12, {"sd": 0.3}, {"sd": 0.3}, {}),
        (12, 1, {"sd": INFERRED_SD}, {"sd": 0.3}, {}),
        (80, 20, {"sd": INFERRED_SD}, {"sd": 0.3}, {}),
        (24, 4, {"sd": 0.3}, {"sd": 0.3}, {"validate": [3]}),
        (60, 1, {"sd": 0.3, "correlation_time": 0.3}, {"sd": 0.3, "correlation_time": 0.3}, {}),
        (40, 1, {"relative_sd": 0.2}, {"relative_sd": 0.2}, {}),
        (40, 1, {"sd": 0.3, "distribution": "student-t"}, {"sd": 0.3, "distribution": "student-t"}, {}),
    ]
    for index, (reading_count, experiment_count, noise, true_noise, data_keys) in enumerate(cases):
        x, truth = make_line(reading_count)
        true_likelihood = sample_posterior(x, truth, true_noise, 0, experiment_count)[0].likelihood
        rng = np.random.default_rng(index)
        data_sets = true_likelihood.sample_measurements(np.tile(truth, (data_set_count, 1)), {}, np.arange(len(x)), rng)
        failures = Counter()
        for seed, y in enumerate(data_sets):
            target, surrogate, draws = sample_posterior(x, y, noise, seed, experiment_count, **data_keys)
            chains = SimpleNamespace(variables=dict(zip(target.variable_names, draws.T)))
            diagnostics = assess_fit(
                target.study,
                predict_measurements(target, surrogate, chains),
                cross_validate(target, surrogate, draws[:2000], Executor()),
                have_chains_mixed=True,
                is_numerically_accurate=True,
            )
            codes = "+".join(diagnostic.code for diagnostic in diagnostics if diagnostic.severity == "error")
            failures.update([codes] if codes else [])
        print(
            f"{reading_count} readings, {noise}: {failures.total()} of {data_set_count} fail {dict(failures)}",
            flush=True,
        )


if __name__ == "__main__":
    BENCHMARKS = {"coverage": benchmark_coverage, "verdict": benchmark_verdict}
    for benchmark_name in sys.argv[1:2] or BENCHMARKS:
        BENCHMARKS[benchmark_name](*map(int, sys.argv[2:]))
