"""The shear, on six parameters with different priors and one noise variable."""

import numpy as np
import pytest

from hpcuq.probability.position import LOG_JACOBIAN, count_position_rows, get_unconstrained_slice, get_value_slice
from hpcuq.probability.priors import pack_priors
from hpcuq.probability.shear import Shear, apply_shear, convert_to_sheared
from hpcuq.probability.transforms import unconstrain_values
from hpcuq.runtime.simd import LANE_COUNT, allocate_lanes
from hpcuq.study.priors import Prior
from hpcuq.surrogate.basis import PolynomialBasis
from hpcuq.surrogate.hyperparameters import warp_points
from hpcuq.surrogate.model import InformedSubspace, OutputBlock, Surrogate

PRIOR_KEYS = [
    *[{"prior": "uniform", "lower": 0.5, "upper": 2.0}] * 3,
    {"prior": "loguniform", "lower": 0.1, "upper": 10.0},
    {"prior": "normal", "mean": 1.0, "sd": 2.0},
    {"prior": "gamma", "shape": 5.0, "scale": 1.0},
    {"prior": "lognormal", "log_mean": 0.0, "log_sd": 1.0},
]
PRIORS = [Prior.from_study_keys(keys) for keys in PRIOR_KEYS]
BASIS = PolynomialBasis.from_priors(PRIORS[:6], np.eye(7, dtype=int)[:, 1:])
SUBSPACE = InformedSubspace(
    directions=np.linalg.qr(np.random.default_rng(0).standard_normal((6, 2)))[0].T,
    warp=np.repeat([[2.5], [2.0], [-1.5]], 6, axis=1),
    centre=np.full(6, -0.2),
)


@pytest.fixture(scope="module")
def shear():
    block = OutputBlock(np.arange(1), np.zeros((7, 1)), np.zeros((0, 6)), SUBSPACE.warp, informed_subspace=SUBSPACE)
    return Shear.from_surrogate(Surrogate(BASIS, [block]), PRIORS)


def compute_values(shear, sheared):
    """The values and the log Jacobians at `(LANE_COUNT, variables)` points."""
    position = allocate_lanes(count_position_rows(7, 1))
    position[get_unconstrained_slice(7)] = sheared.T
    apply_shear(shear, pack_priors(PRIORS), position, allocate_lanes(shear.scratch_row_count))
    return position[get_value_slice(7)].T, position[LOG_JACOBIAN]


@pytest.mark.parametrize("sd", [0.3, 1.0])
def test_conversion_inverts_the_shear(shear, sd):
    sheared = np.random.default_rng(1).normal(0, sd, (LANE_COUNT, 7))
    values, _ = compute_values(shear, sheared)
    unconstrained = np.column_stack([unconstrain_values(*pair, False) for pair in zip(PRIORS, values.T)])
    np.testing.assert_allclose(convert_to_sheared(shear, pack_priors(PRIORS), unconstrained), sheared, atol=1e-5)


def test_log_jacobian_matches_finite_differences_up_to_a_constant(shear):
    sheared = np.random.default_rng(2).normal(0, 0.7, (LANE_COUNT, 7))
    columns = [
        (compute_values(shear, sheared + step)[0] - compute_values(shear, sheared - step)[0]) / 2e-4
        for step in 1e-4 * np.eye(7)
    ]
    expected = np.linalg.slogdet(np.stack(columns, axis=2))[1]
    assert np.ptp(compute_values(shear, sheared)[1] - expected) < 1e-4


def test_plane_maps_onto_the_slab(shear):
    sheared = np.random.default_rng(3).standard_normal((LANE_COUNT, 7))
    values, _ = compute_values(shear, sheared - sheared @ shear.directions.T @ shear.directions)
    levels = warp_points(SUBSPACE.warp, BASIS.to_standard(values[:, :6]), SUBSPACE.directions)
    assert np.median(np.abs(levels - warp_points(SUBSPACE.warp, SUBSPACE.centre, SUBSPACE.directions))) < 1e-4
