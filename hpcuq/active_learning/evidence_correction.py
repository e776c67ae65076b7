"""Correct the surrogate's evidence with the runs of the check.

With w the model's likelihood over the surrogate's, the model's evidence is the surrogate's times the posterior mean of
w. The check bounds only the variation of w, since a constant factor does not change the posterior. So the mean is
estimated here, for each block, from the same runs.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from hpcuq.active_learning.result import LearningResult
from hpcuq.active_learning.stopping import CheckOutcome
from hpcuq.analysis.evidence.bridge_sampling import LogEstimate
from hpcuq.probability.posterior import TargetDistribution


def estimate_evidence_correction(result: LearningResult) -> LogEstimate:
    """Estimate the log of the model's evidence over the surrogate's. Every block must have passed its check."""
    correction = 0.0
    variance = 0.0
    for block_index, outcome in result.outcomes.items():
        errors = outcome.sample.log_likelihood_errors
        has_solver_noise = bool(result.solver_noise_sds) and outcome.estimate.noise > 0
        if has_solver_noise:
            errors = _compute_first_order_errors(result.target, block_index, outcome)
        is_used = outcome.sample.is_used & np.isfinite(errors)
        errors = errors[is_used]
        weights = outcome.check.weights[is_used] / outcome.check.weights[is_used].sum()
        if has_solver_noise:
            correction += weights @ errors
            influences = weights * (errors - weights @ errors)
        else:
            correction += logsumexp(errors, b=weights)
            influences = softmax(errors + np.log(weights)) - weights
        variance += influences @ influences / (1 - weights @ weights)
        # These bound the posterior mass near the boundaries, where the check's points are not used.
        variance += outcome.estimate.steps**2 + outcome.estimate.failures**2
    return LogEstimate(float(correction), float(np.sqrt(variance)))


def _compute_first_order_errors(target: TargetDistribution, block_index: int, outcome: CheckOutcome) -> np.ndarray:
    """Return the part of each log likelihood error that is odd in the error of the outputs.

    The target's errors already include the solver's variance. A noisy run's likelihood would count it a second time,
    through the even part, whereas the odd part averages to the error against the model's smooth response.
    """
    sample = outcome.sample
    variables = np.ones((len(sample.predictions), target.variable_count))
    variables[:, outcome.check.variable_indices] = outcome.check.variables
    outputs = np.tile(target.measurements, (len(variables), 1))
    log_likelihoods = []
    for sign in (1, -1):
        outputs[:, target.block_cells[block_index]] = sample.predictions + sign * sample.output_errors
        log_likelihoods.append(target.compute_log_likelihood(variables, outputs)[:, block_index])
    return (log_likelihoods[0] - log_likelihoods[1]) / 2
