import numpy as np
import pytest

from hpcuq.surrogate.sparse_grid import SparseGrid
from tests.unit.surrogate.helpers import make_priors


@pytest.mark.parametrize(
    ("rule", "precision", "node_count"),
    [("leja", 4, 126), ("rleja", 4, 126), ("leja", 6, 462), ("clenshaw-curtis", 3, 141), ("clenshaw-curtis", 4, 301)],
)
def test_node_counts(rule, precision, node_count):
    assert len(SparseGrid(make_priors(5), rule, precision).points) == node_count


@pytest.mark.parametrize("rule", ["leja", "rleja", "clenshaw-curtis"])
def test_grids_are_nested_exactly(rule):
    priors = make_priors(3, "loguniform")
    coarse_nodes = set(map(tuple, SparseGrid(priors, rule, 2).points))
    fine_nodes = set(map(tuple, SparseGrid(priors, rule, 5).points))
    assert coarse_nodes < fine_nodes


def test_logarithmic_priors_give_polynomials_in_the_logarithm():
    grid = SparseGrid(make_priors(2, "loguniform"), "leja", 2)
    surrogate = grid.interpolate(np.log(grid.points) ** 2)
    points = np.array([[0.3, 2.0], [40.0, 0.5]])
    np.testing.assert_allclose(surrogate(points), np.log(points) ** 2, atol=1e-11)


def test_failed_nodes_are_imputed():
    grid = SparseGrid(make_priors(3), "leja", 4)
    outputs = np.column_stack([grid.points[:, 0] * grid.points[:, 1], grid.points[:, 2], grid.points[:, 2]])
    incomplete_outputs = outputs.copy()
    incomplete_outputs[[0, 9], 0] = np.nan
    incomplete_outputs[20, 1] = np.nan
    incomplete_outputs[:, 2] = np.nan
    predictions = grid.interpolate(incomplete_outputs)(grid.points)
    assert np.abs(predictions - outputs)[:, :2].max() < 0.01 * np.ptp(outputs[:, 1])
    assert np.isnan(predictions[:, 2]).all()
