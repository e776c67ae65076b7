"""Evaluation for the commands that cannot continue while any run is missing."""

import numpy as np

from hpcuq.errors import RunsPendingError
from hpcuq.execution.offline.requests import format_request_instructions
from hpcuq.workflow.session import Session


def evaluate_required_points(session: Session, points: np.ndarray, purpose: str) -> np.ndarray:
    """Return the outputs as `Session.evaluate_points` does, except that NaN always means a failed run.

    Raises:
        RunsPendingError: The model is offline and runs are missing. Their request has been written.
    """
    outputs = session.evaluate_points(points, purpose)
    if session.study.spec.model.offline:
        missing_count = int(session.find_missing_points(points).sum())
        if missing_count:
            raise RunsPendingError(format_request_instructions(missing_count, session.request_runs(points)))
    return outputs
