"""With CI=true, `tests/conftest.py` turns a skipped test or module into a failure."""

import os
import subprocess
import sys

import pytest

from tests.support.paths import REPOSITORY_ROOT

SKIPPED_TEST = "import pytest\n@pytest.mark.skip\ndef test_skipped(): pass\n"
SKIPPED_MODULE = "import pytest\npytest.skip('absent', allow_module_level=True)\n"


@pytest.mark.slow
@pytest.mark.parametrize("source", [SKIPPED_TEST, SKIPPED_MODULE], ids=["test", "module"])
@pytest.mark.parametrize("ci_value", ["true", ""])
def test_skip_fails_only_in_ci(source, ci_value, tmp_path):
    (tmp_path / "test_skipping.py").write_text(source)
    (tmp_path / "test_passing.py").write_text("def test_passing(): pass\n")
    environment = os.environ | {"CI": ci_value, "PYTHONPATH": str(REPOSITORY_ROOT)}
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest"]
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)
    assert (process.returncode != 0) == (ci_value == "true"), process.stdout + process.stderr
