"""Calibration problems that are hard in different ways. Each factory returns the keyword arguments of a `Study`."""

import tomllib
from pathlib import Path

import numpy as np

import hpcuq
from hpcuq.examples.bfbt.channel import void_fractions

BFBT_DIRECTORY = Path(hpcuq.__file__).parent / "examples" / "bfbt"


def make_uniform_prior(lower, upper):
    return {"prior": "uniform", "lower": lower, "upper": upper}


def make_normal_prior(mean, sd):
    return {"prior": "normal", "mean": mean, "sd": sd}


def make_synthetic_study(function, parameters, truth, x, sd, seed=0, bias=0.0):
    """A study with measurements y = function(x, **truth) + bias + N(0, sd²), and the priors `parameters`."""
    y = function(x, **truth) + bias + sd * np.random.default_rng(seed).standard_normal(len(x))
    return {
        "parameters": parameters,
        "data": {"table": {"x": x, "y": y}, "outputs": ["y"]},
        "noise": {"sd": sd},
        "model": lambda values, conditions: {"y": function(conditions["x"], **values)},
    }


def make_bundled_study():
    """The BFBT example, without its seed."""
    keys = tomllib.loads((BFBT_DIRECTORY / "study.toml").read_text())
    keys["data"]["file"] = str(BFBT_DIRECTORY / keys["data"]["file"])
    keys["model"] = void_fractions
    keys.pop("seed", None)
    return keys


def make_channel_study(experiment_count, spread=0.0):
    """The bundled channel at random conditions, with synthetic measurements.

    With `spread`, the true parameters vary between experiments with that sd, and the study infers the spreads.
    """
    keys = make_bundled_study()
    rng = np.random.default_rng(0)
    ranges = {"pressure": (7.1, 8.7), "flow": (54, 70), "subcooling": (50, 56), "power": (3.3, 6.5)}
    table = {name: rng.uniform(lower, upper, experiment_count) for name, (lower, upper) in ranges.items()}
    true_means = {"P1008": 2.5, "P1012": 1.5, "P1022": 3.0, "P1028": 2.3, "P1029": 2.5}
    outputs = []
    for index in range(experiment_count):
        parameters = dict.fromkeys(keys["parameters"], 1.0)
        parameters |= {name: rng.normal(mean, spread) for name, mean in true_means.items()}
        conditions = {name: column[index : index + 1] for name, column in table.items()}
        outputs.append(void_fractions(parameters, conditions))
    for name in outputs[0]:
        table[name] = np.concatenate([output[name] for output in outputs]) + rng.normal(0, 2, experiment_count)
    keys["data"] = {"table": table, "outputs": keys["data"]["outputs"]}
    if spread:
        table["test"] = np.arange(experiment_count)
        keys["data"]["experiment"] = "test"
        for name in true_means:
            keys["parameters"][name]["spread"] = make_uniform_prior(0.01, 1)
    return keys


def make_twenty_parameter_study(seed=0, sd=0.5, curvature=0.03):
    """A random quadratic with 32 outputs, which a grid of precision 2 represents exactly."""
    rng = np.random.default_rng(seed)
    linear = rng.normal(size=(32, 20))
    quadratic = curvature * rng.normal(size=(32, 20, 20))

    def evaluate_model(x, **values):
        point = np.array(list(values.values()))
        return (linear + quadratic @ point) @ point

    names = [f"p{i}" for i in range(20)]
    priors = dict.fromkeys(names, make_uniform_prior(-1, 1))
    truth = dict(zip(names, rng.uniform(-0.8, 0.8, 20)))
    keys = make_synthetic_study(evaluate_model, priors, truth, x=np.arange(32.0), sd=sd)
    return keys | {"surrogate": {"precision": 2, "refine": False}}


def make_kink_study():
    """A piecewise linear model, whose derivative is discontinuous in the parameter `knee`."""

    def evaluate_model(x, slope, knee, after):
        return slope * np.minimum(x, knee) + after * np.maximum(x - knee, 0)

    priors = {"slope": make_uniform_prior(0, 3), "knee": make_uniform_prior(0, 10), "after": make_uniform_prior(-2, 2)}
    truth = {"slope": 1.2, "knee": 5.0, "after": -0.3}
    return make_synthetic_study(evaluate_model, priors, truth, x=np.linspace(0, 10, 11), sd=0.5)


