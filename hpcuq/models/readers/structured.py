"""The reader for `path`: an array in an HDF5, NetCDF-4 or JSON file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hpcuq.errors import suggest_name
from hpcuq.models.model import ExperimentInputs
from hpcuq.models.readers.protocol import OutputParseError, OutputReader, ParseCache, ReaderConfig, Series

type Index = Sequence[int | Literal[":"]]

# What NetCDF puts in elements that were never written, if the variable has no `_FillValue`.
NETCDF_DEFAULT_FILL_VALUES = {"f4": 9.969209968386869e36, "f8": 9.969209968386869e36, "i2": -32767, "i4": -2147483647}


class StructuredReader(OutputReader):
    """Reads `index` of the array at `path`, and the times at `time_path` if it is given."""

    def __init__(self, config: ReaderConfig) -> None:
        self.options = config.options

    def read_series(self, run_directory: Path, inputs: ExperimentInputs, cache: ParseCache) -> Series:
        file_path = run_directory / self.options["file"]
        if not file_path.is_file():
            raise OutputParseError(f"the run wrote no file {file_path.name}")
        path = self.options["path"]
        values = _read_array(file_path, path, self.options.get("index", ()), cache)
        if "time_path" not in self.options:
            return Series(values)
        times = _read_array(file_path, self.options["time_path"], (), cache)
        if values.size != times.size:
            raise OutputParseError(
                f'{path} has {values.size} values for {times.size} times. In `index`, give ":" for the time axis'
            )
        return Series(values.ravel(), times.ravel())


def _read_array(file_path: Path, path: str, index: Index, cache: ParseCache) -> np.ndarray:
    """Return shape () or (n,)."""
    import h5py

    if h5py.is_hdf5(file_path):
        try:
            with h5py.File(file_path, locking=False) as file:
                values = _read_hdf5_array(file, path, index)
        except (OSError, KeyError, RuntimeError) as error:
            raise OutputParseError(f"{file_path.name} is truncated or damaged: {error}") from None
    else:
        cache_key = (StructuredReader, file_path)
        if cache_key not in cache:
            cache[cache_key] = _load_json(file_path)
        values = _read_json_array(cache[cache_key], path, index)
    if np.squeeze(values).ndim > 1:
        raise OutputParseError(f"{path} has the shape {values.shape}. Give `index`, to leave at most one axis")
    return values.ravel() if values.ndim else values


def _read_hdf5_array(file: Any, path: str, index: Index) -> np.ndarray:
    """The last name in `path` can also be an attribute, or a field of a compound dataset."""
    import h5py

    node = file
    for name in filter(None, path.split("/")):
        attributes = getattr(node, "attrs", {})
        field_names = (node.dtype.names or ()) if isinstance(node, h5py.Dataset) else ()
        member_names = node if isinstance(node, h5py.Group) else field_names
        if name in member_names:
            node = node[name]
        elif name in attributes:
            node = np.asarray(attributes[name])
        else:
            raise _explain_missing_name(path, name, [*member_names, *attributes])
    if isinstance(node, h5py.Group) or node.dtype.kind not in "iuf" or node.shape is None:
        raise OutputParseError(f"{path} is not an array of numbers")
    return _apply_netcdf_conventions(_select_elements(node, path, index), getattr(node, "attrs", {}))


def _apply_netcdf_conventions(stored_values: np.ndarray, attributes: Any) -> np.ndarray:
    """Convert missing values to NaN, and unpack scaled integers."""
    default_fill_value: Any = NETCDF_DEFAULT_FILL_VALUES.get(stored_values.dtype.str[1:], [])
    fill_values = [attributes.get("_FillValue", default_fill_value), attributes.get("missing_value", [])]
    values = stored_values.astype(float)
    try:
        for fill_value in fill_values:
            values[np.isin(stored_values, np.asarray(fill_value).astype(stored_values.dtype))] = np.nan
        scale = np.asarray(attributes.get("scale_factor", 1.0), float).item()
        offset = np.asarray(attributes.get("add_offset", 0.0), float).item()
    except TypeError, ValueError:
        raise OutputParseError("`_FillValue`, `missing_value`, `scale_factor` or `add_offset` is no number") from None
    return np.asarray(values * scale + offset)


def _load_json(file_path: Path) -> Any:
    content = file_path.read_bytes()
    if content.startswith(b"CDF"):
        raise OutputParseError(f"{file_path.name} is NetCDF-3. Add a command that converts it: nccopy -k nc4 IN OUT")
    try:
        return json.loads(content)
    except ValueError as error:
        raise OutputParseError(f"{file_path.name} is neither HDF5 nor complete JSON: {error}") from None


def _read_json_array(document: Any, path: str, index: Index) -> np.ndarray:
    node = document
    for name in filter(None, path.split("/")):
        node = _get_json_member(node, name, path)
    elements = _select_elements(np.array(node, object), path, index)
    if not all(element is None or type(element) in (int, float) for element in elements.flat):
        raise OutputParseError(f"{path} is not a number or a rectangular array of numbers")
    return elements.astype(float)  # null becomes NaN


def _get_json_member(node: Any, name: str, path: str) -> Any:
    """In a list, an integer selects an element, and any other name is looked up in each element."""
    if isinstance(node, list):
        if not name.removeprefix("-").isdecimal():
            return [_get_json_member(element, name, path) for element in node]
        if not -len(node) <= int(name) < len(node):
            raise OutputParseError(f"{path}: {name} is out of range for a list of {len(node)} elements")
        return node[int(name)]
    if not isinstance(node, dict) or name not in node:
        raise _explain_missing_name(path, name, list(node) if isinstance(node, dict) else [])
    return node[name]


def _select_elements(array: Any, path: str, index: Index) -> np.ndarray:
    is_in_range = all(item == ":" or -length <= item < length for item, length in zip(index, array.shape))
    if len(index) > len(array.shape) or not is_in_range:
        raise OutputParseError(f"{path} has the shape {array.shape}, so index = {list(index)} is out of range")
    return np.asarray(array[*(slice(None) if item == ":" else item for item in index), ...])


def _explain_missing_name(path: str, name: str, known_names: list[str]) -> OutputParseError:
    hint = suggest_name(name, known_names) if known_names else ""
    return OutputParseError(f"{path}: the file has no {name!r} there. {hint}".strip())
