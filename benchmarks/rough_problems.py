"""Models with the defects of real simulators: steps, solver noise and corrupt runs. Each has known moments."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from problems import make_synthetic_study, make_uniform_prior
from scipy.optimize import least_squares
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_t

MAX_REFERENCE_ROUNDS = 6
MIN_REFERENCE_ESS_FRACTION = 0.25  # of `draw_count`


class Problem(NamedTuple):
    keys: dict  # the keyword arguments of a `Study`
    means: np.ndarray
    sds: np.ndarray


def find_best_fit(compute_residuals, start, lower, upper):
    """The least-squares point within the bounds, and a factor of the posterior's covariance there."""
    fit = least_squares(
        lambda point: compute_residuals(point[None])[0], np.clip(start, lower, upper), bounds=(lower, upper)
    )
    precision = fit.jac.T @ fit.jac + np.diag(12 / (upper - lower) ** 2)
    return fit.x, np.linalg.cholesky(np.linalg.inv(precision))


def integrate_moments(compute_residuals, modes, lower, upper, draw_count=20_000):
    """Means and sds under a uniform prior, by adaptive importance sampling about (centre, covariance factor) modes.

    Proposals are added until the effective sample size is adequate.
    """
    rng = np.random.default_rng(0)
    proposals = [multivariate_t(centre, 1.5 * factor @ factor.T, df=5, seed=rng) for centre, factor in modes]
    for _ in range(MAX_REFERENCE_ROUNDS):
        size = len(modes) * draw_count // len(proposals)
        points = np.vstack([proposal.rvs(size).reshape(size, -1) for proposal in proposals])
        points = points[((points > lower) & (points < upper)).all(axis=1)]
        chi_squares = np.concatenate(
            [(compute_residuals(part) ** 2).sum(axis=1) for part in np.array_split(points, 40)]
        )
        log_densities = np.array([proposal.logpdf(points) for proposal in proposals])
        weights = softmax(-chi_squares / 2 - logsumexp(log_densities, axis=0))
        if 1 / (weights @ weights) > MIN_REFERENCE_ESS_FRACTION * draw_count:
            break
        # New proposals go where the weights are largest, with the covariance of the points around there.
        for index in rng.choice(len(points), 4, p=weights**2 / (weights @ weights)):
            proposal = proposals[log_densities[:, index].argmax()]
            offsets = points - points[index]
            distances = (offsets @ np.linalg.inv(proposal.shape) * offsets).sum(axis=1)
            local_weights = softmax(np.log(weights + 1e-300) - distances / (2 * len(lower)))
            centre = local_weights @ points
            covariance = (local_weights * (points - centre).T) @ (points - centre)
            proposals.append(multivariate_t(centre, covariance + proposal.shape / 10, df=5, seed=rng))
    means = weights @ points
    return means, np.sqrt(weights @ (points - means) ** 2)


def make_problem(function, truth, lower, upper, x, sd, seed):
    """`function(x, points)` maps `(n, parameters)` to `(n, len(x))`. Returns the keys and the residual function."""
    names = [f"p{index}" for index in range(len(truth))]
    priors = {name: make_uniform_prior(*bounds) for name, *bounds in zip(names, lower, upper)}
    keys = make_synthetic_study(
        lambda x, **values: function(x, np.array([[*values.values()]]))[0], priors, dict(zip(names, truth)), x, sd, seed
    )
    return keys, lambda points: (function(x, points) - keys["data"]["table"]["y"]) / sd


def make_smooth_response(rng, parameter_count):
    """A random response of multipliers on [0.5, 2]: modes of the condition x, weighted by mildly nonlinear terms."""
    mixing = np.eye(parameter_count) + 0.35 * rng.standard_normal((parameter_count, parameter_count))
    curvatures = rng.uniform(-0.4, 0.4, parameter_count)
    rates = rng.uniform(0, 0.5, parameter_count)

    def respond(x, points):
        terms = np.log(points) @ mixing
        modes = np.cos(np.pi * np.arange(parameter_count)[:, None] * x)
        return (terms + curvatures * terms**2) @ modes * np.exp(-np.outer(terms @ rates, x) / parameter_count)

    return respond


def make_boiling_response(rng, parameter_count):
    """Another kind: a profile that saturates, and whose level, rate, onset and ripples depend on the parameters."""
    exponents = np.eye(6, parameter_count) + 0.25 * rng.standard_normal((6, parameter_count))

    def respond(x, points):
        level, rate, onset, *ripples = np.exp(np.log(points) @ exponents.T).T[:, :, None]
        profile = level * (1 - np.exp(-3 * rate * np.logaddexp(0, 12 * (x - 0.2 * onset)) / 12))
        return profile + sum(0.3 * np.sqrt(ripple) * np.sin(5 * index * x) for index, ripple in enumerate(ripples, 2))

    return respond


