"""Approximate the posterior by fitted marginals and a Gaussian copula, and measure the error of that approximation."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hpcuq.analysis import settings
from hpcuq.analysis.convergence import get_min_ess
from hpcuq.analysis.marginal_fits import MarginalFit, fit_distribution
from hpcuq.analysis.population import get_spread_parameters
from hpcuq.analysis.thinning import thin_evenly
from hpcuq.errors import HpcuqError
from hpcuq.records.posterior import NamedArrays
from hpcuq.records.summary import CalibrationSummary
from hpcuq.study.priors import Prior, compute_quantiles

MIN_EIGENVALUE = 1e-12  # keeps the whitening finite for perfectly correlated draws


@dataclass(frozen=True)
class ApproximationLoss:
    """The differences between the approximation and the posterior draws."""

    max_cdf_error: float  # over the marginals
    max_correlation_error: float  # over the linear correlations
    outside_fraction: float  # of its points, outside the posterior's 95 % highest-density region; 0.05 if exact

    @property
    def is_excessive(self) -> bool:
        return (
            self.max_cdf_error > settings.MAX_COPULA_CDF_ERROR
            or self.max_correlation_error > settings.MAX_COPULA_CORRELATION_ERROR
            or self.outside_fraction > settings.MAX_COPULA_OUTSIDE_FRACTION
        )


@dataclass(frozen=True)
class CopulaApproximation:
    fits: dict[str, MarginalFit]  # by parameter
    rank_correlations: np.ndarray  # (parameters, parameters): Spearman's, in the order of `fits`
    loss: ApproximationLoss


def fit_copula(findings: CalibrationSummary, parameter_draws: NamedArrays) -> CopulaApproximation:
    """Fit the approximation to `parameter_draws`: `(draws,)` by parameter, with the chains concatenated.

    Raises:
        HpcuqError: If all draws of a parameter are equal.
    """
    fits = {name: _fit_marginal(findings, name, values) for name, values in parameter_draws.items()}
    points = np.column_stack([thin_evenly(values, settings.MAX_SUMMARY_DRAWS) for values in parameter_draws.values()])
    rank_correlations = _compute_rank_correlations(points)
    return CopulaApproximation(fits, rank_correlations, _measure_loss(points, list(fits.values()), rank_correlations))


def _fit_marginal(findings: CalibrationSummary, name: str, values: np.ndarray) -> MarginalFit:
    variable_names = [name, f"{name}_spread"] if name in get_spread_parameters(findings) else [name]
    ess = min(get_min_ess(findings.summary[variable_name]) for variable_name in variable_names)
    bounds = Prior.from_record(findings.priors[name]).bounds
    fit = fit_distribution(values.reshape(findings.sampler["chains"], -1), bounds, ess)
    if fit is None:
        raise HpcuqError(
            f"Cannot fit a distribution to {name}: all its draws are equal. Sample again with the default sampler."
        )
    return fit


def _compute_rank_correlations(points: np.ndarray) -> np.ndarray:
    """Return Spearman's matrix of `(draws, variables)`. Ties get their average rank."""
    sorted_points = np.sort(points, axis=0)
    doubled_ranks = [
        np.searchsorted(sorted_column, column) + np.searchsorted(sorted_column, column, "right")
        for sorted_column, column in zip(sorted_points.T, points.T)
    ]
    return np.atleast_2d(np.corrcoef(doubled_ranks))


def _sample_copula(
    fits: list[MarginalFit], rank_correlations: np.ndarray, point_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return `(points, variables)`, joining the marginals through correlated normal scores as Dakota does."""
    score_correlations = 2 * np.sin(np.pi * rank_correlations / 6)  # Pearson's from Spearman's, for normal variables
    eigenvalues, eigenvectors = np.linalg.eigh(score_correlations)
    scores = rng.standard_normal((point_count, len(fits))) @ (eigenvectors * np.sqrt(eigenvalues.clip(0))).T
    return compute_quantiles([fit.distribution for fit in fits], special.ndtr(scores / scores.std(axis=0)))


def _measure_loss(points: np.ndarray, fits: list[MarginalFit], rank_correlations: np.ndarray) -> ApproximationLoss:
    copula_points = _sample_copula(fits, rank_correlations, settings.COPULA_SAMPLE_COUNT, np.random.default_rng(0))
    correlations = np.atleast_2d(np.corrcoef(points.T))
    tested_points = copula_points[: settings.COPULA_TESTED_POINT_COUNT]
    return ApproximationLoss(
        max_cdf_error=max(fit.max_cdf_error for fit in fits),
        max_correlation_error=float(np.abs(np.corrcoef(copula_points.T) - correlations).max()),
        outside_fraction=estimate_outside_fraction(tested_points, points, correlations),
    )


def estimate_outside_fraction(tested_points: np.ndarray, draws: np.ndarray, correlations: np.ndarray) -> float:
    """Return the fraction of `tested_points` outside the highest-density region of `draws`, which are in chain order.

    The density is estimated from the distance to the k-th nearest neighbour among the first half of the draws, after
    whitening. The second half sets the threshold on that distance.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    mean = draws.mean(axis=0)
    whitening = eigenvectors / np.sqrt(eigenvalues.clip(MIN_EIGENVALUE)) / draws.std(axis=0)[:, None]
    reference_draws, held_out_draws = (
        (thin_evenly(half, settings.COPULA_REFERENCE_DRAW_COUNT) - mean) @ whitening
        for half in np.array_split(draws, 2)
    )
    held_out_distances = _compute_neighbour_distances(held_out_draws, reference_draws)
    tested_distances = _compute_neighbour_distances((tested_points - mean) @ whitening, reference_draws)
    return float(np.mean(tested_distances > np.quantile(held_out_distances, settings.COPULA_REGION_PROBABILITY)))


def _compute_neighbour_distances(points: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Return each point's squared distance to its k-th nearest neighbour in `references`."""
    squared_distances = (points**2).sum(axis=1)[:, None] - 2 * points @ references.T + (references**2).sum(axis=1)
    neighbour_index = min(settings.COPULA_NEIGHBOUR_RANK, len(references)) - 1
    return np.partition(squared_distances, neighbour_index, axis=1)[:, neighbour_index]
