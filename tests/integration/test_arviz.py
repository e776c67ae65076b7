"""ArviZ reads `posterior.h5` as it is."""

import arviz
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import hpcuq
from hpcuq.analysis import prediction, settings
from tests.support.exact_answers import MAX_Z_SCORE, run_calibration
from tests.support.reference_cases import make_normal_prior, make_uniform_prior

ROW_COUNT = 24
X = np.tile(np.linspace(-1, 1, ROW_COUNT // 3), 3)
EXPERIMENTS = np.repeat(["first", "second", "third"], ROW_COUNT // 3)
# The output w is exactly zero at x = -1, whatever the parameters.
DESIGN = np.stack([np.column_stack([np.ones(ROW_COUNT), X]), np.column_stack([0 * X, 1 + X])], axis=1).reshape(-1, 2)
MEASUREMENTS = DESIGN @ [1, 0.5] + np.random.default_rng(0).normal(0, 0.3, 2 * ROW_COUNT)
MEASUREMENTS[[4, 11]] = np.nan
IS_MEASURED = np.isfinite(MEASUREMENTS)
SAME_OUTPUT = np.tile(np.eye(2), (ROW_COUNT, ROW_COUNT))
NOISE_MODELS = {
    "independent": ({"sd": 0.3}, 0.09 * np.eye(2 * ROW_COUNT)),
    "correlated": ({"sd": 0.3, "systematic_sd": 0.4}, 0.09 * np.eye(2 * ROW_COUNT) + 0.16 * SAME_OUTPUT),
}


def evaluate_model(parameters, conditions):
    return {"y": parameters["a"] + parameters["b"] * conditions["x"], "w": parameters["b"] * (1 + conditions["x"])}


def make_study_keys(noise, **data_keys):
    table = {"test": EXPERIMENTS, "x": X, "y": MEASUREMENTS[::2], "w": MEASUREMENTS[1::2]}
    return {
        "parameters": dict.fromkeys("ab", make_normal_prior(0, 2)),
        "data": {"table": table, "outputs": ["y", "w"], "experiment": "test", "time": "x"} | data_keys,
        "noise": noise,
        "model": evaluate_model,
    }


def compute_exact_scores(covariance):
    """Compute each measurement's log predictive density given the others, with the parameters integrated out."""
    precision = np.linalg.inv((covariance + 4 * DESIGN @ DESIGN.T)[np.ix_(IS_MEASURED, IS_MEASURED)])
    variances = 1 / np.diag(precision)
    return stats.norm.logpdf(variances * (precision @ MEASUREMENTS[IS_MEASURED]), 0, np.sqrt(variances))


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    trees = {}
    for name, (noise, _) in NOISE_MODELS.items():
        directory = tmp_path_factory.mktemp(name)
        run_calibration(directory, **make_study_keys(noise))
        trees[name] = arviz.from_netcdf(directory / "posterior.h5")
    return trees


@pytest.mark.parametrize("name", NOISE_MODELS)
def test_loo_matches_exact_leave_one_out(trees, name):
    loo = arviz.loo(trees[name], pointwise=True)
    assert not loo.warning
    assert loo.elpd_i["cell"].values.tolist() == np.flatnonzero(IS_MEASURED).tolist()
    weights = np.exp(-trees[name].log_likelihood["measurements"].values[0].astype(float))
    standard_errors = weights.std(axis=0) / weights.mean(axis=0) / np.sqrt(len(weights))
    errors = loo.elpd_i.values - compute_exact_scores(NOISE_MODELS[name][1])
    assert (abs(errors) < MAX_Z_SCORE * standard_errors + 1e-5).all()  # the file has single precision


def test_compare_gives_the_exact_scores(trees):
    comparison = arviz.compare(trees, round_to="none")
    for name, (_, covariance) in NOISE_MODELS.items():
        assert comparison.loc[name, "elpd"] == pytest.approx(compute_exact_scores(covariance).sum(), abs=0.2)


def test_plots_show_the_outputs_and_the_prior(trees):
    tree = trees["independent"]
    assert set(arviz.plot_ppc_dist(tree).viz["plot"].data_vars) == {"y", "w"}
    assert set(arviz.plot_prior_posterior(tree).viz["plot"].data_vars) == {"a", "b"}
    plt.close("all")
    assert stats.kstest(tree.prior["a"].values.ravel(), stats.norm(0, 2).cdf).pvalue > 1e-5
    assert np.array_equal(tree.posterior_predictive["y"][0], tree.measurement_predictions["y"], equal_nan=True)


@pytest.mark.slow
def test_hierarchical_study_with_a_held_out_experiment_and_inferred_noise(tmp_path):
    keys = make_study_keys({"sd": make_uniform_prior(0.1, 1)}, validate=["third"])
    keys["parameters"] = keys["parameters"] | {"a": make_normal_prior(0, 2) | {"spread": make_uniform_prior(0.1, 1)}}
    run_calibration(tmp_path, **keys)
    tree = arviz.from_netcdf(tmp_path / "posterior.h5")
    assert list(tree.prior.data_vars) == list(tree.posterior.data_vars)
    loo = arviz.loo(tree)
    assert loo.n_samples == 2000
    assert not loo.warning
    assert loo.n_data_points == IS_MEASURED[np.repeat(EXPERIMENTS, 2) != "third"].sum()
    assert 2 < loo.p < 6  # the data determine four variables: b, the sd, and two experiments' a


def test_groups_have_a_bounded_size(tmp_path, monkeypatch):
    monkeypatch.setattr(prediction, "MAX_PREDICTED_VALUES", 100 * MEASUREMENTS.size)
    monkeypatch.setattr(settings, "MAX_STORED_REPLICATE_VALUES", 30 * MEASUREMENTS.size)
    run_calibration(tmp_path, **make_study_keys({"sd": 0.3}))
    record = hpcuq.load_posterior(tmp_path)
    assert record.log_likelihood["measurements"].shape == (1, 100, IS_MEASURED.sum())
    assert record.posterior_predictive["w"].shape == (1, 30, ROW_COUNT)
