import numpy as np
import pytest
from scipy import stats

import hpcuq
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.runtime.mpi import Executor
from hpcuq.sampling.driver import Sampler
from hpcuq.surrogate.sparse_grid import SparseGrid
from tests.support.exact_answers import evaluate_line
from tests.support.reference_cases import make_normal_prior, make_uniform_prior

X = np.linspace(0, 1, 6)
RANKED_DRAW_COUNT = 99


def evaluate_quadratic(points):
    a = points[:, :1]
    b = points[:, 1:2]
    return a**2 + a * b * X + b * X**2


def make_target(measurements, seed):
    study = hpcuq.Study(
        parameters={"a": make_uniform_prior(-1, 2), "b": make_normal_prior(0, 1)},
        data={"table": {"x": X, "y": measurements}, "outputs": ["y"]},
        noise={"sd": {"prior": "lognormal", "log_mean": -2, "log_sd": 0.5}},
        model=evaluate_line,  # never called: the sampler gets a surrogate of `evaluate_quadratic`
        seed=seed,
        sampler={"chains": 32, "steps": 60, "thin": 15},
    )
    return TargetDistribution(study)


def compute_ranks(true_values, draws, measurements):
    """Rank each true variable, and the true log likelihood, among those of the draws."""
    points = np.vstack([true_values, draws[:RANKED_DRAW_COUNT]])
    log_likelihoods = stats.norm.logpdf(measurements, evaluate_quadratic(points), points[:, 2:]).sum(axis=1)
    quantities = np.column_stack([points, log_likelihoods])
    return (quantities[1:] < quantities[0]).sum(axis=0)


def compute_min_uniformity_p_value(ranks):
    return min(stats.chisquare(np.bincount(column // 10, minlength=10)).pvalue for column in np.transpose(ranks))


@pytest.mark.slow
def test_simulation_based_calibration():
    """Over 200 data sets from the prior, the truth has uniform ranks among posterior draws, but not prior draws."""
    rng = np.random.default_rng(7)
    prior_target = make_target(X, seed=0)
    grid = SparseGrid(prior_target.priors[:2], "leja", 2)
    surrogate = grid.interpolate(evaluate_quadratic(grid.points))
    posterior_ranks = []
    prior_ranks = []
    for seed, true_values in enumerate(prior_target.sample_prior(200, rng)):
        measurements = evaluate_quadratic(true_values[None])[0] + true_values[2] * rng.standard_normal(len(X))
        target = make_target(measurements, seed)
        result = Sampler(target, target.build_density(surrogate), Executor(), None).run(lambda variables: ({}, 0))
        draws = np.column_stack([values.ravel() for values in result.variables.values()])
        posterior_ranks.append(compute_ranks(true_values, draws, measurements))
        prior_ranks.append(compute_ranks(true_values, prior_target.sample_prior(RANKED_DRAW_COUNT, rng), measurements))
    significance_level = 0.01 / 4  # Bonferroni, over three variables and the log likelihood
    assert compute_min_uniformity_p_value(posterior_ranks) > significance_level
    assert compute_min_uniformity_p_value(prior_ranks) < significance_level
