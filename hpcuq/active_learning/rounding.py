"""Detect that the model rounds a parameter, as one that takes a count does, or a deck that prints few digits.

Its response is then a staircase of equal steps, none of which stands out alone. Together they leave a sawtooth about
the smooth fit. The surrogate represents them all exactly by rounding the parameter in the same way.
"""

from dataclasses import replace

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.fit_state import estimate_hyperparameters
from hpcuq.active_learning.fitting import BlockFit
from hpcuq.active_learning.training_set import collect_training_set
from hpcuq.records.design import FitState
from hpcuq.surrogate.basis import round_values

# In cells: rounding down, up, and to the nearest. The first two differ only at the multiples, where grid nodes lie.
CELL_OFFSETS = (1e-9, -1e-9, 0.5)


def detect_rounding(fit: BlockFit) -> np.ndarray | None:
    """A `PolynomialBasis.rounding` with one more rounded parameter, if the runs give strong evidence for it."""
    task = fit.task
    process = fit.process
    solution = process.solve(fit.training.residuals)
    precision_root = process.compute_precision_root()
    points = task.runs.points[fit.training.rows]
    old_rounding = np.zeros((points.shape[1], 2)) if task.basis.rounding is None else task.basis.rounding
    best_gain = 0.0
    rounding = old_rounding
    for axis in np.flatnonzero(old_rounding[:, 0] == 0):
        for period, offset in list_candidates(
            points[:, axis], task.priors[axis].bounds[0], task.basis.logarithmic[axis]
        ):
            sawtooth = points[:, axis] - round_values(points[:, axis], period, offset)
            gain = ((sawtooth @ solution.dual_weights) ** 2).sum() / (((precision_root @ sawtooth) ** 2).sum() + 1e-300)
            if gain > best_gain:
                best_gain = gain
                rounding = old_rounding.copy()
                rounding[axis] = (period, offset)
    if len(points) / 2 * best_gain < settings.CHANCE_ROUNDING_GAIN * solution.quadratic_form or not best_gain:
        return None

    state = remove_steps(fit.state)
    objectives = []
    for basis in (task.basis, replace(task.basis, rounding=rounding)):
        training = collect_training_set(replace(task, basis=basis), state, fit.is_corrupt)
        objectives.append(estimate_hyperparameters(training, state, restart=True).negative_log_posterior)
    return rounding if objectives[0] - objectives[1] > settings.MIN_ROUNDING_LOG_ODDS else None


def list_candidates(values: np.ndarray, lower_bound: float, is_logarithmic: bool) -> list[tuple[float, float]]:
    """The periods and offsets that give a few to a few hundred cells across the values."""
    extent = np.ptp(values)
    if not extent:
        return []
    periods = np.outer(10.0 ** (np.floor(np.log10(extent)) - np.arange(4)), settings.ROUNDING_PERIODS).ravel()
    return [
        (float(period), offset)
        for period in periods[(periods < extent / 2) & (periods > extent / settings.MAX_ROUNDING_CELLS)]
        for offset in CELL_OFFSETS
        if not is_logarithmic or round_values(np.array(lower_bound), period, offset) > 0
    ]


def remove_steps(state: FitState) -> FitState:
    return replace(
        state,
        step_heights=state.step_heights[:0],
        step_log_odds=state.step_log_odds[:, :0],
        is_outlier=np.zeros_like(state.is_outlier),
        noise_variance=0.0,
        restart_point_count=0,
    )
