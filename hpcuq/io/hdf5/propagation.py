"""`propagation.h5`. Every key here is part of the file format; `PropagationResult` gives the shapes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hpcuq.io.hdf5.diagnostics import deserialize_diagnostics, serialize_diagnostics
from hpcuq.io.hdf5.files import create_hdf5, get_format_version, open_hdf5, read_tree, write_tree
from hpcuq.io.hdf5.migrations import migrate_analysis
from hpcuq.records.diagnostics import get_messages
from hpcuq.records.propagation import PropagationResult, ToleranceLimitRow


def write_propagation(path: Path, result: PropagationResult, provenance: Mapping[str, Any]) -> None:
    tree = {
        "parameters": result.parameters,
        "points": result.points,
        "outputs": result.outputs,
        "row_experiments": result.row_experiments,
        "axis": result.axis,
        "positions": result.positions,
        "measured": result.measured,
        "values": result.values,
        "bands": result.bands,
        "measurement_bands": result.measurement_bands,
        "tolerance": result.tolerance,
        "limits": [_serialize_limit(row) for row in result.limits],
        "posterior": result.posterior_digest,
        "trustworthy": result.trustworthy,
        "sentences": get_messages(result.diagnostics),
        "diagnostics": serialize_diagnostics(result.diagnostics),
    }
    if result.datasets:
        tree["datasets"] = result.datasets
    with create_hdf5(path, provenance) as file:
        write_tree(file.create_group("propagation"), tree)


def read_propagation(path: Path) -> PropagationResult:
    with open_hdf5(path) as file:
        tree = migrate_analysis(read_tree(file["propagation"]), get_format_version(file))
        return PropagationResult(
            parameters=tree["parameters"],
            points=tree["points"],
            outputs=tree["outputs"],
            row_experiments=tree["row_experiments"],
            axis=tree["axis"],
            positions=tree["positions"],
            measured=tree["measured"],
            values=tree["values"],
            bands=tree["bands"],
            measurement_bands=tree["measurement_bands"],
            tolerance=tree["tolerance"],
            limits=[_deserialize_limit(values) for values in tree["limits"]],
            posterior_digest=tree["posterior"],
            trustworthy=tree["trustworthy"],
            diagnostics=deserialize_diagnostics(tree["diagnostics"]),
            datasets=tree.get("datasets", []),
        )


def _serialize_limit(row: ToleranceLimitRow) -> list[Any]:
    return [row.experiment, row.output, row.statistic, row.median, row.lower, row.upper, row.failed_run_count]


def _deserialize_limit(values: list[Any]) -> ToleranceLimitRow:
    experiment, output, statistic, median, lower, upper, failed_run_count = values
    return ToleranceLimitRow(
        experiment=experiment,
        output=output,
        statistic=statistic,
        median=median,
        lower=lower,
        upper=upper,
        failed_run_count=failed_run_count,
    )
