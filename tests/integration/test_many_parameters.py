"""Sixteen multipliers that act through two combinations of their logarithms."""

import logging

import numpy as np
import pytest

import hpcuq
from hpcuq.active_learning.initial_design import create_design
from hpcuq.active_learning.learner import ActiveLearner
from hpcuq.active_learning.runs import RunResult
from hpcuq.io.hdf5.design import read_design, write_design
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.runtime.mpi import Executor
from hpcuq.sampling.pilot_sample import draw_pilot_sample
from hpcuq.surrogate.serialization import SURROGATE_FILE, compute_surrogate_digest, read_surrogate
from tests.support.exact_answers import MAX_Z_SCORE, compute_max_z_score, run_calibration
from tests.support.reference_cases import make_uniform_prior

PARAMETER_COUNT = 16
WEIGHTS = np.random.default_rng(0).standard_normal((PARAMETER_COUNT, 2)) / 4
MEASUREMENTS = np.array([1.3, -0.2, 0.05])
NOISE_SD = 0.06


def compute_outputs(points):
    first, second = (np.log(points) @ WEIGHTS).T
    return np.stack([np.exp(first), np.tanh(second), first + second], axis=-1)


def evaluate_model(values, conditions):
    return {"y": compute_outputs(np.array(list(values.values())))}


def make_keys(**sampler):
    return {
        "parameters": {f"p{index}": make_uniform_prior(0.5, 2) for index in range(PARAMETER_COUNT)},
        "data": {"table": {"x": np.arange(3.0), "y": MEASUREMENTS}, "outputs": ["y"]},
        "noise": {"sd": NOISE_SD},
        "model": evaluate_model,
        "sampler": sampler,
    }


@pytest.fixture(scope="module")
def reference_moments():
    """The means, the sds and the effective sample size, by importance sampling from the prior."""
    points = np.random.default_rng(1).uniform(0.5, 2, (1_000_000, PARAMETER_COUNT))
    weights = np.exp(-(((compute_outputs(points) - MEASUREMENTS) / NOISE_SD) ** 2).sum(axis=1) / 2)
    weights /= weights.sum()
    means = weights @ points
    return means, np.sqrt(weights @ (points - means) ** 2), 1 / (weights @ weights)


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("many_parameters")


@pytest.fixture(scope="module")
def result(output_directory):
    return run_calibration(output_directory, **make_keys())


def test_posterior_matches_importance_sampling(result, reference_moments):
    assert result.numerically_accurate
    assert result.findings.surrogate["points"] < 150
    assert compute_max_z_score(result.draws, *reference_moments) < MAX_Z_SCORE


def test_stored_surrogate_keeps_its_subspace(result, output_directory):
    (path,) = output_directory.rglob(SURROGATE_FILE)
    surrogate = read_surrogate(path).surrogate
    assert surrogate.blocks[0].informed_subspace.directions.shape == (2, PARAMETER_COUNT)
    points = np.column_stack([column[:, 0] for column in result.draws.values()])
    np.testing.assert_allclose(surrogate(points), compute_outputs(points), atol=0.1 * NOISE_SD)

    repeated_result = run_calibration(output_directory, **make_keys())
    assert compute_surrogate_digest(read_surrogate(path).surrogate) == compute_surrogate_digest(surrogate)
    np.testing.assert_array_equal(repeated_result.draws["p0"], result.draws["p0"])


def create_learner(design=None):
    study = hpcuq.Study(**make_keys())
    return ActiveLearner(
        TargetDistribution(study),
        design or create_design(study, "design"),
        target_digest="target",
        draw_pilot_sample=lambda target, surrogate, seed: draw_pilot_sample(target, surrogate, Executor(), seed),
    )


def run_next_round(learner):
    learner.tell(RunResult(request, compute_outputs(request.point)) for request in learner.ask())


def test_progress_is_logged_before_the_first_run(caplog):
    with caplog.at_level(logging.INFO, logger="hpcuq"):
        requests = create_learner().ask()
    assert caplog.messages == [f"Running the initial design of {len(requests)} points"]


@pytest.mark.slow
def test_learner_resumes_identically_from_its_stored_design(tmp_path):
    learner = create_learner()
    run_next_round(learner)
    run_next_round(learner)
    write_design(tmp_path / "plan.h5", learner.design)
    resumed_learner = create_learner(read_design(tmp_path / "plan.h5"))
    run_next_round(resumed_learner)  # repeats the requests so far
    assert len(resumed_learner.ask()) == len(learner.ask()) > 0
    np.testing.assert_array_equal(resumed_learner.design.points, learner.design.points)


@pytest.mark.slow
def test_random_walk_samples_the_values_without_the_shear(result, output_directory, reference_moments):
    walk_result = run_calibration(output_directory, **make_keys(algorithm="am", steps=40_000, burn_in=20_000))
    means, sds, _ = reference_moments
    walk_means = np.array([column.mean() for column in walk_result.draws.values()])
    assert np.abs((walk_means - means) / sds).max() < 0.3
