"""The fingerprint of a function object."""

import copy
import functools

import numpy as np
import pytest

from hpcuq.models.python.closures import fingerprint_function
from tests.support.studies import (
    evaluate_study,
    make_study,
    open_test_session,
)

FACTOR = 1.0


def scale_parameter(parameters, conditions, k=1.0):
    return {"y": k * FACTOR * parameters["a"]}


def make_closure(k):
    return lambda parameters, conditions: {"y": np.sum(k) * parameters["a"]}


class Scaler:
    def __init__(self, k):
        self.k = k

    def __call__(self, parameters, conditions):
        return {"y": self.k * parameters["a"]}


class AnnotatedScaler(Scaler):
    k: float


def make_indexing_function(k):
    def function(parameters, conditions, index=k):
        weights = np.zeros(5)
        weights[index] = 1.0
        return {"y": weights @ np.arange(5) * parameters["a"]}

    return function


@pytest.mark.slow
@pytest.mark.parametrize(
    "make_function",
    [
        make_closure,
        lambda k: make_closure(np.array([k, 0])),
        lambda k: make_closure([k, 0]),
        lambda k: functools.partial(scale_parameter, k=k),
        lambda k: lambda parameters, conditions, k=k: scale_parameter(parameters, conditions, k),
        lambda k: (lambda inner: lambda parameters, conditions: inner(parameters, conditions))(make_closure(k)),
        lambda k: eval(f"lambda p, c: {{'y': {k} * p['a']}}"),
        make_indexing_function,
        Scaler,
        AnnotatedScaler,
        lambda k: Scaler(k).__call__,
    ],
)
def test_a_function_object_is_identified_by_its_code_and_values(make_function):
    assert [evaluate_study(make_study(make_function(k)))[0].item() for k in (2, 4)] == [1, 2]
    function = make_function(2)
    function({"a": 1}, {})
    copy.deepcopy(function)  # which leaves a cache on its class, as sending it to a rank does
    with open_test_session(make_study(function)) as session:
        assert not session.find_missing_points(np.array([[0.5]])).any()


def test_a_global_is_fingerprinted(monkeypatch):
    original_fingerprint = fingerprint_function(scale_parameter)
    monkeypatch.setitem(globals(), "FACTOR", 2.0)
    assert fingerprint_function(scale_parameter) != original_fingerprint


def test_an_object_that_is_only_updated_is_fingerprinted():
    class Solver:
        def __init__(self, factor):
            self.factor = factor

        def update(self, value):
            return self.factor * value

    def make_function(solver):
        return lambda parameters, conditions: {"y": solver.update(parameters["a"])}

    assert fingerprint_function(make_function(Solver(2))) != fingerprint_function(make_function(Solver(4)))
