"""Loading of everything that the report shows from a results directory. Any of the files may be absent."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hpcuq.errors import InputError
from hpcuq.io.hdf5.files import open_hdf5
from hpcuq.io.hdf5.posterior import read_posterior
from hpcuq.io.hdf5.propagation import read_propagation
from hpcuq.io.hdf5.sensitivity import read_screening, read_sobol
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.records.propagation import PropagationResult
from hpcuq.records.provenance import Provenance
from hpcuq.records.sensitivity import ScreeningResult, SobolResult
from hpcuq.records.summary import CalibrationSummary

UNNAMED_VARIANT = "(main)"


@dataclass(frozen=True)
class Variant:
    """One posterior in the results directory, or in the subdirectory that `--name` selected."""

    name: str
    directory: Path
    record: PosteriorRecord

    @property
    def findings(self) -> CalibrationSummary:
        return self.record.findings


@dataclass(frozen=True, kw_only=True)
class StoredResults:
    variants: list[Variant]
    screening: ScreeningResult | None
    sobol: SobolResult | None
    propagations: dict[str, PropagationResult]  # by file stem
    provenances: dict[str, Provenance]  # by file name

    @property
    def primary_variant(self) -> Variant | None:
        """The variant that the report shows in full."""
        return self.variants[0] if self.variants else None


def load_results(directory: Path) -> StoredResults:
    """Read the results in `directory`, which may be a variant's. Raise `InputError` if there are none."""
    _check_is_directory(directory)
    variants = _load_variants(directory)
    primary_directory = variants[0].directory if variants else directory
    search_path = [primary_directory, *_list_sensitivity_directories(directory)]
    screening = _read_first(read_screening, search_path)
    sobol = _read_first(read_sobol, search_path)
    propagation_paths = [*_find_propagation_files(directory), *_find_propagation_files(primary_directory)]
    propagations = {path.stem: read_propagation(path) for path in propagation_paths}
    if not (variants or screening or sobol or propagations):
        nested_studies = sorted(path.parent for path in directory.glob("*/posterior.h5"))
        hint = "Run `hpcuq sample` first, or give its results directory."
        if nested_studies:
            hint = f"Did you mean {nested_studies[0]}?"
        raise InputError(f"{directory} contains no posterior.h5, sensitivity.h5 or propagation.h5. {hint}")
    return StoredResults(
        variants=variants,
        screening=screening,
        sobol=sobol,
        propagations=propagations,
        provenances=_read_provenances(primary_directory),
    )


def _check_is_directory(path: Path) -> None:
    if path.is_dir():
        return
    example = ""
    if path.is_file():
        example = f", such as {path.with_suffix('.results') if path.suffix == '.toml' else path.parent}"
    raise InputError(f"{path} is not a directory. Give the results directory{example}.")


def _has_run_store(directory: Path) -> bool:
    """A directory with a run store belongs to a study; a variant's directory has none."""
    return (directory / "runs.h5").exists()


def _find_variant_directories(directory: Path, file_name: str) -> list[Path]:
    """Return the variants' subdirectories that contain `file_name`."""
    return [path.parent for path in sorted(directory.glob(f"*/{file_name}")) if not _has_run_store(path.parent)]


def _load_variants(directory: Path) -> list[Variant]:
    """Return the directory's own posterior, then the trustworthy variants, then the untrustworthy ones."""
    unnamed = [Variant(UNNAMED_VARIANT, directory, read_posterior(path)) for path in directory.glob("posterior.h5")]
    named = [
        Variant(subdirectory.name, subdirectory, read_posterior(subdirectory / "posterior.h5"))
        for subdirectory in _find_variant_directories(directory, "posterior.h5")
    ]
    return unnamed + sorted(named, key=lambda variant: not variant.findings.trustworthy)


def _list_sensitivity_directories(directory: Path) -> list[Path]:
    """Return where to search for `sensitivity.h5`, in order. Variants share their runs, and so these results too."""
    directories = [directory]
    if _has_run_store(directory / "..") and not _has_run_store(directory):
        directories.append(directory.resolve().parent)
    return directories + _find_variant_directories(directory, "sensitivity.h5")


def _read_first[Result](read: Callable[[Path], Result | None], directories: list[Path]) -> Result | None:
    for directory in directories:
        result = read(directory)
        if result is not None:
            return result
    return None


def _find_propagation_files(directory: Path) -> list[Path]:
    return sorted(directory.glob("propagation*.h5"))


def _read_provenances(directory: Path) -> dict[str, Provenance]:
    provenances = {}
    for path in [directory / "posterior.h5", directory / "sensitivity.h5", *_find_propagation_files(directory)]:
        if path.exists():
            with open_hdf5(path) as file:
                provenances[path.name] = json.loads(file.attrs["provenance"])
    return provenances
