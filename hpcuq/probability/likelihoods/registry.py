"""The available likelihoods."""

from hpcuq.probability.likelihoods import gaussian_kernel, mixed_kernel
from hpcuq.probability.likelihoods.gaussian import GaussianLikelihood
from hpcuq.probability.likelihoods.log_scale import LogScaleLikelihood
from hpcuq.probability.likelihoods.protocol import Likelihood
from hpcuq.probability.likelihoods.student_t import StudentLikelihood
from hpcuq.runtime.jit_cache import dispatch_by_type
from hpcuq.study.noise import Noise

# One entry per type of `LikelihoodTables`. Each is an inline kernel (tables, values, residuals, scratch, result) that
# stores the log likelihood of each block in `result`.
compute_block_log_likelihoods = dispatch_by_type(
    {
        gaussian_kernel.GaussianTables: gaussian_kernel.compute_block_log_likelihoods,
        mixed_kernel.MixedTables: mixed_kernel.compute_block_log_likelihoods,
    }
)


def create_likelihood(noise: Noise) -> Likelihood:
    """Create the likelihood that a study's `[noise]` section describes."""
    likelihood = StudentLikelihood(noise) if noise.student_groups else GaussianLikelihood(noise)
    return LogScaleLikelihood(noise, likelihood) if len(noise.log_cells) else likelihood
