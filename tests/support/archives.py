"""Unpack the results that releases have stored. `tests/stored/make_archives.py` describes the scenarios."""

import tarfile

from tests.support.paths import REPOSITORY_ROOT


def extract_archive(name, directory):
    """Unpack the study and its results into `directory`, and return the results directory."""
    with tarfile.open(REPOSITORY_ROOT / "tests" / "stored" / f"{name}.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory / "study.results"
