"""Every prior against scipy.stats, with and without truncation."""

import json

import numpy as np
import pytest
from scipy import stats

from hpcuq.study.priors import CAUCHY, GAMMA, NORMAL, Prior, compute_quantiles

NORMAL_KEYS = {"prior": "normal", "mean": 1, "sd": 2}
GAMMA_KEYS = {"prior": "gamma", "shape": 2.5, "scale": 3}
CAUCHY_KEYS = {"prior": "cauchy", "location": 1, "scale": 2.5}
LOGNORMAL_KEYS = {"prior": "lognormal", "log_mean": -1, "log_sd": 0.5}
CASES = [
    ({"prior": "uniform", "lower": -1, "upper": 5}, stats.uniform(-1, 6)),
    ({"prior": "loguniform", "lower": 1e-3, "upper": 5}, stats.loguniform(1e-3, 5)),
    *[(NORMAL_KEYS | truncation, stats.norm(1, 2)) for truncation in ({}, {"lower": 0}, {"lower": 21}, {"upper": -19})],
    *[
        (LOGNORMAL_KEYS | truncation, stats.lognorm(0.5, scale=np.exp(-1)))
        for truncation in ({}, {"lower": 0, "upper": 0.3})
    ],
    *[
        (GAMMA_KEYS | truncation, stats.gamma(2.5, scale=3))
        for truncation in ({}, {"lower": 1, "upper": 4}, {"lower": 200})
    ],
    (GAMMA_KEYS | {"shape": 0.3}, stats.gamma(0.3, scale=3)),
    *[(CAUCHY_KEYS | truncation, stats.cauchy(1, 2.5)) for truncation in ({}, {"lower": 0}, {"lower": 9, "upper": 50})],
]
PROBABILITIES = np.array([1e-4, 0.05, 0.5, 0.9, 0.9999])
parametrize_priors = pytest.mark.parametrize(
    ("keys", "untruncated"), CASES, ids=["-".join(map(str, keys.values())) for keys, _ in CASES]
)


def compute_mass_below(untruncated, keys, values):
    lower = keys.get("lower", -np.inf)
    return (
        untruncated.sf(lower) - untruncated.sf(values)
        if untruncated.cdf(lower) > 0.5
        else untruncated.cdf(values) - untruncated.cdf(lower)
    )


@parametrize_priors
def test_quantiles_and_cdf(keys, untruncated):
    prior = Prior.from_study_keys(keys)
    mass = compute_mass_below(untruncated, keys, keys.get("upper", np.inf))
    values = prior.quantile(PROBABILITIES)
    assert prior.truncated_mass == pytest.approx(mass, rel=1e-9, abs=0)
    np.testing.assert_allclose(compute_mass_below(untruncated, keys, values) / mass, PROBABILITIES, rtol=1e-8)
    np.testing.assert_allclose(prior.cdf(values), PROBABILITIES, rtol=1e-8)


@parametrize_priors
def test_log_normalizer_gives_the_density(keys, untruncated):
    prior = Prior.from_study_keys(keys)
    values = prior.quantile(PROBABILITIES)
    standardized = (prior.to_coordinate(values) - prior.location) / prior.scale
    log_kernels = {
        NORMAL: -(standardized**2) / 2,
        GAMMA: (prior.shape - 1) * np.log(np.abs(standardized) + 1e-300) - standardized,
        CAUCHY: -np.log1p(standardized**2),
    }
    log_density = (
        log_kernels.get(prior.family, 0 * standardized)
        + prior.log_normalizer
        - (np.log(values) if prior.logarithmic else 0)
    )
    np.testing.assert_allclose(log_density, untruncated.logpdf(values) - np.log(prior.truncated_mass), atol=1e-8)


@parametrize_priors
def test_grid_bounds_are_finite_and_cover_the_mass(keys, untruncated):
    prior = Prior.from_study_keys(keys)
    low, high = prior.grid_bounds
    assert np.isfinite([low, high]).all() and prior.lower <= low < high <= prior.upper
    assert np.diff(prior.cdf(prior.from_coordinate(prior.grid_bounds))) > (0.949 if prior.family == CAUCHY else 0.997)


@parametrize_priors
def test_values_never_leave_the_stated_bounds(keys, untruncated):
    prior = Prior.from_study_keys(keys)
    with np.errstate(over="ignore"):
        values = np.array([*prior.quantile([0, 1]), *prior.from_coordinate(prior.grid_bounds), *prior.bounds])
    assert (values >= keys.get("lower", -np.inf)).all() and (values <= keys.get("upper", np.inf)).all()


@pytest.mark.parametrize(("keys", "untruncated"), [CASES[index] for index in (0, 1, 2, 6, 8)])
def test_sd_matches_scipy(keys, untruncated):
    assert Prior.from_study_keys(keys).sd == pytest.approx(untruncated.std(), rel=0.01)


@pytest.mark.parametrize("bound", [0.1, 3.0, 5.0, 10.0, 100.0, 1e-3, 1e7])
def test_the_logarithm_does_not_round_a_bound_outwards(bound):
    assert Prior.from_study_keys({"prior": "loguniform", "lower": bound, "upper": 1e9}).quantile(0) >= bound
    assert Prior.from_study_keys({"prior": "loguniform", "lower": 1e-9, "upper": bound}).quantile(1) <= bound


def test_compute_quantiles_uses_one_prior_per_column():
    priors = [Prior.from_study_keys(CASES[0][0]), Prior.from_study_keys(NORMAL_KEYS)]
    np.testing.assert_allclose(compute_quantiles(priors, np.array([[0.25, 0.5]])), [[0.5, 1]])


@parametrize_priors
def test_record_round_trips_through_json(keys, untruncated):
    prior = Prior.from_study_keys(keys)
    assert Prior.from_record(json.loads(json.dumps(prior.to_record()))) == prior


def test_digest_fields_keep_their_order():
    fields = Prior.from_study_keys(NORMAL_KEYS).to_digest_fields()
    assert list(fields) == ["family", "logarithmic", "location", "scale", "shape", "lower", "upper"]
