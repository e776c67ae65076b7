"""Choose, fit and test a parametric distribution for one variable's posterior draws."""

from dataclasses import dataclass
from math import ceil, inf

import numpy as np

from hpcuq.analysis import settings
from hpcuq.analysis.exponential_family import TruncatedFamilyFit, compute_ks_statistic
from hpcuq.analysis.thinning import thin_evenly
from hpcuq.study.priors import Prior

FAMILIES = ("normal", "gamma", "lognormal")


@dataclass(frozen=True)
class MarginalFit:
    """A truncated distribution fitted to one variable's draws, and its Kolmogorov-Smirnov test."""

    family: str
    distribution: Prior
    max_cdf_error: float  # the largest difference between its CDF and the empirical CDF of the draws
    tested_draw_count: int  # independent draws in the test
    ks_statistic: float  # of those draws
    p_value: float  # NaN if there are too few

    @property
    def parameters(self) -> dict[str, float]:
        """The two parameters before truncation, under the keys of a study's prior."""
        distribution = self.distribution
        if self.family == "gamma":
            return {"shape": distribution.shape, "scale": distribution.scale}
        if distribution.logarithmic:
            return {"log_mean": distribution.location, "log_sd": distribution.scale}
        return {"mean": distribution.location, "sd": distribution.scale}

    @property
    def outcome(self) -> str:
        if np.isnan(self.p_value):
            return "too few draws"
        return "rejected" if self.p_value <= settings.KS_SIGNIFICANCE_LEVEL else "accepted"


def fit_distribution(
    draws: np.ndarray, bounds: tuple[float, float], ess: float, families: tuple[str, ...] = FAMILIES, seed: int = 0
) -> MarginalFit | None:
    """Fit each family by maximum likelihood, choose the best, and test it on independent draws.

    Args:
        draws: `(chain, draw)` values of one variable.
        bounds: The interval that each family is truncated to.
        ess: The effective sample size of `draws`, which sets the thinning for the test.
        families: The candidates, from `FAMILIES`.
        seed: Of the test's bootstrap.

    Returns:
        The fit, or None if all draws are equal.
    """
    values = thin_evenly(draws.ravel(), settings.MAX_SUMMARY_DRAWS)
    if not np.ptp(values) > 0:
        return None
    independent_draws = _thin_to_independent_draws(draws, ess)
    best_fit = _select_family(values, bounds, families, len(independent_draws))
    distribution = best_fit.build_distribution()
    ks_statistic, p_value = _test_family(best_fit.family, independent_draws, bounds, seed)
    return MarginalFit(
        family=best_fit.family,
        distribution=distribution,
        max_cdf_error=float(compute_ks_statistic(distribution.cdf(np.sort(values)))),
        tested_draw_count=len(independent_draws),
        ks_statistic=ks_statistic,
        p_value=p_value,
    )


def _thin_to_independent_draws(draws: np.ndarray, ess: float) -> np.ndarray:
    """Keep draws several autocorrelation times apart, or one per chain if the ESS is unknown."""
    stride = ceil(settings.KS_THINNING_AUTOCORRELATION_TIMES * draws.size / ess) if ess > 0 else draws.shape[1]
    return thin_evenly(draws[:, ::stride].ravel(), settings.KS_MAX_DRAWS)


def _select_family(
    values: np.ndarray, bounds: tuple[float, float], families: tuple[str, ...], independent_count: int
) -> TruncatedFamilyFit:
    def compute_score(fit: TruncatedFamilyFit) -> float:
        bonus = settings.NORMAL_LOG_LIKELIHOOD_BONUS if fit.family == "normal" else 0
        return independent_count * fit.mean_log_likelihood + bonus

    allows_skew = values.min() > 0 and values.std() > settings.MIN_SKEWED_RELATIVE_SD * values.mean()
    fits = [TruncatedFamilyFit(family, values, bounds) for family in families if family == "normal" or allows_skew]
    return max(fits, key=compute_score)


def _test_family(family: str, values: np.ndarray, bounds: tuple[float, float], seed: int) -> tuple[float, float]:
    """Return the Kolmogorov-Smirnov D and p-value, or NaN for both if `values` cannot be tested."""
    support_minimum = -inf if family == "normal" else 0
    if len(values) >= settings.KS_MIN_DRAWS and values.min() > support_minimum and np.ptp(values) > 0:
        return TruncatedFamilyFit(family, values, bounds).run_ks_test(np.random.default_rng(seed))
    return np.nan, np.nan
