"""Results of a model that repeats have refuted are moved aside, since their provenance would still look current."""

import json
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path

from hpcuq.errors import HpcuqError
from hpcuq.io.files import translate_write_errors
from hpcuq.io.hdf5.files import open_hdf5
from hpcuq.models import fingerprint_labels

logger = logging.getLogger(__name__)

POSTERIOR_FILE = "posterior.h5"
RESULT_PATTERNS = (POSTERIOR_FILE, "surrogate.h5", "sensitivity.h5", "propagation*.h5")  # each has a provenance
POSTERIOR_PATTERNS = ("plan.h5", "chains", "propagation*.h5", "export")  # they belong to the posterior beside them
REPORT_PATTERNS = ("report.html", "figures", "tables")


def move_results(output_directory: Path, components: dict[str, str], destination: Path, study_directory: Path) -> None:
    """Move every variant's results of one model, and what was derived from them, below `destination`.

    `components` are those of the model's fingerprint that all its experiments share.
    """
    variant_directories = [path for path in output_directory.glob("*/") if not (path / "runs.h5").exists()]
    paths: set[Path] = set()
    for directory in (output_directory, *variant_directories):
        results = {path for path in _find_paths(directory, RESULT_PATTERNS) if _was_computed_by(path, components)}
        if directory / POSTERIOR_FILE in results:
            results.update(_find_paths(directory, POSTERIOR_PATTERNS))
        if results:
            paths.update(
                results, _find_paths(directory, REPORT_PATTERNS), _find_paths(output_directory, REPORT_PATTERNS)
            )
    for path in sorted(paths):
        if path.is_dir() and path.parent.samefile(study_directory):
            continue  # beside the study, a directory of that name may hold the user's own files
        _move_path(path, destination / path.relative_to(output_directory))
    if paths:
        logger.warning("The results that were computed so far are not valid, and were moved to %s.", destination)


def restore_results(output_directory: Path, source: Path) -> None:
    """Undo `move_results`, except in a variant that has a posterior again."""
    for directory in (source, *source.glob("*/")):
        target_directory = output_directory / directory.relative_to(source)
        if not (target_directory / POSTERIOR_FILE).exists():
            for path in set(_find_paths(directory, (*RESULT_PATTERNS, *POSTERIOR_PATTERNS, *REPORT_PATTERNS))):
                if not (target_directory / path.name).exists() or path.name in POSTERIOR_PATTERNS:
                    _move_path(path, target_directory / path.name)


def _find_paths(directory: Path, patterns: tuple[str, ...]) -> Iterator[Path]:
    for pattern in patterns:
        yield from directory.glob(pattern)


def _was_computed_by(path: Path, components: dict[str, str]) -> bool:
    try:
        with open_hdf5(path) as file:
            provenance = json.loads(file.attrs["provenance"])
    except HpcuqError:
        return False  # no command can read it either
    provenances = [dataset["provenance"] for dataset in provenance.get("datasets", {}).values()] or [provenance]
    revision = components.get(fingerprint_labels.REVISION)
    return any(
        components.items() <= covers.items() and covers.get(fingerprint_labels.REVISION) == revision
        for covers in (own.get("model", {}).get("covers", {}) for own in provenances)
    )


def _move_path(path: Path, target: Path) -> None:
    with translate_write_errors(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_dir():
            shutil.rmtree(target)
        path.replace(target)
