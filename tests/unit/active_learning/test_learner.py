"""The ask-and-tell interface, driven without a session."""

from copy import deepcopy

import numpy as np
import pytest

import hpcuq
from hpcuq.active_learning.initial_design import create_design
from hpcuq.active_learning.learner import ActiveLearner
from hpcuq.active_learning.runs import RunResult
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.records.design import ALL_BLOCKS, PointRole
from hpcuq.runtime.mpi import Executor
from hpcuq.sampling.pilot_sample import draw_pilot_sample
from tests.support.decay_problem import TIMES, DecayProblem


def create_learner(design=None, **options):
    study = hpcuq.Study(**DecayProblem().keys)
    target = TargetDistribution(study)
    return ActiveLearner(
        target,
        design or create_design(study, "design"),
        target_digest="target",
        draw_pilot_sample=lambda target, surrogate, seed: draw_pilot_sample(target, surrogate, Executor(), seed),
        **options,
    )


def run_model(requests):
    return [RunResult(request, request.point[0] * np.exp(-TIMES / request.point[1])) for request in requests]


def run_to_completion(learner):
    while not learner.is_finished:
        learner.tell(run_model(learner.ask()))
    return learner.get_result()


@pytest.fixture(scope="module")
def reference_result():
    return run_to_completion(create_learner())


def test_learner_finishes_with_a_passed_check(reference_result):
    assert reference_result.outcomes[0].bound <= 0.1
    assert reference_result.history[-1]["purpose"] == "posterior check"


def test_result_is_independent_of_the_order_of_the_runs(reference_result):
    learner = create_learner()
    while not learner.is_finished:
        learner.tell(reversed(run_model(learner.ask())))
    assert learner.get_result().fit_digest == reference_result.fit_digest


def test_learner_resumes_identically_from_a_copy_of_its_design(reference_result):
    learner = create_learner()
    learner.tell(run_model(learner.ask()))
    assert learner.ask()
    assert run_to_completion(create_learner(deepcopy(learner.design))).fit_digest == reference_result.fit_digest


def test_next_round_waits_for_outstanding_runs():
    learner = create_learner()
    *requests, last_request = learner.ask()
    learner.tell(run_model(requests))
    assert learner.ask() == []
    with pytest.raises(RuntimeError, match="is_finished"):
        learner.get_result()
    learner.tell(run_model([last_request]))
    assert learner.ask()
    with pytest.raises(ValueError, match="no outstanding request"):
        learner.tell(run_model([last_request]))


def test_stored_points_outside_the_design_are_requested_as_stored():
    design = create_learner().design
    learner = create_learner(design, stored_points={ALL_BLOCKS: np.array([design.points[0], [2.0, 0.3]])})
    (request,) = [request for request in learner.ask() if request.role == PointRole.STORED]
    assert request.point.tolist() == [2.0, 0.3]


def test_overlapping_rounds_wait_for_the_check_and_cancel_the_rest():
    rng = np.random.default_rng(0)
    learner = create_learner()
    running = []
    while not learner.is_finished:
        running += learner.ask(32 - len(running))
        if not learner.is_finished:
            learner.tell(run_model([running.pop(rng.integers(len(running)))]))
    result = learner.get_result()
    assert result.outcomes[0].has_passed
    assert {learner.design.roles[request.point_index] for request in running} <= {PointRole.CANCELLED}
    assert not any(request.role == PointRole.CHECK for request in running)

    resumed = create_learner(deepcopy(learner.design))
    assert len(resumed.ask()) == result.point_count


def test_stored_points_replace_the_initial_design_only_where_they_cover_the_prior():
    study = hpcuq.Study(**DecayProblem().keys)
    stored_points = np.random.default_rng(0).uniform([0.1, 0.02], [2.0, 5.0], (200, 2))
    all_points = create_design(study, "design").points
    remaining_points = create_design(study, "design", stored_points).points
    assert (remaining_points[:, 0] > 2).all()
    assert (remaining_points[:, 0] > 2.5).sum() == (all_points[:, 0] > 2.5).sum() > 0