def make_banana_study():
    """A posterior on a thin curved ridge."""

    def evaluate_model(x, a, b):
        return np.where(x == 0, a / 10, np.exp(b / 2) - a**2)

    priors = {"a": make_uniform_prior(-3, 3), "b": make_uniform_prior(-4, 5)}
    return make_synthetic_study(evaluate_model, priors, {"a": 0.3, "b": 1.0}, x=np.arange(2.0), sd=0.1)


def make_two_modes_study():
    """The model is almost even in `a`, so the posterior has two modes of unequal weight."""

    def evaluate_model(x, a, b, c):
        return np.cosh(a) * np.exp(-b * x) + c * x + 0.012 * a * np.cos(6 * x)

    priors = {"a": make_uniform_prior(-3, 2.5), "b": make_uniform_prior(0.1, 3), "c": make_uniform_prior(-1, 1)}
    truth = {"a": 1.4, "b": 1.0, "c": 0.2}
    return make_synthetic_study(evaluate_model, priors, truth, x=np.linspace(0, 3, 12), sd=0.05, seed=3)


def make_failing_corner_study():
    """The model returns NaN in two regions of the prior."""

    def evaluate_model(x, gain, rate, power):
        if gain + rate > 7 or rate < 0.15:
            return np.full(len(x), np.nan)
        return gain * (1 - np.exp(-rate * x**power))

    priors = {
        "gain": make_uniform_prior(0.1, 5),
        "rate": make_uniform_prior(0.1, 5),
        "power": make_uniform_prior(0.3, 3),
    }
    truth = {"gain": 2.0, "rate": 1.2, "power": 1.3}
    return make_synthetic_study(evaluate_model, priors, truth, x=np.linspace(0.1, 3, 15), sd=0.08)


def make_solver_noise_study():
    """A smooth model plus a deterministic high-frequency term, like the truncation error of a solver."""

    def evaluate_model(x, a, b, c):
        solver_noise = 0.004 * np.sin(1e5 * (a + 2.1 * b + 3.7 * c) * (1 + x))
        return a * np.exp(-b * x) + c / (1 + x) + solver_noise

    priors = {"a": make_uniform_prior(0.5, 5), "b": make_uniform_prior(0.1, 3), "c": make_uniform_prior(0, 2)}
    truth = {"a": 3.0, "b": 0.9, "c": 1.0}
    return make_synthetic_study(evaluate_model, priors, truth, x=np.linspace(0, 5, 20), sd=0.1)


def make_fifteen_parameter_study():
    """Fifteen multipliers whose influence decays geometrically."""
    mixing = np.random.default_rng(1).standard_normal((40, 15)) * 0.75 ** np.arange(15)

    def evaluate_model(x, **values):
        signal = mixing @ np.log(list(values.values()))
        return signal + 0.3 * np.tanh(np.roll(signal, 1)) * signal

    names = [f"p{i}" for i in range(15)]
    priors = dict.fromkeys(names, make_uniform_prior(0.5, 2))
    truth = dict(zip(names, np.random.default_rng(2).uniform(0.7, 1.6, 15)))
    return make_synthetic_study(evaluate_model, priors, truth, x=np.arange(40.0), sd=0.1)


def make_quench_front_study():
    """A reflood-like transient with a steep front, whose time depends on the parameters."""

    def evaluate_model(x, heating, cooling, speed, rewet):
        dry_temperature = 900 + 6 * heating * x * np.exp(-cooling * x / 120)
        time_after_quench = x - 160 / speed - (dry_temperature - 700 * rewet) / 20
        return 400 + (dry_temperature - 400) / (1 + np.exp(np.clip(time_after_quench / 4, -50, 50)))

    priors = dict.fromkeys(["heating", "cooling", "speed", "rewet"], make_uniform_prior(0.5, 2))
    truth = {"heating": 1.1, "cooling": 1.3, "speed": 0.9, "rewet": 1.2}
    return make_synthetic_study(evaluate_model, priors, truth, x=np.linspace(0, 400, 500), sd=15.0)


def make_misfit_study():
    """The data have a bias of up to eight noise sd that the model cannot represent."""

    def evaluate_model(x, a, b, c):
        return a * x / (b + x) + c * np.sqrt(x)

    x = np.linspace(0.2, 8, 25)
    priors = {"a": make_uniform_prior(0.1, 10), "b": make_uniform_prior(0.1, 10), "c": make_uniform_prior(-1, 1)}
    truth = {"a": 4.0, "b": 2.0, "c": 0.1}
    return make_synthetic_study(evaluate_model, priors, truth, x=x, sd=0.05, bias=0.4 * np.sin(2 * x))


