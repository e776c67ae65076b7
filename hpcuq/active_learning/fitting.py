"""Fit the surrogate of one output block to its runs, most closely where they come near the data."""

from dataclasses import dataclass, replace

import numpy as np

from hpcuq.active_learning import settings, solver_noise
from hpcuq.active_learning.failures import classify_failures
from hpcuq.active_learning.fit_state import build_training_set, get_corrupt_runs, update_fit_state
from hpcuq.active_learning.geometry import LaplaceApproximation, StandardPrior, approximate_at_best_point
from hpcuq.active_learning.informed_subspace import find_informed_subspace
from hpcuq.active_learning.steps import classify_step
from hpcuq.active_learning.training_set import FitTask, TrainingSet, get_chi_square_margin
from hpcuq.records.design import FitState
from hpcuq.surrogate.classifier import Classifier
from hpcuq.surrogate.gaussian_process import GaussianProcess
from hpcuq.surrogate.model import OutputBlock
from hpcuq.surrogate.predictive_mean import PredictiveMean
from hpcuq.surrogate.settings import MIN_MATERN_VARIANCE


@dataclass(frozen=True, kw_only=True)
class BlockFit:
    """The fit, and what it knows of its own error. Points are `(m, parameters)` in standard coordinates."""

    task: FitTask
    state: FitState
    training: TrainingSet
    block: OutputBlock
    residual_mean: PredictiveMean  # of `training.residuals`
    process: GaussianProcess
    left_out_errors: np.ndarray  # (n, k), of the residuals
    left_out_variances: np.ndarray  # (n,)
    step_classifiers: list[Classifier]
    failure_classifier: Classifier | None
    prior: StandardPrior
    laplace: LaplaceApproximation
    solver_noise_sds: np.ndarray | None  # (cells,), if noise is confirmed

    @property
    def is_corrupt(self) -> np.ndarray:
        return get_corrupt_runs(self.task, self.state)

    @property
    def sensitivity(self) -> float:
        """The error of the log likelihood per predictive sd, by cross-validation at the points near the posterior."""
        is_near = self.training.chi_squares <= self.training.near_chi_square
        errors = self.left_out_errors[is_near]
        log_likelihood_errors = (errors * (self.training.residuals[is_near] - errors / 2)).sum(axis=1)
        ratios = log_likelihood_errors**2 / self.left_out_variances[is_near]
        prior_count = settings.SENSITIVITY_PRIOR_COUNT
        return float(np.sqrt((ratios.sum() + prior_count) / (len(ratios) + prior_count)))

    def predict_labels(self, standard_points: np.ndarray) -> np.ndarray:
        """`(m, steps)`, as the surrogate has them."""
        labels = [step.compute_scores(standard_points) > 0 for step in self.block.steps]
        return np.array(labels, bool).reshape(len(labels), len(standard_points)).T

    def predict_failures(self, standard_points: np.ndarray) -> np.ndarray:
        boundary = self.block.failure_boundary
        return boundary.compute_scores(standard_points) > 0 if boundary else np.zeros(len(standard_points), bool)

    def predict_residuals(self, standard_points: np.ndarray) -> np.ndarray:
        return self.residual_mean.predict(standard_points, self.predict_labels(standard_points))

    def predict_chi_squares(self, standard_points: np.ndarray) -> np.ndarray:
        return (self.predict_residuals(standard_points) ** 2).sum(axis=1)

    def predict_variances(self, standard_points: np.ndarray) -> np.ndarray:
        return self.process.predict_variances(standard_points, self.predict_labels(standard_points))


def fit_block(task: FitTask) -> BlockFit:
    state = task.state if task.is_frozen and task.state else update_fit_state(task)
    prior = StandardPrior(task.priors, task.basis, task.joint_prior)
    training = build_training_set(task, state, state.is_outlier)
    process = tighten_spurious_modes(training, state.hyperparameters)
    residual_mean = PredictiveMean.from_process(process, process.compute_coefficients(training.residuals))
    left_out_errors, left_out_variances = process.cross_validate(training.residuals)
    laplace = approximate_at_best_point(training, residual_mean, prior)
    points = training.inputs.standard_points
    step_classifiers = [classify_step(points, log_odds, laplace) for log_odds in state.step_log_odds[training.rows].T]
    failure_classifier = classify_failures(task, laplace)
    block = OutputBlock(
        cells=task.observations.cells,
        coefficients=process.compute_coefficients(training.outputs),
        centres=process.warped_points,
        warp=process.hyperparameters.warp,
        projection=process.hyperparameters.projection,
        informed_subspace=find_informed_subspace(task, training, residual_mean, prior),
        steps=tuple(classifier.boundary for classifier in step_classifiers),
        failure_boundary=failure_classifier.boundary if failure_classifier else None,
    )
    if process.hyperparameters.matern_variance < MIN_MATERN_VARIANCE:
        block = drop_centres(block, len(task.basis.degrees))
    return BlockFit(
        task=task,
        state=state,
        training=training,
        block=block,
        residual_mean=residual_mean,
        process=process,
        left_out_errors=left_out_errors,
        left_out_variances=left_out_variances,
        step_classifiers=step_classifiers,
        failure_classifier=failure_classifier,
        prior=prior,
        laplace=laplace,
        solver_noise_sds=solver_noise.estimate_noise_sds(training, process) if state.noise_variance else None,
    )


def tighten_spurious_modes(training: TrainingSet, vector: np.ndarray) -> GaussianProcess:
    """Reduce the nugget at runs far from the data that the fit would take for good ones, which would be false modes."""
    inputs = training.inputs
    margin = get_chi_square_margin(inputs.standard_points.shape[1])
    process = GaussianProcess(inputs, vector)
    for _ in range(settings.SPURIOUS_MODE_ITERATIONS):
        discounts = process.nuggets - process.hyperparameters.nugget
        fitted_residuals = training.residuals - discounts[:, None] * process.solve(training.residuals).dual_weights
        fitted_excess = (fitted_residuals**2).sum(axis=1) - training.near_chi_square
        excess = inputs.excess_chi_square
        is_spurious = (excess > margin) & (fitted_excess < np.minimum(excess / 8, settings.SCREENED_MARGINS * margin))
        if not is_spurious.any():
            break
        inputs = replace(
            inputs, excess_chi_square=np.where(is_spurious, excess / settings.SPURIOUS_MODE_DIVISOR, excess)
        )
        process = GaussianProcess(inputs, vector)
    return process


def drop_centres(block: OutputBlock, term_count: int) -> OutputBlock:
    matern_rows = slice(term_count, term_count + len(block.centres))
    return replace(block, coefficients=np.delete(block.coefficients, matern_rows, axis=0), centres=block.centres[:0])
