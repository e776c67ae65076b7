"""PyVBMC with its default options, alone and after least squares."""

import numpy as np
from pyvbmc import VBMC

from learner_adapters.target import CpuLimitError, Estimate, Status, fit_least_squares

DRAW_COUNT = 100_000
PLAUSIBLE_SD_COUNT = 2  # the half-width of the plausible box after least squares, in Laplace sd
BOUND_MARGIN = 0.01  # of the prior's width: PyVBMC needs its plausible box strictly within the bounds


def run_pyvbmc(target, seed):
    start, plausible_lower, plausible_upper = map(target.compute_prior_quantiles, (0.5, 0.16, 0.84))
    return optimize_posterior(target, seed, start, plausible_lower, plausible_upper, previous_round_count=0)


def run_least_squares_and_pyvbmc(target, seed):
    fit = fit_least_squares(target, seed)
    margin = BOUND_MARGIN * (target.upper - target.lower)
    start = np.clip(fit.optimum, target.lower + 2 * margin, target.upper - 2 * margin)
    plausible_lower = np.maximum(start - PLAUSIBLE_SD_COUNT * fit.sds, target.lower + margin)
    plausible_upper = np.minimum(start + PLAUSIBLE_SD_COUNT * fit.sds, target.upper - margin)
    return optimize_posterior(target, seed, start, plausible_lower, plausible_upper, fit.round_count)


def optimize_posterior(target, seed, start, plausible_lower, plausible_upper, previous_round_count):
    previous_point_count = target.point_count
    vbmc = VBMC(
        target.compute_log_posterior,
        start,
        target.lower,
        target.upper,
        plausible_lower,
        plausible_upper,
        options={"display": "off"},
        seed=seed,
    )
    try:
        posterior, results = vbmc.optimize()
        status = Status.CONVERGED if results["success_flag"] else Status.NOT_CONVERGED
    except CpuLimitError:
        posterior = vbmc.vp
        status = Status.CPU_LIMIT
    draws, _ = posterior.sample(DRAW_COUNT)
    # The initial design is one round. Every later point depends on the one before it.
    sequential_point_count = max(target.point_count - previous_point_count - vbmc.options["fun_eval_start"], 0)
    return Estimate(
        status=status,
        means=target.compute_means(draws),
        point_count=target.point_count,
        round_count=previous_round_count + 1 + int(sequential_point_count),
    )
