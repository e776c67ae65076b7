from math import inf

import numpy as np
import pytest
from scipy import optimize, stats

from hpcuq.analysis.marginal_fits import fit_distribution
from hpcuq.study.priors import Prior
from tests.support.synthetic_results import simulate_ar1_chains


def sample_prior(keys, draw_count=20_000):
    prior = Prior.from_study_keys(keys)
    return prior, prior.quantile(np.random.default_rng(0).random((4, draw_count // 4)))


@pytest.mark.parametrize(
    "keys",
    [
        {"prior": "normal", "mean": -1e7, "sd": 1.0},
        {"prior": "normal", "mean": 4.4, "sd": 2.0, "lower": 0.05, "upper": 5.0},
        {"prior": "gamma", "shape": 1.76, "scale": 0.58, "lower": 0.05, "upper": 2.5},
        {"prior": "gamma", "shape": 0.3, "scale": 1e-6},
        {"prior": "lognormal", "log_mean": 0.1, "log_sd": 0.6, "upper": 5.0},
    ],
)
def test_truncated_family_is_recognised(keys):
    prior, draws = sample_prior(keys)
    fit = fit_distribution(draws, prior.bounds, draws.size)
    assert fit.family == keys["prior"]
    assert fit.parameters == pytest.approx({key: keys[key] for key in fit.parameters}, rel=0.06, abs=0.02 * prior.scale)
    assert fit.distribution.bounds == pytest.approx(prior.bounds)
    assert fit.max_cdf_error < 0.01


@pytest.mark.parametrize(
    "keys",
    [
        {"prior": "uniform", "lower": 0.05, "upper": 5.0},
        {"prior": "loguniform", "lower": 1e-6, "upper": 1e3},
        {"prior": "normal", "mean": 5.2, "sd": 0.01, "lower": 0.0, "upper": 5.0},
    ],
)
def test_flat_or_boundary_draws_are_fitted_closely_within_their_bounds(keys):
    prior, draws = sample_prior(keys)
    fit = fit_distribution(draws, prior.bounds, draws.size)
    lowest, highest = fit.distribution.quantile([1e-9, 1 - 1e-9])
    assert fit.max_cdf_error < 0.015
    assert keys["lower"] <= lowest < highest <= keys["upper"]


def test_fit_matches_scipy_maximum_likelihood():
    prior, draws = sample_prior({"prior": "normal", "mean": 4.0, "sd": 2.0, "lower": 0.05, "upper": 5.0}, 2000)

    def compute_negative_log_likelihood(parameters):
        return -stats.truncnorm.logpdf(
            draws, *((np.array(prior.bounds) - parameters[0]) / parameters[1]), *parameters
        ).sum()

    expected = optimize.minimize(compute_negative_log_likelihood, [3.0, 1.5], method="Nelder-Mead").x
    fit = fit_distribution(draws, prior.bounds, 2000, ("normal",))
    assert list(fit.parameters.values()) == pytest.approx(expected, rel=1e-3)


def test_p_value_matches_scipy():
    draws = np.random.default_rng(3).normal(size=(300, 1))
    fit = fit_distribution(draws, (-inf, inf), 300)
    expected = stats.goodness_of_fit(stats.norm, draws.ravel(), statistic="ks", n_mc_samples=2000, random_state=0)
    assert fit.ks_statistic == pytest.approx(expected.statistic, abs=5e-4)
    assert fit.p_value == pytest.approx(expected.pvalue, abs=0.08)


def simulate_metropolis_chains(rng, shape, autocorrelation):
    """Return standard normal chains in which each draw repeats the previous one with probability `autocorrelation`."""
    last_accepted_steps = np.maximum.accumulate(
        np.where(rng.random(shape) < autocorrelation, 0, np.arange(shape[1])), axis=1
    )
    return np.take_along_axis(rng.standard_normal(shape), last_accepted_steps, 1)


@pytest.mark.slow
@pytest.mark.parametrize("simulate_chains", [simulate_ar1_chains, simulate_metropolis_chains])
def test_rejection_rate_is_five_percent_for_correlated_normal_chains(simulate_chains):
    trial_count = 1000
    rng = np.random.default_rng(0)
    autocorrelation = 0.9
    rejections = []
    naive_rejections = []
    for seed in range(trial_count):
        draws = 10 + simulate_chains(rng, (4, 2000), autocorrelation)
        fit = fit_distribution(draws, (0, inf), draws.size * (1 - autocorrelation) / (1 + autocorrelation), seed=seed)
        rejections.append(fit.outcome == "rejected")
        distance = stats.kstest(stats.zscore(draws.ravel()), "norm", method="asymp").statistic
        naive_rejections.append(distance > 0.886 / draws.size**0.5)  # Lilliefors' test, without thinning
    assert abs(np.mean(rejections) - 0.05) < 3 * (0.05 * 0.95 / trial_count) ** 0.5 - 0.005
    assert np.mean(naive_rejections) > 0.3


def test_two_modes_are_rejected_and_constant_chains_are_not_tested():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(4, 500)) + 2 * rng.choice([-1, 1], (4, 500))
    assert fit_distribution(draws, (-inf, inf), 2000).outcome == "rejected"
    assert fit_distribution(draws, (-inf, inf), np.nan).outcome == "too few draws"
    assert fit_distribution(np.ones((4, 50)), (0, 5), 200) is None
