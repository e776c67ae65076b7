"""The compiled log likelihood where some errors have a Student-t distribution, or are relative to the prediction.

The other cells keep the folded Gaussian kernel. These cannot be folded, so their residual rows hold the predictions
themselves. They are divided into *segments*, which are independent of each other.
"""

from math import log as scalar_log
from math import pi
from typing import NamedTuple

import numpy as np

from hpcuq.probability.likelihoods import gaussian_kernel
from hpcuq.probability.likelihoods.gaussian_kernel import FIXED, GaussianTables, add_dense_log_density, add_dense_terms
from hpcuq.probability.settings import MAX_DEGREES_OF_FREEDOM
from hpcuq.runtime.jit_cache import inline_kernel
from hpcuq.runtime.simd import Lanes, broadcast, exp, load, log, minimum, store

# The kinds of segment.
STUDENT = 0  # independent Student-t errors
FILTERED = 1  # normal errors, independent or correlated through the few states of a Kalman filter
DENSE = 2  # normal errors whose covariance is factorized at every step

NO_STATE = -1  # in place of a state's index, for a term that is independent between cells

SEGMENT_DTYPE = np.dtype(
    [
        ("kind", "i8"),
        ("block", "i8"),
        ("first_row", "i8"),  # among the residual rows
        ("first_cell", "i8"),  # in `MixedTables.measurements`
        ("size", "i8"),
        ("state_count", "i8"),
        ("freedom_variable", "i8"),  # the index of the inferred degrees of freedom, or FIXED
        ("degrees_of_freedom", "f8"),  # if they are fixed
    ]
)
# The contribution of one covariance term to one cell's error.
LOADING_DTYPE = np.dtype(
    [
        ("scale", "f8"),  # with any fixed amplitude
        ("amplitude", "i8"),  # the index of a variable, or FIXED
        ("is_relative", "i8"),
        ("state", "i8"),
        ("length", "i8"),  # the index of a variable, or FIXED
        ("transition", "f8"),  # since the term's previous cell: the correlation if `length` is FIXED, else the time
    ]
)

_LOG_2_PI = scalar_log(2 * pi)
_GAMMA_SHIFT = 8  # steps of the recurrence of Γ, after which three terms of its asymptotic series give 1e-9


class MixedTables(NamedTuple):
    """The distribution of the residual rows."""

    gaussian: GaussianTables  # of the rows outside the segments
    segments: np.ndarray  # SEGMENT_DTYPE
    measurements: np.ndarray  # of the segments' cells, in order
    loading_offsets: np.ndarray  # (cells + 1,): delimit each cell's loadings
    loadings: np.ndarray  # LOADING_DTYPE
    # As `dense_terms` and `dense_entries` of `GaussianTables`, with a segment's index as the index of a dense set.
    relative_terms: np.ndarray
    relative_entries: np.ndarray
    absolute_terms: np.ndarray
    absolute_entries: np.ndarray

    @property
    def block_count(self) -> int:
        return self.gaussian.block_count

    @property
    def scratch_row_count(self) -> int:
        state_count = int(self.segments["state_count"].max(initial=0))
        dense_size = int(self.segments["size"][self.segments["kind"] == DENSE].max(initial=0))
        return max(self.gaussian.scratch_row_count, state_count * (state_count + 3), dense_size**2)

    def add_log_normalizers(self, offsets: np.ndarray) -> MixedTables:
        return self._replace(gaussian=self.gaussian.add_log_normalizers(offsets))


@inline_kernel
def compute_block_log_likelihoods(
    tables: MixedTables, values: np.ndarray, residuals: np.ndarray, scratch: np.ndarray, result: np.ndarray
) -> None:
    """Compute the normalized log likelihood of each block. The arguments are as for the Gaussian kernel."""
    gaussian_kernel.compute_block_log_likelihoods(tables.gaussian, values, residuals, scratch, result)
    for index in range(len(tables.segments)):
        segment = tables.segments[index]
        rows = residuals[segment.first_row :]
        if segment.kind == STUDENT:
            log_density = _compute_student_log_density(tables, index, values, rows)
        elif segment.kind == FILTERED:
            log_density = _compute_filtered_log_density(tables, index, values, rows, scratch)
        else:
            _prepare_dense_segment(tables, index, values, rows, scratch)
            add_dense_log_density(scratch, segment.size, rows, result, segment.block)
            log_density = broadcast(-0.5 * _LOG_2_PI * segment.size)
        store(result, segment.block, load(result, segment.block) + log_density)


@inline_kernel
def _compute_loading_sd(loadings: np.ndarray, index: int, values: np.ndarray, prediction: Lanes) -> Lanes:
    loading = loadings[index]
    sd = broadcast(loading.scale)
    if loading.amplitude != FIXED:
        sd *= load(values, loading.amplitude)
    if loading.is_relative:
        sd *= abs(prediction)
    return sd


