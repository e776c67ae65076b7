"""The examples in docs/simulator.md, on a Fortran program with fixed fields."""

import re
import shutil
import subprocess
import textwrap
import tomllib
from pathlib import Path

import numpy as np
import pytest

from hpcuq.study.model_schema import ModelSpec
from tests.support.paths import REPOSITORY_ROOT
from tests.support.studies import UNIT_UNIFORM_PRIOR, make_study, open_test_session

MANUAL = (REPOSITORY_ROOT / "docs/simulator.md").read_text("utf-8")
COOLING_PROGRAM = """\
      PROGRAM COOL
      IMPLICIT DOUBLE PRECISION (A-H,O-Z)
      READ(5,100) H, EPS, T, N
  100 FORMAT(3F10.3,I5)
      WRITE(7,110) N
  110 FORMAT('1COOL  VERSION 2.1',/,I5,/,'     TIME        TEMP')
      DO 10 I=0,N
      IF (MOD(I,10).EQ.0) WRITE(7,120) I*0.5D0, T
      T = T - 0.5D0*(H*(T-293D0)+EPS*5.67D-8*(T**4-293D0**4))/8D3
   10 CONTINUE
  120 FORMAT(F10.2,1PD16.8)
      IF (H.GT.90 .AND. EPS.GT.0.9) STOP
      WRITE(6,*) 'NORMAL END'
      END
"""


def extract_code_blocks(language):
    return [textwrap.dedent(block) for block in re.findall(rf"(?s)```{language}\n(.*?) *```", MANUAL)]


def test_every_example_is_a_valid_model():
    assert len(extract_code_blocks("toml")) == 5
    for block in extract_code_blocks("toml"):
        assert ModelSpec.model_validate({"command": ["solver"]} | tomllib.loads(block)["model"]).is_external


@pytest.mark.skipif(not shutil.which("gfortran"), reason="gfortran is not installed")
def test_the_steps_drive_a_fortran_program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cool.f").write_text(COOLING_PROGRAM)
    subprocess.run(["gfortran", "-o", "cool", "cool.f"], check=True, timeout=120)
    Path("input.dat").write_text(extract_code_blocks("text")[0])
    times = np.array([12.0, 290.0])
    table = {"test": ["A"] * 2, "start": [600] * 2, "steps": [600] * 2, "time": times, "temperature": [1.0] * 2}
    parameters = {"h": UNIT_UNIFORM_PRIOR | {"upper": 100}, "emissivity": UNIT_UNIFORM_PRIOR}
    model = tomllib.loads(extract_code_blocks("toml")[0])["model"]
    with open_test_session(make_study(model, table, parameters, outputs=["temperature"], time="time")) as session:
        outputs = session.evaluate_points(np.array([[100 / 3, 0], [100, 1]]), "test")
        assert "NORMAL END" in session.compute_cost().failures[0]["reason"]
    np.testing.assert_allclose(outputs[0], 293 + 307 * np.exp(-times * 100 / 3 / 8000), rtol=1e-3)
