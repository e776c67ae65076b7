"""Find and read the posterior of an earlier calibration."""

from pathlib import Path

from hpcuq.errors import InputError
from hpcuq.io.hdf5.posterior import read_posterior
from hpcuq.records.posterior import PosteriorRecord


def open_posterior(path: Path) -> PosteriorRecord:
    """Read the posterior at `path`: a results directory, a variant's directory, or the HDF5 file itself."""
    return read_posterior(find_posterior_file(path))


def find_posterior_file(path: Path) -> Path:
    if path.is_file() and path.suffix == ".h5":
        return path
    if (path / "posterior.h5").is_file():
        return path / "posterior.h5"
    variant_directories = [str(variant_path.parent) for variant_path in sorted(path.glob("*/posterior.h5"))]
    if variant_directories:
        hint = f"Name one of {', '.join(variant_directories)}."
    else:
        hint = "Run `hpcuq sample` first, or name its results directory."
    raise InputError(f"There is no posterior.h5 in {path}. {hint}")
