"""Compare draws with exact answers, in units of the Monte Carlo standard error."""

import warnings

import numpy as np

import hpcuq
from hpcuq.analysis.convergence import compute_ess

MAX_Z_SCORE = 4.5  # a correct sampler exceeds this once in 150,000 comparisons


def run_calibration(out=None, **keys):
    """Calibrate the study with these keys, without a warning for an untrustworthy result."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", hpcuq.UntrustworthyWarning)
        return hpcuq.calibrate(hpcuq.Study(**keys), out)


def compute_z_score(values, expected, reference_error=0.0):
    """Compute the z-score of the mean of `(chains, draws)` values; `reference_error` is the error of `expected`."""
    standard_error = values.std() / np.sqrt(compute_ess(values))
    return (values.mean() - expected) / np.hypot(standard_error, reference_error)


def compute_max_z_score(draws, means, sds, reference_draws=np.inf):
    """Compute the largest |z| of all means and variances, whose references may be estimated from `reference_draws`."""
    z_scores = []
    for values, mean, sd in zip(draws.values(), means, sds, strict=True):
        for statistic, expected in ((values, mean), ((values - mean) ** 2, sd**2)):
            z_scores.append(compute_z_score(statistic, expected, statistic.std() / np.sqrt(reference_draws)))
    return np.abs(z_scores).max()


def integrate_moments(log_density, *axes):
    """Compute the means and sds of an unnormalized density by quadrature on a tensor grid."""
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    log_densities = np.array([log_density(*point) for point in grid])
    weights = np.exp(log_densities - log_densities.max())
    means = np.average(grid, axis=0, weights=weights)
    return means, np.sqrt(np.average((grid - means) ** 2, axis=0, weights=weights))


def make_midpoints(lower, upper, count):
    return lower + (np.arange(count) + 0.5) * (upper - lower) / count


def evaluate_line(values, conditions):
    return {"y": values["a"] + values["b"] * conditions["x"]}


def solve_linear_gaussian(design, measurements, covariance, prior_sd):
    """Compute the posterior means and sds of a linear model with independent N(0, prior_sd²) priors."""
    precision = design.T @ np.linalg.solve(covariance, design) + np.eye(design.shape[1]) / prior_sd**2
    posterior_covariance = np.linalg.inv(precision)
    means = posterior_covariance @ design.T @ np.linalg.solve(covariance, measurements)
    return means, np.sqrt(np.diag(posterior_covariance))
