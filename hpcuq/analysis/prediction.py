"""Posterior predictive draws: the model's outputs, plus its discrepancy, plus measurement errors."""

from collections.abc import Callable

import numpy as np

from hpcuq.analysis.settings import MAX_PREDICTED_VALUES, MAX_PREDICTION_DRAWS, MIN_PREDICTION_DRAWS
from hpcuq.probability.covariance import batch_noise_draws, sample_multivariate_normal
from hpcuq.probability.settings import MAX_FACTORIZATION_COST
from hpcuq.records.posterior import NamedArrays, PosteriorRecord
from hpcuq.study.covariance_term import resolve_hyperparameter
from hpcuq.study.study import Study

type Predictor = Callable[[np.ndarray], np.ndarray]  # maps (points, parameters) to (points, cells)


def get_prediction_draw_count(study: Study) -> int:
    """Return the number of draws at which all cells of the study's table can be predicted in bounded memory."""
    return int(np.clip(MAX_PREDICTED_VALUES // study.data.values.size, MIN_PREDICTION_DRAWS, MAX_PREDICTION_DRAWS))


def has_discrepancy(posterior: PosteriorRecord) -> bool:
    """Return whether the calibration had a discrepancy term for any output."""
    keys = posterior.provenance["study"]
    noise_sections = [section["noise"] for section in ([keys] if "noise" in keys else keys["datasets"].values())]
    return any(
        "discrepancy" in section for noise in noise_sections for section in (noise, *noise.get("outputs", {}).values())
    )


def sample_posterior_predictive(
    study: Study, variables: NamedArrays, outputs: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return `(draws, cells)` replicated measurements.

    Args:
        study: The calibrated study.
        variables: Joint posterior draws, `(draws,)` by variable name.
        outputs: The `(draws, cells)` outputs of the model at those draws.
        rng: The source of the discrepancy and the measurement errors.
    """
    from hpcuq.probability.likelihoods.registry import create_likelihood  # lazy, because it imports Numba

    data = study.data
    if study.datasets:
        replicates = np.full(outputs.shape, np.nan)
        for dataset in study.datasets:
            own_variables = {name: variables[joined_name] for name, joined_name in dataset.variable_names.items()}
            own_outputs = outputs[:, dataset.cells]
            replicates[:, dataset.cells] = sample_posterior_predictive(dataset.study, own_variables, own_outputs, rng)
        return replicates
    discrepancy = sample_discrepancy(study, variables, outputs, data.columns, rng)
    likelihood = create_likelihood(study.noise.drop_discrepancy())
    measurements = likelihood.sample_measurements(outputs, variables, np.flatnonzero(data.measured), rng)
    return study.noise.add_errors(measurements, discrepancy.reshape(len(outputs), -1))


def sample_discrepancy(
    study: Study,
    variables: NamedArrays,
    outputs: np.ndarray,
    conditions: NamedArrays,
    rng: np.random.Generator,
    max_cost: float = MAX_FACTORIZATION_COST,
) -> np.ndarray:
    """Sample the model discrepancy at `conditions`, given the residuals of the calibration.

    The discrepancy is a Gaussian process (Kennedy and O'Hagan 2001). Given residuals r with covariance C, it is normal
    with mean Kᵀ C⁻¹ r and covariance K* - Kᵀ C⁻¹ K. K* is its prior covariance at the new conditions, and K its
    covariance between the fitted cells and the new conditions.

    Args:
        study: The calibrated study.
        variables: Joint posterior draws, `(draws,)` by variable name.
        outputs: The `(draws, cells)` outputs of the model on the calibration's table, at those draws.
        conditions: The `(rows,)` columns of the table to predict at.
        rng: The source of the draws.
        max_cost: Above this many multiplications, the median covariance serves all draws.

    Returns:
        `(draws, rows, outputs)`; zero for an output without a discrepancy term, and of the logarithm for one with
        log-scale errors.
    """
    data = study.data
    noise = study.noise
    residuals = noise.to_error_scale(data.values.ravel()) - noise.to_error_scale(outputs)
    output_count = len(data.outputs)
    row_count = len(next(iter(conditions.values()))) if conditions else len(data.values)
    draws = np.zeros((len(residuals), row_count, output_count))
    _, blocks = noise.split_into_blocks(np.flatnonzero(data.fitted))
    for term in noise.terms:
        if not term.is_discrepancy:
            continue
        output_index = term.cells[0] % output_count
        overlapping_blocks = [block for block in blocks if np.isin(block, term.cells).any()]
        known_cells = np.sort(np.concatenate([term.cells[:0], *overlapping_blocks]))
        in_term = np.isin(known_cells, term.cells)
        known_count = in_term.sum()
        # The extended term lists its own cells first, and then the new rows.
        extended_term = term.extend_to_conditions(conditions)
        members = np.r_[np.searchsorted(term.cells, known_cells[in_term]), len(term.cells) + np.arange(row_count)]
        batches = batch_noise_draws(noise, variables, outputs, len(known_cells) + row_count, output_count, max_cost)
        for batch, noise_values, batch_noise in batches:
            amplitude = resolve_hyperparameter(term.amplitude, noise_values)
            length = resolve_hyperparameter(term.length, noise_values)
            joint_covariance = amplitude**2 * extended_term.compute_unit_covariance(members, length)
            cross_covariance = np.zeros((len(known_cells), row_count))
            cross_covariance[in_term] = joint_covariance[:known_count, known_count:]
            gain = np.linalg.solve(batch_noise.compute_covariance(known_cells, noise_values), cross_covariance)
            conditional_covariance = joint_covariance[known_count:, known_count:] - cross_covariance.T @ gain
            deviations = sample_multivariate_normal(conditional_covariance, len(draws[batch]), rng)
            draws[batch, :, output_index] = residuals[batch][:, known_cells] @ gain + deviations
    return draws
