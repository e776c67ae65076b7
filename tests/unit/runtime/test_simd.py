import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcuq.runtime import simd


@numba.njit
def compute_exp_and_log(rows):
    simd.store(rows, 1, simd.exp(simd.load(rows, 0)))
    simd.store(rows, 2, simd.log(simd.load(rows, 0)))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.floats(-700, 700, allow_subnormal=False) | st.floats(1e-300, 1e300))
def test_exp_and_log_match_numpy(x):
    rows = simd.allocate_lanes(3) + x
    compute_exp_and_log(rows)
    assert rows[1, -1] == pytest.approx(np.exp(min(x, 708)), rel=1e-13, abs=0)
    assert rows[2, -1] == (pytest.approx(np.log(x), rel=1e-14) if x > 0 else -np.inf)
