"""The interface of a Metropolis-Hastings proposal.

To add one, write a module with a `Proposal`, its kernels and its `DEFINITION`, and list that in `registry.py`. If a
study can select it, also add its name to the choices of `SamplerSpec.algorithm`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np

from hpcuq.runtime.jit_cache import inline_kernel

type Tree = dict[str, Any]  # arrays, JSON values and further trees, as a checkpoint stores them


class Proposal(Protocol):
    """A named tuple of arrays and numbers, shared by all chains. Its type selects the kernels of its definition.

    What a chain learns is kept apart, in its `(rows, LANE_COUNT)` *adaptation state*.
    """

    @property
    def scratch_row_count(self) -> int:
        """The number of rows that the kernels need in `Workspace.proposal_scratch`."""

    @property
    def extra_uniform_count(self) -> int:
        """The number of uniform draws per step that `ProposalDefinition.extra_move` needs."""

    def create_adaptation_state(self, values: np.ndarray) -> np.ndarray:
        """Create the adaptation state of chains that start at `(variables, LANE_COUNT)` values."""

    def with_zero_step(self) -> Self:
        """Return a proposal whose candidate is the current position when all normal draws are zero."""


@inline_kernel
def skip_move(*arguments: Any) -> None:
    """The `extra_move` of a proposal that has none."""


@dataclass(frozen=True, kw_only=True)
class ProposalDefinition:
    """The kernels and the checkpoint serializer of one type of proposal.

    Attributes:
        proposal_type: The class that implements `Proposal`.
        propose: The kernel `(proposal, priors, current, adaptation_state, workspace, step)`. From `workspace.normals`
            and `workspace.proposal_uniform`, it sets the values and the log Jacobian of `workspace.candidate`, and
            `workspace.log_hastings_ratio`.
        adapt: The kernel `(proposal, current, adaptation_state, workspace, uniforms, step)`. It runs after
            `workspace.acceptance_probability` is set and before `current` moves. The candidate is accepted where row 0
            of `uniforms` is below that probability.
        extra_move: The inline kernel `(proposal, density, current, adaptation_state, workspace, extra_uniforms,
            inverse_temperature)`, a further transition that ends each step.
        type_tag: Identifies the type in a checkpoint. Part of the file format.
        serialize: Converts a proposal to a tree with literal keys.
        deserialize: The inverse of `serialize`.
        algorithms: For each value of `[sampler] algorithm` that selects this type, the function that creates the
            proposal from one initial sd per variable.
    """

    proposal_type: type
    propose: Callable[..., None]
    adapt: Callable[..., None]
    extra_move: Callable[..., None] = skip_move
    type_tag: str
    serialize: Callable[[Any], Tree]
    deserialize: Callable[[Tree], Proposal]
    algorithms: Mapping[str, Callable[[np.ndarray], Proposal]] = field(default_factory=dict)
