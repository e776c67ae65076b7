"""The tables for `mixed_kernel.py`: a folded Gaussian likelihood, and segments of cells that cannot be folded."""

from dataclasses import replace

import numpy as np

from hpcuq.probability.likelihoods.gaussian_folding import (
    CompiledGaussian,
    count_padded_rows,
    get_variable_index,
    tabulate_dense_terms,
)
from hpcuq.probability.likelihoods.gaussian_kernel import GaussianTables
from hpcuq.probability.likelihoods.mixed_kernel import DENSE, LOADING_DTYPE, SEGMENT_DTYPE, MixedTables
from hpcuq.probability.likelihoods.mixed_segments import Segment, split_into_segments, tabulate_loadings
from hpcuq.probability.likelihoods.protocol import Standardizer
from hpcuq.study.noise import Noise
from hpcuq.surrogate.model import Surrogate

_NO_CELLS = np.zeros(0, int)


class CompiledMixed:
    """Implements `CompiledLikelihood`; `Likelihood.compile_for_data` describes the arguments."""

    def __init__(
        self,
        noise: Noise,
        measurements: np.ndarray,
        fitted_mask: np.ndarray,
        block_cells: list[np.ndarray],
        first_noise_index: int,
    ) -> None:
        self._noise = noise
        self._measurements = measurements
        self._fitted_mask = fitted_mask
        self._block_cells = block_cells
        self._first_noise_index = first_noise_index
        self._block_segments = [
            [segment for segment in split_into_segments(noise, cells[fitted_mask[cells]]) if not segment.is_anchored]
            for cells in block_cells
        ]
        self._segments = [segment for segments in self._block_segments for segment in segments]
        self._segment_cells = [_concatenate_cells(segments) for segments in self._block_segments]
        self._all_segment_cells = _concatenate_cells(self._segments)

        is_folded = fitted_mask.copy()
        is_folded[self._all_segment_cells] = False
        self._gaussian = CompiledGaussian(noise, measurements, is_folded, block_cells, first_noise_index)
        self.residual_count = self._gaussian.residual_count + len(self._all_segment_cells)
        row_counts = [self._gaussian.residual_count, *map(len, self._segment_cells)]
        self.tables = self._build_tables(self._gaussian.tables, first_rows=np.cumsum(row_counts)[:-1].tolist())

    def compute_residuals(self, outputs: np.ndarray) -> np.ndarray:
        return np.concatenate([self._gaussian.compute_residuals(outputs), outputs.T[self._all_segment_cells]])

    def fold_surrogate(self, surrogate: Surrogate) -> tuple[MixedTables, list[np.ndarray]]:
        gaussian_tables, matrices = self._gaussian.fold_surrogate(surrogate, self._segment_cells)
        block_starts = np.cumsum([0, *map(count_padded_rows, matrices)])
        first_rows = [
            start + len(matrix) - len(cells)
            for start, matrix, cells in zip(block_starts, matrices, self._segment_cells)
        ]
        return self._build_tables(gaussian_tables, first_rows), matrices

    def build_standardizers(self, noise_values: dict[str, float]) -> list[Standardizer]:
        """The maps are affine, so they treat all errors as normal, and relative ones as relative to the measurement."""
        noise = self._noise.fix_hyperparameters(noise_values)
        gaussian = CompiledGaussian(noise, self._measurements, self._fitted_mask, self._block_cells, 0)
        return gaussian.build_standardizers({})

    def _build_tables(self, gaussian_tables: GaussianTables, first_rows: list[int]) -> MixedTables:
        """`first_rows` has, per block, the residual row at which its segments start."""
        noise = self._noise
        records = []
        first_cell = 0
        for block, (segments, first_row) in enumerate(zip(self._block_segments, first_rows)):
            for segment in segments:
                size = len(segment.cells)
                freedom = segment.degrees_of_freedom
                freedom_variable = get_variable_index(noise, freedom, self._first_noise_index)
                fixed_freedom = np.nan if isinstance(freedom, str) else freedom
                layout = (block, first_row, first_cell, size, segment.state_count)
                records.append((segment.kind, *layout, freedom_variable, fixed_freedom))
                first_row += size
                first_cell += size

        loadings = [tabulate_loadings(noise, segment, self._first_noise_index) for segment in self._segments]
        relative_terms, relative_entries = self._tabulate_dense_terms(is_relative=True)
        absolute_terms, absolute_entries = self._tabulate_dense_terms(is_relative=False)
        return MixedTables(
            gaussian=gaussian_tables,
            segments=np.array(records, SEGMENT_DTYPE),
            measurements=self._measurements[self._all_segment_cells],
            loading_offsets=np.concatenate([[0], *(counts for counts, _ in loadings)]).cumsum(),
            loadings=np.concatenate([np.zeros(0, LOADING_DTYPE), *(table for _, table in loadings)]),
            relative_terms=relative_terms,
            relative_entries=relative_entries,
            absolute_terms=absolute_terms,
            absolute_entries=absolute_entries,
        )

    def _tabulate_dense_terms(self, is_relative: bool) -> tuple[np.ndarray, np.ndarray]:
        """Tabulate the absolute terms of the dense segments, or the relative ones at a prediction of 1."""
        terms = [term for term in self._noise.terms if term.is_relative == is_relative]
        if is_relative:
            terms = [replace(term, scale=np.ones(len(term.cells))) for term in terms]
        dense_sets = [segment.cells if segment.kind == DENSE else _NO_CELLS for segment in self._segments]
        return tabulate_dense_terms(replace(self._noise, terms=terms), dense_sets, self._first_noise_index)


def _concatenate_cells(segments: list[Segment]) -> np.ndarray:
    return np.concatenate([_NO_CELLS, *(segment.cells for segment in segments)])
