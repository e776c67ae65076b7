"""`sensitivity.h5`, with the groups `screen` and `sobol`. Every key here is part of the file format."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hpcuq.io.hdf5.diagnostics import deserialize_diagnostics, serialize_diagnostics
from hpcuq.io.hdf5.files import Tree, create_hdf5, get_format_version, open_hdf5, read_tree, write_tree
from hpcuq.io.hdf5.migrations import migrate_analysis
from hpcuq.io.json_encoding import encode_json
from hpcuq.records.diagnostics import get_messages
from hpcuq.records.sensitivity import ScreeningResult, SensitivityResult, SobolResult

SENSITIVITY_FILE = "sensitivity.h5"


def write_sensitivity(directory: Path, result: ScreeningResult | SobolResult, provenance: Mapping[str, Any]) -> None:
    """Replace the group of this result. The other group is kept, with its own provenance."""
    groups = _read_groups(directory)
    shared_fields = _serialize_shared_fields(result) | {"provenance": encode_json(provenance)}
    if isinstance(result, ScreeningResult):
        groups["screen"] = shared_fields | _serialize_screening(result)
    else:
        groups["sobol"] = shared_fields | _serialize_sobol(result)
    with create_hdf5(directory / SENSITIVITY_FILE, provenance) as file:
        write_tree(file, groups)


def read_screening(directory: Path) -> ScreeningResult | None:
    """Return the result of `screen`, or None if this results directory has none."""
    tree = _read_groups(directory).get("screen")
    if not tree:
        return None
    return ScreeningResult(
        **_deserialize_shared_fields(tree),
        measured=tree["measured"],
        nominal_point=tree["nominal_point"],
        nominal_outputs=tree["nominal_outputs"],
        steps=tree["steps"],
        changes=tree["changes"],
    )


def read_sobol(directory: Path) -> SobolResult | None:
    """Return the result of `sobol`, or None if this results directory has none."""
    tree = _read_groups(directory).get("sobol")
    if not tree:
        return None
    return SobolResult(
        **_deserialize_shared_fields(tree),
        main=tree["main"],
        total=tree["total"],
        variance=tree["variance"],
        error=tree["error"],
        max_index_change=tree["change"],
        rule=tree["rule"],
        precision=tree["precision"],
        point_count=tree["points"],
    )


def _read_groups(directory: Path) -> dict[str, Tree]:
    path = directory / SENSITIVITY_FILE
    if not path.exists():
        return {}
    with open_hdf5(path) as file:
        return {name: migrate_analysis(read_tree(group), get_format_version(file)) for name, group in file.items()}


def _serialize_screening(result: ScreeningResult) -> Tree:
    return {
        "measured": result.measured,
        "nominal_point": result.nominal_point,
        "nominal_outputs": result.nominal_outputs,
        "steps": result.steps,
        "changes": result.changes,
    }


def _serialize_sobol(result: SobolResult) -> Tree:
    return {
        "main": result.main,
        "total": result.total,
        "variance": result.variance,
        "error": result.error,
        "change": result.max_index_change,
        "rule": result.rule,
        "precision": result.precision,
        "points": result.point_count,
    }


def _serialize_shared_fields(result: SensitivityResult) -> Tree:
    return {
        "parameters": result.parameters,
        "outputs": result.outputs,
        "experiments": result.experiments,
        "rows": result.rows,
        "effect": result.effect,
        "suggested": result.suggested,
        "trustworthy": result.trustworthy,
        "sentences": get_messages(result.diagnostics),
        "diagnostics": serialize_diagnostics(result.diagnostics),
    }


def _deserialize_shared_fields(tree: Tree) -> dict[str, Any]:
    """Return the keyword arguments of `SensitivityResult`."""
    return dict(
        parameters=tree["parameters"],
        outputs=tree["outputs"],
        experiments=tree["experiments"],
        rows=tree["rows"],
        effect=tree["effect"],
        suggested=tree["suggested"],
        trustworthy=tree["trustworthy"],
        diagnostics=deserialize_diagnostics(tree["diagnostics"]),
    )
