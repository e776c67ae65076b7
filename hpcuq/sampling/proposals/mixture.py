"""The proposal of `auto`: a preconditioned Crank-Nicolson step that is reversible for a fixed Gaussian mixture q.

It operates on the unconstrained variables z. With a step size s, standard normal ξ, and a component k drawn according
to its responsibility for the current z,

    z' = m_k + √(1 - s²) (z - m_k) + s L_k ξ.

At s = 1 the component is drawn according to its weight instead, so z' is an independent draw from q. In both cases the
Hastings ratio is q(z) / q(z'). To cover the tails, each component is itself a mixture of a *core* and a *wide* Gaussian
with twice the core's sd.

In a *curved* mixture, component k is the distribution of m_k + L_k T_k(u), for a `TriangularMaps` map T_k and Gaussian
u. The step is then made in u.
"""

from typing import NamedTuple

import numpy as np

from hpcuq.probability.density import Workspace, get_variable_count
from hpcuq.probability.position import FIRST_VALUE, LOG_JACOBIAN, LOG_PROPOSAL, get_unconstrained_rows
from hpcuq.probability.transforms import constrain_values
from hpcuq.runtime.jit_cache import inline_kernel, kernel
from hpcuq.runtime.simd import Lanes, broadcast, exp, load, log, store, where
from hpcuq.sampling.proposals.protocol import ProposalDefinition, Tree
from hpcuq.sampling.proposals.triangular_map import (
    TriangularMaps,
    deserialize_maps,
    map_from_latent,
    map_to_latent,
    serialize_maps,
)

WIDE_WEIGHT = 0.03  # of each component's weight; small, since most wide candidates are rejected
_MIN_WIDE_EXPONENT = -150  # truncates a component at 35 sd, so that the core's exp(4 · exponent) is not subnormal
_MIN_DENSITY = 1e-300  # keeps log q finite beyond all components


class MixtureProposal(NamedTuple):
    """Implements `Proposal`. The adaptation state sums the acceptance probabilities at each of the `step_sizes`."""

    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, variables)
    cholesky_factors: np.ndarray  # (components, variables, variables), lower triangular unless the mixture is curved
    inverse_factors: np.ndarray
    peak_densities: np.ndarray  # weight / det(factor), relative to the component of largest weight
    step_sizes: np.ndarray  # used cyclically
    uses_affine_transform: np.ndarray  # per variable; see `constrain_values`
    maps: TriangularMaps  # empty unless the mixture is curved

    @classmethod
    def from_components(
        cls, weights: np.ndarray, means: np.ndarray, cholesky_factors: np.ndarray, maps: TriangularMaps | None = None
    ) -> MixtureProposal:
        """Create an independence proposal (s = 1) with the default transforms."""
        maps = TriangularMaps.create_empty() if maps is None else maps
        log_peaks = np.log(weights) - _compute_log_determinants(cholesky_factors, maps)
        return cls(
            weights=np.ascontiguousarray(weights),
            means=np.ascontiguousarray(means),
            cholesky_factors=np.ascontiguousarray(cholesky_factors),
            inverse_factors=np.ascontiguousarray(np.linalg.inv(cholesky_factors)),
            peak_densities=np.exp(log_peaks - log_peaks[weights.argmax()]),
            step_sizes=np.ones(1),
            uses_affine_transform=np.zeros(means.shape[1], bool),
            maps=maps,
        )

    @classmethod
    def from_standard_normal(cls, variable_count: int) -> MixtureProposal:
        return cls.from_components(np.ones(1), np.zeros((1, variable_count)), np.eye(variable_count)[None])

    def add_components(self, other: MixtureProposal, total_weight: float, sd_factor: float = 1.0) -> MixtureProposal:
        """Return a mixture that also has the components of `other`, except its last, defensive, one.

        Either both mixtures are curved, or neither is. `sd_factor` scales the added components about their means.
        """
        added_weights = other.weights[:-1] * total_weight / other.weights[:-1].sum()
        return MixtureProposal.from_components(
            weights=np.append(self.weights * (1 - total_weight), added_weights),
            means=np.vstack([self.means, other.means[:-1]]),
            cholesky_factors=np.concatenate([self.cholesky_factors, sd_factor * other.cholesky_factors[:-1]]),
            maps=self.maps.append_maps(other.maps, slice(-1)) if self.is_curved else None,
        )

    @property
    def is_curved(self) -> bool:
        return len(self.maps.sds) > 0

    @property
    def scratch_row_count(self) -> int:
        """Two summands per component, one vector, and then the maps' latent vectors and terms."""
        return 2 * len(self.weights) + self.means.shape[1] + self.maps.sds.size + len(self.maps.term_factors)

    @property
    def extra_uniform_count(self) -> int:
        return 0

    @property
    def log_normalizer(self) -> float:
        """The constant by which LOG_PROPOSAL exceeds log q."""
        heaviest = self.weights.argmax()  # its peak density is 1
        log_determinant = _compute_log_determinants(self.cholesky_factors, self.maps)[heaviest]
        return float(log_determinant - np.log(self.weights[heaviest]) + self.means.shape[1] * np.log(2 * np.pi) / 2)

    def create_adaptation_state(self, values: np.ndarray) -> np.ndarray:
        return np.zeros((len(self.step_sizes), values.shape[1]))

    def with_zero_step(self) -> MixtureProposal:
        # A map and its inverse do not restore a point that is far from the component.
        gaussian = MixtureProposal.from_standard_normal(self.means.shape[1]) if self.is_curved else self
        return gaussian._replace(step_sizes=np.zeros(1), uses_affine_transform=self.uses_affine_transform)