def make_resonance_study():
    """Not used in tuning: the frequency response of a damped oscillator, with the noise inferred."""

    def evaluate_model(x, mass, damping, stiffness):
        return 1 / np.hypot(stiffness - mass * x**2, damping * x)

    priors = {
        "mass": make_uniform_prior(0.3, 3),
        "damping": {"prior": "loguniform", "lower": 0.05, "upper": 5},
        "stiffness": {"prior": "gamma", "shape": 3, "scale": 3},
    }
    truth = {"mass": 1.4, "damping": 0.6, "stiffness": 7}
    keys = make_synthetic_study(evaluate_model, priors, truth, x=np.linspace(0.2, 5, 40), sd=0.02)
    return keys | {"noise": {"sd": {"prior": "cauchy", "location": 0, "scale": 0.1, "lower": 0}}}


def make_two_reactions_study():
    """Not used in tuning: the mass lost by two Arrhenius reactions on a temperature ramp."""

    def compute_remaining_fraction(x, rate, energy, reference_temperature):
        rates = rate * np.exp(-energy * (1 / x - 1 / reference_temperature))
        return np.exp(-np.cumsum(rates) * (x[1] - x[0]) / 60)

    def evaluate_model(x, share, first_rate, first_energy, second_rate, second_energy):
        first = compute_remaining_fraction(x, first_rate, first_energy, 550)
        second = compute_remaining_fraction(x, second_rate, second_energy, 680)
        return share * first + (1 - share) * second

    rate_prior = {"prior": "lognormal", "log_mean": 0, "log_sd": 1}
    energy_prior = make_uniform_prior(4000, 25000)
    priors = {
        "share": make_uniform_prior(0, 1),
        "first_rate": rate_prior,
        "first_energy": energy_prior,
        "second_rate": rate_prior,
        "second_energy": energy_prior,
    }
    truth = dict(zip(priors, (0.35, 2.0, 11000, 0.6, 17000)))
    return make_synthetic_study(evaluate_model, priors, truth, x=np.linspace(400, 850, 60), sd=0.01)


def make_jump_study(seed):
    """A linear model with a random discontinuity near the true slope `a`, which often causes a second mode.

    Returns the study's keys and the exact posterior means and sds. Conditional on the slope, the other one or three
    parameters are Gaussian, so only the slope needs quadrature.
    """
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 1, 10)
    sd = 0.1
    threshold = rng.uniform(0.8, 1.25)
    jump_size = rng.uniform(0.15, 0.55)
    linear_count = rng.choice([1, 3])
    basis = np.array([np.ones(10), np.sin(9 * x), np.cos(14 * x)])[:linear_count]

    def evaluate_model(x, a, **coefficients):
        return a * x - jump_size * (a > threshold) * x**2 + np.array([*coefficients.values()]) @ basis

    bounds = [(0, 3), (-2, 2), (-1, 1), (-1, 1)][: 1 + linear_count]
    priors = {name: make_uniform_prior(lower, upper) for name, (lower, upper) in zip("abcd", bounds)}
    truth = dict(zip(priors, [1, 0.3, 0, 0]))
    keys = make_synthetic_study(evaluate_model, priors, truth, x=x, sd=sd, seed=seed)

    slopes = np.linspace(0, 3, 30_001)[:, None]
    zero_coefficients = dict.fromkeys(list(priors)[1:], 0)
    residuals = keys["data"]["table"]["y"] - evaluate_model(x, slopes, **zero_coefficients)
    conditional_means = np.hstack([slopes, residuals @ np.linalg.pinv(basis)])
    conditional_variances = np.r_[0, sd**2 * np.diag(np.linalg.inv(basis @ basis.T))]
    weights = np.exp(-0.5 * ((residuals - conditional_means[:, 1:] @ basis) ** 2).sum(axis=1) / sd**2)
    means = np.average(conditional_means, axis=0, weights=weights)
    variances = np.average((conditional_means - means) ** 2, axis=0, weights=weights) + conditional_variances
    return keys, means, np.sqrt(variances)


PROBLEMS = {
    "bundled": make_bundled_study,
    "kink": make_kink_study,
    "banana": make_banana_study,
    "two_modes": make_two_modes_study,
    "failing_corner": make_failing_corner_study,
    "solver_noise": make_solver_noise_study,
    "fifteen": make_fifteen_parameter_study,
    "quench_front": make_quench_front_study,
    "misfit": make_misfit_study,
    "resonance": make_resonance_study,
    "two_reactions": make_two_reactions_study,
}
