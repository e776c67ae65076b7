"""The groups of `posterior.h5` that ArviZ reads by name. Each has `(1, draws, ...)` arrays, of bounded size."""

from dataclasses import replace

import numpy as np

from hpcuq.analysis import settings
from hpcuq.analysis.posterior_positions import extend_snapshots
from hpcuq.analysis.posterior_summary import predict_at_posterior_draws, split_by_output
from hpcuq.analysis.prediction import Predictor, get_prediction_draw_count
from hpcuq.analysis.thinning import thin_evenly
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.sampling.chain_pool import ChainPool
from hpcuq.sampling.driver import SamplingResult
from hpcuq.study.data import Data


def tabulate_log_likelihood(
    target: TargetDistribution, pool: ChainPool, predict: Predictor, chains: SamplingResult
) -> dict[str, np.ndarray]:
    """Return the `(1, draws, fitted cells)` log density of each measurement, given the draw and all the others.

    That is what leave-one-out needs where errors are correlated (Bürkner, Gabry and Vehtari 2021). All outputs share
    one array, because `arviz.loo` takes only one.
    """
    data = target.study.data
    cells = np.flatnonzero(target.fitted_mask)
    draw_count = get_prediction_draw_count(target.study)
    if target.is_hierarchical:
        chains = replace(chains, snapshots=extend_snapshots(target, pool, chains, draw_count))
    draws, outputs = predict_at_posterior_draws(target, predict, chains, draw_count)
    is_usable = np.isfinite(outputs[:, cells]).all(axis=1)
    if not is_usable.any():
        return {}
    log_densities = target.likelihood.compute_pointwise_log_densities(
        data.values.ravel(), outputs[is_usable], dict(zip(target.variable_names, draws[is_usable].T)), cells
    )
    name = data.outputs[0] if len(data.outputs) == 1 else "measurements"
    return {name: np.maximum(log_densities[None], np.finfo(np.float32).min).astype(np.float32)}


def tabulate_posterior_predictive(data: Data, replicated_measurements: np.ndarray) -> dict[str, np.ndarray]:
    """Return `(1, draws, rows)` per measured output, from `(draws, cells)` replicates."""
    draw_count = max(settings.MAX_STORED_REPLICATE_VALUES // data.values.size, settings.MIN_PREDICTION_DRAWS)
    replicates = split_by_output(data, thin_evenly(replicated_measurements, draw_count)[None])
    return {name: replicates[name] for name, is_measured in zip(data.outputs, data.measured.T) if is_measured.any()}


def tabulate_prior(target: TargetDistribution) -> dict[str, np.ndarray]:
    """Return `(1, draws)` draws from the joint prior of every sampled variable."""
    study = target.study
    draw_count = settings.STORED_PRIOR_DRAW_COUNT if study.joint_prior else settings.INDEPENDENT_PRIOR_DRAW_COUNT
    draws = target.sample_shared_prior(draw_count, np.random.default_rng(study.spec.seed))
    return {name: column[None] for name, column in zip(target.variable_names, draws.T)}
