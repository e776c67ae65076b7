"""Propose steps that would explain what the smooth fit finds hard to follow.

With C the covariance of the fit and Y the training residuals, adding a constant jump to the points whose label z is 1
reduces the quadratic form tr(Yᵀ C⁻¹ Y) by the *gain* |zᵀ C⁻¹ Y|² / zᵀ C⁻¹ z. Proposals maximize this over z.
"""

from dataclasses import dataclass

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.geometry import LaplaceApproximation
from hpcuq.surrogate.gaussian_process import GaussianProcess


@dataclass(frozen=True)
class StepProposal:
    labels: np.ndarray  # (n,)
    height: float
    score: float  # the gain in log likelihood at the present hyperparameters, less what chance would give


def propose_step(process: GaussianProcess, residuals: np.ndarray, laplace: LaplaceApproximation) -> StepProposal | None:
    """The better of the best plane and the best free labels, unless chance would explain its gain."""
    points = process.inputs.standard_points
    point_count, parameter_count = points.shape
    precision_root = process.compute_precision_root()
    precision = precision_root.T @ precision_root
    solution = process.solve(residuals)
    dual_products = solution.dual_weights @ solution.dual_weights.T

    def create_proposal(labels: np.ndarray, chance_gain: float) -> StepProposal:
        labels = labels ^ labels[np.argmin(process.inputs.excess_chi_square)]  # the prior mean must not be a sentinel
        projection = labels @ solution.dual_weights
        jump = projection / max(labels @ precision @ labels, 1e-300)
        explained_fraction = min(jump @ projection / (solution.quadratic_form + 1e-300), 1 - 1e-9)
        height = float(np.linalg.norm(jump))
        is_valid = settings.MIN_STEP_HEIGHT < height < np.inf and min(labels.sum(), (~labels).sum()) > 1
        score = -point_count / 2 * np.log1p(-explained_fraction) - chance_gain
        return StepProposal(labels, height, score if is_valid else -np.inf)

    direction_count = int(np.clip(settings.STEP_SEARCH_OPERATIONS / point_count**2, 2, settings.STEP_PLANE_STARTS))
    directions = np.random.default_rng(point_count).standard_normal((direction_count, parameter_count))
    projections = np.vstack([directions @ laplace.whiten(points).T, points.T[:direction_count]])
    planes, plane_gains = find_best_half_spaces(projections, precision, dual_products)
    single_gains = np.diag(dual_products) / np.diag(precision)
    single_points = np.eye(point_count, dtype=bool)[np.argsort(-single_gains)[: settings.STEP_POINT_STARTS]]
    free_labels, free_gains = flip_labels(np.vstack([single_points, planes]), precision, dual_products)
    # Where the nugget dominates, free labels can follow any residuals.
    nugget_fraction = np.mean(process.hyperparameters.nugget * np.diag(precision))
    free_chance_gain = settings.CHANCE_STEP_GAIN + nugget_fraction * point_count * np.log(2)
    proposals = [
        create_proposal(free_labels[free_gains.argmax()], free_chance_gain),
        create_proposal(planes[plane_gains.argmax()], settings.CHANCE_STEP_GAIN),
    ]
    proposal = max(proposals, key=lambda proposal: proposal.score)
    return proposal if proposal.score > 0 else None


def compute_gains(numerators: np.ndarray, denominators: np.ndarray, diagonal_sums: np.ndarray) -> np.ndarray:
    """Labels that are constant, or that the covariance already holds, leave a denominator of rounding errors."""
    return np.divide(
        numerators, denominators, out=np.zeros(numerators.shape), where=denominators > 1e-11 * diagonal_sums
    )


def find_best_half_spaces(
    projections: np.ndarray, precision: np.ndarray, dual_products: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `(directions, n)` projections, the labels of the split with the highest gain, and that gain."""
    labels = []
    best_gains = []
    for row in projections:
        ranks = np.unique(row, return_inverse=True)[1]
        split_indices = np.maximum.outer(ranks, ranks).ravel()  # the first split whose labelled side holds both points
        numerators = np.bincount(split_indices, dual_products.ravel()).cumsum()
        denominators = np.bincount(split_indices, precision.ravel()).cumsum()
        gains = compute_gains(numerators, denominators, np.bincount(ranks, np.diag(precision)).cumsum())
        point_counts = np.bincount(ranks).cumsum()
        gains[(point_counts < 2) | (point_counts > len(row) - 2)] = 0
        labels.append(ranks <= gains.argmax())
        best_gains.append(gains.max())
    return np.array(labels), np.array(best_gains)


def flip_labels(labels: np.ndarray, precision: np.ndarray, dual_products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In each row of `labels`, flip the best label until none raises the gain. Returns the labels and their gains."""
    labels = np.unique(labels, axis=0)
    gains = np.zeros(len(labels))
    active = np.arange(len(labels))
    for _ in range(settings.MAX_LABEL_FLIPS):
        current = labels[active].astype(float)
        signs = 1 - 2 * current
        terms = []
        for matrix in (dual_products, precision):
            products = current @ matrix
            value = (products * current).sum(axis=1, keepdims=True)
            terms.append(np.hstack([value, value + 2 * signs * products + np.diag(matrix)]))
        diagonal_sums = (current @ np.diag(precision))[:, None] + np.r_[0, np.diag(precision)]
        options = compute_gains(terms[0], terms[1], diagonal_sums)  # for no flip, and then for each
        options[:, 0] *= 1 + 1e-6
        best_options = options.argmax(axis=1)
        gains[active] = options.max(axis=1)
        active = active[best_options > 0]
        if not len(active):
            break
        labels[active, best_options[best_options > 0] - 1] ^= True
    return labels, gains
