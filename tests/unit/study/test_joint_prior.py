"""`[joint_prior]`: its validation, its density in the kernels, and the fit to an earlier posterior's draws."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from hpcuq.errors import InputError
from hpcuq.probability.joint_prior import add_joint_log_factor, pack_joint_prior
from hpcuq.probability.position import FIRST_VALUE, LOG_PRIOR
from hpcuq.runtime.simd import LANE_COUNT, allocate_lanes
from hpcuq.study.constraints import parse_constraint
from hpcuq.study.earlier_posterior import EarlierPosterior, approximate_marginals
from hpcuq.study.joint_prior import JointPrior
from hpcuq.study.priors import Prior
from tests.unit.study.conftest import UNIFORM_PRIOR

THREE_PARAMETERS = {"parameters.c": UNIFORM_PRIOR, "parameters.d": UNIFORM_PRIOR}


def evaluate_kernel(prior, points):
    packed = pack_joint_prior(prior, list(prior.priors))
    position = allocate_lanes(FIRST_VALUE + points.shape[1])
    position[FIRST_VALUE:] = points.T
    add_joint_log_factor(packed, position, allocate_lanes(packed.scratch_row_count))
    return position[LOG_PRIOR]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"constraints": "a < x"}, "names 'x', which is no parameter"),
        ({"constraints": "a == c"}, "not an inequality"),
        ({"constraints": "a + c"}, "not a comparison"),
        ({"constraints": "a <"}, "not a comparison"),
        ({"constraints": "a ^ 2 < c"}, "unsupported operation"),
        ({"constraints": "a.real < c"}, "unsupported operation"),
        ({"constraints": ["a < c", "c < a"]}, "hold in 0 % of the prior"),
        ({"correlations": ["a", "c", 0.5]}, "list of entries"),
        ({"correlations": [["a", "c", "high"]]}, "Give a number"),
        ({"correlations": [["a", "x", 0.5]]}, "names 'x'"),
        ({"correlations": [["a", "c", 1]]}, "below 1"),
        ({"correlations": [["a", "c", 0.5], ["c", "a", 0.5]]}, "repeats"),
        ({"correlations": [["a", "c", 0.9], ["c", "d", 0.9]]}, "not positive definite"),
        ({"posterior": "absent.results"}, "no posterior.h5"),
    ],
)
def test_invalid_section_is_refused(build_study, keys, message):
    with pytest.raises(InputError, match=f"joint_prior.*{message}"):
        build_study(THREE_PARAMETERS | {"joint_prior": keys})


def test_constraint_on_a_parameter_with_a_spread_is_refused(build_study):
    with pytest.raises(InputError, match="names a, which has a spread"):
        build_study({"parameters.a.spread": UNIFORM_PRIOR, "joint_prior.constraints": "a < b"})


def test_constraint_accepts_any_parameter_name():
    constraint = parse_constraint("lambda < k:wall <= max(µ, max)", ["lambda", "k:wall", "max"], {"µ": 2})
    assert constraint.is_satisfied(np.array([[1, 2, 0], [1, 3, 0], [1, 3, 4], [2, 2, 4]])).tolist() == [1, 0, 1, 0]


EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "2", "0.5", "pi"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "/", "**"]), inner)
        | st.builds("{}({})".format, st.sampled_from(["-", "abs", "sqrt", "exp", "log", "log10"]), inner)
        | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner)
    ),
    max_leaves=5,
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(EXPRESSIONS, st.sampled_from(["<", "<=", ">", ">="]))
def test_kernel_and_numpy_evaluate_constraints_as_python_does(expression, operator):
    points = np.random.default_rng(0).uniform(-2, 2, (LANE_COUNT, 2))
    text = f"{expression} {operator} 0.3 * b + 0.1"
    variables = {"a": points[:, 0], "b": points[:, 1], "min": np.minimum, "max": np.maximum}
    with np.errstate(all="ignore"):
        expected = eval(text.replace("2", "float64(2)").replace("0.5", "float64(0.5)"), vars(np) | variables)
    constraints = [parse_constraint(own, ["a", "b"], {}) for own in ("a > -9 or b < -9", text)]
    assert constraints[1].is_satisfied(points).tolist() == expected.tolist()
    prior = JointPrior(dict.fromkeys("ab", Prior.from_study_keys(UNIFORM_PRIOR)), None, constraints)
    vars(prior)["feasible_mass"] = 1.0
    assert (evaluate_kernel(prior, points) == 0).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "keys",
    [
        {"prior": "normal", "mean": 1, "sd": 2},
        {"prior": "normal", "mean": 1, "sd": 2, "lower": 0},
        {"prior": "loguniform", "lower": 1e-3, "upper": 10},
        {"prior": "gamma", "shape": 0.5, "scale": 2},
        {"prior": "cauchy", "location": 0, "scale": 1},
    ],
)
def test_copula_has_the_exact_density_and_keeps_the_marginals(build_study, keys):
    prior = build_study(
        {"parameters.c": keys, "joint_prior.correlations": [["c", "a", -0.8], ["a", "b", 0.5]]}
    ).joint_prior
    draws = prior.sample(20_000, np.random.default_rng(0))
    scores = special.ndtri([own.cdf(column) for own, column in zip(prior.priors.values(), draws.T)]).T
    covariance = np.array([[1, -0.8], [-0.8, 1]])
    np.testing.assert_allclose(np.cov(scores.T), covariance, atol=4.5 * (2 / len(draws)) ** 0.5)
    expected = stats.multivariate_normal(cov=covariance).logpdf(scores) - stats.norm.logpdf(scores).sum(axis=1)
    np.testing.assert_allclose(evaluate_kernel(prior, draws[:LANE_COUNT]), expected[:LANE_COUNT], atol=1e-3)


def test_infeasible_points_are_moved_inside(build_study):
    prior = build_study(
        {"parameters.c": UNIFORM_PRIOR, "joint_prior.constraints": "1 < a**2 + c**2 < b**2"}
    ).joint_prior
    points = np.random.default_rng(0).uniform(0, 5, (200, 2))
    is_feasible = prior.contains(points)
    for overshoot in (0, 1):
        moved_points = prior.move_inside(points, overshoot)
        assert prior.contains(moved_points).all() and (moved_points[is_feasible] == points[is_feasible]).all()
    assert prior.feasible_mass == pytest.approx(0.75 * np.pi / 25, abs=0.005)


def compute_ring(a, b):
    return -((np.hypot(a, b) - 1) ** 2) / (2 * 0.08**2)


# The log density of an earlier posterior on [-2, 2]², its constraint, and the log likelihood of new data.
EARLIER_POSTERIORS = {
    "ring": (compute_ring, "", lambda a, b: -((a - 0.5) ** 2) / 0.18),
    "banana": (lambda a, b: -(a**2) - (b - a**2 + 1) ** 2 / 0.02, "", lambda a, b: -(b**2) / 0.18),
    "small mode": (
        lambda a, b: np.logaddexp(-((a + 1) ** 2 + b**2) / 0.02, -((a - 1) ** 2 + (b - 1) ** 2) / 0.02 - 3),
        "",
        lambda a, b: 1.5 * a,
    ),
    "ridge": (lambda a, b: -((a + 2 * b - 1) ** 2) / 0.002, "", lambda a, b: -((a - 1.8) ** 2) / 0.08),
    "bound": (lambda a, b: 8 * a - b**2, "", lambda a, b: -((a - 2) ** 2) / 0.005),
    "constraint": (lambda a, b: -(a**2 + b**2) / 0.2, "a < b", lambda a, b: -((a - b) ** 2) / 0.02),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", EARLIER_POSTERIORS)
def test_fitted_density_gives_the_posterior_of_both_data_sets(name):
    compute_earlier, constraint, compute_likelihood = EARLIER_POSTERIORS[name]
    step = 4 / 600
    axis = np.arange(-2 + step / 2, 2, step)
    grid = np.stack(np.meshgrid(axis, axis + step / 4), axis=-1).reshape(-1, 2)
    rng = np.random.default_rng(0)
    candidates = rng.uniform(-2, 2, (4_000_000, 2))
    if constraint:
        grid = grid[grid[:, 0] < grid[:, 1]]
        candidates = candidates[candidates[:, 0] < candidates[:, 1]]
    log_densities = compute_earlier(*candidates.T)
    draws = candidates[np.log(rng.random(len(candidates))) < log_densities - log_densities.max()][:12_000]
    uniform = Prior.from_study_keys({"prior": "uniform", "lower": -2, "upper": 2})
    earlier = EarlierPosterior(
        path=Path(),
        draws=draws,
        priors=approximate_marginals(dict.fromkeys("ab", uniform), draws),
        constraints=[{"text": constraint, "parameters": ["a", "b"], "constants": {}}] if constraint else [],
        population_parameters=[],
        is_trustworthy=True,
        measurements={},
    )

    def compute_moments(log_prior):
        weights = special.softmax(log_prior + compute_likelihood(*grid.T))
        features = np.column_stack([grid, grid[:, 0] - grid[:, 1]])
        mean = weights @ features
        return np.array([mean, np.sqrt(weights @ (features - mean) ** 2)])

    expected = compute_moments(compute_earlier(*grid.T))
    actual = compute_moments(earlier.fit_density().compute_log_densities(grid))
    np.testing.assert_allclose((actual - expected) / expected[1], 0, atol=0.1)
