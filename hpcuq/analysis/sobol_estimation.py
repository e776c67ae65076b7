"""Estimate Sobol' indices on a sparse grid, assess their accuracy, and select the parameters that can be fixed."""

from dataclasses import dataclass

import numpy as np

from hpcuq.analysis import settings
from hpcuq.analysis.sensitivity import compute_conditional_noise_sds, find_detectable_effects, select_parameter_names
from hpcuq.analysis.settings import SOBOL_VALIDATION_POINT_COUNT
from hpcuq.analysis.sobol_indices import SobolIndices, compute_sobol_indices, truncate_heavy_tails
from hpcuq.study.priors import compute_quantiles
from hpcuq.study.study import Study
from hpcuq.surrogate.sparse_grid import SparseGrid

NEGLIGIBLE_RELATIVE_ERROR = 1e-9  # of the largest output; a smaller error is rounding


@dataclass(frozen=True)
class SobolEstimate:
    """The indices from one grid, and the evidence of their accuracy."""

    indices: SobolIndices
    relative_errors: np.ndarray  # (measurements,): RMS error at the validation points, divided by the output's sd
    max_index_change: float  # from the previous precision; NaN if there is none
    grid_point_count: int
    failed_point_count: int  # grid and validation points at which a run failed

    @property
    def max_error(self) -> float:
        return float(self.relative_errors.max())

    @property
    def median_error(self) -> float:
        """The median of the nonzero relative errors, which omits constant outputs."""
        errors = self.relative_errors
        return float(np.median(errors[errors > 0])) if errors.any() else 0.0

    @property
    def is_converged(self) -> bool:
        if self.max_error < settings.SOBOL_EXACT_ERROR:
            return True
        is_stable = self.max_index_change < settings.SOBOL_CONVERGED_CHANGE
        return is_stable and self.max_error < settings.SOBOL_CONVERGED_ERROR

    @property
    def is_unreliable(self) -> bool:
        is_unstable = self.max_index_change > settings.SOBOL_UNRELIABLE_CHANGE
        point_count = self.grid_point_count + SOBOL_VALIDATION_POINT_COUNT
        return (
            (is_unstable and self.max_error > settings.SOBOL_CONVERGED_ERROR)
            or self.median_error > settings.SOBOL_UNRELIABLE_ERROR
            or bool(np.isinf(self.relative_errors).any())
            or self.failed_point_count > settings.SOBOL_MAX_FAILED_FRACTION * point_count
        )


@dataclass(frozen=True)
class ParameterSelection:
    """The parameters whose total index is below the threshold at every measurement, split by their effect."""

    effects: np.ndarray  # (parameters,): the RMS effect of every parameter on all measurements, in noise sd
    fixable_parameters: list[str]  # the data cannot detect their effect
    detectable_parameters: list[str]  # the data can detect it, despite the small index


def sample_validation_points(study: Study) -> np.ndarray:
    """Return `(points, parameters)` from the prior, at which the expansion is compared with the model."""
    rng = np.random.default_rng([study.spec.seed, *b"sobol"])  # the label determines which stored runs are reused
    uniform_draws = rng.random((SOBOL_VALIDATION_POINT_COUNT, len(study.priors)))
    return compute_quantiles([truncate_heavy_tails(prior) for prior in study.priors.values()], uniform_draws)


def estimate_sobol_indices(
    study: Study, grid: SparseGrid, validation_points: np.ndarray, outputs: np.ndarray, previous: SobolEstimate | None
) -> SobolEstimate:
    """Interpolate the outputs on `grid`, and compute the indices and the validation error of that expansion.

    Args:
        study: Gives the priors.
        grid: The sparse grid.
        validation_points: From `sample_validation_points`.
        outputs: `(points, measurements)` at the grid points and then the validation points; NaN where a run failed.
        previous: The estimate at the previous precision, if any.
    """
    grid_point_count = len(grid.points)
    expansion = grid.interpolate(outputs[:grid_point_count])
    priors = list(study.priors.values())
    indices = compute_sobol_indices(priors, expansion.box, expansion.degrees, expansion.coefficients)
    predictions = grid.basis.evaluate(grid.basis.to_standard(validation_points)) @ expansion.coefficients
    return SobolEstimate(
        indices=indices,
        relative_errors=_compute_relative_errors(predictions, outputs[grid_point_count:], indices.variance),
        max_index_change=np.nan if previous is None else _compute_max_change(indices, previous.indices),
        grid_point_count=grid_point_count,
        failed_point_count=int((~np.isfinite(outputs)).any(axis=1).sum()),
    )


def select_fixable_parameters(study: Study, estimate: SobolEstimate, threshold: float) -> ParameterSelection:
    """Classify the parameters whose total indices are below `threshold`. An unreliable estimate selects none."""
    indices = estimate.indices
    effects = np.sqrt(np.nan_to_num(indices.total).T @ (indices.variance / compute_conditional_noise_sds(study) ** 2))
    if estimate.is_unreliable:
        return ParameterSelection(effects, fixable_parameters=[], detectable_parameters=[])
    has_small_index = ~(indices.total >= threshold).any(axis=0)
    is_detectable = find_detectable_effects(study, effects)
    return ParameterSelection(
        effects=effects,
        fixable_parameters=select_parameter_names(study, has_small_index & ~is_detectable),
        detectable_parameters=select_parameter_names(study, has_small_index & is_detectable),
    )


def _compute_max_change(current: SobolIndices, previous: SobolIndices) -> float:
    changes = np.nan_to_num([current.main, current.total]) - np.nan_to_num([previous.main, previous.total])
    return float(np.abs(changes).max())


def _compute_relative_errors(predictions: np.ndarray, outputs: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return each measurement's RMS error over the successful runs, divided by its sd.

    The result is infinite if no run succeeded, or if the output varies although it is constant on the grid.
    """
    errors = np.ma.masked_invalid(predictions - outputs)
    rms_errors = np.sqrt((errors**2).mean(axis=0).filled(np.inf))
    rounding_errors = NEGLIGIBLE_RELATIVE_ERROR * np.nan_to_num(np.abs(outputs)).max(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(rms_errors <= rounding_errors, 0.0, rms_errors / np.sqrt(np.nan_to_num(variance)))
