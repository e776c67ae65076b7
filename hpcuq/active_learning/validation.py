"""Draw the points of a check from the surrogate's posterior, and compare the model with the surrogate there."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from hpcuq.active_learning import error_bound, settings
from hpcuq.active_learning.contradictions import is_explained_by_boundaries
from hpcuq.active_learning.fitting import BlockFit
from hpcuq.active_learning.training_set import BlockObservations, BlockRuns
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.records.design import CheckDesign, DesignState, ErrorEstimate, PointRole
from hpcuq.surrogate.model import Surrogate


@dataclass(frozen=True)
class ValidationSample:
    """The comparison at the points of one block's check."""

    log_likelihood_errors: np.ndarray  # (points,): the model's less the surrogate's; NaN where the model failed
    output_errors: np.ndarray  # (points, cells), likewise
    predictions: np.ndarray  # (points, cells)
    is_used: np.ndarray  # (points,): false where a boundary's uncertainty explains the error
    unresolved_groups: np.ndarray  # the points with an anomalous run that needs a neighbour
    isolated_runs: list[tuple[int, int]]  # (point index, experiment): anomalous, but with a regular neighbour


def add_check(
    design: DesignState,
    target: TargetDistribution,
    block_index: int,
    *,
    draws: np.ndarray,
    point_count: int,
    fit_digest: str,
    error_estimate: ErrorEstimate,
    chi_square_level: float,
    rng: np.random.Generator,
) -> None:
    """Add a block's check to the design: up to `point_count` of the `(n, variables)` posterior draws."""
    point_columns = target.point_indices[block_index]
    noise_columns = np.arange(len(target.study.priors), len(target.priors) - len(target.spread_indices))
    columns = np.union1d(point_columns, noise_columns)
    shared_scores = error_bound.compute_scores(draws[:, : len(target.priors)])
    if target.is_hierarchical:  # what this block's variables tell of the shared ones
        regressors = np.column_stack([np.ones(len(draws)), error_bound.compute_scores(draws[:, columns])])
        shared_scores = regressors @ np.linalg.lstsq(regressors, shared_scores)[0]

    oversampling = error_bound.compute_oversampling(draws[:, columns])
    _, distinct, repeats = np.unique(draws[:, point_columns], axis=0, return_index=True, return_counts=True)
    probabilities = oversampling[distinct] * repeats
    selected = rng.choice(
        distinct, min(point_count, len(distinct)), replace=False, p=probabilities / probabilities.sum()
    )
    state = design.blocks[block_index]
    state.check_count += 1
    state.check = CheckDesign(
        fit_digest=fit_digest,
        number=state.check_count,
        point_indices=design.add_points(draws[selected][:, point_columns], PointRole.CHECK, block_index),
        variable_indices=columns,
        variables=draws[selected][:, columns],
        weights=1 / oversampling[selected],
        score_norm=error_bound.compute_score_norm(draws[:, columns]),
        mean=draws[:, columns].mean(axis=0),
        covariance=np.atleast_2d(np.cov(draws[:, columns].T)),
        shared_scores=shared_scores[selected],
        shared_score_variances=shared_scores.var(axis=0),
        error_estimate=error_estimate,
        chi_square_level=chi_square_level,
    )


