"""The entry point of the warm-up."""

from hpcuq.probability.posterior import TargetDistribution
from hpcuq.sampling.chain_pool import ChainPool
from hpcuq.sampling.warmup import annealing, smc
from hpcuq.sampling.warmup.state import WarmupState


def run_next_stage(
    state: WarmupState | None, target: TargetDistribution, pool: ChainPool, seed: list[int]
) -> WarmupState:
    """Run the stage after `state`, or draw the initial particles if it is None. Repeat until `is_finished`.

    Pass the same `seed` for all stages; each derives its own random stream.
    """
    method = annealing if target.is_hierarchical else smc
    if state is None:
        return method.initialize_particles(target, pool, seed)
    return method.run_stage(state, target, pool, seed)
