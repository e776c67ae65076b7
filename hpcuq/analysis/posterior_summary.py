"""Summaries of the sampled posterior: convergence, correlations, and predictions of the measurements."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hpcuq.analysis.convergence import compute_shortfall, summarize_chains
from hpcuq.analysis.prediction import Predictor, get_prediction_draw_count, sample_posterior_predictive
from hpcuq.analysis.settings import PREDICTION_DRAW_COUNT
from hpcuq.analysis.thinning import select_draw_indices
from hpcuq.probability.likelihoods.protocol import ResidualScores
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.records.summary import VariableSummary
from hpcuq.runtime.random_streams import PREDICTION_STREAM
from hpcuq.sampling.driver import SamplingResult
from hpcuq.study.data import Data
from hpcuq.study.study import Study


@dataclass(frozen=True, kw_only=True)
class PosteriorPredictions:
    """Predictions at a few hundred posterior draws, and their residuals."""

    model_outputs: np.ndarray  # (draws, cells)
    replicated_measurements: np.ndarray  # (draws, cells), with discrepancy and errors; NaN where none was measured
    error_sds: np.ndarray  # (cells,), at the median prediction and inferred noise; NaN likewise
    residual_scores: ResidualScores  # at that noise too; NaN where not fitted
    mean_residuals: np.ndarray  # (rows, outputs): the mean of the conditional scores


def summarize_convergence(
    variables: Mapping[str, np.ndarray], *, chain_count: int, target_ess: int
) -> tuple[dict[str, VariableSummary], float]:
    """Summarize each variable's `(chain, draw)` array. Also return the largest shortfall: below 1 is converged."""
    summaries = {name: summarize_chains(draws) for name, draws in variables.items()}
    shortfall = max(compute_shortfall(summary, chain_count, target_ess) for summary in summaries.values())
    return summaries, shortfall


def select_joint_draws(variables: Mapping[str, np.ndarray], max_count: int) -> np.ndarray:
    """Thin each variable's `(chain, draw)` array alike, to give `(draws, variables)`."""
    return np.column_stack([draws.ravel()[select_draw_indices(draws.size, max_count)] for draws in variables.values()])


def compute_correlations(joint_draws: np.ndarray) -> list[list[float]]:
    """The correlation matrix of `(draws, variables)` draws."""
    return np.atleast_2d(np.corrcoef(joint_draws.T)).tolist()


def predict_at_posterior_draws(
    target: TargetDistribution, predict: Predictor, chains: SamplingResult, max_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return draws and their `(draws, cells)` outputs. Experiments are predicted at their own variables, if any."""
    if target.is_hierarchical:
        draws = chains.snapshots[select_draw_indices(len(chains.snapshots), max_count)]
        return draws, predict(target.get_points(draws))
    draws = select_joint_draws(chains.variables, max_count)
    return draws, predict(draws[:, : len(target.study.priors)])


def predict_measurements(
    target: TargetDistribution, predict: Predictor, chains: SamplingResult
) -> PosteriorPredictions:
    """Predict the measurements at a few hundred posterior draws, and score their residuals."""
    study = target.study
    measurements = study.data.values.ravel()
    draw_count = min(PREDICTION_DRAW_COUNT, get_prediction_draw_count(study))
    draws, outputs = predict_at_posterior_draws(target, predict, chains, draw_count)

    rng = np.random.default_rng([study.spec.seed, PREDICTION_STREAM])
    replicates = sample_posterior_predictive(study, dict(zip(target.variable_names, draws.T)), outputs, rng)
    replicates[:, np.isnan(measurements)] = np.nan  # the error model does not cover these cells

    noise_values = target.get_noise_values(np.median(draws, axis=0))
    likelihood = target.likelihood
    noise_medians = {name: np.array([value]) for name, value in noise_values.items()}
    median_outputs = np.median(outputs, axis=0, keepdims=True)
    (error_sds,) = likelihood.compute_marginal_sds(median_outputs, noise_medians, np.arange(len(measurements)))
    scores = likelihood.score_residuals(measurements, outputs, noise_values, np.flatnonzero(target.fitted_mask))
    return PosteriorPredictions(
        model_outputs=outputs,
        replicated_measurements=replicates,
        error_sds=np.where(np.isfinite(measurements), error_sds, np.nan),
        residual_scores=scores,
        mean_residuals=scores.conditional.mean(axis=0).reshape(study.data.values.shape),
    )


def get_experiment_parameters(target: TargetDistribution, chains: SamplingResult) -> dict[str, np.ndarray]:
    """Per parameter with a spread: `(draws, experiments)` draws of each experiment's value."""
    block_indices = target.study.experiment_block_indices
    return {
        name: chains.snapshots[:, target.point_indices[block_indices, parameter_index]]
        for name, parameter_index in zip(target.study.spreads, target.spread_indices)
    }


def get_condition_errors(target: TargetDistribution, chains: SamplingResult) -> dict[str, np.ndarray]:
    """Per error of a condition: `(draws, experiments)` draws in its own units; NaN where an experiment lacks it."""
    study = target.study
    experiments = study.data.experiments
    draws: dict[str, np.ndarray] = {}
    for index, block_index in enumerate(study.experiment_block_indices):
        error_columns = target.point_indices[block_index, len(study.priors) :]
        for error, column in zip(experiments[index].condition_errors, error_columns):
            if error.name not in draws:
                draws[error.name] = np.full((len(chains.snapshots), len(experiments)), np.nan)
            draws[error.name][:, index] = error.sd * chains.snapshots[:, column]
    return draws


def split_by_output(data: Data, cell_values: np.ndarray) -> dict[str, np.ndarray]:
    """Split a `(..., cells)` array into a `(..., rows)` array per output."""
    table = cell_values.reshape(*cell_values.shape[:-1], *data.values.shape)
    return dict(zip(data.outputs, np.moveaxis(table, -1, 0)))


def list_joint_prior_variables(study: Study) -> list[str]:
    """Return each variable whose marginal `[joint_prior]` changes."""
    definition = study.joint_prior_definition
    names = {name for constraint in definition.constraints for name in constraint.parameters}
    if definition.earlier_posterior:
        names |= set(definition.earlier_posterior.priors)
    if not names or study.joint_prior is None:
        return []
    names |= set(definition.correlated_names)
    return [name for name in study.joint_prior.priors if name in names]
