"""Compile the kernels of active learning, or load them from the cache, while rank 0 waits for the first runs."""

from contextlib import suppress

import numpy as np

from hpcuq.active_learning.log_outputs import convert_to_log_scale
from hpcuq.errors import HpcuqError
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.runtime.mpi import Executor
from hpcuq.sampling.chain_pool import ChainPool
from hpcuq.sampling.warmup.stages import run_next_stage
from hpcuq.surrogate.basis import PolynomialBasis, list_multi_indices
from hpcuq.surrogate.model import OutputBlock, Surrogate


def load_kernels(target: TargetDistribution) -> None:
    """Call each kernel with a constant surrogate, which has the same types as a fitted one."""
    target = convert_to_log_scale(target)
    surrogate = create_constant_surrogate(target)
    with suppress(HpcuqError), np.errstate(all="ignore"):  # only the errors of a fitted surrogate concern the user
        outputs = surrogate(np.ones(len(surrogate.box)))
        target.compute_log_likelihood(np.ones((1, target.variable_count)), outputs)
        run_next_stage(None, target, ChainPool(Executor(), target.build_density(surrogate)), seed=[0])


def create_constant_surrogate(target: TargetDistribution) -> Surrogate:
    """Return a surrogate that predicts the measurements at every point."""
    priors = list(target.study.input_priors.values())
    basis = PolynomialBasis.from_priors(priors, list_multi_indices(len(priors), 1))
    coefficients = np.zeros((len(basis.degrees), target.study.data.values.size))
    coefficients[0] = np.nan_to_num(target.study.data.values.ravel(), nan=1.0)
    blocks = [
        OutputBlock(
            cells=cells,
            coefficients=coefficients[:, cells],
            centres=np.zeros((0, len(priors))),
            warp=np.ones((3, len(priors))),
        )
        for cells in target.block_cells
    ]
    return Surrogate(basis, blocks)
