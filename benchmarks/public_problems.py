"""Published problems. Their data are not distributed with hpcuq: each factory takes the directory that holds them."""

import json

import numpy as np
from numba import njit
from problems import make_uniform_prior
from rough_problems import Problem

from hpcuq.io.tables.reading import read_table

NIST_MODELS = {
    "mgh10": lambda c, b1, b2, b3: b1 * np.exp(np.minimum(b2 / (c["x"] + b3), 700)),
    "nelson": lambda c, b1, b2, b3: b1 - b2 * c["x"] * np.exp(-b3 * c["x2"]),
    "hahn1": lambda c, *b: np.polyval(b[3::-1], c["x"]) / np.polyval([*b[:3:-1], 1], c["x"]),
}


def get_moments(rows):
    return np.array([[row["mean"], row["sd"]] for row in rows]).T


def make_nist_problem(cases_directory, name):
    """From NIST's Statistical Reference Datasets for nonlinear regression, with priors about NIST's starting points."""
    reference = json.loads((cases_directory / "nist_hard" / "reference.json").read_text())[name]
    rows = reference["parameters"]
    keys = {
        "parameters": {key: make_uniform_prior(row["lower"], row["upper"]) for key, row in rows.items()},
        "data": {"table": read_table(cases_directory / "nist_hard" / f"{name}.csv"), "outputs": ["y"]},
        "noise": {"sd": reference["noise_sd"]},
        "model": lambda values, conditions: {"y": NIST_MODELS[name](conditions, *values.values())},
    }
    return Problem(keys, *get_moments(rows.values()))


@njit
def integrate_predator_prey(rates, start, times):
    """The logarithms of the two populations at `times`, by the classical Runge-Kutta method."""
    alpha, beta, gamma, delta = rates

    def compute_slope(state):
        return np.array([alpha - beta * np.exp(state[1]), delta * np.exp(state[0]) - gamma])

    states = np.empty((len(times), 2))
    states[0] = np.log(start)
    for index in range(1, len(times)):
        state = states[index - 1].copy()
        step = (times[index] - times[index - 1]) / 60
        for _ in range(60):
            first = compute_slope(state)
            second = compute_slope(state + step / 2 * first)
            third = compute_slope(state + step / 2 * second)
            state += step / 6 * (first + 2 * second + 2 * third + compute_slope(state + step * third))
        states[index] = state
    return states


def make_sbibm_problem(cases_directory, observation):
    """The Lotka-Volterra task of Lueckmann et al. (2021), which has log-scale errors."""
    directory = cases_directory / "sbibm_lotka_volterra"
    table = read_table(directory / f"observation_{observation}.csv")
    reference = json.loads((directory / "reference.json").read_text())[f"observation_{observation}"]

    def run_model(values, conditions):
        states = integrate_predator_prey(tuple(values.values()), np.array([30.0, 1.0]), np.array(conditions["time"]))
        return dict(zip(("prey", "predator"), np.exp(np.clip(states, np.log(1e-10), np.log(1e4))).T))

    log_means = {"alpha": -0.125, "beta": -3.0, "gamma": -0.125, "delta": -3.0}
    keys = {
        "parameters": {
            name: {"prior": "lognormal", "log_mean": mean, "log_sd": 0.5} for name, mean in log_means.items()
        },
        "data": {
            "table": {"time": table["time"], "prey": table["prey"], "predator": table["predator"]},
            "outputs": ["prey", "predator"],
        },
        "noise": {"sd": 0.1, "transform": "log"},
        "model": run_model,
    }
    return Problem(keys, *get_moments(reference[name] for name in log_means))


def make_hudson_bay_study(cases_directory):
    """posteriordb's hares and lynx, with both noise sds fixed at their posterior means."""
    directory = cases_directory / "lotka_volterra"
    table = read_table(directory / "data.csv")
    reference = json.loads((directory / "reference.json").read_text())["parameters"]
    outputs = ["log_hare", "log_lynx"]

    def run_model(values, conditions):
        *rates, hare, lynx = values.values()
        states = integrate_predator_prey(tuple(rates), np.array([hare, lynx]), np.array(conditions["t"], float))
        return dict(zip(outputs, np.where(np.abs(states) < 1e3, states, np.nan).T))

    rate = {"prior": "normal", "mean": 1, "sd": 0.5, "lower": 0}
    coupling = {"prior": "normal", "mean": 0.05, "sd": 0.05, "lower": 0}
    population = {"prior": "lognormal", "log_mean": np.log(10), "log_sd": 1}
    return {
        "parameters": dict(alpha=rate, beta=coupling, gamma=rate, delta=coupling, hare0=population, lynx0=population),
        "data": {"table": {name: table[name] for name in ["t", *outputs]}, "outputs": outputs},
        "noise": {"outputs": {f"log_{name}": {"sd": reference[f"sigma_{name}"]["mean"]} for name in ("hare", "lynx")}},
        "model": run_model,
    }
