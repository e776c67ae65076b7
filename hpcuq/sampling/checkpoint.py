"""The state from which a sampler resumes, and its serialization. All keys and type tags are part of the file format."""

from dataclasses import dataclass, field

import numpy as np

from hpcuq.sampling.chain_state import ChainState
from hpcuq.sampling.proposals.protocol import Proposal, Tree
from hpcuq.sampling.proposals.registry import deserialize_proposal, serialize_proposal
from hpcuq.sampling.warmup.state import WarmupState


@dataclass
class Checkpoint:
    key: dict[str, int | str]  # from `SamplerSettings.build_checkpoint_key`
    warmup_state: WarmupState | None = None  # only during the warm-up
    proposal: Proposal | None = None  # only after it
    chain_state: ChainState | None = None  # only after it
    snapshots: np.ndarray = field(default_factory=lambda: np.zeros(0))  # (blocks, chains, variables)
    efficiency: float = 0.0  # the warm-up's estimate of the ESS per step
    thinning: int = 0  # zero until it is chosen
    completed_blocks: int = 0
    planned_steps: int = 0  # the step at which convergence is next assessed
    discarded_draws: int = 0  # stored draws per chain that were later classified as burn-in
    evaluation_count: int = 0
    seconds: float = 0.0


def serialize_checkpoint(checkpoint: Checkpoint) -> Tree:
    return {
        "key": checkpoint.key,
        "warming": None if checkpoint.warmup_state is None else _serialize_warmup_state(checkpoint.warmup_state),
        "rule": None if checkpoint.proposal is None else serialize_proposal(checkpoint.proposal),
        "state": None if checkpoint.chain_state is None else _serialize_chain_state(checkpoint.chain_state),
        "snapshots": checkpoint.snapshots,
        "efficiency": checkpoint.efficiency,
        "thin": checkpoint.thinning,
        "blocks": checkpoint.completed_blocks,
        "goal": checkpoint.planned_steps,
        "discarded": checkpoint.discarded_draws,
        "evaluations": checkpoint.evaluation_count,
        "seconds": checkpoint.seconds,
    }


def deserialize_checkpoint(tree: Tree) -> Checkpoint:
    return Checkpoint(
        key=tree["key"],
        warmup_state=None if tree["warming"] is None else _deserialize_warmup_state(tree["warming"]),
        proposal=None if tree["rule"] is None else deserialize_proposal(tree["rule"]),
        chain_state=None if tree["state"] is None else _deserialize_chain_state(tree["state"]),
        snapshots=tree["snapshots"],
        efficiency=tree["efficiency"],
        thinning=tree["thin"],
        completed_blocks=tree["blocks"],
        planned_steps=tree["goal"],
        discarded_draws=tree["discarded"],
        evaluation_count=tree["evaluations"],
        seconds=tree["seconds"],
    )


def _serialize_chain_state(state: ChainState) -> Tree:
    return {
        "type": "ChainState",
        "positions": state.positions,
        "memory": state.adaptation_states,
        "counts": state.counters,
    }


def _deserialize_chain_state(tree: Tree) -> ChainState:
    return ChainState(positions=tree["positions"], adaptation_states=tree["memory"], counters=tree["counts"])


def _serialize_warmup_state(state: WarmupState) -> Tree:
    return {
        "type": "Warming",
        "positions": state.positions,
        "rule": serialize_proposal(state.proposal),
        "visited": state.visited_points,
        "straight": state.uses_affine_transform,
        "wide": state.tempered_values,
        "stage": state.stage,
        "heat": state.inverse_temperature,
        "size": state.local_step_size,
        "efficiency": state.efficiency,
        "climbing": state.is_drifting,
        "fitted": state.is_mixture_final,
        "patches": state.tail_fit_count,
        "done": state.is_finished,
    }


def _deserialize_warmup_state(tree: Tree) -> WarmupState:
    return WarmupState(
        positions=tree["positions"],
        proposal=deserialize_proposal(tree["rule"]),
        visited_points=tree["visited"],
        uses_affine_transform=tree["straight"],
        tempered_values=tree["wide"],
        stage=tree["stage"],
        inverse_temperature=tree["heat"],
        local_step_size=tree["size"],
        efficiency=tree["efficiency"],
        is_drifting=tree["climbing"],
        is_mixture_final=tree["fitted"],
        tail_fit_count=tree["patches"],
        is_finished=tree["done"],
    )
