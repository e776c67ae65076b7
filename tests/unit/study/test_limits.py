"""The limits on a study's size."""

import re
import subprocess
import sys

import numpy as np
import pytest

from hpcuq.errors import InputError
from hpcuq.study import limits
from tests.unit.study.conftest import UNIFORM_PRIOR


@pytest.mark.parametrize("rule", ["leja", "rleja", "clenshaw-curtis"])
def test_grid_point_count_matches_tasmanian(rule):
    from hpcuq.surrogate.tasmanian import import_tasmanian

    for dimensions, precision in [(1, 1), (1, 17), (2, 2), (2, 9), (3, 8), (5, 3), (5, 4), (5, 6), (10, 3)]:
        grid = import_tasmanian().makeGlobalGrid(dimensions, 0, precision, "iptotal", rule)
        assert limits.count_grid_points(dimensions, rule, precision) == grid.getNumPoints()


def test_settings_suggested_for_too_many_draws_are_valid(build_study):
    with pytest.raises(InputError, match="the limit is 20,000,000") as raised:
        build_study({"sampler.steps": 10**9})
    thin, steps = map(int, re.findall(r"= (\d+)", str(raised.value)))
    assert build_study({"sampler.steps": 10**9, "sampler.thin": thin}) and build_study({"sampler.steps": steps})


def test_too_many_rows_outputs_or_parameters_are_refused(build_study):
    with pytest.raises(InputError, match="the limit for 2 outputs is 100,000. Keep or average every 2 rows"):
        build_study({"data.file": {"y": np.ones(100_001), "z": np.ones(100_001)}})
    with pytest.raises(InputError, match="the limit is 5,000"):
        build_study({"data.outputs": [f"y{index}" for index in range(5001)]})
    with pytest.raises(InputError, match="at least 1 of them"):
        build_study({f"parameters.p{index}": UNIFORM_PRIOR for index in range(100)})


def test_oversized_grid_is_refused_under_a_memory_limit(tmp_path):
    priors = "".join(f'p{index} = {{ prior = "uniform", lower = 0, upper = 1 }}\n' for index in range(36))
    other_keys = 'data = { file = "data.csv", outputs = ["y"] }\nnoise.sd = 1\nmodel.python = "math:sin"\n'
    (tmp_path / "study.toml").write_text(f"{other_keys}surrogate.precision = 8\n[parameters]\n{priors}")
    (tmp_path / "data.csv").write_text("y\n1\n")
    argv = ["bash", "-c", 'ulimit -v 2000000 && exec "$@"', "-", sys.executable, "-m", "hpcuq", "check", "study.toml"]
    process = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert process.returncode == 2, process.stderr
    assert "177,232,627 points" in process.stderr
    assert "Set precision = 3 (9,139" in process.stderr
