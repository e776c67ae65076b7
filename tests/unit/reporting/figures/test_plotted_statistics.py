"""The densities, contours, autocorrelations and bands that the figures draw."""

import numpy as np
import pytest

from hpcuq.analysis.bands import compute_quantile_bands
from hpcuq.analysis.marginals import Marginal, compute_autocorrelation, estimate_joint_density
from hpcuq.io.hdf5.posterior import read_posterior
from tests.support.synthetic_results import make_paper_like_draws, simulate_ar1_chains, write_synthetic_results


def test_density_peak_and_contour_mass_match_the_distribution(tmp_path):
    write_synthetic_results(tmp_path, make_paper_like_draws(2, (8, 5000)))
    record = read_posterior(tmp_path / "posterior.h5")
    x_marginal = Marginal.from_posterior(record, "P1", with_fit=False)
    y_marginal = Marginal.from_posterior(record, "P2", with_fit=False)
    assert x_marginal.estimate_density().max() == pytest.approx(1 / (0.11 * (2 * np.pi) ** 0.5), rel=0.04)

    density, (level,) = estimate_joint_density(x_marginal, y_marginal, [0.95])
    density_at_draws = np.pad(density, 1)[y_marginal.bin_indices, x_marginal.bin_indices]
    assert np.mean(density_at_draws >= level) == pytest.approx(0.95, abs=0.015)


def test_autocorrelation_of_ar1_chains_decays_geometrically():
    autocorrelation = compute_autocorrelation(simulate_ar1_chains(np.random.default_rng(0), (8, 5000), 0.8))
    assert autocorrelation[:6] == pytest.approx(0.8 ** np.arange(6), abs=0.03)


def test_bands_ignore_failed_runs_and_have_nominal_coverage_with_few_draws():
    draws = np.random.default_rng(0).random((60, 5000))
    draws[7] = np.nan
    bands = compute_quantile_bands(draws)
    assert bands == pytest.approx(np.nanquantile(draws, [0.025, 0.5, 0.975], axis=0, method="weibull"))
    assert np.mean(bands[2] - bands[0]) == pytest.approx(0.95, abs=0.003)
