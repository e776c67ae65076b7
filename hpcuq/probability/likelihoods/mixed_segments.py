"""Divide the cells with Student-t or relative errors into the segments of `mixed_kernel.py`."""

from dataclasses import dataclass, field

import numpy as np

from hpcuq.probability.likelihoods.gaussian_folding import get_variable_index
from hpcuq.probability.likelihoods.gaussian_kernel import FIXED
from hpcuq.probability.likelihoods.mixed_kernel import DENSE, FILTERED, LOADING_DTYPE, NO_STATE, STUDENT
from hpcuq.probability.settings import MAX_FILTER_STATES
from hpcuq.study.covariance_term import CovarianceTerm, Hyperparameter
from hpcuq.study.limits import MAX_FACTORIZED_MEASUREMENTS
from hpcuq.study.noise import Noise


@dataclass(frozen=True)
class Segment:
    """Cells whose errors are independent of all others, in the order in which the kernel visits them."""

    kind: int
    cells: np.ndarray
    states: dict[int, int] = field(default_factory=dict)  # the filter's state for each correlated term, by its `id`
    degrees_of_freedom: Hyperparameter = 0.0

    @property
    def state_count(self) -> int:
        return len(set(self.states.values()))

    @property
    def is_anchored(self) -> bool:
        """Whether it is too large to factorize at every step, so that its relative terms keep their `scale`."""
        return self.kind == DENSE and len(self.cells) > MAX_FACTORIZED_MEASUREMENTS


def split_into_segments(noise: Noise, cells: np.ndarray) -> list[Segment]:
    """Return the segments among the sorted `cells`. The cells that are in none have a folded Gaussian likelihood."""
    is_relative = np.zeros(noise.cell_count, bool)
    for term in noise.terms:
        is_relative[term.cells] |= term.is_relative
    independent_cells, cell_sets = noise.split_into_blocks(cells)
    segments = [
        Segment(STUDENT, np.intersect1d(group.cells, cells), degrees_of_freedom=group.degrees_of_freedom)
        for group in noise.student_groups
    ]
    segments.append(Segment(FILTERED, independent_cells[(is_relative & ~noise.student_mask)[independent_cells]]))
    segments += [_build_correlated_segment(noise, cell_set) for cell_set in cell_sets if is_relative[cell_set].any()]
    return [segment for segment in segments if len(segment.cells)]


def has_anchored_segments(noise: Noise, cells: np.ndarray) -> bool:
    return noise.has_relative_terms and any(segment.is_anchored for segment in split_into_segments(noise, cells))


def tabulate_loadings(noise: Noise, segment: Segment, first_noise_index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of loadings of each of the segment's cells, and those loadings in the order of the cells."""
    tables = [np.zeros(0, LOADING_DTYPE)]
    owners = [np.zeros(0, int)]
    overlaps = [] if segment.kind == DENSE else noise.find_overlapping_terms(segment.cells)
    for term, term_indices, cell_indices in overlaps:
        order = np.argsort(cell_indices)
        tables.append(_tabulate_term(noise, term, term_indices[order], first_noise_index))
        tables[-1]["state"] = segment.states.get(id(term), NO_STATE)
        owners.append(cell_indices[order])
    cell_indices = np.concatenate(owners)
    loadings = np.concatenate(tables)[np.argsort(cell_indices, kind="stable")]
    return np.bincount(cell_indices, minlength=len(segment.cells)), loadings


def _build_correlated_segment(noise: Noise, cells: np.ndarray) -> Segment:
    """Use a Kalman filter if the correlated terms are all Markov processes, and few are active at once."""
    overlaps = [overlap for overlap in noise.find_overlapping_terms(cells) if not overlap[0].is_independent]
    if not all(term.is_markov for term, _, _ in overlaps):
        return Segment(DENSE, cells)

    # The cells of one series share their times in all its terms. Visit the series in turn, each in order of time.
    series_indices = np.zeros(len(cells), int)
    times = np.zeros(len(cells))
    for index, (term, term_indices, cell_indices) in enumerate(overlaps):
        assert term.positions is not None
        if np.ptp(term.positions) > 0:
            series_indices[cell_indices] = index
            times[cell_indices] = term.positions[term_indices, 0]
    cells = cells[np.lexsort([times, series_indices])]

    # A term holds a state from its first cell to its last, and then passes it on.
    overlaps = [overlap for overlap in noise.find_overlapping_terms(cells) if not overlap[0].is_independent]
    states = {}
    last_uses: list[int] = []
    for term, _, cell_indices in sorted(overlaps, key=lambda overlap: overlap[2].min()):
        state = next((state for state, last in enumerate(last_uses) if last < cell_indices.min()), len(last_uses))
        last_uses[state : state + 1] = [cell_indices.max()]
        states[id(term)] = state
    return Segment(FILTERED, cells, states) if len(last_uses) <= MAX_FILTER_STATES else Segment(DENSE, np.sort(cells))


def _tabulate_term(noise: Noise, term: CovarianceTerm, indices: np.ndarray, first_noise_index: int) -> np.ndarray:
    """Return the loadings of `term.cells[indices]`, which the kernel visits in this order."""
    loadings = np.zeros(len(indices), LOADING_DTYPE)
    fixed_amplitude = 1.0 if isinstance(term.amplitude, str) else term.amplitude
    loadings["scale"] = fixed_amplitude * (1.0 if term.is_relative else term.scale[indices])
    loadings["amplitude"] = get_variable_index(noise, term.amplitude, first_noise_index)
    loadings["is_relative"] = term.is_relative
    loadings["length"] = FIXED  # the first cell keeps this and a correlation of zero, which resets the state
    if term.positions is not None:
        time_steps = np.diff(term.positions[indices, 0])
        loadings["length"][1:] = get_variable_index(noise, term.length, first_noise_index)
        loadings["transition"][1:] = time_steps if isinstance(term.length, str) else np.exp(-time_steps / term.length)
    return loadings
