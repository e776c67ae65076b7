"""Checks of the density that stands for an earlier posterior, which is known only through its draws."""

import numpy as np

from hpcuq.analysis import settings
from hpcuq.analysis.copula import estimate_outside_fraction
from hpcuq.study.earlier_posterior import EarlierPosterior
from hpcuq.study.joint_prior import JointPrior
from hpcuq.study.score_mixture import ScoreMixture, to_scores


def estimate_spurious_fraction(prior: JointPrior, earlier: EarlierPosterior) -> float:
    """Return the fitted density's mass outside the highest-density region of the earlier draws; 0.05 if it is exact."""
    density = _get_fitted_density(prior, earlier)
    fitted_prior = JointPrior(earlier.priors, density, earlier.parse_constraints(list(earlier.priors)))
    fitted_draws = fitted_prior.sample(settings.COPULA_TESTED_POINT_COUNT, np.random.default_rng(0))
    scores = to_scores(density.transforms, earlier.draws)
    correlations = np.atleast_2d(np.corrcoef(scores.T))
    return estimate_outside_fraction(to_scores(density.transforms, fitted_draws), scores, correlations)


def estimate_extrapolated_fraction(prior: JointPrior, earlier: EarlierPosterior, draws: np.ndarray) -> float:
    """Return the fraction of `(draws, shared variables)` with a lower density than almost all earlier draws.

    The density is that of the priors' coordinates, in which the surroundings of a bound are not a tail.
    """
    density = _get_fitted_density(prior, earlier)
    threshold = np.quantile(density.compute_log_densities(earlier.draws), settings.EARLIER_TAIL_PROBABILITY)
    return float(np.mean(density.compute_log_densities(draws) < threshold))


def _get_fitted_density(prior: JointPrior, earlier: EarlierPosterior) -> ScoreMixture:
    density = prior.dependence and prior.dependence.marginalize(list(earlier.priors))
    assert density is not None
    return density
