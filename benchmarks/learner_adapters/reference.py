"""Reference moments of a posterior, by importance sampling on the model itself."""

import numpy as np
from scipy.special import softmax
from scipy.stats import multivariate_t

MIN_ESS = 4000  # gives a Monte Carlo error of about 0.02 sd in a mean
BATCH_SIZE = 5000
MAX_BATCH_COUNT = 100


def compute_reference_moments(target, approximate_draws):
    """The parameters' means and sds. The proposal is a Student t fitted to `approximate_draws`, given by name."""
    coordinates = [prior.to_coordinate(approximate_draws[name]).ravel() for name, prior in target.study.priors.items()]
    proposal = multivariate_t(np.mean(coordinates, axis=1), np.cov(coordinates), df=5, seed=0)
    points = []
    log_weights = []
    for _ in range(MAX_BATCH_COUNT):
        batch = proposal.rvs(BATCH_SIZE).reshape(BATCH_SIZE, -1)
        batch = batch[((batch > target.lower) & (batch < target.upper)).all(axis=1)]
        points.extend(batch)
        log_weights.extend([target.compute_log_posterior(point) for point in batch] - proposal.logpdf(batch))
        weights = softmax(log_weights)
        ess = 1 / np.sum(weights**2)
        if ess >= MIN_ESS:
            values = target.convert_to_values(np.array(points))
            means = weights @ values
            return means, np.sqrt(weights @ (values - means) ** 2)
    raise RuntimeError(f"The reference's effective sample size is {ess:.0f}; at least {MIN_ESS} is required.")
