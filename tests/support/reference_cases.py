"""Studies of problems with published posteriors. Their data and answers are in the shared directory."""

import json
from collections.abc import Callable
from math import log
from typing import NamedTuple

import numpy as np
from numba import njit

from hpcuq.io.tables.reading import read_table


class ReferenceCase(NamedTuple):
    parameters: dict
    outputs: list[str]
    noise: dict
    model: Callable


def make_uniform_prior(lower, upper):
    return {"prior": "uniform", "lower": lower, "upper": upper}


def make_normal_prior(mean, sd, **bounds):
    return {"prior": "normal", "mean": mean, "sd": sd, **bounds}


def make_half_cauchy_prior(scale):
    return {"prior": "cauchy", "location": 0, "scale": scale, "lower": 0}


def make_lognormal_prior(log_mean):
    return {"prior": "lognormal", "log_mean": log_mean, "log_sd": 1}


@njit(cache=False)
def integrate_log_populations(alpha, beta, gamma, delta, hare, lynx):
    """The Lotka-Volterra equations in the logarithms, by classical Runge-Kutta. Returns (21 years, 2 species)."""
    trajectory = np.empty((21, 2))
    log_hare = np.log(hare)
    log_lynx = np.log(lynx)
    step_size = 0.1
    for step in range(201):
        if step % 10 == 0:
            trajectory[step // 10] = log_hare, log_lynx
        hare_slope = 0.0
        lynx_slope = 0.0
        hare_slope_sum = 0.0
        lynx_slope_sum = 0.0
        for node, weight in ((0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0)):
            stage_hare = np.exp(log_hare + node * step_size * hare_slope)
            stage_lynx = np.exp(log_lynx + node * step_size * lynx_slope)
            hare_slope = alpha - beta * stage_lynx
            lynx_slope = delta * stage_hare - gamma
            hare_slope_sum += weight * hare_slope
            lynx_slope_sum += weight * lynx_slope
        log_hare += step_size * hare_slope_sum / 6
        log_lynx += step_size * lynx_slope_sum / 6
    return np.where(np.abs(trajectory) < 1e3, trajectory, np.nan)


def evaluate_lotka_volterra(parameters, conditions):
    return dict(zip(("log_hare", "log_lynx"), integrate_log_populations(*parameters.values()).T))


def evaluate_misra1a(parameters, conditions):
    return {"y": parameters["b1"] * (1 - np.exp(-parameters["b2"] * conditions["x"]))}


def evaluate_kidiq(parameters, conditions):
    return {"kid_score": parameters["beta1"] + parameters["beta2"] * conditions["mom_iq"]}


def evaluate_linear_regression(parameters, conditions):
    return {"y": sum(parameters[f"beta{i}"] * conditions[f"x{i}"] for i in range(1, 6))}


def evaluate_eight_schools(parameters, conditions):
    scores = np.array([parameters[f"z{school}"] for school in conditions["school"]])
    return {"y": parameters["mu"] + parameters["tau"] * scores}


REFERENCE_CASES = {
    "nist_misra1a": ReferenceCase(
        parameters={"b1": make_uniform_prior(220, 260), "b2": make_uniform_prior(5e-4, 6e-4)},
        outputs=["y"],
        noise={"sd": 0.10187876330},
        model=evaluate_misra1a,
    ),
    "kidiq_momiq": ReferenceCase(
        parameters={"beta1": make_uniform_prior(-25, 75), "beta2": make_uniform_prior(0.1, 1.1)},
        outputs=["kid_score"],
        noise={"sd": make_half_cauchy_prior(2.5)},
        model=evaluate_kidiq,
    ),
    "sblrc": ReferenceCase(
        parameters={f"beta{i}": make_normal_prior(0, 10) for i in range(1, 6)},
        outputs=["y"],
        noise={"sd": make_normal_prior(0, 10, lower=0)},
        model=evaluate_linear_regression,
    ),
    "eight_schools": ReferenceCase(
        parameters={
            "mu": make_normal_prior(0, 5),
            "tau": make_half_cauchy_prior(5),
            **{f"z{i}": make_normal_prior(0, 1) for i in range(1, 9)},
        },
        outputs=["y"],
        noise={"sd": "sigma"},
        model=evaluate_eight_schools,
    ),
    "lotka_volterra": ReferenceCase(
        parameters={
            "alpha": make_normal_prior(1, 0.5, lower=0),
            "beta": make_normal_prior(0.05, 0.05, lower=0),
            "gamma": make_normal_prior(1, 0.5, lower=0),
            "delta": make_normal_prior(0.05, 0.05, lower=0),
            "hare0": make_lognormal_prior(log(10)),
            "lynx0": make_lognormal_prior(log(10)),
        },
        outputs=["log_hare", "log_lynx"],
        noise={"outputs": {name: {"sd": make_lognormal_prior(-1)} for name in ("log_hare", "log_lynx")}},
        model=evaluate_lotka_volterra,
    ),
}
# hpcuq's name for each published noise variable.
NOISE_VARIABLE_NAMES = {"sigma": "noise_sd", "sigma_hare": "noise_sd_log_hare", "sigma_lynx": "noise_sd_log_lynx"}


def load_reference_case(shared_directory, name):
    """Return the study's keys, and the published summary of each sampled variable."""
    case = REFERENCE_CASES[name]
    directory = shared_directory / "cases" / name
    data = {"table": read_table(directory / "data.csv"), "outputs": case.outputs}
    published = json.loads((directory / "reference.json").read_text())["parameters"]
    summaries = {
        NOISE_VARIABLE_NAMES.get(variable, variable): summary
        for variable, summary in published.items()
        if variable in case.parameters or variable in NOISE_VARIABLE_NAMES
    }
    return {"parameters": case.parameters, "data": data, "noise": case.noise, "model": case.model}, summaries
