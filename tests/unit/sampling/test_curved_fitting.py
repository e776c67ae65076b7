import numpy as np
import pytest

import hpcuq
from hpcuq.probability.position import get_value_slice
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.runtime.mpi import Executor
from hpcuq.sampling.chain_pool import ChainPool
from hpcuq.sampling.chain_state import create_positions
from hpcuq.sampling.curved_fitting import fit_curved_mixture
from hpcuq.surrogate.sparse_grid import SparseGrid
from tests.support.exact_answers import MAX_Z_SCORE, evaluate_line
from tests.support.reference_cases import make_normal_prior

PARTICLE_COUNT = 16_384


@pytest.fixture(scope="module")
def target():
    study = hpcuq.Study(
        parameters={name: make_normal_prior(0, 1) for name in "abc"},
        data={"table": {"y": [0.0]}, "outputs": ["y"]},
        noise={"sd": 1.0},
        model=evaluate_line,  # never called: the pool gets a constant surrogate
    )
    return TargetDistribution(study)


@pytest.fixture(scope="module")
def pool(target):
    """Evaluates a standard normal posterior."""
    grid = SparseGrid(target.priors, "leja", 1)
    return ChainPool(Executor(), target.build_density(grid.interpolate(np.ones((len(grid.points), 1)))))


@pytest.mark.slow
@pytest.mark.parametrize("step_size", [1.0, 0.5])
def test_a_mismatched_curved_mixture_leaves_the_target_invariant(target, pool, step_size):
    rng = np.random.default_rng(0)
    a, b, c = rng.standard_normal((3, 2000))
    points = np.column_stack([1.5 * a, 0.7 * b * np.exp(0.5 * a) + 0.3 * a**2, 0.8 * c + 0.3 * a * b])
    proposal = fit_curved_mixture(points, np.ones(len(points)), component_count=2, iteration_count=3, rng=rng)
    initial_values = rng.standard_normal((PARTICLE_COUNT, 3))
    positions = pool.evaluate_positions(proposal, create_positions(pool.density, target.priors, initial_values))
    np.testing.assert_allclose(positions[:, get_value_slice(3)], initial_values)

    move = pool.move_particles(
        proposal._replace(step_sizes=np.array([step_size])), positions, inverse_temperature=1, step_count=20, seed=[1]
    )
    values = move.positions[:, get_value_slice(3)]
    assert (values != initial_values).mean() > 0.8
    statistics = np.hstack(
        [values, values**2 - 1, values * np.roll(values, 1, axis=1), values[:, 1:] * values[:, :1] ** 2]
    )
    z_scores = statistics.mean(axis=0) / statistics.std(axis=0) * PARTICLE_COUNT**0.5
    assert np.abs(z_scores).max() < MAX_Z_SCORE


def test_the_fit_finds_the_width_of_a_thin_parabola():
    rng = np.random.default_rng(0)
    a = rng.standard_normal(2000)
    a = np.r_[a, -a]  # aligns the principal axes with the parabola's
    points = np.column_stack([a, 0.2 * a**2 + 1e-4 * np.tile(rng.standard_normal(2000), 2)])
    mixture = fit_curved_mixture(points, np.ones(len(points)), component_count=1, iteration_count=0, rng=rng)
    widths = np.linalg.norm(mixture.cholesky_factors[0], axis=0) * mixture.maps.sds[0]
    np.testing.assert_allclose(widths, [1, 1e-4], rtol=0.08)


@pytest.mark.parametrize("distinct_count", [1, 2, 5])
@pytest.mark.parametrize("dimension", [1, 3, 20])
def test_degenerate_points_give_a_finite_mixture(distinct_count, dimension):
    rng = np.random.default_rng(0)
    points = np.tile(rng.standard_normal((distinct_count, dimension)), (40, 1))
    weights = np.where(np.arange(len(points)) % distinct_count == 4, 0.0, 1.0)
    mixture = fit_curved_mixture(points, weights, component_count=4, iteration_count=2, rng=rng)
    assert mixture.weights.sum() == pytest.approx(1)
    for array in (mixture.inverse_factors, mixture.peak_densities, mixture.maps.coefficients, 1 / mixture.maps.sds):
        assert np.isfinite(array).all()
