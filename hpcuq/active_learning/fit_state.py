"""Update the estimates that a block's fit rests on: its hyperparameters, its steps and its outliers."""

from dataclasses import replace

import numpy as np

from hpcuq.active_learning import settings, steps
from hpcuq.active_learning.denoising import denoise_training_set
from hpcuq.active_learning.geometry import LaplaceApproximation, StandardPrior, approximate_at_best_point
from hpcuq.active_learning.outliers import find_outliers
from hpcuq.active_learning.solver_noise import measure_noise_variance
from hpcuq.active_learning.step_proposals import propose_step
from hpcuq.active_learning.training_set import FitTask, TrainingSet, collect_training_set, get_chi_square_margin
from hpcuq.records.design import FitState, PointRole
from hpcuq.surrogate.gaussian_process import GaussianProcess
from hpcuq.surrogate.marginal_likelihood import HyperparameterEstimate
from hpcuq.surrogate.metric_choice import fit_best_hyperparameters
from hpcuq.surrogate.predictive_mean import PredictiveMean


def update_fit_state(task: FitTask) -> FitState:
    """Take the runs that `task.state` has not seen into account."""
    state = extend_state(task)
    restart = len(state.point_indices) >= settings.RESTART_GROWTH * state.restart_point_count
    if restart:
        state = replace(state, restart_point_count=len(state.point_indices))
    state = update_hyperparameters(task, state, restart)
    state = update_step_labels(task, state)
    fitted_outliers = state.is_outlier
    for _ in range(settings.MAX_NEW_STEPS):
        state = update_outliers(task, state)
        state_with_step = add_step(task, state)
        if state_with_step is None:
            break
        state = state_with_step
        fitted_outliers = state.is_outlier
    if not np.array_equal(fitted_outliers, state.is_outlier):
        state = update_hyperparameters(task, state, restart=True)
    return update_noise_variance(task, state)


def build_training_set(task: FitTask, state: FitState, is_excluded: np.ndarray) -> TrainingSet:
    return denoise_training_set(collect_training_set(task, state, is_excluded), state.noise_variance)


def extend_state(task: FitTask) -> FitState:
    """Align the previous state with `task.runs`. New points get labels, and neighbours of outliers are held back."""
    runs = task.runs
    previous = task.state or FitState()
    is_old = np.isin(runs.point_indices, previous.point_indices)
    old_rows = np.searchsorted(previous.point_indices, runs.point_indices[is_old])
    log_odds = np.zeros((len(is_old), len(previous.step_heights)))
    is_outlier = np.zeros((len(is_old), task.observations.experiment_count), bool)
    if is_old.any():
        log_odds[is_old] = previous.step_log_odds[old_rows]
        if previous.is_outlier.shape[1] == is_outlier.shape[1]:
            is_outlier[is_old] = previous.is_outlier[old_rows]
    is_outlier |= runs.any_in_group(is_outlier) & ~is_old[:, None]
    state = replace(previous, point_indices=runs.point_indices, step_log_odds=log_odds, is_outlier=is_outlier)
    if not len(state.step_heights) or is_old.all():
        return state

    training = build_training_set(task, state, is_outlier)
    is_labelled = is_old[training.rows]
    points = training.inputs.standard_points
    process = GaussianProcess(training.inputs.select_points(is_labelled), state.hyperparameters)
    laplace = approximate_posterior(task, training.select_points(is_labelled), process)
    new_labels = steps.label_new_points(
        process,
        training.residuals[is_labelled],
        new_points=points[~is_labelled],
        new_residuals=training.residuals[~is_labelled],
        classifiers=[steps.classify_step(points, column, laplace) for column in log_odds[training.rows].T],
    )
    log_odds[training.rows[~is_labelled]] = np.where(new_labels, 1e-3, -1e-3)
    return update_step_labels(task, state)


def estimate_hyperparameters(training: TrainingSet, state: FitState, restart: bool) -> HyperparameterEstimate:
    return fit_best_hyperparameters(
        training.inputs, training.residuals, training.residual_count, state.hyperparameters, restart=restart
    )


def update_hyperparameters(task: FitTask, state: FitState, restart: bool) -> FitState:
    training = build_training_set(task, state, state.is_outlier)
    return replace(state, hyperparameters=estimate_hyperparameters(training, state, restart).vector)


def build_screening_process(training: TrainingSet, vector: np.ndarray) -> GaussianProcess:
    """A process that does not discount a run whose misfit is large only by surprise."""
    process = GaussianProcess(training.inputs, vector)
    predicted_residuals = training.residuals - process.cross_validate(training.residuals)[0]
    predicted_excess = np.maximum((predicted_residuals**2).sum(axis=1) - training.near_chi_square, 0)
    margin = get_chi_square_margin(training.inputs.standard_points.shape[1])
    excess = training.inputs.excess_chi_square
    is_surprising = (predicted_excess < settings.SCREENED_MARGINS * margin) & (predicted_excess < excess / 2)
    if not is_surprising.any():
        return process
    inputs = replace(training.inputs, excess_chi_square=np.where(is_surprising, predicted_excess, excess))
    return GaussianProcess(inputs, vector)


