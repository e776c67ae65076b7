import platform

import numba
import numpy as np
import pytest

from hpcuq.runtime.jit_cache import JIT_OPTIONS
from hpcuq.runtime.simd import allocate_lanes
from hpcuq.surrogate.evaluation import TILE_SIZE, allocate_features, pack_surrogate, predict_outputs
from hpcuq.surrogate.sparse_grid import SparseGrid
from hpcuq.surrogate.tasmanian import import_tasmanian
from tests.unit.surrogate.helpers import evaluate_smooth_model, make_priors

PRECISION_BY_PARAMETER_COUNT = {1: 7, 2: 7, 3: 7, 4: 4, 5: 4, 6: 4, 7: 3, 8: 3, 9: 3, 10: 3}


@pytest.mark.parametrize(("parameter_count", "precision"), PRECISION_BY_PARAMETER_COUNT.items())
@pytest.mark.parametrize("rule", ["leja", "rleja", "clenshaw-curtis"])
def test_kernel_matches_tasmanian(rule, parameter_count, precision):
    grid = SparseGrid(make_priors(parameter_count), rule, precision)
    surrogate = grid.interpolate(evaluate_smooth_model(grid.points))
    reference = import_tasmanian().TasmanianSparseGrid()
    reference.makeGlobalGrid(parameter_count, 3, precision, "iptotal", rule)
    reference.setDomainTransform(grid.basis.box)
    reference.loadNeededValues(evaluate_smooth_model(reference.getPoints()))
    points = np.random.default_rng(parameter_count).uniform(*grid.basis.box.T, (70, parameter_count))
    assert np.abs(surrogate(points) - reference.evaluateBatch(points)).max() < 1e-10


@pytest.mark.skipif(
    platform.machine() != "x86_64" or "+fma" not in numba.core.codegen.get_host_cpu_features(), reason="needs FMA"
)
def test_kernel_uses_packed_multiply_adds():
    grid = SparseGrid(make_priors(2), "leja", 2)
    surrogate = grid.interpolate(evaluate_smooth_model(grid.points))
    packed = pack_surrogate(surrogate, [surrogate.coefficients.T])
    uncached_kernel = numba.njit(**JIT_OPTIONS)(predict_outputs.py_func)  # cached code cannot be inspected
    uncached_kernel(packed, allocate_lanes(2), allocate_features(packed), allocate_lanes(TILE_SIZE))
    (assembly,) = uncached_kernel.inspect_asm().values()
    packed_instructions = [
        line
        for line in assembly.splitlines()
        if "vfmadd" in line and "pd" in line and ("%ymm" in line or "%zmm" in line)
    ]
    assert len(packed_instructions) >= 16