def _compute_log_determinants(cholesky_factors: np.ndarray, maps: TriangularMaps) -> np.ndarray:
    """Per component. `peak_densities` and `log_normalizer` must use the same ones, or the evidence is wrong."""
    if len(maps.sds):
        return np.asarray(np.linalg.slogdet(cholesky_factors)[1] + np.log(maps.sds).sum(axis=1))
    return np.log(np.diagonal(cholesky_factors, axis1=1, axis2=2)).sum(axis=1)


@kernel
def propose_candidate(
    proposal: MixtureProposal,
    priors: np.ndarray,
    current: np.ndarray,
    adaptation_state: np.ndarray,
    workspace: Workspace,
    step: int,
) -> None:
    component_count, size = proposal.means.shape
    candidate = workspace.candidate
    current_z = get_unconstrained_rows(current, get_variable_count(workspace))
    candidate_z = get_unconstrained_rows(candidate, get_variable_count(workspace))
    summands = workspace.proposal_scratch
    step_size = proposal.step_sizes[step % len(proposal.step_sizes)]
    is_local = step_size < 1
    persistence = np.sqrt(1 - step_size * step_size)
    if is_local or step == 0:
        store(current, LOG_PROPOSAL, _compute_log_density(proposal, current_z, summands))

    # Inverse-CDF sampling of the component: the last one that `remaining_mass` reaches overwrites the earlier ones.
    total_mass = exp(load(current, LOG_PROPOSAL)) if is_local else broadcast(1.0)
    remaining_mass = load(workspace.proposal_uniform, 0) * total_mass
    for k in range(component_count):
        core_mass = load(summands, 2 * k) if is_local else broadcast(proposal.weights[k] * (1 - WIDE_WEIGHT))
        is_reached = remaining_mass >= 0
        noise_scale = where(remaining_mass < core_mass, step_size, 2 * step_size)
        wide_mass = load(summands, 2 * k + 1) if is_local else broadcast(proposal.weights[k] * WIDE_WEIGHT)
        remaining_mass -= core_mass + wide_mass
        if len(proposal.maps.sds):
            _step_curved_component(proposal, k, persistence, noise_scale, is_reached, workspace, candidate_z)
            continue
        for i in range(size):
            noise = broadcast(0.0)
            for j in range(i + 1):
                noise += proposal.cholesky_factors[k, i, j] * load(workspace.normals, j)
            mean = proposal.means[k, i]
            value = mean + persistence * (load(current_z, i) - mean) + noise_scale * noise
            store(candidate_z, i, where(is_reached, value, load(candidate_z, i)))

    store(candidate, LOG_PROPOSAL, _compute_log_density(proposal, candidate_z, summands))
    store(workspace.log_hastings_ratio, 0, load(current, LOG_PROPOSAL) - load(candidate, LOG_PROPOSAL))
    log_jacobian = constrain_values(priors, proposal.uses_affine_transform, candidate_z, candidate[FIRST_VALUE:])
    store(candidate, LOG_JACOBIAN, log_jacobian)


@inline_kernel
def _step_curved_component(
    proposal: MixtureProposal,
    k: int,
    persistence: float,
    noise_scale: Lanes,
    is_selected: Lanes,
    workspace: Workspace,
    candidate_z: np.ndarray,
) -> None:
    """Step from the latent vector that `compute_curved_distances` left in the scratch rows, in the selected lanes."""
    component_count, size = proposal.means.shape
    latents = workspace.proposal_scratch[2 * component_count + size :]
    coordinates = latents[k * size :]
    for i in range(size):
        noise = noise_scale * load(workspace.normals, i)
        store(coordinates, i, persistence * load(coordinates, i) + noise if persistence else noise)
    map_from_latent(proposal.maps, k, coordinates, latents[component_count * size :])
    for i in range(size):
        value = broadcast(proposal.means[k, i])
        for j in range(size):
            value += proposal.cholesky_factors[k, i, j] * load(coordinates, j)
        store(candidate_z, i, where(is_selected, value, load(candidate_z, i)))


