"""Points close to existing runs: neighbours, which test whether a run is isolated, and noise pairs."""

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.fitting import BlockFit
from hpcuq.active_learning.training_set import BlockRuns
from hpcuq.records.design import PointRole


def displace_points(fit: BlockFit, points: np.ndarray, distance: float, rng: np.random.Generator) -> np.ndarray:
    """Move each standard point by `distance` posterior sd, in a random direction."""
    directions = rng.standard_normal(points.shape)
    offsets = fit.laplace.compute_offsets(distance * directions / np.linalg.norm(directions, axis=1, keepdims=True))
    return fit.prior.reflect(points + offsets)


def find_unresolved_groups(fit: BlockFit, contradicting_groups: np.ndarray) -> np.ndarray:
    """The points that need another neighbour: outliers, and failed or mispredicted runs near the posterior."""
    runs = fit.task.runs
    is_unconfirmed = (fit.state.is_outlier & ~fit.is_corrupt).any(axis=1)
    points = fit.task.basis.to_standard(runs.points)
    is_unconfirmed &= fit.prior.contains(points) | (runs.roles != PointRole.STORED)
    return np.union1d(runs.group_indices[is_unconfirmed], contradicting_groups)


def select_noise_pair_rows(fit: BlockFit, runs: BlockRuns) -> np.ndarray:
    """The rows of the fit's runs to pair, if its nugget matters and has not been shown to be noise."""
    log_likelihood_sd = fit.sensitivity * fit.process.hyperparameters.nugget**0.5
    pair_count = (runs.roles == PointRole.NOISE_PAIR).sum()
    is_due = pair_count == 0 or pair_count < settings.NOISE_PAIR_FRACTION * len(runs.roles) - settings.NOISE_PAIR_COUNT
    if fit.solver_noise_sds is not None or log_likelihood_sd < settings.MIN_NOISE_SD or not is_due:
        return np.zeros(0, int)
    own_runs = fit.task.runs
    groups, sizes = np.unique(runs.group_indices, return_counts=True)
    rows = fit.training.rows[np.argsort(fit.training.chi_squares, kind="stable")]
    is_single = np.isin(own_runs.point_indices[rows], groups[sizes == 1]) & np.isfinite(own_runs.outputs[rows]).any(
        axis=1
    )
    return rows[is_single][: settings.NOISE_PAIR_COUNT]
