"""Locations that several tests use."""

import sys
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
SHARED_DIRECTORY = REPOSITORY_ROOT.parent / "shared"  # reference files that are not part of the repository
BIN_DIRECTORY = Path(sys.executable).parent  # has `hpcuq` and `mpirun`
