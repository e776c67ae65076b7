"""The learner's view of a study with log-scale errors: a plain study of the logarithms.

The surrogate then approximates the logarithm, in which the residuals are linear, so the data still fold into it.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from hpcuq.active_learning.result import LearningResult
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.records.summary import OutputError


def convert_to_log_scale(target: TargetDistribution) -> TargetDistribution:
    """Return the same posterior, for a model whose outputs have passed through `Noise.to_error_scale`."""
    data = target.study.data
    noise = target.study.noise
    if not len(noise.log_cells):
        return target
    study = copy(target.study)
    study.data = replace(data, values=noise.to_error_scale(data.values.ravel()).reshape(data.values.shape))
    study.noise = replace(noise, log_cells=noise.log_cells[:0])
    return TargetDistribution(study)


def restore_units(result: LearningResult, target: TargetDistribution) -> LearningResult:
    """Express the result of learning `convert_to_log_scale(target)` in the units of the data."""
    data = target.study.data
    log_cells = target.study.noise.log_cells
    if not len(log_cells):
        return result
    study = copy(target.study)
    study.noise = replace(result.target.study.noise, log_cells=log_cells)

    # An error of the logarithm is converted to first order, at the root mean square of the output's measurements.
    factors = dict.fromkeys(data.outputs, 1.0)
    output_indices = log_cells % len(data.outputs)
    for index in np.unique(output_indices):
        factors[data.outputs[index]] = float(
            np.sqrt(np.mean(data.values.flat[log_cells[output_indices == index]] ** 2))
        )
    return replace(
        result,
        surrogate=replace(result.surrogate, log_cells=log_cells),
        target=TargetDistribution(study),
        prior_errors={
            name: OutputError(rms=factors[name] * error["rms"], max=factors[name] * error["max"])
            for name, error in result.prior_errors.items()
        },
        solver_noise_sds={name: factors[name] * sd for name, sd in result.solver_noise_sds.items()},
    )
