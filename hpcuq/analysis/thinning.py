"""Evenly spaced subsets of draws."""

import numpy as np


def select_draw_indices(total_count: int, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced indices below `total_count`, starting at 0."""
    return np.linspace(0, total_count - 1, min(max_count, total_count)).astype(int)


def thin_evenly(values: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced entries along the first axis."""
    if len(values) <= max_count:
        return values
    return values[select_draw_indices(len(values), max_count)]
