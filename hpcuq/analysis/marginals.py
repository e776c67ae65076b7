"""Marginal posterior densities for figures. The draws are binned first, so the cost hardly grows with their number."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hpcuq.analysis import settings
from hpcuq.analysis.convergence import get_min_ess
from hpcuq.analysis.marginal_fits import MarginalFit, fit_distribution
from hpcuq.analysis.settings import DENSITY_BIN_COUNT, LOG_SCALE_MIN_RATIO, MAX_SUMMARY_DRAWS
from hpcuq.analysis.thinning import thin_evenly
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.study.priors import Prior

NORMAL_IQR = 1.34  # the interquartile range of the standard normal distribution


def compute_autocorrelation(draws: np.ndarray) -> np.ndarray:
    """Return the autocorrelation by lag of `(chain, draw)` values.

    Deviations are from the mean of all chains, so that chains which disagree do not appear to mix.
    """
    length = min(draws.shape[1], settings.AUTOCORRELATION_MAX_LENGTH)
    chain_count = max(settings.AUTOCORRELATION_MIN_CHAINS, MAX_SUMMARY_DRAWS // length)
    deviations = draws[:chain_count, :length] - draws.mean()
    power = (np.abs(np.fft.rfft(deviations, 2 * length)) ** 2).mean(axis=0)
    autocovariance = np.fft.irfft(power)[: max(length // 2, 1)]
    return autocovariance / autocovariance[0] if autocovariance[0] > 0 else np.ones(len(autocovariance))


@dataclass
class Marginal:
    """One sampled variable, in *display* coordinates: its values, or their base-10 logarithms if `is_log10`."""

    name: str
    prior: Prior
    ess: float
    is_log10: bool
    display_draws: np.ndarray  # (draws,): thinned at the same indices for every variable
    trace: np.ndarray  # (chains, draws) in display coordinates, thinned for a trace plot
    chain_length: int
    autocorrelation: np.ndarray  # by lag
    fit: MarginalFit | None
    prior_draws: np.ndarray | None = None  # (draws,): values from a joint prior, if its marginal is not `prior`
    unit: str = ""
    description: str = ""

    @classmethod
    def from_posterior(
        cls, posterior: PosteriorRecord, name: str, with_fit: bool = True, is_log10: bool | None = None
    ) -> Marginal:
        """By default, `is_log10` holds if the prior is logarithmic and the draws span a large ratio."""
        draws = posterior.posterior[name]
        prior = Prior.from_record(posterior.findings.priors[name])
        ess = get_min_ess(posterior.findings.summary[name])
        values = thin_evenly(draws.ravel(), MAX_SUMMARY_DRAWS)
        trace = thin_evenly(thin_evenly(draws, settings.TRACE_CHAIN_COUNT).T, settings.TRACE_DRAW_COUNT).T
        if is_log10 is None:
            is_log10 = prior.logarithmic and _spans_large_ratio(values)
        is_log10 = is_log10 and bool(draws.min() > 0)
        return cls(
            name=name,
            prior=prior,
            ess=ess,
            is_log10=is_log10,
            display_draws=np.log10(values) if is_log10 else values,
            trace=np.log10(trace) if is_log10 else trace,
            chain_length=draws.shape[1],
            autocorrelation=compute_autocorrelation(draws),
            fit=fit_distribution(draws, prior.bounds, ess) if with_fit else None,
            prior_draws=posterior.get_joint_prior_draws(name),
        )

    def rescale_for_prior(self) -> Marginal:
        """Return this marginal in the display coordinates that suit the prior's whole range."""
        if self.is_log10 or not self.prior.logarithmic or np.ptp(self.prior.grid_bounds) < np.log(LOG_SCALE_MIN_RATIO):
            return self
        return replace(self, is_log10=True, display_draws=np.log10(self.display_draws))

    def from_display(self, coordinates: np.ndarray) -> np.ndarray:
        return 10.0**coordinates if self.is_log10 else coordinates

    def to_display(self, values: np.ndarray) -> np.ndarray:
        return np.log10(np.maximum(values, 1e-300)) if self.is_log10 else values

    @cached_property
    def bin_edges(self) -> np.ndarray:
        """The edges of equal bins that hold all draws but the far tails, and stay within the prior's bounds."""
        start, q05, q95, stop = np.quantile(self.display_draws, [0.0005, 0.05, 0.95, 0.9995])
        max_tail_length = 1.5 * (q95 - q05)
        start = max(start, q05 - max_tail_length)
        stop = min(stop, q95 + max_tail_length)
        margin = 0.05 * (stop - start) or 1e-3 * abs(start) or 1.0  # positive even if all draws are equal
        lower_bound, upper_bound = self.to_display(np.array(self.prior.bounds))
        return np.linspace(max(start - margin, lower_bound), min(stop + margin, upper_bound), DENSITY_BIN_COUNT + 1)

    @property
    def bin_centres(self) -> np.ndarray:
        return (self.bin_edges[1:] + self.bin_edges[:-1]) / 2

    @cached_property
    def bin_indices(self) -> np.ndarray:
        """Each draw's bin, counted from 1. Bins 0 and `DENSITY_BIN_COUNT + 1` hold the draws beyond the edges."""
        relative_positions = (self.display_draws - self.bin_edges[0]) / np.ptp(self.bin_edges)
        return np.clip(relative_positions * DENSITY_BIN_COUNT + 1, 0, DENSITY_BIN_COUNT + 1).astype(int)

    @cached_property
    def bin_fractions(self) -> np.ndarray:
        """The fraction of the draws in each bin, numbered as in `bin_indices`."""
        return np.bincount(self.bin_indices, minlength=DENSITY_BIN_COUNT + 2) / len(self.bin_indices)

    def build_smoothing_matrix(self, exponent: float, bandwidth_factor: float = 1.0) -> np.ndarray:
        """Return a `(bins, bins)` Gaussian kernel with bandwidth sd · ESS^-exponent (Scott's rule).

        Each row sums to 1, so that the estimate does not drop at a bound.
        """
        sample_size = np.clip(np.nan_to_num(self.ess), *settings.BANDWIDTH_ESS_RANGE)
        quartiles = np.searchsorted(self.bin_fractions.cumsum(), [0.25, 0.75])
        robust_sd = min(self.bin_indices.std(), np.ptp(quartiles) / NORMAL_IQR)
        bandwidth = np.clip(robust_sd * sample_size**-exponent * bandwidth_factor, *settings.BANDWIDTH_RANGE)
        indices = np.arange(DENSITY_BIN_COUNT)
        kernel = np.exp(-0.5 * ((indices[:, None] - indices) / bandwidth) ** 2)
        return kernel / kernel.sum(axis=1, keepdims=True)

    def estimate_density(self) -> np.ndarray:
        """Return the kernel density estimate at `bin_centres`."""
        return self.build_smoothing_matrix(1 / 5) @ self.bin_fractions[1:-1] / np.diff(self.bin_edges)


