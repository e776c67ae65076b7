"""Results with a known posterior, written without a model or a sampler."""

import numpy as np
from scipy import signal, special

from hpcuq.io.hdf5.posterior import write_posterior
from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.records.summary import CalibrationSummary
from hpcuq.study.priors import Prior

WIDE_PRIOR = {"prior": "uniform", "lower": 0.05, "upper": 5.0}
MARGINAL_SHAPES = [
    {"prior": "normal", "mean": 1.54, "sd": 0.11},
    {"prior": "normal", "mean": 1.0, "sd": 0.04},
    {"prior": "gamma", "shape": 1.76, "scale": 0.58},
    {"prior": "lognormal", "log_mean": 0.1, "log_sd": 0.4},
    {"prior": "normal", "mean": 4.4, "sd": 2.0},
]


def simulate_ar1_chains(rng, shape, autocorrelation):
    """Stationary AR(1) chains along the last axis, with standard normal marginals."""
    initial_state = autocorrelation * rng.standard_normal((*shape[:-1], 1))
    innovation_sd = (1 - autocorrelation**2) ** 0.5
    return signal.lfilter([innovation_sd], [1, -autocorrelation], rng.standard_normal(shape), zi=initial_state)[0]


def make_paper_like_draws(variable_count=5, shape=(8, 500), seed=0):
    """Draws with marginals like those of the paper's Table V. The first two have a correlation of -0.84."""
    scores = simulate_ar1_chains(np.random.default_rng(seed), (variable_count, *shape), 0.3)
    if variable_count > 1:
        scores[1] = -0.84 * scores[0] + (1 - 0.84**2) ** 0.5 * scores[1]
    draws = {}
    for index in range(variable_count):
        marginal = Prior.from_study_keys(WIDE_PRIOR | MARGINAL_SHAPES[index % len(MARGINAL_SHAPES)])
        draws[f"P{index + 1}"] = marginal.quantile(special.ndtr(scores[index]))
    return draws


def summarize_draws(draws):
    q05, q50, q95 = np.quantile(draws, [0.05, 0.5, 0.95])
    moments = {"mean": draws.mean(), "sd": draws.std(), "q05": q05, "q50": q50, "q95": q95}
    return moments | {"rhat": 1.001, "ess_bulk": draws.size / 2, "ess_tail": draws.size / 2}


def make_summary(draws, prior=WIDE_PRIOR, **overrides):
    """The `CalibrationSummary` of converged chains. `overrides` replace its fields."""
    chain_count, step_count = next(iter(draws.values())).shape
    fields = {
        "diagnostics": [Diagnostic(DiagnosticCode.CHAINS_CONVERGED, Severity.INFO, "The chains converged.")],
        "summary": {name: summarize_draws(values) for name, values in draws.items()},
        "correlations": np.atleast_2d(np.corrcoef([values.ravel() for values in draws.values()])).tolist(),
        "priors": dict.fromkeys(draws, Prior.from_study_keys(prior).to_record()),
        "parameters": [name for name in draws if not name.endswith("_spread") and not name.startswith("noise")],
        "sampler": {
            "algorithm": "auto",
            "chains": chain_count,
            "steps": step_count,
            "burn_in": 0,
            "thin": 1,
            "acceptance": 0.7,
            "evaluations": 10**5,
            "seconds": 0.5,
        },
        "surrogate": None,
        "cost": {"runs": 0, "failed": 0, "core_hours": 0.0, "direct_core_hours": 0.0, "failures": []},
    }
    return CalibrationSummary(**fields | overrides)


def write_synthetic_results(
    directory,
    draws,
    outputs=("y",),
    experiments=("a", "b"),
    rows_per_experiment=1,
    prior=WIDE_PRIOR,
    experiment_parameters=None,
    **summary_overrides,
):
    """Write `posterior.h5`, and return `directory`. With several rows each, the experiments are transients."""
    rng = np.random.default_rng(1)
    time = np.tile(np.linspace(0, 10, rows_per_experiment), len(experiments))
    trend = 9 * np.arange(len(time))[:, None] / rows_per_experiment
    truth = 20 * np.sin(time[:, None] / 2 + np.linspace(0, 3, len(outputs))) + trend
    predictions = truth + rng.standard_normal((200, 1, 1))
    measurements = truth + 2 * rng.standard_normal(truth.shape)
    noisy_predictions = predictions + 2 * rng.standard_normal(predictions.shape)
    findings = make_summary(draws, prior, **summary_overrides)
    study_keys = {
        "parameters": dict.fromkeys(findings.parameters, prior) | {"held": {"fixed": 2}},
        "data": {},
        "noise": {"sd": 2},
    }

    def split_by_output(values):
        return dict(zip(outputs, np.moveaxis(values, -1, 0)))

    record = PosteriorRecord(
        posterior=draws,
        sample_stats={},
        experiment_parameters=experiment_parameters or {},
        observed_data=split_by_output(measurements),
        constant_data={"time": time},
        model_predictions=split_by_output(predictions),
        measurement_predictions=split_by_output(noisy_predictions),
        error_sd=split_by_output(np.full(truth.shape, 2.0)),
        row_experiments=np.repeat(experiments, rows_per_experiment).tolist(),
        findings=findings,
        provenance={"study": study_keys, "command": "hpcuq sample"},
    )
    write_posterior(directory / "posterior.h5", record)
    return directory
