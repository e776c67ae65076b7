"""The keys and type tags below are the file format: stored checkpoints depend on them."""

from typing import get_args

import numpy as np
import pytest

from hpcuq.sampling.chain_state import ChainState
from hpcuq.sampling.checkpoint import deserialize_checkpoint, serialize_checkpoint
from hpcuq.sampling.proposals import registry
from hpcuq.study.schema import SamplerSpec


def make_tree(type_tag, keys):
    """Give each key a distinct value, so that a round trip detects exchanged fields."""
    return {"type": type_tag} | {key: np.array([index]) for index, key in enumerate(keys.split())}


MIXTURE_TREE = make_tree("Mixture", "weights means factors inverses heights sizes straight")
PROPOSAL_TREES = {
    "Walk": make_tree("Walk", "algorithm sds"),
    "Mixture": MIXTURE_TREE,
    "Population": make_tree("Population", "spreads curvatures slopes sizes") | {"shared": MIXTURE_TREE},
}
WARMUP_KEYS = "positions visited straight wide stage heat size efficiency climbing fitted patches done"
COMMON_TREE = {
    "key": {"seed": 1},
    "snapshots": np.zeros(0),
    "efficiency": 0.5,
    "thin": 2,
    "blocks": 3,
    "goal": 4000,
    "discarded": 5,
    "evaluations": 6000,
    "seconds": 7.0,
}


@pytest.mark.parametrize("type_tag", PROPOSAL_TREES)
def test_checkpoint_during_the_warmup_round_trips(type_tag):
    warmup_tree = make_tree("Warming", WARMUP_KEYS) | {"rule": PROPOSAL_TREES[type_tag]}
    tree = COMMON_TREE | {"warming": warmup_tree, "rule": None, "state": None}
    np.testing.assert_equal(serialize_checkpoint(deserialize_checkpoint(tree)), tree)


@pytest.mark.parametrize("type_tag", PROPOSAL_TREES)
def test_checkpoint_during_sampling_round_trips(type_tag):
    state_tree = make_tree("ChainState", "positions memory counts")
    tree = COMMON_TREE | {"warming": None, "rule": PROPOSAL_TREES[type_tag], "state": state_tree}
    checkpoint = deserialize_checkpoint(tree)
    assert isinstance(checkpoint.chain_state, ChainState)
    np.testing.assert_equal(serialize_checkpoint(checkpoint), tree)


def test_curved_mixture_round_trips():
    maps_tree = make_tree("", "term_factors linear_terms coefficients sds width_slopes")
    del maps_tree["type"]
    tree = MIXTURE_TREE | {"maps": maps_tree}
    np.testing.assert_equal(registry.serialize_proposal(registry.deserialize_proposal(tree)), tree)


def test_every_registered_proposal_has_a_pinned_format():
    assert sorted(definition.type_tag for definition in registry.DEFINITIONS) == sorted(PROPOSAL_TREES)


def test_the_schema_offers_exactly_the_registered_algorithms():
    assert set(get_args(SamplerSpec.model_fields["algorithm"].annotation)) == {"auto", *registry.ALGORITHMS}
