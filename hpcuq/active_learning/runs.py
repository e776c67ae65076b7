"""The runs that the learner asks for and is told, and its record of their outputs."""

from dataclasses import dataclass

import numpy as np

from hpcuq.active_learning.training_set import BlockRuns
from hpcuq.records.design import ALL_BLOCKS, DesignState, PointRole


@dataclass(frozen=True)
class RunRequest:
    """A request for the outputs of one block at one point."""

    point_index: int  # into `DesignState.points`
    block_index: int
    point: np.ndarray  # (parameters,)
    role: PointRole  # the outputs at a STORED point are to be looked up, and never computed


@dataclass(frozen=True)
class RunResult:
    """The answer to a `RunRequest`."""

    request: RunRequest
    outputs: np.ndarray  # (cells of the block,), NaN where a run failed or is pending
    is_pending: bool = False  # an offline model will deliver the outputs only to a later job


class DesignOutputs:
    """The model's outputs at the points of a design, and which of them have been requested or are outstanding."""

    def __init__(self, design: DesignState, block_cells: list[np.ndarray]) -> None:
        self._design = design
        self._block_cells = block_cells
        self._outputs: list[dict[int, np.ndarray]] = [{} for _ in block_cells]  # per block, by point index
        self._requested_point_count = 0
        self._outstanding: set[tuple[int, int]] = set()  # (point index, block index)
        self.pending_point_indices: set[int] = set()

    @property
    def has_unrequested_points(self) -> bool:
        return self._requested_point_count < len(self._design.points)

    @property
    def has_outstanding_runs(self) -> bool:
        return bool(self._outstanding)

    @property
    def has_successful_runs(self) -> bool:
        """Whether every block has enough of them to be fitted."""
        return all(sum(np.isfinite(row).all() for row in rows.values()) >= 2 for rows in self._outputs)

    def create_requests(self) -> list[RunRequest]:
        """Request the new points of the design, each for all the blocks that it is run for."""
        design = self._design
        requests = []
        for point_index in range(self._requested_point_count, len(design.points)):
            assigned_block = int(design.block_indices[point_index])
            block_indices = range(len(design.blocks)) if assigned_block == ALL_BLOCKS else [assigned_block]
            role = PointRole(design.roles[point_index])
            for block_index in block_indices if role != PointRole.CANCELLED else ():
                requests.append(RunRequest(point_index, block_index, design.points[point_index], role))
                self._outstanding.add((point_index, block_index))
        self._requested_point_count = len(design.points)
        return requests

    def record(self, result: RunResult) -> None:
        point_index = result.request.point_index
        block_index = result.request.block_index
        if (point_index, block_index) not in self._outstanding:
            raise ValueError(f"Point {point_index} of block {block_index} has no outstanding request.")
        self._outstanding.remove((point_index, block_index))
        if result.is_pending:
            self.pending_point_indices.add(point_index)
        else:
            self._outputs[block_index][point_index] = result.outputs

    def cancel_outstanding_runs(self) -> None:
        """Withdraw the points that no block has finished, so that a later job does not run them."""
        finished_indices = set().union(*self._outputs)
        for point_index, _ in self._outstanding:
            if point_index not in finished_indices:
                self._design.roles[point_index] = PointRole.CANCELLED
        self._outstanding.clear()

    def list_finished_points(self, block_index: int) -> np.ndarray:
        return np.array(sorted(self._outputs[block_index]), int)

    def list_unfinished_points(self, block_index: int) -> np.ndarray:
        point_indices = self._design.get_point_indices(block_index, *set(PointRole) - {PointRole.CANCELLED})
        return np.setdiff1d(point_indices, self.list_finished_points(block_index))

    def get_runs(self, block_index: int, point_indices: np.ndarray | None = None) -> BlockRuns:
        """The block's runs at these points, which must have finished; by default, all that have."""
        if point_indices is None:
            point_indices = self.list_finished_points(block_index)
        rows = [self._outputs[block_index][point_index] for point_index in point_indices]
        return BlockRuns(
            point_indices=point_indices,
            points=self._design.points[point_indices],
            outputs=np.array(rows).reshape(len(point_indices), len(self._block_cells[block_index])),
            roles=self._design.roles[point_indices],
            group_indices=self._design.group_indices[point_indices],
        )

    def get_all_outputs(self, point_indices: np.ndarray) -> np.ndarray:
        """`(points, cells)`, for points that are run for every block. NaN stands for a run that has not finished."""
        outputs = np.full((len(point_indices), sum(map(len, self._block_cells))), np.nan)
        for block_index, cells in enumerate(self._block_cells):
            rows = np.flatnonzero(np.isin(point_indices, self.list_finished_points(block_index)))
            outputs[np.ix_(rows, cells)] = self.get_runs(block_index, point_indices[rows]).outputs
        return outputs