def make_decay_response(rng, parameter_count):
    """A third kind: overlapping pulses that decay, whose heights and rates are ratios of the parameters' sums."""
    weights = np.eye(parameter_count) + 0.3 * rng.random((parameter_count, parameter_count))
    onsets = np.linspace(-0.1, 0.8, parameter_count)

    def respond(x, points):
        heights = (points @ weights)[:, :, None]
        rates = 4 * np.roll(heights, 1, axis=1) / (1 + heights)
        ages = np.logaddexp(0, 20 * (x - onsets[:, None])) / 20
        return (6 * heights * ages * np.exp(-2 * rates * ages)).sum(axis=1)

    return respond


class StepFamily(NamedTuple):
    make_response: Callable
    sd_factor: float
    bend_surface: Callable  # applied to the quadratic term of the surface, in posterior sd
    scale_jump: Callable  # of a linear term in the parameters


# The last family was written after the learner's settings were fixed.
STEP_FAMILIES = (
    StepFamily(make_smooth_response, 1, lambda bend: bend, lambda term: 1 + term),
    StepFamily(make_boiling_response, 1 / 3, lambda bend: 5 * np.tanh(bend / 3), lambda term: np.exp(np.sin(2 * term))),
    StepFamily(make_decay_response, 1 / 2, lambda bend: 2 * np.arcsinh(bend), lambda term: 2 / (1 + np.exp(-3 * term))),
)


def make_step_problem(seed, family_index=0):
    """A response that steps across an oblique plane or a curved surface, 1 to 8 posterior sd from the best fit.

    In most, a move of the parameters compensates the jump, so that the far side has a mode of its own.
    """
    family = STEP_FAMILIES[family_index]
    rng = np.random.default_rng([seed, family_index])
    parameter_count = int(rng.integers(2, 7))
    x = np.linspace(0, 1, int(rng.integers(12, 41)))
    lower = np.full(parameter_count, 0.5)
    upper = np.full(parameter_count, 2.0)
    truth = rng.uniform(0.85, 1.5, parameter_count)
    sd = np.exp(rng.uniform(np.log(0.015), np.log(0.08))) * family.sd_factor
    respond = family.make_response(rng, parameter_count)
    _, compute_smooth_residuals = make_problem(respond, truth, lower, upper, x, sd, seed)
    best_fit, factor = find_best_fit(compute_smooth_residuals, truth, lower, upper)

    normal = rng.standard_normal(parameter_count)
    normal /= np.linalg.norm(normal)
    distance = rng.uniform(1, 8)
    tangent_projection = np.eye(parameter_count) - np.outer(normal, normal)
    bending = tangent_projection @ rng.normal(0, 0.04, (parameter_count, parameter_count)) @ tangent_projection
    bending *= rng.random() < 0.5

    def compute_scores(points):
        whitened = np.linalg.solve(factor, (points - best_fit).T).T
        bend = ((whitened @ bending) * whitened).sum(axis=1)
        return whitened @ normal + family.bend_surface(bend) - distance

    shift = normal * (distance + rng.uniform(-1, 4)) + tangent_projection @ rng.normal(0, 1.5, parameter_count)
    second_mode = np.clip(best_fit + factor @ shift, lower, upper)
    jump = respond(x, best_fit[None])[0] - respond(x, second_mode[None])[0]
    jump += sd * rng.standard_normal(len(x)) * rng.choice([0, 0.1, 0.3, 1.5])
    slopes = rng.normal(0, 0.5, parameter_count) * (rng.random() < 0.5)

    def compute_jumps(points):
        terms = (points - second_mode) @ slopes
        return np.outer(family.scale_jump(terms), jump)

    def step_function(x, points):
        return respond(x, points) + (compute_scores(points) > 0)[:, None] * compute_jumps(points)

    def compute_residuals(points):
        return compute_smooth_residuals(points) + (step_function(x, points) - respond(x, points)) / sd

    keys, _ = make_problem(respond, truth, lower, upper, x, sd, seed)
    keys["model"] = lambda values, conditions: {"y": step_function(x, np.array([[*values.values()]]))[0]}
    far_fit = find_best_fit(
        lambda points: compute_smooth_residuals(points) + compute_jumps(points) / sd, second_mode, lower, upper
    )
    return Problem(keys, *integrate_moments(compute_residuals, [(best_fit, factor), far_fit], lower, upper))


def create_point_rng(values, conditions=None):
    """Random numbers that repeat exactly at the same point, as a solver's errors do."""
    first_conditions = [float(column[0]) for column in (conditions or {}).values() if not isinstance(column[0], str)]
    return np.random.default_rng(zlib.crc32(np.array([*values.values(), *first_conditions]).tobytes()))


