"""The available proposals, and the functions that select one by type, checkpoint tag or algorithm name."""

import numpy as np

from hpcuq.runtime.jit_cache import dispatch_by_type
from hpcuq.sampling.proposals import hierarchical, mixture, random_walk
from hpcuq.sampling.proposals.protocol import Proposal, Tree

DEFINITIONS = (
    random_walk.DEFINITION,
    mixture.DEFINITION,
    hierarchical.DEFINITION,
)

_DEFINITIONS_BY_TYPE = {definition.proposal_type: definition for definition in DEFINITIONS}
_DEFINITIONS_BY_TAG = {definition.type_tag: definition for definition in DEFINITIONS}
ALGORITHMS = {name: create for definition in DEFINITIONS for name, create in definition.algorithms.items()}

propose_candidate = dispatch_by_type({definition.proposal_type: definition.propose for definition in DEFINITIONS})
adapt_proposal = dispatch_by_type({definition.proposal_type: definition.adapt for definition in DEFINITIONS})
run_extra_move = dispatch_by_type({definition.proposal_type: definition.extra_move for definition in DEFINITIONS})


def create_proposal(algorithm: str, initial_sds: np.ndarray) -> Proposal:
    """Create the proposal of any `[sampler] algorithm` but "auto", whose proposal comes from the warm-up."""
    return ALGORITHMS[algorithm](initial_sds)


def serialize_proposal(proposal: Proposal) -> Tree:
    definition = _DEFINITIONS_BY_TYPE[type(proposal)]
    return {"type": definition.type_tag} | definition.serialize(proposal)  # "type" is part of the file format


def deserialize_proposal(tree: Tree) -> Proposal:
    return _DEFINITIONS_BY_TAG[tree["type"]].deserialize(tree)
