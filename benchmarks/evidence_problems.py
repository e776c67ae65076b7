"""Problems whose evidence is known, in closed form or by quadrature. The tests use them too."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import logsumexp, roots_hermitenorm

NORMAL_PRIOR = {"prior": "normal", "mean": 0, "sd": 2}
NODE_COUNT = 4000
DIRECT = {"surrogate": {"kind": "none"}}


class EvidenceProblem(NamedTuple):
    keys: dict  # of the study
    log_evidence: float

    def with_keys(self, **keys):
        return self._replace(keys=self.keys | keys)


def make_quantile_nodes(distribution, count=NODE_COUNT):
    """Return nodes of equal prior mass, for the midpoint rule."""
    return distribution.ppf((np.arange(count) + 0.5) / count)


def compute_log_mean(log_values):
    return float(logsumexp(log_values) - np.log(np.size(log_values)))


def compute_normal_log_density(measurements, covariance, mean=0.0):
    return float(stats.multivariate_normal.logpdf(measurements - mean, cov=covariance))


def make_linear_problem(parameter_count=4, row_count=20, solver_sd=0.0):
    """y = X θ, with normal priors and errors. `solver_sd` is that of noise in the model's output."""
    rng = np.random.default_rng(0)
    design = rng.normal(size=(row_count, parameter_count))
    covariance = (0.3**2 + solver_sd**2) * np.eye(row_count)
    measurements = rng.multivariate_normal(design @ rng.normal(size=parameter_count), covariance)

    def evaluate_model(parameters, conditions):
        point = np.array(list(parameters.values()))
        solver_errors = np.random.default_rng(point.view(np.uint64)).normal(0, solver_sd, row_count) if solver_sd else 0
        return {"y": design @ point + solver_errors}

    keys = {
        "parameters": {f"p{index}": NORMAL_PRIOR for index in range(parameter_count)},
        "data": {"table": {"y": measurements}, "outputs": ["y"]},
        "noise": {"sd": 0.3},
        "model": evaluate_model,
    }
    return EvidenceProblem(keys, compute_normal_log_density(measurements, covariance + 4 * design @ design.T))


def make_subspace_problem():
    """Of 24 parameters with uniform priors, two measurements inform only two combinations."""
    design = np.random.default_rng(0).normal(size=(2, 24)) / 5
    measurements = np.array([0.3, -0.2])
    keys = {
        "parameters": {f"p{index}": {"prior": "uniform", "lower": -1, "upper": 1} for index in range(24)},
        "data": {"table": {"y": measurements}, "outputs": ["y"]},
        "noise": {"sd": 0.05},
        "model": lambda parameters, conditions: {"y": design @ list(parameters.values())},
    }
    # The density of the measurements is the inverse Fourier transform of their characteristic function.
    frequencies = np.stack(np.meshgrid(*2 * [np.arange(-30, 30, 0.25)]), axis=-1).reshape(-1, 2)
    characteristic = np.sinc(frequencies @ design / np.pi).prod(axis=1) * np.exp(
        -((0.05 * frequencies) ** 2).sum(1) / 2
    )
    return EvidenceProblem(keys, np.log(characteristic @ np.cos(frequencies @ measurements) * (0.25 / 2 / np.pi) ** 2))


def make_two_mode_problem():
    """y = (a², b). The prior of a is off centre, so the modes have unequal masses."""
    keys = {
        "parameters": {"a": {"prior": "normal", "mean": 0.5, "sd": 2}, "b": NORMAL_PRIOR},
        "data": {"table": {"y": [4.0, 1.0]}, "outputs": ["y"]},
        "noise": {"sd": 0.2},
        "model": lambda parameters, conditions: {"y": [parameters["a"] ** 2, parameters["b"]]},
    }
    a_term = compute_log_mean(stats.norm.logpdf(4.0, make_quantile_nodes(stats.norm(0.5, 2)) ** 2, 0.2))
    return EvidenceProblem(keys, a_term + stats.norm.logpdf(1.0, 0, np.hypot(2, 0.2)))


def make_ridge_problem():
    """y = b - a², measured precisely: a thin, curved ridge."""
    keys = {
        "parameters": {"a": {"prior": "uniform", "lower": -2, "upper": 2}, "b": NORMAL_PRIOR},
        "data": {"table": {"y": [-1.0]}, "outputs": ["y"]},
        "noise": {"sd": 0.03},
        "model": lambda parameters, conditions: {"y": [parameters["b"] - parameters["a"] ** 2]},
    }
    a = make_quantile_nodes(stats.uniform(-2, 4))
    return EvidenceProblem(keys, compute_log_mean(stats.norm.logpdf(-1.0, -(a**2), np.hypot(2, 0.03))))


