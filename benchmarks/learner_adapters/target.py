"""A study's posterior in the form that the other tools need, with a count of its points, rounds and CPU time."""

import os
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.stats import chi2

import hpcuq
from hpcuq.study.priors import NORMAL

FAILED_RUN_RESIDUAL = 100.0  # in measurement sd; replaces NaN, since PyVBMC and least squares need finite values
CHI_SQUARE_TOLERANCE = 1e-2  # relative; least squares has only to locate the posterior
MIN_FIT_P_VALUE = 1e-3  # a fit with a larger chi-square is taken for a local optimum
MAX_START_COUNT = 20


class Status(StrEnum):
    CONVERGED = "converged"  # by the tool's own test
    NOT_CONVERGED = "not converged"
    NO_TEST = "no test"
    CPU_LIMIT = "CPU limit"
    FAILED = "failed"
    NOT_INSTALLED = "not installed"


class Estimate(NamedTuple):
    status: Status
    means: np.ndarray | None  # of the parameters; None if the tool gave no posterior
    point_count: int
    round_count: int  # the batches of points that must be run one after another


class CpuLimitError(Exception):
    """A tool requested a point after its CPU time limit."""


def get_cpu_seconds():
    """User and system time of this process and its terminated children."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


class Target:
    """The posterior of a study with one experiment, fixed independent errors, and uniform or normal priors.

    Points are in the priors' coordinates: a parameter with a lognormal prior is replaced by its logarithm. `lower` and
    `upper` are the priors' bounds, with infinite tails cut where hpcuq cuts its initial design.
    """

    def __init__(self, keys, cpu_limit_seconds):
        self.study = hpcuq.Study(**keys)
        self.model = keys["model"]
        self.priors = list(self.study.priors.values())
        self.lower, self.upper = np.array([prior.grid_bounds for prior in self.priors]).T
        self.is_normal = np.array([prior.family == NORMAL for prior in self.priors])
        self.locations = np.array([prior.location for prior in self.priors])
        self.scales = np.array([prior.scale for prior in self.priors])
        self.measurement_sds = np.sqrt(self.study.noise.compute_variances({}))
        self.cpu_deadline = get_cpu_seconds() + cpu_limit_seconds
        self.residuals_by_point = {}

    @property
    def point_count(self):
        """A point that a tool requests again is counted once."""
        return len(self.residuals_by_point)

    def compute_residuals(self, point):
        """The standardized residuals of the measurements. Raises `CpuLimitError` after the deadline."""
        if get_cpu_seconds() > self.cpu_deadline:
            raise CpuLimitError
        key = tuple(np.ravel(point))
        if key not in self.residuals_by_point:
            data = self.study.data
            values = dict(zip(self.study.priors, self.convert_to_values(np.array([key]))[0].tolist()))
            outputs = self.model(self.study.fixed | values, {name: data.columns[name] for name in data.conditions})
            differences = np.column_stack([outputs[name] for name in data.outputs]) - data.values
            residuals = differences.ravel() / self.measurement_sds
            self.residuals_by_point[key] = np.where(np.isfinite(residuals), residuals, FAILED_RUN_RESIDUAL)
        return self.residuals_by_point[key]

    def compute_posterior_residuals(self, point):
        """The residuals of the measurements, followed by those of the normal priors."""
        prior_residuals = (np.ravel(point) - self.locations) / self.scales
        return np.concatenate([self.compute_residuals(point), prior_residuals[self.is_normal]])

    def compute_log_posterior(self, point):
        return -0.5 * float(np.sum(self.compute_posterior_residuals(point) ** 2))

    def compute_prior_quantiles(self, probabilities):
        """The point at `probabilities`: one for all parameters, or one each."""
        pairs = zip(self.priors, np.broadcast_to(probabilities, len(self.priors)))
        return np.array([prior.to_coordinate(prior.quantile(probability)) for prior, probability in pairs])

    def convert_to_values(self, points):
        """Map `(n, parameters)` points to the parameters' values."""
        return np.column_stack([prior.from_coordinate(column) for prior, column in zip(self.priors, points.T)])

    def compute_means(self, points, weights=None):
        return np.average(self.convert_to_values(points), axis=0, weights=weights)


class LaplaceFit(NamedTuple):
    optimum: np.ndarray
    sds: np.ndarray
    round_count: int


def fit_least_squares(target, seed):
    """SciPy's bounded least squares from the prior's median, then from prior draws until the chi-square is acceptable.

    Each finite-difference Jacobian is one round.
    """
    rng = np.random.default_rng(seed)
    max_chi_square = chi2.isf(MIN_FIT_P_VALUE, len(target.measurement_sds) + target.is_normal.sum())
    start = target.compute_prior_quantiles(0.5)
    fits = []
    for _ in range(MAX_START_COUNT):
        fit = least_squares(
            target.compute_posterior_residuals,
            start,
            bounds=(target.lower, target.upper),
            x_scale=target.upper - target.lower,
            ftol=CHI_SQUARE_TOLERANCE,
        )
        fits.append(fit)
        if 2 * fit.cost < max_chi_square:
            break
        start = target.compute_prior_quantiles(rng.uniform(0.16, 0.84, len(start)))
    round_count = sum(fit.nfev + fit.njev for fit in fits)
    fit = min(fits, key=lambda fit: fit.cost)
    uniform_precisions = np.where(target.is_normal, 0, 12 / (target.upper - target.lower) ** 2)
    covariance = np.linalg.inv(fit.jac.T @ fit.jac + np.diag(uniform_precisions))
    return LaplaceFit(fit.x, np.sqrt(np.diag(covariance)), round_count)
