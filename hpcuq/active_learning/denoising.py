"""Remove most of the solver's noise from the runs of a model with many outputs.

The smooth response of N outputs spans far fewer than N directions, and the runs across the prior reveal them. The noise
in all the other directions carries no information, yet it would enter the log likelihood through the measurements'
own errors. So the matrix of runs is truncated to the singular values that stand above the noise, which are at most
s (√N + √n) for n runs with noise of sd s (Marchenko and Pastur).
"""

from dataclasses import replace

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.training_set import TrainingSet


def denoise_training_set(training: TrainingSet, noise_variance: float) -> TrainingSet:
    """`noise_variance` is N s², in standardized units."""
    point_count, parameter_count = training.inputs.standard_points.shape
    output_count = training.residual_count
    if not noise_variance or output_count < settings.MIN_DENOISED_OUTPUTS_PER_PARAMETER * parameter_count:
        return training
    # The weights only keep extreme runs from swamping the others' digits.
    weights = 1 / np.sqrt(1 + training.inputs.excess_chi_square / settings.DENOISING_CHI_SQUARE_SCALE)
    mean_weights = weights**2 / (weights @ weights)
    centred_residuals = training.residuals - mean_weights @ training.residuals
    vectors, singular_values, _ = np.linalg.svd(weights[:, None] * centred_residuals, full_matrices=False)
    noise_edge = np.sqrt(noise_variance) * (1 + np.sqrt(point_count / output_count))
    vectors = vectors[:, : max((singular_values > settings.NOISE_EDGE_MARGIN * noise_edge).sum(), parameter_count)]
    spare_count = point_count - vectors.shape[1] - 1
    if spare_count < parameter_count:
        return training

    smoother = (vectors / weights[:, None]) @ (vectors.T * weights) @ (
        np.eye(point_count) - mean_weights
    ) + mean_weights
    residuals = smoother @ training.residuals
    outputs = smoother @ training.outputs
    removed_residuals = training.residuals - residuals
    return replace(
        training,
        outputs=outputs,
        residuals=residuals,
        smoother=smoother,
        removed_residuals=removed_residuals,
        removed_variance=float(weights**2 @ (removed_residuals**2).sum(axis=1) / spare_count),
        removed_output_variances=weights**2 @ (training.outputs - outputs) ** 2 / spare_count,
    )
