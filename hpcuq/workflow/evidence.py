"""The evidence of a calibration, or the reason why it has none."""

import numpy as np

from hpcuq.active_learning.evidence_correction import estimate_evidence_correction
from hpcuq.active_learning.result import LearningResult
from hpcuq.analysis.evidence.estimation import estimate_log_evidence
from hpcuq.analysis.settings import MAX_EVIDENCE_SE
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.records.summary import Evidence
from hpcuq.sampling.chain_pool import ChainPool
from hpcuq.sampling.driver import SamplingResult


def summarize_evidence(
    target: TargetDistribution,
    pool: ChainPool,
    chains: SamplingResult,
    joint_draws: np.ndarray,
    learning_result: LearningResult | None,
    *,
    is_numerically_accurate: bool,
) -> Evidence:
    """`learning_result` is None if the chains called the model directly."""
    if not is_numerically_accurate:
        return Evidence(unavailable_reason="the posterior is not numerically accurate")
    if target.has_anchored_errors:
        reason = "with this many correlated measurements, `relative_sd` is relative to a run that the data chose"
        return Evidence(unavailable_reason=reason)
    if learning_result and len(learning_result.outcomes) < len(target.block_cells):
        return Evidence(unavailable_reason="the surrogate was not checked against the model")

    estimate = estimate_log_evidence(target, pool, chains, joint_draws)
    if not estimate.standard_error <= MAX_EVIDENCE_SE:
        return Evidence(unavailable_reason="the warm-up's mixture overlaps the posterior too little to estimate it")
    correction, correction_se = estimate_evidence_correction(learning_result) if learning_result else (0.0, 0.0)
    return Evidence(
        log_evidence=estimate.value + correction,
        log_evidence_se=float(np.hypot(estimate.standard_error, correction_se)),
        surrogate_correction=correction,
    )