def make_hierarchical_problem(experiment_count=8):
    """y = a + b x, where a differs between experiments. The spread and the errors' sd are inferred."""
    rng = np.random.default_rng(0)
    experiments = np.repeat(np.arange(experiment_count), 3)
    x = np.tile([-1.0, 0.0, 2.0], experiment_count)
    measurements = rng.normal(1, 0.5, experiment_count)[experiments] + 0.7 * x + rng.normal(0, 0.3, len(x))
    keys = {
        "parameters": {
            "a": NORMAL_PRIOR | {"spread": {"prior": "uniform", "lower": 0, "upper": 1.5}},
            "b": NORMAL_PRIOR,
        },
        "data": {"table": {"test": experiments, "x": x, "y": measurements}, "outputs": ["y"], "experiment": "test"},
        "noise": {"sd": {"prior": "uniform", "lower": 0.1, "upper": 0.6}},
        "model": lambda parameters, conditions: {"y": parameters["a"] + parameters["b"] * conditions["x"]},
    }
    sds = make_quantile_nodes(stats.uniform(0.1, 0.5), 200)
    log_densities = []
    for spread in make_quantile_nodes(stats.uniform(0, 1.5), 100):
        covariance = 4 * (1 + np.outer(x, x)) + spread**2 * np.equal.outer(experiments, experiments)
        eigenvalues, axes = np.linalg.eigh(covariance)
        component_sds = np.sqrt(eigenvalues + sds[:, None] ** 2)
        log_densities.append(stats.norm.logpdf(measurements @ axes, 0, component_sds).sum(axis=1))
    return EvidenceProblem(keys, compute_log_mean(log_densities))


def make_bounded_spread_problem():
    """A population that is normal in the logarithm, and truncated to bounds that the data reach."""
    measurements = np.array([0.9, 1.1, 1.3, 2.0, 1.0])
    spread_prior = {"prior": "uniform", "lower": 0.15, "upper": 1}
    keys = {
        "parameters": {"a": {"prior": "loguniform", "lower": 1, "upper": 3, "spread": spread_prior}},
        "data": {"table": {"test": list("ABCDE"), "y": measurements}, "outputs": ["y"], "experiment": "test"},
        "noise": {"sd": 0.3},
        "model": lambda parameters, conditions: {"y": [parameters["a"]]},
    }
    logarithms = make_quantile_nodes(stats.uniform(0, np.log(3)), 150)
    spreads = make_quantile_nodes(stats.uniform(0.15, 0.85), 100)
    populations = stats.norm.pdf(logarithms, logarithms[:, None], spreads[:, None, None])
    likelihoods = stats.norm.pdf(measurements, np.exp(logarithms)[:, None], 0.3)
    log_densities = np.log(populations @ likelihoods / populations.sum(axis=2, keepdims=True)).sum(axis=2)
    return EvidenceProblem(keys, compute_log_mean(log_densities))


def make_uncertain_condition_problem():
    """y = a · power², where each experiment's power has an error of 10 %."""
    powers = np.array([0.8, 1.0, 1.3, 1.6])
    measurements = np.array([0.8, 0.85, 2.0, 2.3])
    keys = {
        "parameters": {"a": {"prior": "uniform", "lower": 0.2, "upper": 3}},
        "data": {
            "table": {"test": list("ABCD"), "power": powers, "y": measurements},
            "outputs": ["y"],
            "experiment": "test",
            "uncertainty": {"power": {"relative_sd": 0.1}},
        },
        "noise": {"sd": 0.15},
        "model": lambda parameters, conditions: {"y": parameters["a"] * conditions["power"] ** 2},
    }
    errors, weights = roots_hermitenorm(200)
    a = make_quantile_nodes(stats.uniform(0.2, 2.8), 300)[:, None, None]
    likelihoods = stats.norm.pdf(measurements[:, None], a * np.outer(powers, 1 + 0.1 * errors) ** 2, 0.15)
    return EvidenceProblem(keys, compute_log_mean(np.log(likelihoods @ weights / weights.sum()).sum(axis=1)))


def make_datasets_problem():
    """Two datasets share b. One has a systematic error."""
    x = np.arange(4.0)
    load = np.array([1.0, 2.0, 4.0])
    measurements = np.array([1.1, 1.4, 2.1, 2.4, -0.45, 0.05, 1.0])
    loop = {
        "data": {"table": {"x": x, "y": measurements[:4]}, "outputs": ["y"], "time": "x"},
        "noise": {"sd": 0.2, "systematic_sd": 0.3},
        "model": lambda parameters, conditions: {"y": parameters["a"] + parameters["b"] * conditions["x"]},
    }
    rig = {
        "data": {"table": {"load": load, "z": measurements[4:]}, "outputs": ["z"]},
        "noise": {"sd": 0.1},
        "model": lambda parameters, conditions: {"z": parameters["b"] * conditions["load"] + parameters["c"]},
    }
    in_loop = np.arange(7) < 4
    design = np.column_stack([in_loop, np.append(x, load), ~in_loop])
    covariance = np.diag(np.where(in_loop, 0.04, 0.01)) + 0.09 * np.outer(in_loop, in_loop) + 4 * design @ design.T
    keys = {"parameters": dict.fromkeys("abc", NORMAL_PRIOR), "datasets": {"loop": loop, "rig": rig}}
    return EvidenceProblem(keys, compute_normal_log_density(measurements, covariance))


