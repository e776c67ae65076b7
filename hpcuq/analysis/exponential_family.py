"""Maximum likelihood for truncated normal, gamma and lognormal distributions, with a bootstrap goodness-of-fit test.

Each is an exponential family with density ∝ exp(η · T(y)), where y = x for the normal and y = log x for the others.
The log likelihood is therefore concave in the natural parameters η and depends only on the mean of the sufficient
statistics T, so one vectorized Newton iteration refits a whole bootstrap. `scipy.stats.goodness_of_fit` refits sample
by sample, which takes seconds per truncated variable.
"""

from math import inf, log

import numpy as np

from hpcuq.analysis import settings
from hpcuq.analysis.settings import KS_BOOTSTRAP_COUNT, MIN_NATURAL_PARAMETER, QUADRATURE_CELL_COUNT
from hpcuq.study.priors import GAMMA, NORMAL, Prior

MAX_LOG_RATIO = 30  # of a value to the mean; keeps the gamma's second statistic finite
MIN_LOG_WEIGHT = -200  # relative to the largest; avoids underflow in a cell's probability


def compute_ks_statistic(sorted_cdf: np.ndarray) -> np.ndarray:
    """Return the Kolmogorov-Smirnov D along the last axis, from a CDF evaluated at a sorted sample."""
    sample_size = sorted_cdf.shape[-1]
    midpoints = (np.arange(sample_size) + 0.5) / sample_size
    return np.abs(sorted_cdf - midpoints).max(axis=-1) + 0.5 / sample_size


