"""A body that cools towards the temperature of the room."""

import numpy as np


def cooling(parameters: dict[str, float], conditions: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Called once per experiment. Each condition has one element per data row, and so must each output."""
    room = conditions["room"]
    excess = (parameters["start"] - room) * np.exp(-conditions["minutes"] / parameters["time_constant"])
    return {"temperature": room + excess}