def cool_rod(x, points):
    """A temperature that rises, turns over and is quenched."""
    heating, cooling, speed, duration = points.T[:, :, None]
    hot = 900 + 6 * heating * x * np.exp(-cooling * x / 120)
    return 400 + (hot - 400) / (1 + np.exp(np.clip((x - 160 / speed - (hot - 800) / 20) / (12 * duration), -50, 50)))


def drain_vessel(x, points):
    """A pressure that decays with an oscillation, and recovers when an injection starts."""
    level, rate, amplitude, frequency, delay = points.T[:, :, None]
    oscillation = 100 * amplitude * np.exp(-x / 180) * np.sin(frequency * x / 45)
    recovery = 90 * (1 + np.tanh((x - 250 * delay) / 30))
    return 600 * level * np.exp(-rate * x / 300) + oscillation + recovery


def make_noisy_transient(seed, noise_ratio, held_out=False):
    """1,000 measurements, and solver noise of `noise_ratio` times their sd. The two variances add in the posterior."""
    function = drain_vessel if held_out else cool_rod
    truth = np.array([1.1, 1.3, 0.9, 1.2, 0.8][: 4 + held_out])
    lower = np.full(len(truth), 0.5)
    upper = np.full(len(truth), 2.0)
    x = np.linspace(0, 400, 1000)
    sd = 15.0
    keys, compute_residuals = make_problem(function, truth, lower, upper, x, sd, seed)
    smooth_model = keys["model"]

    def run_noisy_model(values, conditions):
        noise = noise_ratio * sd * create_point_rng(values).standard_normal(len(x))
        return {"y": smooth_model(values, conditions)["y"] + noise}

    def compute_widened_residuals(points):
        return compute_residuals(points) / np.hypot(1, noise_ratio)

    modes = [find_best_fit(compute_widened_residuals, truth, lower, upper)]
    moments = integrate_moments(compute_widened_residuals, modes, lower, upper, draw_count=8000)
    return Problem(keys | {"model": run_noisy_model}, *moments)


def corrupt_runs(keys, probability, factor=1.1):
    """The same study, in which that share of the runs is too high by `factor`."""
    model = keys["model"]

    def run_corrupt_model(values, conditions):
        scale = factor if create_point_rng(values, conditions).random() < probability else 1.0
        return {name: scale * np.asarray(output) for name, output in model(values, conditions).items()}

    return keys | {"model": run_corrupt_model}


def make_sentinel_problem():
    """An output of -999 beyond 1 sd from the best fit. The posterior is a truncated normal."""
    keys = {
        "parameters": {"gain": make_uniform_prior(0, 5)},
        "data": {"table": {"y": [2.0]}, "outputs": ["y"]},
        "noise": {"sd": 0.1},
        "model": lambda values, conditions: {"y": -999.0 if values["gain"] > 2.1 else values["gain"]},
    }
    return Problem(keys, np.array([1.97124]), np.array([0.07935]))


def make_rounded_problem():
    """A line that starts on a whole day. Within each day, the posterior is flat in the start."""
    x = np.array([24.0, 31.0, 38.0, 52.0])
    sd = 0.5

    def compute_line(x, points):
        return points[:, 1:] * (x - np.floor(points[:, :1]))

    lower = np.array([15.0, 0.5])
    upper = np.array([23.0, 1.5])
    keys, compute_residuals = make_problem(compute_line, np.array([18.3, 1.0]), lower, upper, x, sd, seed=1)
    mode = (np.array([18.5, 1.0]), np.diag([1.5, 0.06]))
    return Problem(keys, *integrate_moments(compute_residuals, [mode], lower, upper, draw_count=100_000))


def make_stochastic_problem(seed):
    """A decay whose model adds fresh noise of a quarter of the measurements' sd at every call."""
    x = np.array([0.0, 1.0, 2.0, 4.0])
    sd = 0.2
    rng = np.random.default_rng(seed)

    def compute_decay(x, points):
        return points[:, 1:] * np.exp(-points[:, :1] * x)

    truth = np.array([0.5, 10.0])
    lower = np.array([0.05, 5.0])
    upper = np.array([2.0, 15.0])
    keys, compute_residuals = make_problem(compute_decay, truth, lower, upper, x, sd, seed)
    smooth_model = keys["model"]

    def run_stochastic_model(values, conditions):
        return {"y": smooth_model(values, conditions)["y"] + sd / 4 * rng.standard_normal(len(x))}

    def compute_widened_residuals(points):
        return compute_residuals(points) / np.hypot(1, 1 / 4)

    modes = [find_best_fit(compute_widened_residuals, truth, lower, upper)]
    return Problem(
        keys | {"model": run_stochastic_model}, *integrate_moments(compute_widened_residuals, modes, lower, upper)
    )