def make_joint_prior_problem():
    """y = (a, b), with a correlated prior that is constrained to a < b."""
    measurements = np.array([0.6, 0.8])
    keys = {
        "parameters": dict.fromkeys("ab", NORMAL_PRIOR),
        "joint_prior": {"correlations": [["a", "b", -0.6]], "constraints": ["a < b"]},
        "data": {"table": {"y": measurements}, "outputs": ["y"]},
        "noise": {"sd": 0.3},
        "model": lambda parameters, conditions: {"y": [parameters["a"], parameters["b"]]},
    }
    prior_covariance = 4 * np.array([[1, -0.6], [-0.6, 1]])
    covariance = prior_covariance + 0.09 * np.eye(2)
    gain = prior_covariance @ np.linalg.inv(covariance)
    difference = np.array([-1, 1])
    feasible_mass = stats.norm.cdf(difference @ gain @ measurements / np.sqrt(0.09 * difference @ gain @ difference))
    return EvidenceProblem(keys, compute_normal_log_density(measurements, covariance) + np.log(feasible_mass / 0.5))


def make_error_model_problem(kind):
    """y = a x, with an error model and a prior that depend on `kind`."""
    x = np.arange(1.0, 7.0)
    y = np.array([2.3, 3.7, 6.6, 7.4, 11.1, 11.5])
    prior, distribution, noise, compute_log_densities = {
        "log": (
            {"prior": "lognormal", "log_mean": 0.5, "log_sd": 0.7},
            stats.lognorm(0.7, scale=np.exp(0.5)),
            {"transform": "log", "sd": 0.1},
            lambda outputs: stats.lognorm.logpdf(y, 0.1, scale=outputs),
        ),
        "student-t": (
            {"prior": "cauchy", "location": 1, "scale": 3},
            stats.cauchy(1, 3),
            {"distribution": "student-t", "degrees_of_freedom": 4, "sd": 0.5},
            lambda outputs: stats.t.logpdf(y, 4, outputs, 0.5),
        ),
        "relative": (
            {"prior": "gamma", "shape": 3, "scale": 0.8},
            stats.gamma(3, scale=0.8),
            {"relative_sd": 0.1},
            lambda outputs: stats.norm.logpdf(y, outputs, 0.1 * outputs),
        ),
    }[kind]
    keys = {
        "parameters": {"a": prior},
        "data": {"table": {"x": x, "y": y}, "outputs": ["y"]},
        "noise": noise,
        "model": lambda parameters, conditions: {"y": parameters["a"] * conditions["x"]},
    }
    log_likelihoods = compute_log_densities(np.outer(make_quantile_nodes(distribution), x)).sum(axis=1)
    return EvidenceProblem(keys, compute_log_mean(log_likelihoods))


def make_decay_problem():
    """y = a exp(-b t), which the surrogate only approximates. The errors are stated too small, which magnifies that."""
    times = np.linspace(0.2, 4, 30)
    measurements = 2 * np.exp(-0.8 * times) + np.random.default_rng(0).normal(0, 0.08, len(times))
    keys = {
        "parameters": {
            "a": {"prior": "uniform", "lower": 1, "upper": 4},
            "b": {"prior": "uniform", "lower": 0, "upper": 3},
        },
        "data": {"table": {"y": measurements}, "outputs": ["y"]},
        "noise": {"sd": 0.05},
        "model": lambda parameters, conditions: {"y": parameters["a"] * np.exp(-parameters["b"] * times)},
    }
    a = make_quantile_nodes(stats.uniform(1, 3), 200)[:, None, None]
    b = make_quantile_nodes(stats.uniform(0, 3), 300)[:, None]
    log_likelihoods = stats.norm.logpdf(measurements, a * np.exp(-b * times), 0.05).sum(axis=2)
    return EvidenceProblem(keys, compute_log_mean(log_likelihoods))


PROBLEMS: dict[str, Callable[[], EvidenceProblem]] = {
    "linear": make_linear_problem,
    "linear, 20 parameters": lambda: make_linear_problem(20, 40),
    "linear, no surrogate": lambda: make_linear_problem().with_keys(**DIRECT),
    "linear, scaled-am": lambda: make_linear_problem().with_keys(sampler={"algorithm": "scaled-am"}),
    "24 parameters, 2 measurements": make_subspace_problem,
    "two modes": make_two_mode_problem,
    "curved ridge": make_ridge_problem,
    "decay": make_decay_problem,
    "hierarchical": make_hierarchical_problem,
    "hierarchical, 60 experiments": lambda: make_hierarchical_problem(60),
    "bounded spread": make_bounded_spread_problem,
    "bounded spread, no surrogate": lambda: make_bounded_spread_problem().with_keys(sampler={"ess": 2000}, **DIRECT),
    "bounded spread, scaled-am": lambda: make_bounded_spread_problem().with_keys(sampler={"algorithm": "scaled-am"}),
    "uncertain conditions": make_uncertain_condition_problem,
    "datasets": make_datasets_problem,
    "joint prior": make_joint_prior_problem,
    "log errors": lambda: make_error_model_problem("log"),
    "student-t errors": lambda: make_error_model_problem("student-t"),
    "relative errors": lambda: make_error_model_problem("relative"),
    "solver noise": lambda: make_linear_problem(2, 10, solver_sd=0.05),
}
