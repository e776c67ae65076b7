"""GPry with its default options, except for the sampler that it runs on its surrogate."""

from unittest.mock import patch

import numpy as np
from gpry import Runner, ns_interfaces
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax

from learner_adapters.target import CpuLimitError, Estimate, Status, fit_least_squares

BOX_SD_COUNT = 5  # the half-width of the box after least squares, in Laplace sd
PARTICLE_COUNT = 2000  # gives a Monte Carlo error of about 0.03 sd in a mean
MOVE_COUNT = 10  # Metropolis steps per particle and inverse temperature
MIN_LOG_DENSITY = -1e30  # replaces the -inf of the regions that GPry's classifier excludes


class TemperingSampler(ns_interfaces.InterfaceUltraNest):
    """Vectorized sequential Monte Carlo. GPry's UltraNest slice sampler predicts one point at a time, far slower."""

    def run(self, logp_func, param_names=None, out_dir=None, seed=None):
        rng = np.random.default_rng(0)  # GPry passes no seed to this interface
        lower, upper = self.bounds.T

        def compute_log_densities(points):
            log_densities = np.full(len(points), MIN_LOG_DENSITY)
            is_inside = ((points > lower) & (points < upper)).all(axis=1)
            log_densities[is_inside] = np.maximum(logp_func(points[is_inside]), MIN_LOG_DENSITY)
            return log_densities

        points = rng.uniform(lower, upper, (10 * PARTICLE_COUNT, self.dim))
        log_densities = compute_log_densities(points)
        log_evidence = np.log(upper - lower).sum()
        inverse_temperature = 0.0
        while inverse_temperature < 1:
            increment = choose_increment(log_densities, 1 - inverse_temperature)
            inverse_temperature += increment
            log_evidence += logsumexp(increment * log_densities) - np.log(len(points))
            indices = rng.choice(len(points), PARTICLE_COUNT, p=softmax(increment * log_densities))
            points = points[indices]
            log_densities = log_densities[indices]
            for _ in range(MOVE_COUNT):
                differences = rng.permutation(points) - rng.permutation(points)
                proposals = points + differences / np.sqrt(self.dim)
                proposal_log_densities = compute_log_densities(proposals)
                log_ratios = inverse_temperature * (proposal_log_densities - log_densities)
                is_accepted = -rng.exponential(size=PARTICLE_COUNT) < log_ratios
                points[is_accepted] = proposals[is_accepted]
                log_densities[is_accepted] = proposal_log_densities[is_accepted]
        points, indices, counts = np.unique(points, axis=0, return_index=True, return_counts=True)
        return points, log_densities[indices], counts / PARTICLE_COUNT, log_evidence, 0.0

    def delete_output(self, out_dir=None):
        """This sampler writes no files."""


def choose_increment(log_densities, max_increment):
    """The increment of the inverse temperature that halves the effective sample size, or `max_increment`."""
    finite_log_densities = log_densities[log_densities > MIN_LOG_DENSITY]

    def compute_excess_ess(increment):
        return 1 / np.sum(softmax(increment * finite_log_densities) ** 2) - len(finite_log_densities) / 2

    return max_increment if compute_excess_ess(max_increment) >= 0 else brentq(compute_excess_ess, 0, max_increment)


def run_gpry_in_log_parameters(target, seed):
    """Requires positive lower bounds."""
    return learn_posterior(
        target,
        seed,
        compute_log_density=lambda log_point: target.compute_log_posterior(np.exp(log_point)) + np.sum(log_point),
        bounds=np.log([target.lower, target.upper]).T,
        convert_to_points=np.exp,
        previous_round_count=0,
    )


def run_least_squares_and_gpry(target, seed):
    fit = fit_least_squares(target, seed)
    lower = np.maximum(fit.optimum - BOX_SD_COUNT * fit.sds, target.lower)
    upper = np.minimum(fit.optimum + BOX_SD_COUNT * fit.sds, target.upper)
    return learn_posterior(
        target,
        seed,
        compute_log_density=target.compute_log_posterior,
        bounds=np.column_stack([lower, upper]),
        convert_to_points=np.asarray,
        previous_round_count=fit.round_count,
    )


def learn_posterior(target, seed, compute_log_density, bounds, convert_to_points, previous_round_count):
    with patch.dict(ns_interfaces._ns_interfaces, ultranest=TemperingSampler):
        runner = Runner(compute_log_density, bounds, seed=seed, verbose=0)
        try:
            runner.run()
            status = Status.CONVERGED if runner.has_converged else Status.NOT_CONVERGED
            round_count = 1 + runner.current_iteration
        except CpuLimitError:
            status = Status.CPU_LIMIT
            round_count = runner.current_iteration  # the initial design, and all iterations but the interrupted one
            runner.generate_mc_sample()
    sample = runner.last_mc_samples()
    return Estimate(
        status=status,
        means=target.compute_means(convert_to_points(sample["X"]), sample["w"]),
        point_count=target.point_count,
        round_count=previous_round_count + round_count,
    )
