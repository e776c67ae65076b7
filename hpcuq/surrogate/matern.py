"""The correlation function of the Gaussian processes."""

import numpy as np


def evaluate_matern(distances: np.ndarray) -> np.ndarray:
    """The Matérn correlation of smoothness 7/2: (1 + r + 2r²/5 + r³/15) exp(-r)."""
    return (1 + distances * (1 + distances * (2 / 5 + distances / 15))) * np.exp(-distances)
