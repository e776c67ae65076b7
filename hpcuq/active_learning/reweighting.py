"""Normal approximations of relative and Student-t errors, about the best run so far.

The fit needs residuals that are affine in the outputs. They only guide it: the chains and the check use the true
likelihood.
"""

from copy import copy

import numpy as np

from hpcuq.active_learning.training_set import BlockRuns
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.study.noise import Noise

ANCHORING_PASSES = 2  # the first ranks the runs with scales from the measurements, which favours low outputs


def anchor_relative_errors(
    target: TargetDistribution, block_runs: list[BlockRuns], noise_values: dict[str, float]
) -> TargetDistribution:
    """Where relative errors cannot follow each prediction, make them relative to the best run."""
    if target.has_anchored_errors:
        for _ in range(ANCHORING_PASSES):
            best_outputs = _find_best_outputs(target, block_runs, noise_values)
            target = _replace_noise(target, target.study.noise.anchor_relative_scales(best_outputs))
    return target


def approximate_as_normal(
    target: TargetDistribution, block_runs: list[BlockRuns], noise_values: dict[str, float]
) -> TargetDistribution:
    """Return a target with normal errors of a size that is independent of the prediction; `target`, if it has those."""
    noise = target.study.noise
    if not noise.has_relative_terms and not noise.student_groups:
        return target
    best_outputs = _find_best_outputs(target, block_runs, noise_values)
    measurements = target.study.data.values.ravel()
    return _replace_noise(
        target, noise.fix_hyperparameters(noise_values).approximate_as_normal(measurements, best_outputs)
    )


def _find_best_outputs(
    target: TargetDistribution, block_runs: list[BlockRuns], noise_values: dict[str, float]
) -> np.ndarray:
    """The `(cells,)` outputs of each block's most likely run. The measurements stand in for missing ones."""
    measurements = target.study.data.values.ravel()
    noise_values = target.study.noise.get_prior_medians() | noise_values
    # Blocks are independent, so one row can hold a run of each.
    outputs = np.full((max(len(runs.outputs) for runs in block_runs), len(measurements)), np.nan)
    for cells, runs in zip(target.block_cells, block_runs):
        outputs[: len(runs.outputs), cells] = runs.outputs
    variables = np.ones((len(outputs), target.variable_count))
    for name, value in noise_values.items():
        variables[:, target.variable_names.index(name)] = value
    log_likelihoods = np.nan_to_num(target.compute_log_likelihood(variables, outputs), nan=-np.inf)

    best_outputs = np.full(len(measurements), np.nan)
    for cells, block_values in zip(target.block_cells, log_likelihoods.T):
        best_outputs[cells] = outputs[block_values.argmax(), cells]
    return np.where(np.isfinite(best_outputs), best_outputs, measurements)


def _replace_noise(target: TargetDistribution, noise: Noise) -> TargetDistribution:
    study = copy(target.study)
    study.noise = noise
    return TargetDistribution(study)