def approximate_posterior(task: FitTask, training: TrainingSet, process: GaussianProcess) -> LaplaceApproximation:
    mean = PredictiveMean.from_process(process, process.compute_coefficients(training.residuals))
    return approximate_at_best_point(training, mean, StandardPrior(task.priors, task.basis, task.joint_prior))


def get_corrupt_runs(task: FitTask, state: FitState) -> np.ndarray:
    """`(points, experiments)`: the outliers that have a neighbour which succeeded and is no outlier."""
    is_regular = ~state.is_outlier & ~task.observations.find_failed_runs(task.runs.outputs)
    return state.is_outlier & task.runs.any_in_group(is_regular)


def get_suspect_runs(task: FitTask, state: FitState) -> np.ndarray:
    """The runs that are no evidence for a step: corrupt ones and, if there are any, outliers that await a neighbour."""
    is_corrupt = get_corrupt_runs(task, state)
    has_neighbor = task.runs.any_in_group((task.runs.roles == PointRole.NEIGHBOR)[:, None])
    return is_corrupt | (state.is_outlier & ~has_neighbor & is_corrupt.any())


def update_step_labels(task: FitTask, state: FitState) -> FitState:
    """Correct the labels, and drop the steps that are too low, repeat another, or lack points on one side."""
    if not len(state.step_heights):
        return state
    training = build_training_set(task, state, get_suspect_runs(task, state))
    process = GaussianProcess(training.inputs, state.hyperparameters)
    log_odds = np.zeros(state.step_log_odds.shape)
    log_odds[training.rows] = steps.infer_label_log_odds(process, training.residuals)
    is_kept = np.array([steps.has_both_sides(column) for column in log_odds.T])
    mean = PredictiveMean.from_process(process, process.compute_coefficients(training.residuals))
    jump_sizes = np.linalg.norm(mean.predict_jumps(training.inputs.standard_points), axis=2)
    is_kept &= (jump_sizes * training.inputs.step_labels.T).max(axis=1) > settings.MIN_STEP_HEIGHT
    is_kept &= np.isin(np.arange(len(is_kept)), np.unique(log_odds > 0, axis=1, return_index=True)[1])
    return replace(state, step_log_odds=log_odds[:, is_kept], step_heights=state.step_heights[is_kept])


def update_outliers(task: FitTask, state: FitState) -> FitState:
    """Screen all runs afresh. Until the posterior is located, the fit is too rough to call any run an outlier."""
    is_outlier = np.zeros(state.is_outlier.shape, bool)
    if task.chi_square_level:
        training = build_training_set(task, state, is_outlier)
        process = build_screening_process(training, state.hyperparameters)
        group_indices = task.runs.group_indices[training.rows]
        is_outlier[training.rows] = find_outliers(process, training.outputs, task.observations, group_indices)
        is_outlier &= ~task.observations.find_failed_runs(task.runs.outputs)
    return replace(state, is_outlier=is_outlier)


def add_step(task: FitTask, state: FitState) -> FitState | None:
    """The state with one more step, if that raises the marginal likelihood by more than its labels cost."""
    if len(state.step_heights) >= settings.MAX_STEPS:
        return None
    is_suspect = get_suspect_runs(task, state)
    training = build_training_set(task, state, is_suspect)
    laplace = approximate_posterior(task, training, GaussianProcess(training.inputs, state.hyperparameters))
    proposal = propose_step(build_screening_process(training, state.hyperparameters), training.residuals, laplace)
    if proposal is None:
        return None
    log_odds = np.zeros(len(is_suspect))
    log_odds[training.rows] = np.where(proposal.labels, 1e-3, -1e-3)
    candidate = replace(
        state,
        step_log_odds=np.column_stack([state.step_log_odds, log_odds]),
        step_heights=np.append(state.step_heights, proposal.height),
        is_outlier=is_suspect,
    )
    for restart in (False, True):
        estimate = estimate_hyperparameters(build_training_set(task, candidate, is_suspect), candidate, restart)
        candidate = update_step_labels(task, replace(candidate, hyperparameters=estimate.vector))
        if proposal.height not in candidate.step_heights:
            return None
    points = training.inputs.standard_points
    label_log_evidence = steps.compute_label_log_evidence(points, candidate.step_log_odds[training.rows, -1], laplace)
    if np.isinf(label_log_evidence):
        return None
    gain = (
        estimate_hyperparameters(training, state, restart=False).negative_log_posterior
        - estimate.negative_log_posterior
    )
    return candidate if gain + label_log_evidence > settings.MIN_STEP_LOG_ODDS else None


def update_noise_variance(task: FitTask, state: FitState) -> FitState:
    training = build_training_set(task, state, state.is_outlier)
    variance = measure_noise_variance(task.runs, training, GaussianProcess(training.inputs, state.hyperparameters))
    if bool(variance) == bool(state.noise_variance):
        return replace(state, noise_variance=variance)
    return update_hyperparameters(task, replace(state, noise_variance=variance), restart=True)