class TruncatedFamilyFit:
    """The maximum likelihood fit of one family to `values`, truncated to `bounds`.

    Integrals over y use the midpoint rule on equal cells. Arrays of η and of mean statistics are `(fits, 2)`.

    Attributes:
        family: "normal", "gamma" or "lognormal".
        mean_log_likelihood: The maximized log likelihood per value, as a density of x.
    """

    def __init__(self, family: str, values: np.ndarray, bounds: tuple[float, float]) -> None:
        self.family = family
        self._x_mean = float(values.mean())
        self._x_bounds = bounds
        if family == "normal":
            self._y = values
            self._y_bounds = bounds
        else:
            self._y = np.log(values)
            self._y_bounds = (log(bounds[0]) if bounds[0] > 0 else -inf, log(bounds[1]))
        self._y_mean = float(self._y.mean())
        self._y_sd = float(self._y.std())
        self._cell_edges, self._cell_width = self._build_quadrature_cells()
        self._cell_statistics = self._compute_statistics(self._cell_edges[:-1] + self._cell_width / 2)

        if family == "gamma":
            self._min_natural = np.array([MIN_NATURAL_PARAMETER, MIN_NATURAL_PARAMETER])
            initial_natural = np.full(2, (values.mean() / values.std()) ** 2)  # the method of moments
        else:
            self._min_natural = np.array([-inf, MIN_NATURAL_PARAMETER])
            initial_natural = np.array([0.0, 1.0])
        mean_statistics = self._compute_statistics(self._y).mean(axis=1)[None]
        self._natural = self._maximize_likelihood(mean_statistics, np.maximum(initial_natural, self._min_natural)[None])
        _, log_likelihoods = self._evaluate_likelihood(self._natural, mean_statistics)
        mean_log_jacobian = 0.0 if family == "normal" else self._y_mean
        self.mean_log_likelihood = float(log_likelihoods[0]) - mean_log_jacobian

    def build_distribution(self) -> Prior:
        """Convert the natural parameters to a distribution of x."""
        eta_1, eta_2 = map(float, self._natural[0])
        if self.family == "gamma":
            return Prior(
                family=GAMMA,
                logarithmic=False,
                location=0.0,
                scale=self._x_mean / eta_2,
                shape=eta_1,
                lower=max(self._x_bounds[0], 0.0),
                upper=self._x_bounds[1],
            )
        return Prior(
            family=NORMAL,
            logarithmic=self.family == "lognormal",
            location=self._y_mean + self._y_sd * eta_1 / eta_2,
            scale=self._y_sd / eta_2**0.5,
            shape=1.0,
            lower=self._y_bounds[0],
            upper=self._y_bounds[1],
        )

    def run_ks_test(self, rng: np.random.Generator) -> tuple[float, float]:
        """Return the Kolmogorov-Smirnov D and its p-value by parametric bootstrap, refitting each sample."""
        fitted_cdf = self._compute_cdf(self._natural)[0]
        statistic = float(compute_ks_statistic(np.interp(np.sort(self._y), self._cell_edges, fitted_cdf)))
        # The bootstrap samples are drawn by inverting the CDF, as fractional indices of the cell edges.
        edge_indices = np.arange(QUADRATURE_CELL_COUNT + 1.0)
        uniform_draws = np.sort(rng.random((KS_BOOTSTRAP_COUNT, len(self._y))))
        samples = np.interp(uniform_draws, fitted_cdf, edge_indices)
        mean_statistics = self._compute_statistics(self._cell_edges[0] + self._cell_width * samples).mean(axis=2).T
        initial_natural = np.repeat(self._natural, KS_BOOTSTRAP_COUNT, axis=0)
        refitted_cdfs = self._compute_cdf(self._maximize_likelihood(mean_statistics, initial_natural))
        bootstrap_statistics = compute_ks_statistic(
            np.array([np.interp(sample, edge_indices, cdf) for sample, cdf in zip(samples, refitted_cdfs)])
        )
        return statistic, float(1 + np.sum(bootstrap_statistics >= statistic)) / (1 + KS_BOOTSTRAP_COUNT)

    def _build_quadrature_cells(self) -> tuple[np.ndarray, np.floating]:
        """Return the cells' edges in y, and their width."""
        margin = settings.QUADRATURE_MARGIN * self._y_sd
        max_half_width = settings.QUADRATURE_MAX_HALF_WIDTH * self._y_sd
        lower = max(self._y_bounds[0], self._y.min() - margin, self._y_mean - max_half_width)
        upper = min(self._y_bounds[1], self._y.max() + margin, self._y_mean + max_half_width)
        return np.linspace(lower, upper, QUADRATURE_CELL_COUNT + 1, retstep=True)

    def _compute_statistics(self, y: np.ndarray) -> np.ndarray:
        """Return the sufficient statistics T(y), with their two components along a new first axis."""
        if self.family == "gamma":
            log_ratio = y - log(self._x_mean)
            return np.array([log_ratio, -np.expm1(np.minimum(log_ratio, MAX_LOG_RATIO))])
        standardized = (y - self._y_mean) / self._y_sd
        return np.array([standardized, -0.5 * standardized**2])

    def _evaluate_likelihood(
        self, natural: np.ndarray, mean_statistics: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the `(fits, cells)` probabilities, and the `(fits,)` log likelihood per value."""
        log_weights = natural @ self._cell_statistics
        max_log_weight = log_weights.max(axis=1)
        weights = np.exp(np.maximum(log_weights - max_log_weight[:, None], MIN_LOG_WEIGHT))
        weight_sum = weights.sum(axis=1)
        unnormalized = (natural * mean_statistics).sum(axis=1) - max_log_weight
        return weights / weight_sum[:, None], unnormalized - np.log(weight_sum * self._cell_width)

    def _compute_cdf(self, natural: np.ndarray) -> np.ndarray:
        """Return the `(fits, cells + 1)` CDF at the cells' edges."""
        probabilities, _ = self._evaluate_likelihood(natural)
        return np.pad(probabilities.cumsum(axis=1), ((0, 0), (1, 0)))

    def _maximize_likelihood(self, mean_statistics: np.ndarray, natural: np.ndarray) -> np.ndarray:
        """Run a damped, projected Newton iteration for each row, starting from `natural`.

        The gradient is the observed minus the expected T, and the negative Hessian is the covariance of T. A component
        stays at its lower bound while its gradient is negative.
        """
        statistic_products = (self._cell_statistics[:, None] * self._cell_statistics).reshape(4, -1).T
        probabilities, log_likelihood = self._evaluate_likelihood(natural, mean_statistics)
        damping = np.ones((len(mean_statistics), 1))
        for _ in range(settings.NEWTON_MAX_ITERATIONS):
            expected = probabilities @ self._cell_statistics.T
            is_free = (natural > self._min_natural) | (mean_statistics > expected)
            gradient = (mean_statistics - expected) * is_free
            second_moments = (probabilities @ statistic_products).reshape(-1, 2, 2)
            covariance = second_moments - expected[:, :, None] * expected[:, None]
            covariance = np.where(is_free[:, :, None] & is_free[:, None], covariance, np.eye(2))
            step = damping * (np.linalg.pinv(covariance, hermitian=True) @ gradient[:, :, None])[:, :, 0]
            if (step * gradient).sum(axis=1).max() < settings.NEWTON_TOLERANCE:
                break
            trial = np.maximum(natural + step, self._min_natural)
            trial_probabilities, trial_log_likelihood = self._evaluate_likelihood(trial, mean_statistics)
            is_improved = (trial_log_likelihood >= log_likelihood)[:, None]
            natural = np.where(is_improved, trial, natural)
            probabilities = np.where(is_improved, trial_probabilities, probabilities)
            log_likelihood = np.maximum(log_likelihood, trial_log_likelihood)
            damping = np.where(is_improved, 1.0, damping / 2)
        return natural