@kernel
def compute_curved_distances(proposal: MixtureProposal, z: np.ndarray, scratch: np.ndarray) -> None:
    """Store |u|² for component k in row 2k of `scratch`, and the determinant from `map_to_latent` in row 2k + 1."""
    component_count, size = proposal.means.shape
    latents = scratch[2 * component_count + size :]
    for k in range(component_count):
        coordinates = latents[k * size :]
        for i in range(size):
            whitened = broadcast(0.0)
            for j in range(size):
                whitened += proposal.inverse_factors[k, i, j] * (load(z, j) - proposal.means[k, j])
            store(coordinates, i, whitened)
        map_to_latent(proposal.maps, k, coordinates, latents[component_count * size :], scratch[2 * k + 1 :])
        squared_distance = broadcast(0.0)
        for i in range(size):
            squared_distance += load(coordinates, i) * load(coordinates, i)
        store(scratch, 2 * k, squared_distance)


@inline_kernel
def _compute_gaussian_distances(proposal: MixtureProposal, z: np.ndarray, scratch: np.ndarray) -> None:
    """Like `compute_curved_distances`, for components without maps."""
    component_count, size = proposal.means.shape
    deviations = scratch[2 * component_count :]
    for k in range(component_count):
        squared_distance = broadcast(0.0)
        for i in range(size):
            store(deviations, i, load(z, i) - proposal.means[k, i])
            whitened = broadcast(0.0)
            for j in range(i + 1):
                whitened += proposal.inverse_factors[k, i, j] * load(deviations, j)
            squared_distance += whitened * whitened
        store(scratch, 2 * k, squared_distance)
        store(scratch, 2 * k + 1, 1.0)


@inline_kernel
def _compute_log_density(proposal: MixtureProposal, z: np.ndarray, summands: np.ndarray) -> Lanes:
    """Return log q(z) up to a constant. Rows 2k and 2k + 1 of `summands` get component k's core and wide terms of q."""
    component_count, size = proposal.means.shape
    wide_peak_factor = WIDE_WEIGHT * 0.5**size
    if len(proposal.maps.sds):
        compute_curved_distances(proposal, z, summands)
    else:
        _compute_gaussian_distances(proposal, z, summands)
    density = broadcast(_MIN_DENSITY)
    for k in range(component_count):
        exponent = load(summands, 2 * k) * -0.125
        is_near = exponent > _MIN_WIDE_EXPONENT
        wide = where(is_near, exp(exponent), 0.0)
        peak_density = where(is_near, proposal.peak_densities[k] * load(summands, 2 * k + 1), 0.0)
        core = (wide * wide) * (wide * wide)  # exp(-r² / 2) = exp(-r² / 8)⁴
        store(summands, 2 * k, core * (peak_density * (1 - WIDE_WEIGHT)))
        store(summands, 2 * k + 1, wide * (peak_density * wide_peak_factor))
        density += load(summands, 2 * k) + load(summands, 2 * k + 1)
    return log(density)


@kernel
def accumulate_acceptance(
    proposal: MixtureProposal,
    current: np.ndarray,
    adaptation_state: np.ndarray,
    workspace: Workspace,
    uniforms: np.ndarray,
    step: int,
) -> None:
    row = step % len(proposal.step_sizes)
    store(adaptation_state, row, load(adaptation_state, row) + load(workspace.acceptance_probability, 0))


def serialize_mixture(proposal: MixtureProposal) -> Tree:
    """The keys are part of the file format."""
    return {
        "weights": proposal.weights,
        "means": proposal.means,
        "factors": proposal.cholesky_factors,
        "inverses": proposal.inverse_factors,
        "heights": proposal.peak_densities,
        "sizes": proposal.step_sizes,
        "straight": proposal.uses_affine_transform,
    } | ({"maps": serialize_maps(proposal.maps)} if proposal.is_curved else {})


def deserialize_mixture(tree: Tree) -> MixtureProposal:
    return MixtureProposal(
        weights=tree["weights"],
        means=tree["means"],
        cholesky_factors=tree["factors"],
        inverse_factors=tree["inverses"],
        peak_densities=tree["heights"],
        step_sizes=tree["sizes"],
        uses_affine_transform=tree["straight"],
        maps=deserialize_maps(tree["maps"]) if "maps" in tree else TriangularMaps.create_empty(),
    )


DEFINITION = ProposalDefinition(
    proposal_type=MixtureProposal,
    propose=propose_candidate,
    adapt=accumulate_acceptance,
    type_tag="Mixture",
    serialize=serialize_mixture,
    deserialize=deserialize_mixture,
)
