"""The error covariance at posterior draws of the inferred noise variables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hpcuq.probability.settings import FACTORIZATION_OVERHEAD, MAX_FACTORIZATION_COST
from hpcuq.study.covariance_term import CovarianceTerm, Hyperparameter, resolve_hyperparameter
from hpcuq.study.noise import Noise

type NoiseDraws = Mapping[str, np.ndarray]  # `(n,)` joint draws by variable name; other variables may be present


class NoiseBatch(NamedTuple):
    """Draws that share one covariance matrix."""

    draws: slice
    noise_values: dict[str, float]
    noise: Noise  # with its relative terms fixed at the predictions of these draws


def batch_noise_draws(
    noise: Noise,
    noise_draws: NoiseDraws,
    predictions: np.ndarray,
    cell_count: int,
    factorization_count: int = 1,
    max_cost: float = MAX_FACTORIZATION_COST,
) -> Iterator[NoiseBatch]:
    """Yield one batch per draw or, if that would cost too much, a single batch at the median noise and prediction.

    Args:
        noise: Names the inferred variables.
        noise_draws: Their draws.
        predictions: The `(n, cells)` predictions at those draws.
        cell_count: The order of the covariance matrix that the caller factorizes.
        factorization_count: How many such factorizations the caller makes per batch.
        max_cost: The multiplications that all factorizations may take.
    """
    cost = len(predictions) * factorization_count * (cell_count**3 + FACTORIZATION_OVERHEAD)
    if not noise.priors and not noise.has_relative_terms:
        yield NoiseBatch(slice(0, len(predictions)), {}, noise)
    elif cost > max_cost:
        noise_values = {name: float(np.median(noise_draws[name])) for name in noise.priors}
        yield NoiseBatch(slice(0, len(predictions)), noise_values, noise.fix_relative_scales(np.median(predictions, 0)))
    else:
        has_relative_terms = noise.has_relative_terms
        for draw, prediction in enumerate(predictions):
            noise_values = {name: float(noise_draws[name][draw]) for name in noise.priors}
            draw_noise = noise.fix_relative_scales(prediction) if has_relative_terms else noise
            yield NoiseBatch(slice(draw, draw + 1), noise_values, draw_noise)


def stack_covariances(noise: Noise, batches: Sequence[NoiseBatch], cells: np.ndarray) -> np.ndarray:
    """Return the `(batches, cells, cells)` covariance matrices of `batches`, which were made from `noise`.

    A term of which only the amplitude differs between batches is evaluated once.
    """
    covariances = np.zeros((len(batches), len(cells), len(cells)))
    for index, term in enumerate(noise.terms):
        _, term_indices, cell_indices = np.intersect1d(term.cells, cells, assume_unique=True, return_indices=True)
        has_constant_shape = not term.is_relative and not isinstance(term.length, str)
        unit_covariances = []
        for batch in batches[:1] if has_constant_shape else batches:
            length = resolve_hyperparameter(term.length, batch.noise_values)
            unit_covariances.append(batch.noise.terms[index].compute_unit_covariance(term_indices, length))
        amplitudes = np.array([resolve_hyperparameter(term.amplitude, batch.noise_values) for batch in batches])
        covariances[:, cell_indices[:, None], cell_indices] += amplitudes[:, None, None] ** 2 * unit_covariances
    return covariances


def get_hyperparameter_draws(hyperparameter: Hyperparameter, noise_draws: NoiseDraws) -> np.ndarray:
    """Return the draws of a sampled variable as `(n, 1)`, or a constant as `(1, 1)`."""
    return np.reshape(noise_draws[hyperparameter] if isinstance(hyperparameter, str) else hyperparameter, (-1, 1))


def compute_marginal_sds(
    noise: Noise, noise_draws: NoiseDraws, predictions: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """Compute the square roots of the covariance's diagonal at the sorted `cells`, as `(n, cells)`."""
    variances = np.zeros((len(predictions), len(cells)))
    for term, term_indices, cell_indices in noise.find_overlapping_terms(cells):
        amplitudes = get_hyperparameter_draws(term.amplitude, noise_draws)
        variances[:, cell_indices] += (amplitudes * term.compute_scales(term_indices, predictions)) ** 2
    return np.sqrt(variances)


def sample_normal_errors(
    noise: Noise, noise_draws: NoiseDraws, predictions: np.ndarray, cells: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw errors shaped like `predictions`, as a sum over the terms. They are zero outside the sorted `cells`."""
    errors = np.zeros(predictions.shape)
    for term, indices, _ in noise.find_overlapping_terms(cells):
        sds = get_hyperparameter_draws(term.amplitude, noise_draws) * term.compute_scales(indices, predictions)
        lengths = get_hyperparameter_draws(term.length, noise_draws)[:, 0]
        errors[:, term.cells[indices]] += sds * _sample_unit_errors(term, indices, lengths, len(predictions), rng)
    return errors


def sample_multivariate_normal(covariance: np.ndarray, draw_count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `(draw_count, order)` values from N(0, `covariance`), which may be singular."""
    mean = np.zeros(len(covariance))
    return rng.multivariate_normal(mean, covariance, draw_count, check_valid="ignore", method="eigh")


def _sample_unit_errors(
    term: CovarianceTerm, indices: np.ndarray, lengths: np.ndarray, draw_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw `(draw_count, indices)` standard normal errors with the term's correlation at one or n `lengths`."""
    if term.is_independent:
        return rng.standard_normal((draw_count, len(indices)))
    if not term.is_markov:
        unit_term = replace(term, scale=np.ones(len(term.cells)))
        correlations = (unit_term.compute_unit_covariance(indices, length) for length in lengths)
        return np.vstack(
            [sample_multivariate_normal(matrix, draw_count // len(lengths), rng) for matrix in correlations]
        )
    assert term.positions is not None
    times = term.positions[indices, 0]
    errors = rng.standard_normal((len(indices), draw_count))
    for previous, current in pairwise(np.argsort(times)):
        correlation = np.exp((times[previous] - times[current]) / lengths)
        errors[current] = correlation * errors[previous] + np.sqrt(1 - correlation**2) * errors[current]
    return errors.T
