"""The source of a study's table: one file, the files that match a glob pattern, or columns given from Python."""

import glob
import os
import re
from pathlib import Path

import numpy as np

from hpcuq.errors import InputError
from hpcuq.io.tables.column_names import find_matching_names
from hpcuq.io.tables.reading import build_table_from_columns, open_table
from hpcuq.io.tables.table import Table
from hpcuq.io.tables.units import check_same_units
from hpcuq.study import limits, settings
from hpcuq.study.schema import DataSpec

TOTAL_LABEL_PATTERN = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
EXCEL_LOCK_FILE_PREFIX = "~$"
DEFAULT_EXPERIMENT_ID = "data"  # of the only experiment, when neither a column nor a glob pattern divides the rows


def load_source_table(spec: DataSpec, directory: Path) -> tuple[Table, list[str]]:
    """Load the unparsed table. A path or pattern in `spec` is relative to `directory`.

    Returns:
        The table, and each row's default experiment id, which applies unless `spec.experiment` names a column.
    """
    source = spec.table if spec.file is None else spec.file
    if not isinstance(source, str):
        key = "data.file" if spec.table is None else "data.table"
        table = build_table_from_columns(source, key, id_columns=[spec.experiment] if spec.experiment else [])
    elif any(wildcard in source for wildcard in "*?[") and not os.path.isfile(directory / source):
        return _concatenate_files(source, spec, directory)
    else:
        table = _open_data_file(directory / os.path.expanduser(source), spec)
    return table, [DEFAULT_EXPERIMENT_ID] * table.row_count


def _open_data_file(path: Path, spec: DataSpec) -> Table:
    expected_columns = [*spec.outputs, *(spec.conditions or ())]
    if spec.time:
        expected_columns.append(spec.time)
    table = open_table(
        path,
        expected_columns=expected_columns,
        text_columns=[spec.experiment] if spec.experiment else [],
        max_rows=settings.ROW_LIMIT_READ_FACTOR * limits.MAX_ROWS,
        output_columns=spec.outputs,
    )
    _check_no_total_row(table)
    return table


def _check_no_total_row(table: Table) -> None:
    """Refuse a last row that is labelled as a sum or mean and is one, since it would be read as an experiment."""
    label_headers = [
        header for header, cells in table.cells.items() if len(cells) > 2 and TOTAL_LABEL_PATTERN.fullmatch(cells[-1])
    ]
    if not label_headers:
        return
    for header in table.cells:
        column = table.parse_column(header)
        if column.dtype.kind == "U":
            continue
        preceding_values = column[:-1][np.isfinite(column[:-1])]
        if len(set(preceding_values)) <= 1:
            continue
        aggregates = [preceding_values.sum(), preceding_values.mean()]
        if np.isclose(column[-1], aggregates, rtol=settings.TOTAL_ROW_TOLERANCE, atol=0).any():
            problem = "sums up the rows above it. Delete the row, or change its label."
            raise table.make_cell_error(label_headers[0], -1, problem)


def _concatenate_files(pattern: str, spec: DataSpec, directory: Path) -> tuple[Table, list[str]]:
    """Concatenate the files that match `pattern`. By default each is one experiment."""
    matches = (directory / name for name in glob.glob(os.path.expanduser(pattern), root_dir=directory, recursive=True))
    paths = sorted(path for path in matches if path.is_file() and not path.name.startswith(EXCEL_LOCK_FILE_PREFIX))
    if not paths:
        raise InputError(
            f"data.file: no file matches {pattern!r} in {directory}. Paths are relative to the study file."
        )
    combined_table = Table(source=pattern, cells={}, row_locations=[])
    default_ids: list[str] = []
    for path, experiment_id in zip(paths, _derive_experiment_ids(paths)):
        table = _open_data_file(path, spec)
        for output in spec.outputs:
            table.find_header(output, "data.outputs")
        if not table.row_count:
            raise InputError(f"{path} has a header but no data rows. Fill it in, or narrow the pattern.")
        if spec.experiment and not find_matching_names(spec.experiment, table.cells):
            table.cells[spec.experiment] = [experiment_id] * table.row_count
        check_same_units(table.units, str(path), combined_table.units, "an earlier file")
        _append_rows(combined_table, table)
        default_ids += [experiment_id] * table.row_count
        limits.check_table_size(len(default_ids), len(spec.outputs), f"{pattern}, up to {path.name}")
    return combined_table, default_ids


def _derive_experiment_ids(paths: list[Path]) -> list[str]:
    """Return the files' stems if those are unique, otherwise their relative paths without the suffix."""
    stems = [path.stem for path in paths]
    if len(set(stems)) == len(paths):
        return stems
    common_directory = os.path.commonpath(paths)
    ids = [path.relative_to(common_directory).with_suffix("").as_posix() for path in paths]
    if len(set(ids)) < len(paths):
        duplicate_path = next(path for path, experiment_id in zip(paths, ids) if ids.count(experiment_id) > 1)
        raise InputError(
            f"data.file: {duplicate_path} also exists with another suffix. Narrow the pattern to one of them."
        )
    return ids


def _append_rows(destination: Table, source: Table) -> None:
    """Match the columns by name. A column that one table lacks is empty in its rows."""
    unmatched_headers = [header for header in destination.cells if header not in source.cells]
    for source_header, cells in source.cells.items():
        header = source_header
        if header not in destination.cells:
            header = next(iter(find_matching_names(source_header, unmatched_headers)), source_header)
        if header in unmatched_headers:
            unmatched_headers.remove(header)
        if source_header in source.units:
            destination.units.setdefault(header, source.units[source_header])
        destination.cells.setdefault(header, [""] * destination.row_count).extend(cells)
    for header in unmatched_headers:
        destination.cells[header].extend([""] * source.row_count)
    destination.row_locations += source.row_locations