def compare_at_check(
    target: TargetDistribution,
    surrogate: Surrogate,
    block_index: int,
    check: CheckDesign,
    *,
    runs: BlockRuns,
    observations: BlockObservations,
    fit: BlockFit | None,
) -> ValidationSample:
    """`runs` are those at the check's points and at their neighbours. A regular neighbour replaces an anomalous run."""
    cells = target.block_cells[block_index]
    errors = runs.outputs - surrogate(runs.points)[:, cells]
    sizes = np.nan_to_num(observations.sum_by_experiment((errors / observations.error_sds) ** 2), nan=np.inf)
    check_rows = np.searchsorted(runs.point_indices, check.point_indices)
    is_used = np.ones(len(check_rows), bool)
    if fit is not None:
        is_used = ~is_explained_by_boundaries(fit, runs.select_rows(check_rows))
    typical_sizes = np.median(sizes[check_rows], axis=0)
    is_anomalous = sizes > np.maximum(settings.OUTLIER_SURPRISE_RATIO * typical_sizes, settings.MIN_OUTLIER_ERROR**2)

    unresolved_groups = []
    isolated_runs = []
    for row in check_rows[is_used & is_anomalous[check_rows].any(axis=1)]:
        point_index = int(runs.point_indices[row])
        group_rows = np.flatnonzero(runs.group_indices == point_index)
        for experiment in np.flatnonzero(is_anomalous[row]):
            regular_rows = group_rows[~is_anomalous[group_rows, experiment]]
            if len(regular_rows):
                columns = observations.experiment_indices == experiment
                errors[row, columns] = errors[regular_rows[0], columns]
                isolated_runs.append((point_index, int(experiment)))
            elif len(group_rows) < settings.MAX_GROUP_SIZE:
                unresolved_groups.append(point_index)

    variables = np.ones((len(check_rows), target.variable_count))
    variables[:, check.variable_indices] = check.variables
    surrogate_outputs = surrogate(runs.points[check_rows])
    model_outputs = surrogate_outputs.copy()
    model_outputs[:, cells] += errors[check_rows]
    model_log_likelihoods = target.compute_log_likelihood(variables, model_outputs)[:, block_index]
    surrogate_log_likelihoods = target.compute_log_likelihood(variables, surrogate_outputs)[:, block_index]
    return ValidationSample(
        log_likelihood_errors=model_log_likelihoods - surrogate_log_likelihoods,
        output_errors=errors[check_rows],
        predictions=surrogate_outputs[:, cells],
        is_used=is_used,
        unresolved_groups=np.unique(np.array(unresolved_groups, int)),
        isolated_runs=isolated_runs,
    )


def calibrate_noise_error(fit: BlockFit, sample: ValidationSample, points: np.ndarray) -> float:
    """Test a noisy fit's own estimate of its error, along the directions in which the outputs respond.

    Returns:
        The factor on that estimate: 1 if the unseen runs scatter about the fit as predicted, and more if they scatter
        more, or lie to one side of it.
    """
    if not np.isfinite(sample.log_likelihood_errors[sample.is_used]).all():
        return np.inf
    standardize = fit.task.observations.standardize
    predicted_residuals = standardize(sample.predictions[sample.is_used])
    errors = standardize((sample.predictions + sample.output_errors)[sample.is_used]) - predicted_residuals
    directions = np.linalg.svd(predicted_residuals - predicted_residuals.mean(axis=0), full_matrices=False)[2]
    errors = errors @ directions[: points.shape[1]].T
    variances = fit.predict_variances(fit.task.basis.to_standard(points[sample.is_used]))
    # Errors in any other direction show in the log likelihood, if they exceed the noise.
    chi_square = np.median((predicted_residuals**2).sum(axis=1))
    log_likelihood_variance = fit.sensitivity**2 * (fit.process.hyperparameters.nugget + variances.mean())
    log_likelihood_variance += fit.training.removed_variance * chi_square / fit.training.residual_count
    likelihood_ratio = sample.log_likelihood_errors[sample.is_used].var() / log_likelihood_variance
    # The process's variances are sums over all directions; the leave-one-out errors give the share of these.
    centre = fit.laplace.centre
    jacobian = fit.residual_mean.compute_jacobian(centre, fit.predict_labels(centre[None])[0])
    left_out_errors = fit.left_out_errors @ np.linalg.svd(jacobian, full_matrices=False)[0]
    share = np.mean((left_out_errors**2).sum(axis=1) / fit.left_out_variances)
    variances *= share
    expected_variance = share * fit.process.hyperparameters.nugget + variances.mean()
    scatter_ratio = (errors**2).sum(axis=1).mean() / expected_variance
    mean_ratio = (errors.mean(axis=0) ** 2).sum() / (expected_variance / len(errors) + variances.mean())
    # Each ratio is divided by what chance allows.
    scatter_ratio /= chdtri(errors.size, settings.SIGNIFICANCE_LEVEL) / errors.size
    mean_ratio /= chdtri(errors.shape[1], settings.SIGNIFICANCE_LEVEL) / errors.shape[1]
    likelihood_ratio /= chdtri(len(errors), settings.SIGNIFICANCE_LEVEL) / len(errors)
    return float(np.sqrt(max(1.0, scatter_ratio, mean_ratio, likelihood_ratio)))