def _spans_large_ratio(values: np.ndarray) -> bool:
    return bool(np.quantile(values, 0.99) > LOG_SCALE_MIN_RATIO * np.quantile(values, 0.01))


def estimate_joint_density(
    x_marginal: Marginal, y_marginal: Marginal, masses: list[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Return an unnormalized `(y bins, x bins)` kernel density estimate, and the contour level for each of `masses`."""
    axis_size = DENSITY_BIN_COUNT + 2
    flat_indices = y_marginal.bin_indices * axis_size + x_marginal.bin_indices
    counts = np.bincount(flat_indices, minlength=axis_size**2).reshape(axis_size, axis_size)[1:-1, 1:-1]
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation = np.corrcoef(x_marginal.bin_indices, y_marginal.bin_indices)[0, 1]
        bandwidth_factor = np.sqrt(np.fmax(1 - correlation**2, 0))  # the conditional sd, so that a ridge stays thin
    x_smoothing = x_marginal.build_smoothing_matrix(1 / 6, bandwidth_factor)
    y_smoothing = y_marginal.build_smoothing_matrix(1 / 6, bandwidth_factor)
    density = y_smoothing @ counts @ x_smoothing.T
    descending = np.sort(density, axis=None)[::-1]
    return density, descending[np.searchsorted(descending.cumsum(), np.array(masses) * descending.sum())]
