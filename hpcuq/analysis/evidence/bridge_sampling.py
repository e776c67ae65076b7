"""The optimal bridge sampling estimator of a normalizing constant (Meng and Wong 1996).

Its terms lie between 0 and 1. So its variance is finite, unlike that of importance sampling, even if the proposal's
tails are too light.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_expit, logsumexp, softmax

from hpcuq.analysis.settings import BRIDGE_BATCH_COUNT, MIN_BRIDGE_BATCH_SIZE

_BRACKET_MARGIN = 50.0  # beyond the extreme log ratios, where every term has saturated


class LogEstimate(NamedTuple):
    value: float  # a natural logarithm
    standard_error: float


def estimate_log_normalizer(posterior_log_ratios: np.ndarray, proposal_log_ratios: np.ndarray) -> LogEstimate:
    """Estimate log Z from log(prior · likelihood / q), for a normalized proposal density q.

    Args:
        posterior_log_ratios: At posterior draws, chain after chain. Their variance comes from batch means.
        proposal_log_ratios: At independent draws from q; -inf where the posterior density is zero.

    Returns:
        NaN with an infinite standard error if either sample is unusable.
    """
    batch_count = min(BRIDGE_BATCH_COUNT, len(posterior_log_ratios) // MIN_BRIDGE_BATCH_SIZE)
    if batch_count < 2 or not np.isfinite(posterior_log_ratios).any() or not np.isfinite(proposal_log_ratios).any():
        return LogEstimate(np.nan, np.inf)

    def compute_imbalance(threshold: float) -> float:
        proposal_sum = logsumexp(log_expit(proposal_log_ratios - threshold))
        return float(proposal_sum - logsumexp(log_expit(threshold - posterior_log_ratios)))

    peaks = np.array([posterior_log_ratios.max(), proposal_log_ratios.max()])
    lower = min(posterior_log_ratios[np.isfinite(posterior_log_ratios)].min(), peaks.min()) - _BRACKET_MARGIN
    upper = peaks.max() + _BRACKET_MARGIN
    # There is no root if the model failed at most draws, or if the ratios are so large that the margin is rounded away.
    if not compute_imbalance(lower) > 0 > compute_imbalance(upper):
        return LogEstimate(np.nan, np.inf)
    threshold = brentq(compute_imbalance, lower, upper)

    # The delta method: the squared relative errors of the two sums add (Frühwirth-Schnatter 2004).
    proposal_terms = softmax(log_expit(proposal_log_ratios - threshold))
    posterior_terms = softmax(log_expit(threshold - posterior_log_ratios))
    batches = np.array_split(posterior_terms * len(posterior_terms), batch_count)
    posterior_variance = np.var([batch.mean() for batch in batches], ddof=1) / batch_count
    proposal_variance = len(proposal_terms) * proposal_terms.var(ddof=1)
    return LogEstimate(
        value=float(threshold + np.log(len(posterior_terms) / len(proposal_terms))),
        standard_error=float(np.sqrt(posterior_variance + proposal_variance)),
    )
