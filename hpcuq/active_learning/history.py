"""The entries of a design's history, one per batch of runs."""

from hpcuq.records.design import ROLE_PURPOSES, DesignState, PointRole
from hpcuq.records.summary import BatchSummary


def summarize_batch(design: DesignState, role: PointRole) -> BatchSummary:
    """The entry for the batch just added. Its point count is cumulative, and that of the block with the most."""
    point_count = max(len(design.get_point_indices(index, *PointRole)) for index in range(len(design.blocks)))
    return BatchSummary(purpose=ROLE_PURPOSES[role], points=point_count, error=None)


def summarize_initial_batch(design: DesignState) -> BatchSummary:
    has_grid = (design.roles == PointRole.GRID).any()
    return summarize_batch(design, PointRole.GRID if has_grid else PointRole.STORED)


def count_points_used(design: DesignState, block_index: int, first_index: int = 0) -> int:
    """The block's points from `first_index` on that count against the budget: those that are run for it."""
    point_indices = design.get_point_indices(block_index, *set(PointRole) - {PointRole.STORED, PointRole.CANCELLED})
    return int((point_indices >= first_index).sum())
