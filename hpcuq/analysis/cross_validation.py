"""Predictive scores of experiments that are left out of the fit: those in `validate`, or else each in turn."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import logsumexp, ndtri

from hpcuq.analysis.pareto_smoothing import smooth_log_weights
from hpcuq.analysis.population import compute_population_points
from hpcuq.analysis.prediction import Predictor, get_prediction_draw_count
from hpcuq.analysis.settings import (
    MAX_FOLD_COUNT,
    MAX_PARETO_SHAPE,
    MAX_SCORE,
    MAX_STUDENT_SCORE,
    MIN_IMPORTANCE_ESS_FRACTION,
    POPULATION_DRAWS_PER_POSTERIOR_DRAW,
    PREDICTION_INTERVAL_PROBABILITY,
)
from hpcuq.probability.likelihoods.protocol import GroupEvaluation
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.records.summary import CrossValidationScore
from hpcuq.runtime.mpi import Executor
from hpcuq.runtime.random_streams import PREDICTION_STREAM
from hpcuq.sampling.pilot_sample import draw_pilot_sample
from hpcuq.study.data import Data
from hpcuq.study.noise import Noise
from hpcuq.surrogate.model import Surrogate

type CellsByExperiment = dict[int, np.ndarray]  # measured cells, by experiment index


@dataclass(frozen=True)
class _PredictiveScore:
    measurement_count: int
    covered_count: int  # measurements within their central prediction intervals
    log_score: float  # their joint log predictive density
    chi_square: float  # as in `CrossValidationScore`
    dependence: float


@dataclass(frozen=True)
class _CellKinds:
    """`(cells,)` masks of the whole table."""

    is_correlated: np.ndarray
    is_student: np.ndarray


def cross_validate(
    target: TargetDistribution, predict: Predictor, draws: np.ndarray, executor: Executor
) -> list[CrossValidationScore]:
    """Score the predictions of left-out experiments.

    If the study holds experiments out, those are scored. Otherwise each experiment is left out in turn, which needs a
    surrogate and at least two measured experiments.

    Args:
        target: The posterior distribution.
        predict: The surrogate or the model.
        draws: `(draws, variables)` from the posterior.
        executor: Runs the refits.
    """
    experiments = target.study.data.experiments
    measured_cells = _group_measured_cells(target.study.data)
    held_out_cells = {index: cells for index, cells in measured_cells.items() if experiments[index].held_out}
    if held_out_cells:
        scores = _score_held_out(target, predict, draws, held_out_cells)
    elif len(measured_cells) > 1 and isinstance(predict, Surrogate):
        scores = _score_each_in_turn(target, predict, draws, measured_cells, executor)
    else:
        scores = {}
    return [
        CrossValidationScore(
            experiment=experiments[index].name,
            named=bool(held_out_cells),
            measurements=scores[index].measurement_count,
            covered=scores[index].covered_count,
            log_score=scores[index].log_score,
            chi_square=scores[index].chi_square,
            dependence=scores[index].dependence,
        )
        for index in sorted(scores)
    ]


def _group_measured_cells(data: Data) -> CellsByExperiment:
    is_measured = data.measured.ravel()
    return {
        index: experiment.cells[is_measured[experiment.cells]]
        for index, experiment in enumerate(data.experiments)
        if is_measured[experiment.cells].any()
    }


def _score_each_in_turn(
    target: TargetDistribution, surrogate: Surrogate, draws: np.ndarray, groups: CellsByExperiment, executor: Executor
) -> dict[int, _PredictiveScore]:
    """Use importance sampling where it is reliable, and K-fold refits for the other experiments."""
    scores = {} if target.is_hierarchical else _score_by_importance_sampling(target, surrogate, draws, groups)
    remaining_indices = [index for index in groups if index not in scores]
    folds = [
        {index: groups[index] for index in remaining_indices[fold_index::MAX_FOLD_COUNT]}
        for fold_index in range(min(MAX_FOLD_COUNT, len(remaining_indices)))
    ]
    for fold_scores in executor.map(partial(_score_by_refitting, target, surrogate), folds):
        scores |= fold_scores
    return scores


def _score_by_importance_sampling(
    target: TargetDistribution, predict: Predictor, draws: np.ndarray, groups: CellsByExperiment
) -> dict[int, _PredictiveScore]:
    """Remove an experiment from the posterior by weighting each draw with the reciprocal of its likelihood.

    The weights are Pareto-smoothed. Experiments whose weights are too uneven even so are omitted from the result.
    """
    study = target.study
    variables = dict(zip(target.variable_names, draws.T))
    predictions = predict(draws[:, : len(study.priors)])
    evaluations = target.likelihood.evaluate_groups(
        study.data.values.ravel(), predictions, variables, np.flatnonzero(target.fitted_mask), list(groups.values())
    )
    cell_kinds = _classify_cells(study.noise)
    scores = {}
    for (index, cells), evaluation in zip(groups.items(), evaluations):
        log_weights, pareto_shape = smooth_log_weights(-evaluation.log_density)
        weights = np.exp(log_weights)
        is_even = weights.sum() ** 2 > MIN_IMPORTANCE_ESS_FRACTION * len(draws) * (weights @ weights)
        if is_even and pareto_shape < MAX_PARETO_SHAPE:
            scores[index] = _compute_score(evaluation, log_weights, cell_kinds, cells)
    return scores


def _score_by_refitting(
    full_target: TargetDistribution, surrogate: Surrogate, groups: CellsByExperiment
) -> dict[int, _PredictiveScore]:
    """Sample the posterior without the cells of `groups`, and score their predictions."""
    study = full_target.study
    target = TargetDistribution(study, np.concatenate(list(groups.values())))
    seed = [study.spec.seed, PREDICTION_STREAM, min(groups)]
    draws = draw_pilot_sample(target, surrogate, Executor(), seed).posterior
    return _score_held_out(target, surrogate, draws[: get_prediction_draw_count(study)], groups)


def _score_held_out(
    target: TargetDistribution, predict: Predictor, draws: np.ndarray, groups: CellsByExperiment
) -> dict[int, _PredictiveScore]:
    """Score experiments that `draws` are not conditioned on. Draws at which a prediction failed are skipped."""
    study = target.study
    repeat_count = POPULATION_DRAWS_PER_POSTERIOR_DRAW if target.is_hierarchical else 1
    draws = np.tile(draws, (repeat_count, 1))
    variables = dict(zip(target.variable_names, draws.T))
    rng = np.random.default_rng([study.spec.seed, PREDICTION_STREAM])
    uniform_draws = {name: rng.random(len(draws)) for name in study.spreads}
    measurements = study.data.values.ravel()
    condition_errors = rng.standard_normal((len(draws), len(study.error_priors)))
    points = np.hstack([compute_population_points(study.priors, variables, uniform_draws), condition_errors])
    predictions = predict(points)
    is_finite = np.isfinite(predictions)
    # A failed prediction gets a zero residual, so that its NaN does not spread through correlated errors.
    predictions = np.where(is_finite, predictions, measurements)
    cell_kinds = _classify_cells(study.noise)
    scores = {}
    for index, cells in groups.items():
        is_usable = is_finite[:, cells].all(axis=1)
        if not is_usable.any():
            continue
        conditioning_cells = np.flatnonzero(target.fitted_mask) if study.noise.joins_experiments else cells
        known_cells = np.union1d(conditioning_cells, cells)
        (evaluation,) = target.likelihood.evaluate_groups(measurements, predictions, variables, known_cells, [cells])
        scores[index] = _compute_score(evaluation, np.where(is_usable, 0.0, -np.inf), cell_kinds, cells)
    return scores


def _classify_cells(noise: Noise) -> _CellKinds:
    is_correlated = np.zeros(noise.cell_count, bool)
    for term in noise.terms:
        is_correlated[term.cells] |= not term.is_independent
    return _CellKinds(is_correlated, noise.student_mask)


def _compute_score(
    evaluation: GroupEvaluation, log_weights: np.ndarray, cell_kinds: _CellKinds, cells: np.ndarray
) -> _PredictiveScore:
    """Average the distribution of the measurements at `cells` over weighted draws."""
    is_used = log_weights > -np.inf
    log_weights = log_weights[is_used] - logsumexp(log_weights[is_used])
    weights = np.exp(log_weights)
    predictive_cdf = np.clip(weights @ evaluation.cdf[is_used], 0, 1)
    is_covered = np.abs(predictive_cdf - 0.5) <= PREDICTION_INTERVAL_PROBABILITY / 2

    # The CDF is too extreme beyond the range of the draws, and the moments are where the tails are heavy.
    residuals = np.clip(evaluation.standardized_residuals[is_used], -MAX_SCORE, MAX_SCORE)
    means = weights @ residuals
    variances = weights @ (residuals - means) ** 2  # due to the parameters, relative to that of the errors
    normal_scores = np.minimum(np.abs(ndtri(predictive_cdf)), np.abs(means) / np.sqrt(1 + variances))
    normal_scores = np.where(cell_kinds.is_student[cells], np.minimum(normal_scores, MAX_STUDENT_SCORE), normal_scores)
    return _PredictiveScore(
        measurement_count=len(cells),
        covered_count=int(is_covered.sum()),
        log_score=float(logsumexp(log_weights + evaluation.log_density[is_used])),
        chi_square=float(normal_scores @ normal_scores),
        dependence=float(np.where(cell_kinds.is_correlated[cells], 1.0, variances / (1 + variances)).sum()),
    )
