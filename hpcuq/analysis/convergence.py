"""Rank-normalized split R-hat, and bulk and tail effective sample size (ESS), for one variable at a time.

Reference: Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), Bayesian Analysis 16(2).

arviz-stats gives the same values, and the tests compare the two. Importing it would double a short job's time.
"""

import numpy as np
from scipy.special import ndtri

from hpcuq.analysis.settings import FFT_BATCH_SIZE, MAX_RHAT, MIN_ESS_PER_CHAIN, MIN_TAIL_ESS
from hpcuq.records.summary import VariableSummary


def summarize_chains(draws: np.ndarray) -> VariableSummary:
    """Return the moments, quantiles and convergence diagnostics of one variable's `(chain, draw)` array."""
    half_length = draws.shape[1] // 2
    split_chains = np.concatenate([draws[:, :half_length], draws[:, -half_length:]])
    q05, q50, q95 = np.quantile(draws, [0.05, 0.5, 0.95])
    bulk_scores = _rank_normalize(split_chains)
    folded_scores = _rank_normalize(np.abs(split_chains - np.median(split_chains)))
    return VariableSummary(
        mean=float(draws.mean()),
        sd=float(draws.std(ddof=1)),
        q05=float(q05),
        q50=float(q50),
        q95=float(q95),
        rhat=max(_compute_rhat(bulk_scores), _compute_rhat(folded_scores)),
        ess_bulk=compute_ess(bulk_scores),
        ess_tail=min(compute_ess((split_chains <= quantile).astype(float)) for quantile in (q05, q95)),
    )


def compute_shortfall(summary: VariableSummary, chain_count: int, target_ess: int) -> float:
    """Estimate the factor by which the chains must be lengthened to converge. Below 1, they have converged."""
    bulk_factor = max(target_ess, MIN_ESS_PER_CHAIN * chain_count) / summary["ess_bulk"]
    tail_factor = MIN_TAIL_ESS / summary["ess_tail"]
    rhat_factor = (summary["rhat"] - 1) / (MAX_RHAT - 1)
    return max(bulk_factor, tail_factor, rhat_factor)


def get_min_ess(summary: VariableSummary) -> float:
    """Return the smaller of the bulk and tail ESS, ignoring NaN."""
    return float(np.fmin(summary["ess_bulk"], summary["ess_tail"]))


def compute_ess(chains: np.ndarray) -> float:
    """Return the ESS of a `(chain, draw)` array: its size divided by the integrated autocorrelation time.

    The sum of the autocorrelations is truncated by Geyer's (1992) initial monotone sequence estimator.
    """
    if np.ptp(chains) == 0:
        return float(chains.size)
    pair_count = max((chains.shape[1] - 1) // 2, 1)
    autocorrelation = _estimate_autocorrelation(chains)
    pair_sums = autocorrelation[: 2 * pair_count].reshape(-1, 2).sum(axis=1)
    last_pair = int(np.argmax(pair_sums <= 0)) if (pair_sums <= 0).any() else len(pair_sums) - 1
    # As in Stan, the even lag of the last pair is included, which reduces the variance for antithetic chains.
    last_term = autocorrelation[2 * last_pair]
    if pair_sums[last_pair] < 0:
        last_term = max(last_term, 0)
    autocorrelation_time = 2 * np.minimum.accumulate(pair_sums[:last_pair]).sum() - 1 + last_term
    return float(chains.size / max(autocorrelation_time, 1 / np.log10(chains.size)))


def _estimate_autocorrelation(chains: np.ndarray) -> np.ndarray:
    """Return the autocorrelation by lag, combining the within-chain and between-chain variances."""
    chain_count, length = chains.shape
    means = chains.mean(axis=1)
    fft_length = 1 << (2 * length - 1).bit_length()
    batch_count = min(chain_count, 1 + chains.size // FFT_BATCH_SIZE)
    power = np.zeros(fft_length // 2 + 1)
    for chain_indices in np.array_split(np.arange(chain_count), batch_count):
        spectrum = np.fft.rfft(chains[chain_indices] - means[chain_indices, None], fft_length)
        power += (spectrum.real**2 + spectrum.imag**2).sum(axis=0)
    autocovariance = np.fft.irfft(power)[:length] / chains.size
    within_variance = autocovariance[0] * length / (length - 1)
    total_variance = autocovariance[0] + means.var(ddof=1)
    autocorrelation = 1 - (within_variance - autocovariance) / total_variance
    autocorrelation[0] = 1
    return autocorrelation


def _rank_normalize(values: np.ndarray) -> np.ndarray:
    """Replace each value by the normal score of its rank (Blom's offset). Ties get their average rank."""
    _, unique_indices, tie_counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = np.cumsum(tie_counts) - (tie_counts - 1) / 2
    return ndtri((ranks - 3 / 8) / (values.size + 1 / 4))[unique_indices].reshape(values.shape)


def _compute_rhat(chains: np.ndarray) -> float:
    length = chains.shape[1]
    within_variance = chains.var(axis=1, ddof=1).mean()
    if within_variance > 0:
        return float(np.sqrt(chains.mean(axis=1).var(ddof=1) / within_variance + 1 - 1 / length))
    return np.inf
