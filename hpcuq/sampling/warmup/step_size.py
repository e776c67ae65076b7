"""Tuning of the step size of a preconditioned Crank-Nicolson proposal."""

import numpy as np
from numpy.typing import ArrayLike

from hpcuq.sampling.warmup import settings


def compute_decorrelation(step_sizes: np.ndarray, acceptance_rates: np.ndarray) -> np.ndarray:
    """Compute 1 - the lag-one autocorrelation of a step of each size s: acceptance rate · (1 - √(1 - s²))."""
    return np.asarray(acceptance_rates * (1 - np.sqrt(1 - step_sizes**2)))


def adapt_step_size(step_size: ArrayLike, acceptance_rate: ArrayLike) -> np.ndarray:
    """Move a local step size towards the one that is accepted at TARGET_ACCEPTANCE, elementwise."""
    factor = np.exp(settings.STEP_SIZE_GAIN * np.subtract(acceptance_rate, settings.TARGET_ACCEPTANCE))
    return np.clip(step_size * factor, *settings.STEP_SIZE_RANGE)
