"""Choose the sizes of the samples, and estimate the log evidence of the density that the chains sampled."""

from math import ceil

import numpy as np

from hpcuq.analysis import settings
from hpcuq.analysis.evidence.bridge_sampling import LogEstimate, estimate_log_normalizer
from hpcuq.analysis.evidence.importance_ratios import RatioEvaluator
from hpcuq.analysis.posterior_positions import WarmupProposal
from hpcuq.analysis.thinning import thin_evenly
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.runtime.random_streams import EVIDENCE_STREAM
from hpcuq.runtime.signals import raise_if_stopping
from hpcuq.sampling.chain_pool import ChainPool
from hpcuq.sampling.driver import SamplingResult
from hpcuq.sampling.proposals.hierarchical import HierarchicalProposal
from hpcuq.sampling.proposals.mixture import MixtureProposal
from hpcuq.sampling.warmup.stages import run_next_stage


def estimate_log_evidence(
    target: TargetDistribution, pool: ChainPool, chains: SamplingResult, joint_draws: np.ndarray
) -> LogEstimate:
    """Enlarge the samples until the standard error reaches its target, or the evaluations their budget.

    Args:
        target: The posterior.
        pool: Evaluates the density that the chains sampled.
        chains: Supply the mixture and, in a hierarchical model, the posterior draws.
        joint_draws: `(draws, variables)` from the posterior, chain after chain.
    """
    seed = [target.study.spec.seed, EVIDENCE_STREAM]
    evaluator = RatioEvaluator(target, pool, _get_warmup_proposal(target, pool, chains), np.random.default_rng(seed))
    draw_count = settings.INITIAL_EVIDENCE_DRAWS
    offset_draw_count = 1
    posterior_draws = joint_draws
    if target.is_hierarchical:
        offset_draw_count = settings.INITIAL_OFFSET_DRAWS
        draw_count //= offset_draw_count
        snapshots = chains.snapshots.reshape(-1, chains.sampler_summary["chains"], target.variable_count)
        posterior_draws = np.concatenate(snapshots.swapaxes(0, 1))

    remaining_evaluations = settings.EVIDENCE_BUDGET_FRACTION * chains.sampler_summary["evaluations"]
    if not pool.is_direct:
        remaining_evaluations = max(remaining_evaluations, settings.MIN_SURROGATE_EVIDENCE_BUDGET)
    while True:
        selected_draws = thin_evenly(posterior_draws, draw_count)
        posterior_ratios = evaluator.evaluate_posterior_draws(selected_draws, offset_draw_count)
        mixture_ratios = evaluator.evaluate_mixture_draws(draw_count, offset_draw_count)
        estimate = estimate_log_normalizer(posterior_ratios.values, mixture_ratios.values)

        evaluation_count = (len(selected_draws) + draw_count) * offset_draw_count
        remaining_evaluations -= evaluation_count
        required_growth = (estimate.standard_error / settings.TARGET_EVIDENCE_SE) ** 2
        growth = min(settings.EVIDENCE_GROWTH_MARGIN * required_growth, remaining_evaluations / evaluation_count)
        if required_growth <= 1 or growth < settings.MIN_EVIDENCE_GROWTH:
            return _add_prior_error(target, estimate)
        offset_growth = posterior_ratios.offset_variances.mean() / settings.TARGET_OFFSET_VARIANCE
        offset_growth = float(np.clip(offset_growth, 1, growth))
        offset_draw_count = ceil(offset_draw_count * offset_growth)
        draw_count = ceil(draw_count * growth / offset_growth)


def _get_warmup_proposal(target: TargetDistribution, pool: ChainPool, chains: SamplingResult) -> WarmupProposal:
    """The paper's algorithms have no warm-up, so one is run for them here."""
    proposal = chains.proposal
    if chains.sampler_summary["algorithm"] != "auto":
        state = None
        while state is None or not state.is_finished:
            raise_if_stopping()
            state = run_next_stage(state, target, pool, [target.study.spec.seed, EVIDENCE_STREAM, 1])
        proposal = state.proposal
    assert isinstance(proposal, MixtureProposal | HierarchicalProposal)
    return proposal


def _add_prior_error(target: TargetDistribution, estimate: LogEstimate) -> LogEstimate:
    """The normalizing constant of a constrained prior is itself a Monte Carlo estimate."""
    joint_prior = target.study.joint_prior
    prior_error = joint_prior.log_normalizer_error if joint_prior else 0.0
    return estimate._replace(standard_error=float(np.hypot(estimate.standard_error, prior_error)))
