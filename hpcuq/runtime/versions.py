"""The versions of the installed packages, read from their metadata without importing them."""

import platform
import subprocess
import sys
from functools import cache
from importlib.metadata import PackageNotFoundError, version

REPORTED_PACKAGES = ("hpcuq", "numpy", "scipy", "numba", "h5py", "mpi4py", "Tasmanian")


def get_package_versions() -> dict[str, str]:
    """Return the versions of Python and of `REPORTED_PACKAGES`, by name."""
    return {"python": platform.python_version()} | {name: _get_version(name) for name in REPORTED_PACKAGES}


def format_versions() -> str:
    """Return the text of `hpcuq --version`."""
    versions = get_package_versions()
    lines = [f"{name} {versions.pop(name)}" for name in ("hpcuq", "Tasmanian")]
    lines.append(f"MPI library: {_describe_mpi_library()}")
    lines.append(", ".join(f"{name} {number}" for name, number in versions.items()))
    return "\n".join(lines)


@cache
def _get_version(package_name: str) -> str:
    try:
        return version(package_name)
    except PackageNotFoundError:
        return "not installed"


def _describe_mpi_library() -> str:
    """Name the library that mpi4py selects. A subprocess loads it, because loading a broken library can abort."""
    process = subprocess.run([sys.executable, "-m", "mpi4py", "--mpi-lib-version"], capture_output=True, text=True)
    output = process.stdout.strip()
    if process.returncode or not output:
        return "none found, so jobs run on one core. Load your site's MPI, or `pip install mpich`."
    name_and_version = output.splitlines()[0].split(",")[0]
    return " ".join(name_and_version.replace("Version:", "").split())
