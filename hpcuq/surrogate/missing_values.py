"""Patterns of missing outputs, which failed runs leave in a table of training data."""

import numpy as np


def group_cells_by_missing_points(is_missing: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Group the cells that are missing at the same points, so that one linear solve imputes each group.

    Args:
        is_missing: `(points, cells)` mask.

    Returns:
        Per distinct column with a missing value: its `(points,)` mask, and the indices of the cells that share it.
    """
    cells_by_pattern: dict[bytes, list[int]] = {}
    for cell in np.flatnonzero(is_missing.any(axis=0)).tolist():
        cells_by_pattern.setdefault(is_missing[:, cell].tobytes(), []).append(cell)
    return [(is_missing[:, cells[0]], np.array(cells)) for cells in cells_by_pattern.values()]