@inline_kernel
def _compute_student_log_density(tables: MixedTables, index: int, values: np.ndarray, rows: np.ndarray) -> Lanes:
    """Sum log Γ((ν+1)/2) - log Γ(ν/2) - log(ν π s²) / 2 - (ν+1)/2 log(1 + r² / (ν s²)) over a segment."""
    segment = tables.segments[index]
    freedom = broadcast(segment.degrees_of_freedom)
    if segment.freedom_variable != FIXED:
        freedom = load(values, segment.freedom_variable)
    freedom = minimum(freedom, MAX_DEGREES_OF_FREEDOM)
    deviance = broadcast(0.0)
    for row in range(segment.size):
        cell = segment.first_cell + row
        prediction = load(rows, row)
        squared_scale = broadcast(0.0)
        for loading_index in range(tables.loading_offsets[cell], tables.loading_offsets[cell + 1]):
            sd = _compute_loading_sd(tables.loadings, loading_index, values, prediction)
            squared_scale += sd * sd
        residual = tables.measurements[cell] - prediction
        deviance += log(squared_scale) + (freedom + 1) * log(1 + residual * residual / (freedom * squared_scale))
    return segment.size * (_compute_log_gamma_ratio(0.5 * freedom) - 0.5 * log(pi * freedom)) - 0.5 * deviance


@inline_kernel
def _compute_log_gamma_ratio(x: Lanes) -> Lanes:
    """Compute log Γ(x + 1/2) - log Γ(x), which is log(x) / 2 - 1/(8x) + 1/(192x³) - 1/(640x⁵) + ... for large x."""
    factor = broadcast(1.0)
    for step in range(_GAMMA_SHIFT):
        factor *= (x + step) / (x + (step + 0.5))
    inverse = 1 / (x + _GAMMA_SHIFT)
    square = inverse * inverse
    return log(factor) - 0.5 * log(inverse) - inverse * (1 / 8 - square * (1 / 192 - square / 640))


@inline_kernel
def _compute_filtered_log_density(
    tables: MixedTables, index: int, values: np.ndarray, rows: np.ndarray, scratch: np.ndarray
) -> Lanes:
    """Sum the log densities of the innovations of a Kalman filter, in time linear in the segment's size.

    Each state is one term's Ornstein-Uhlenbeck process at unit variance. A cell's error is `weights · states` plus
    independent errors.
    """
    segment = tables.segments[index]
    state_count = segment.state_count
    means = scratch
    weights = scratch[state_count:]
    covariance = scratch[3 * state_count :]
    for row in range(state_count * (state_count + 3)):
        store(scratch, row, 0.0)
    deviance = broadcast(_LOG_2_PI * segment.size)
    for row in range(segment.size):
        cell = segment.first_cell + row
        prediction = load(rows, row)
        variance = broadcast(0.0)
        for state in range(state_count):
            store(weights, state, 0.0)
        for loading_index in range(tables.loading_offsets[cell], tables.loading_offsets[cell + 1]):
            loading = tables.loadings[loading_index]
            sd = _compute_loading_sd(tables.loadings, loading_index, values, prediction)
            if loading.state == NO_STATE:
                variance += sd * sd
                continue
            correlation = broadcast(loading.transition)
            if loading.length != FIXED:
                correlation = exp(-correlation / load(values, loading.length))
            store(weights, loading.state, sd)
            _advance_state(means, covariance, state_count, loading.state, correlation)
        deviance += _assimilate_residual(scratch, state_count, tables.measurements[cell] - prediction, variance)
    return -0.5 * deviance


@inline_kernel
def _advance_state(means: np.ndarray, covariance: np.ndarray, state_count: int, state: int, correlation: Lanes) -> None:
    """The filter's prediction step, for one state."""
    store(means, state, correlation * load(means, state))
    for other in range(state_count):
        store(covariance, state * state_count + other, correlation * load(covariance, state * state_count + other))
        store(covariance, other * state_count + state, correlation * load(covariance, other * state_count + state))
    diagonal = state * state_count + state
    store(covariance, diagonal, load(covariance, diagonal) + (1 - correlation * correlation))


@inline_kernel
def _assimilate_residual(scratch: np.ndarray, state_count: int, residual: Lanes, variance: Lanes) -> Lanes:
    """The filter's update step, given the `variance` of the independent errors. Returns the innovation's deviance."""
    means = scratch
    weights = scratch[state_count:]
    cross_covariances = scratch[2 * state_count :]
    covariance = scratch[3 * state_count :]
    for i in range(state_count):
        total = broadcast(0.0)
        for j in range(state_count):
            total += load(covariance, i * state_count + j) * load(weights, j)
        store(cross_covariances, i, total)
        variance += load(weights, i) * total
        residual -= load(weights, i) * load(means, i)
    for i in range(state_count):
        gain = load(cross_covariances, i) / variance
        store(means, i, load(means, i) + gain * residual)
        for j in range(state_count):
            entry = i * state_count + j
            store(covariance, entry, load(covariance, entry) - gain * load(cross_covariances, j))
    return residual * residual / variance + log(variance)


@inline_kernel
def _prepare_dense_segment(
    tables: MixedTables, index: int, values: np.ndarray, rows: np.ndarray, matrix: np.ndarray
) -> None:
    """Build the lower triangle of the covariance in `matrix`, and replace the predictions in `rows` by residuals."""
    segment = tables.segments[index]
    size = segment.size
    for entry in range(size * size):
        store(matrix, entry, 0.0)
    add_dense_terms(tables.relative_terms, tables.relative_entries, index, size, values, matrix)
    for i in range(size):
        for j in range(i + 1):
            store(matrix, i * size + j, load(matrix, i * size + j) * abs(load(rows, i) * load(rows, j)))
    add_dense_terms(tables.absolute_terms, tables.absolute_entries, index, size, values, matrix)
    for i in range(size):
        store(rows, i, tables.measurements[segment.first_cell + i] - load(rows, i))
