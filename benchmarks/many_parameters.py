"""Points, CPU time and posterior error on models with many multipliers that act through a few combinations.

python benchmarks/many_parameters.py [--seeds COUNT] [ROW ...]

All jobs use default settings. A unit is the CPU time of importing Numba, scipy.stats and h5py.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from learner import format_row, run_trial
from problems import make_kink_study, make_synthetic_study, make_uniform_prior
from ridges import measure_unit
from rough_problems import Problem

import hpcuq

COMBINATION_COUNT = 8
LOWER = 0.5
UPPER = 2.0
TIMES = np.linspace(0.1, 4, 20)


class RidgeModel(NamedTuple):
    """The outputs are respond(weights @ transform(parameters)). Both functions act on the last axis."""

    weights: np.ndarray  # (combinations, parameters)
    transform: Callable
    respond: Callable
    sd: float

    def __call__(self, points):
        return self.respond(self.transform(points) @ self.weights.T)


def respond_with_transients(combinations):
    """Two decaying transients, whose amplitudes, rates, levels and shapes are the eight combinations."""
    amplitude, rate, level, shape = np.moveaxis(combinations.reshape(-1, 4, 2, 1), 1, 0)
    outputs = 2 * np.exp(amplitude - np.exp(rate) * TIMES) + level + np.tanh(shape) * np.sin(3 * TIMES)
    return outputs.reshape(*combinations.shape[:-1], -1)


def make_model(kind, parameter_count, rng):
    weights = rng.standard_normal((COMBINATION_COUNT, parameter_count)) / np.sqrt(parameter_count)
    mixing = rng.standard_normal((2, COMBINATION_COUNT, 40)) / np.sqrt(COMBINATION_COUNT)

    def respond_with_products(combinations):
        return (combinations + 0.5 * combinations**2) @ mixing[0] + np.tanh(2 * combinations @ mixing[1])

    powers = rng.uniform(-0.5, 1.5, parameter_count)
    models = {
        "products": RidgeModel(weights, np.log, respond_with_products, sd=0.05),
        "transients": RidgeModel(weights, np.log, respond_with_transients, sd=0.05),
        "powers": RidgeModel(weights, lambda points: (points**powers - 1) / powers, respond_with_products, sd=0.05),
    }
    return models[kind]


def sample_reference(model, measurements, start, rng, chain_count=32, iteration_count=200):
    """Posterior draws by Hamiltonian Monte Carlo on the model itself, with reflection at the bounds."""

    def compute_energies(combinations):
        return (((model.respond(combinations) - measurements) / model.sd) ** 2).sum(axis=-1) / 2

    def compute_gradients(points):
        coordinates = model.transform(points)
        offsets = 1e-6 * np.eye(COMBINATION_COUNT + 1, COMBINATION_COUNT)
        energies = compute_energies((coordinates @ model.weights.T)[:, None] + offsets)
        slopes = (model.transform(points + 1e-6) - coordinates) / 1e-6
        return energies[:, -1], (energies[:, :-1] - energies[:, -1:]) / 1e-6 @ model.weights * slopes

    jacobian = (model(start + 1e-6 * np.eye(len(start))) - model(start)) / 1e-6 / model.sd
    step_size = 0.6 / np.linalg.norm(jacobian, 2)
    points = np.tile(start, (chain_count, 1))
    draws = []
    for _ in range(iteration_count):
        momenta = rng.standard_normal(points.shape)
        candidates = points
        energies, gradients = compute_gradients(points)
        initial_totals = energies + (momenta**2).sum(axis=1) / 2
        for _ in range(int(rng.uniform(0.4, 1.0) / step_size)):
            momenta -= step_size / 2 * gradients
            candidates = candidates + step_size * momenta
            clipped = np.clip(candidates, LOWER, UPPER)
            momenta[clipped != candidates] *= -1
            candidates = 2 * clipped - candidates
            energies, gradients = compute_gradients(candidates)
            momenta -= step_size / 2 * gradients
        is_accepted = rng.exponential(size=chain_count) > energies + (momenta**2).sum(axis=1) / 2 - initial_totals
        points = np.where(is_accepted[:, None], candidates, points)
        draws.append(points)
    return np.vstack(draws[iteration_count // 10 :])


def make_ridge_problem(kind, parameter_count, seed):
    rng = np.random.default_rng([seed, parameter_count])
    model = make_model(kind, parameter_count, rng)
    truth = rng.uniform(0.6, 1.7, parameter_count)
    names = [f"p{index}" for index in range(parameter_count)]
    keys = make_synthetic_study(
        lambda x, **values: model(np.array(list(values.values()))),
        dict.fromkeys(names, make_uniform_prior(LOWER, UPPER)),
        dict(zip(names, truth)),
        x=np.arange(40.0),
        sd=model.sd,
        seed=seed,
    )
    draws = sample_reference(model, keys["data"]["table"]["y"], truth, rng)
    return Problem(keys, draws.mean(axis=0), draws.std(axis=0))


def main():
    rows = {f"{kind}_36": (kind, 36) for kind in ("products", "transients", "powers")}
    rows["products_100"] = ("products", 100)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", choices=rows)
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", hpcuq.UntrustworthyWarning)
    hpcuq.calibrate(hpcuq.Study(**make_kink_study()))  # compiles the kernels
    print(f"A unit is {min(measure_unit() for _ in range(3)):.2f} CPU s.", flush=True)
    for name in arguments.rows or [name for name in rows if name != "powers_36"]:
        trials = [run_trial(make_ridge_problem(*rows[name], seed), seed) for seed in range(2, 2 + arguments.seeds)]
        print(format_row(name, trials), flush=True)


if __name__ == "__main__":
    main()
