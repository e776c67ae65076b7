"""The error models: their cost per step, the hierarchical sampler against NUTS, and how each predicts the BFBT tests.

python benchmarks/errors.py [covariance | hierarchy | bfbt]
"""

import sys
import tempfile

# isort: off
from sampling import PAPER_SURROGATE, compute_min_ess, run_hpcuq  # first, since it pins the process to one core

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import peers
import problems
from jax.scipy.special import ndtr, ndtri

import hpcuq


def benchmark_covariance():
    factor = np.random.default_rng(0).normal(size=(32, 32))
    noise_models = {"independent": {"sd": 2.0}, "full": {"covariance": factor @ factor.T / 16 + 2 * np.eye(32)}}
    step_seconds = dict.fromkeys(noise_models, np.inf)
    for _ in range(3):
        for name, noise in noise_models.items():
            keys = problems.make_bundled_study() | {"surrogate": PAPER_SURROGATE, "noise": noise}
            result = run_hpcuq(keys, None, algorithm="scaled-am", steps=100_000, thin=100)
            step_seconds[name] = min(step_seconds[name], result.seconds / result.step_count)
    ratio = step_seconds["full"] / step_seconds["independent"]
    print(f"A full covariance costs {ratio:.2f} times independent errors per step")


def run_hierarchical_nuts(study, surrogate, initial_point, centred):
    """NUTS on the density of `make_channel_study` with spreads. Returns the population's draws and the seconds.

    The first ten variables are the logits of five population means and five sds. The others are each experiment's
    parameters: their logits if `centred`, and otherwise the normal scores of their quantiles in the population.
    """
    predict_outputs = peers.build_jax_surrogate(surrogate.basis, surrogate.blocks[0])
    coefficients = jnp.array([block.coefficients for block in surrogate.blocks])
    lower, upper = np.repeat([[0.05, 0.01], [5.0, 1.0]], 5, axis=1)

    def compute_log_density(z):
        mean, sd = (lower + (upper - lower) * jax.nn.sigmoid(z[:10])).reshape(2, 5)
        lower_tail = ndtr((0.05 - mean) / sd)
        truncated_mass = ndtr((5 - mean) / sd) - lower_tail
        experiment_z = z[10:].reshape(-1, 5)
        logits = z if centred else z[:10]
        log_prior = jnp.sum(jax.nn.log_sigmoid(logits) + jax.nn.log_sigmoid(-logits))
        if centred:
            points = 0.05 + 4.95 * jax.nn.sigmoid(experiment_z)
            log_prior -= jnp.sum(0.5 * ((points - mean) / sd) ** 2 + jnp.log(sd * truncated_mass))
        else:
            points = mean + sd * ndtri(lower_tail + truncated_mass * ndtr(experiment_z))
            log_prior -= 0.5 * jnp.sum(experiment_z**2)
        residuals = jax.vmap(predict_outputs)(points, coefficients) - study.data.values
        return log_prior - jnp.sum(residuals**2) / 8  # the noise sd is 2

    population_logits = np.log(initial_point - lower) - np.log(upper - initial_point)
    initial_experiment_z = population_logits[:5] if centred else np.zeros(5)
    initial_z = np.r_[population_logits, np.tile(initial_experiment_z, len(coefficients))]
    adaptation = blackjax.window_adaptation(blackjax.nuts, compute_log_density)
    (state, tuning), _ = adaptation.run(jax.random.key(1), jnp.asarray(initial_z), 700)
    result = peers.run_blackjax_chains(blackjax.nuts(compute_log_density, **tuning), state.position[None], 3000)
    return lower + (upper - lower) / (1 + np.exp(-result.draws[..., :10])), result.seconds


def benchmark_hierarchy():
    short_chains = {"steps": 10_000, "thin": 50}
    # The last study runs to convergence, and is the one that NUTS samples.
    for experiment_count, sampler_keys in ((43, short_chains), (172, short_chains), (86, {})):
        keys = problems.make_channel_study(experiment_count, spread=0.3) | {"surrogate": PAPER_SURROGATE}
        with tempfile.TemporaryDirectory() as output_directory:
            result = run_hpcuq(keys, output_directory, **sampler_keys)
            surrogate = hpcuq.load_surrogate(output_directory)
        ess_rate = compute_min_ess(result.draws) / result.seconds
        step_microseconds = 1e6 * result.seconds / result.step_count
        print(
            f"{experiment_count} experiments: {step_microseconds:.1f} µs a step, warm-up included; "
            f"{ess_rate:.0f} ESS/s",
            flush=True,
        )
    means = result.draws.mean(axis=(0, 1))
    print("means", means.round(2))
    for centred in (False, True):
        nuts_draws, seconds = run_hierarchical_nuts(hpcuq.Study(**keys), surrogate, means, centred)
        nuts_rate = compute_min_ess(nuts_draws) / seconds
        print(f"NUTS, centred {centred}: {nuts_rate:.1f} ESS/s; hpcuq is {ess_rate / nuts_rate:.1f} times that")
        print("means", nuts_draws.mean(axis=(0, 1)).round(2), flush=True)


def benchmark_bfbt_predictions():
    half_cauchy = {"prior": "cauchy", "location": 0, "scale": 2.5, "lower": 0}
    noise_models = {
        "`sd = 2`": {"sd": 2.0},
        "`sd` inferred": {"sd": half_cauchy},
        "`sd` inferred for each output": {"outputs": {f"VoidF{i}": {"sd": half_cauchy} for i in range(1, 5)}},
        "`relative_sd` inferred": {"relative_sd": half_cauchy | {"scale": 0.05}},
        "`sd` and `systematic_sd` inferred": {"sd": half_cauchy, "systematic_sd": half_cauchy},
        "`sd` inferred, `discrepancy`": {"sd": half_cauchy, "discrepancy": {}},
        "`sd = 2`, `spread` on P1012 and P1028": {"sd": 2.0},
    }
    print("| Error model | Covered | Log score | Points |\n|---|---|---|---|")
    for label, noise in noise_models.items():
        keys = problems.make_bundled_study() | {"noise": noise}
        if "spread" in label:
            for parameter in ("P1012", "P1028"):
                keys["parameters"][parameter]["spread"] = problems.make_normal_prior(0, 0.5) | {"lower": 0}
        findings = hpcuq.calibrate(hpcuq.Study(**keys)).findings
        assert findings.trustworthy, findings.verdict
        covered_count = sum(row["covered"] for row in findings.left_out)
        log_score = sum(row["log_score"] for row in findings.left_out)
        print(f"| {label} | {covered_count} of 32 | {log_score:.1f} | {findings.surrogate['points']} |", flush=True)


BENCHMARKS = {"covariance": benchmark_covariance, "hierarchy": benchmark_hierarchy, "bfbt": benchmark_bfbt_predictions}

if __name__ == "__main__":
    for benchmark_name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[benchmark_name]()
