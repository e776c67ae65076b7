"""The posterior density as arrays that kernels can take, and its evaluation for a group of chains."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from hpcuq.probability.direct_model import CallbackModel, DirectModel, bind_callback
from hpcuq.probability.joint_prior import PackedJointPrior, add_joint_log_factor
from hpcuq.probability.likelihoods.protocol import LikelihoodTables
from hpcuq.probability.likelihoods.registry import compute_block_log_likelihoods
from hpcuq.probability.position import (
    FIRST_VALUE,
    LOG_LIKELIHOOD,
    LOG_PRIOR,
    count_position_rows,
    get_block_terms,
    sum_log_densities,
)
from hpcuq.probability.priors import compute_log_prior, compute_population_log_densities
from hpcuq.probability.shear import Shear, apply_shear
from hpcuq.runtime.jit_cache import dispatch_by_type, inline_kernel, inline_source, kernel
from hpcuq.runtime.simd import allocate_lanes, call_address, load, store
from hpcuq.surrogate.evaluation import TILE_SIZE, PackedSurrogate, allocate_features, predict_outputs


class Density(NamedTuple):
    """Everything that kernels need to evaluate the posterior; see `TargetDistribution.build_density`."""

    priors: np.ndarray  # from `pack_priors`: parameters, noise variables, population sds
    joint_prior: PackedJointPrior
    spread_indices: np.ndarray  # the parameters that differ between experiments
    variable_count: int  # the variables with a prior, and the values of each experiment
    point_indices: np.ndarray  # (blocks · parameters,): the variable that supplies each input of the model
    likelihood_tables: LikelihoodTables
    model: Any  # PackedSurrogate or DirectModel; either gives the residual rows that the likelihood reads
    shear: Shear  # if it has directions, a candidate's values follow from its unconstrained rows

    @property
    def is_direct(self) -> bool:
        return isinstance(self.model, DirectModel)

    @property
    def position_row_count(self) -> int:
        return count_position_rows(self.variable_count, self.likelihood_tables.block_count)

    def with_active_lanes(self, lanes: range) -> Density:
        """Return a copy that calls a direct model only for these `lanes`. A surrogate always evaluates all lanes."""
        if not self.is_direct:
            return self
        return self._replace(model=self.model._replace(active_lanes=lanes))


class Workspace(NamedTuple):
    """The preallocated `(rows, LANE_COUNT)` arrays of one Metropolis-Hastings step."""

    candidate: np.ndarray  # the proposed position
    log_hastings_ratio: np.ndarray  # one row: log q(current | candidate) - log q(candidate | current)
    acceptance_probability: np.ndarray  # one row
    proposal_uniform: np.ndarray  # one row: a uniform draw for the proposal's discrete choices
    normals: np.ndarray  # standard normal draws: one per variable, and one row of padding
    points: np.ndarray  # the model's inputs
    features: np.ndarray  # the surrogate's basis functions
    residuals: np.ndarray
    prior_scratch: np.ndarray
    shear_scratch: np.ndarray
    likelihood_scratch: np.ndarray
    proposal_scratch: np.ndarray


def allocate_workspace(density: Density, proposal_scratch_rows: int = 0) -> Workspace:
    if density.is_direct:
        features = allocate_lanes(1)
        residual_count = density.model.residual_count
    else:
        features = allocate_features(density.model)
        residual_count = density.model.tile_offsets[-1] * TILE_SIZE
    return Workspace(
        candidate=allocate_lanes(density.position_row_count),
        log_hastings_ratio=allocate_lanes(1),
        acceptance_probability=allocate_lanes(1),
        proposal_uniform=allocate_lanes(1),
        normals=allocate_lanes(density.variable_count + 1),
        points=allocate_lanes(len(density.point_indices)),
        features=features,
        residuals=allocate_lanes(residual_count),
        prior_scratch=allocate_lanes(density.joint_prior.scratch_row_count),
        shear_scratch=allocate_lanes(density.shear.scratch_row_count),
        likelihood_scratch=allocate_lanes(density.likelihood_tables.scratch_row_count),
        proposal_scratch=allocate_lanes(proposal_scratch_rows),
    )


@contextmanager
def bind_model(density: Density, workspace: Workspace) -> Iterator[Density]:
    """Provide `density` in the form that kernels can evaluate in `workspace`."""
    if not density.is_direct:
        yield density
        return
    with bind_callback(density.model, workspace.candidate, workspace.points, workspace.residuals) as model:
        yield density._replace(model=model)


@inline_kernel
def get_variable_count(workspace: Workspace) -> int:
    return len(workspace.normals) - 1


@inline_source
def evaluate_candidate(density: Density, workspace: Workspace) -> None:
    """Store the log prior and the log likelihood in `workspace.candidate`, given its values."""
    candidate = workspace.candidate
    if len(density.shear.directions):
        apply_shear(density.shear, density.priors, candidate, workspace.shear_scratch)
    _evaluate_log_prior(density.priors, density.spread_indices, density.variable_count, candidate)
    if density.joint_prior.scratch_row_count:
        add_joint_log_factor(density.joint_prior, candidate, workspace.prior_scratch)
    _gather_points(density.point_indices, candidate, workspace.points)
    _compute_residuals(density.model, candidate, workspace.points, workspace.features, workspace.residuals)
    evaluate_log_likelihood(
        density.likelihood_tables, density.variable_count, candidate, workspace.residuals, workspace.likelihood_scratch
    )


@kernel
def _evaluate_log_prior(
    priors: np.ndarray, spread_indices: np.ndarray, variable_count: int, position: np.ndarray
) -> None:
    values = position[FIRST_VALUE:]
    block_terms = get_block_terms(position, variable_count, LOG_PRIOR)
    compute_population_log_densities(priors, spread_indices, values[:variable_count], block_terms)
    store(position, LOG_PRIOR, compute_log_prior(priors, values) + sum_log_densities(block_terms))


@kernel
def _gather_points(point_indices: np.ndarray, position: np.ndarray, points: np.ndarray) -> None:
    for row in range(len(point_indices)):
        store(points, row, load(position, FIRST_VALUE + point_indices[row]))


@kernel
def evaluate_log_likelihood(
    tables: LikelihoodTables, variable_count: int, position: np.ndarray, residuals: np.ndarray, scratch: np.ndarray
) -> None:
    """Store the log likelihood of `residuals` in `position`, per block and in total. `residuals` may be overwritten."""
    block_terms = get_block_terms(position, variable_count, LOG_LIKELIHOOD)
    compute_block_log_likelihoods(tables, position[FIRST_VALUE:], residuals, scratch, block_terms)
    store(position, LOG_LIKELIHOOD, sum_log_densities(block_terms))


@inline_kernel
def _compute_surrogate_residuals(
    model: PackedSurrogate, position: np.ndarray, points: np.ndarray, features: np.ndarray, residuals: np.ndarray
) -> None:
    predict_outputs(model, points, features, residuals)


@inline_kernel
def _compute_direct_residuals(
    model: CallbackModel, position: np.ndarray, points: np.ndarray, features: np.ndarray, residuals: np.ndarray
) -> None:
    call_address(model.address)  # the callback is bound to these arrays


_compute_residuals = dispatch_by_type(
    {PackedSurrogate: _compute_surrogate_residuals, CallbackModel: _compute_direct_residuals}
)
