"""The reader for `channel`: TRACE's XTV graphics files, through the NRC's xtvreader."""

import io
import re
import warnings
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from hpcuq.errors import InputError, suggest_name
from hpcuq.models.model import ExperimentInputs
from hpcuq.models.readers.protocol import (
    OutputParseError,
    OutputReader,
    ParseCache,
    ReaderConfig,
    ReaderOptions,
    Series,
)
from hpcuq.models.readers.series import TIME_HISTORY_OPTIONS

STATUS_COMPLETE = 2  # in the header of a file that TRACE has finished writing
TIME_DEPENDENT = "TD"  # the `freqAt` of a channel that has a value in every edit
UNUSED_NODE_HEIGHT = -1.0  # pads the heights of a fine mesh
LOCATION_PATTERN = re.compile(r"(\d+)(?:A\d\d+(?:R\d\d+(?:T\d\d+)?)?)?")  # xtvreader ignores what follows a match


class XtvReader(OutputReader):
    """Reads `channel`, optionally interpolated to `height`, and subtracts the channel `minus` if it is given."""

    def __init__(self, config: ReaderConfig) -> None:
        self.options = config.options
        for channel_key, height_key in (("channel", "height"), ("minus", "minus_height")):
            channel = self.options.get(channel_key)
            if channel is None:
                continue
            location = channel.rpartition("-")[2]
            if location[:1].isdigit() and not LOCATION_PATTERN.fullmatch(location):
                raise InputError(
                    f"{config.study_key}: {channel!r} is not one channel. Write it like alpn-20A05 or "
                    "rftn-30A01R08, with two digits for each index, and give each cell its own output."
                )
            if _is_fine_mesh_channel(channel) and height_key not in self.options:
                raise InputError(
                    f"{config.study_key}: {channel} is on a heat structure's fine mesh, whose nodes move, so a node "
                    f"index is not a fixed position. Give `{height_key}`, in metres."
                )

    def read_series(self, run_directory: Path, inputs: ExperimentInputs, cache: ParseCache) -> Series:
        last_time_only = inputs.times is None and TIME_HISTORY_OPTIONS.isdisjoint(self.options)
        return read_xtv(run_directory / self.options["file"], self.options, last_time_only)


@cache
def import_xtvreader() -> ModuleType:
    """Import the library on first use, since most studies do not need it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # from xdrlib, a dependency of xtvreader
        return import_module("xtvreader.xtvreader")


@cache
def _create_file_class() -> type:
    """Return xtvreader's `XtvFile`, with an unpacker that corrects two of its faults."""
    xtvreader: Any = import_xtvreader()

    class Unpacker(xtvreader.xdrfile.FileUnpacker):
        def unpack_fstring(self, length: int) -> str:
            """xtvreader decodes UTF-8, and silently stops reading components at a title that is not."""
            return str(self.file.read((length + 3) // 4 * 4)[:length].decode("latin-1"))

        def unpack_fp_array(self, length: int, precision: int) -> list[float]:
            """xtvreader reads only the heights of a fine mesh with this, and requires an unused node."""
            return [*super().unpack_fp_array(length, precision), UNUSED_NODE_HEIGHT]

    class XtvFile(xtvreader.XtvFile):
        def __setattr__(self, name: str, value: Any) -> None:
            super().__setattr__(name, Unpacker(value.file) if name == "up" else value)

    return XtvFile


def read_xtv(path: Path, options: ReaderOptions, last_time_only: bool) -> Series:
    """Read a channel at every stored time, or at the last one. An incomplete file raises `OutputParseError`."""
    file_class = _create_file_class()
    if not path.is_file():
        raise OutputParseError(f"the run wrote no file {path.name}")
    with path.open("rb") as file, redirect_stdout(io.StringIO()):  # xtvreader prints its errors
        try:
            xtv_file = file_class(file)
            header = xtv_file.SB
            times = xtv_file.times[-1:] if last_time_only else xtv_file.times
        except Exception:
            raise OutputParseError(f"{path.name} is truncated, or is not an XTV file") from None
        if header.status != STATUS_COMPLETE:
            raise OutputParseError(f"{path.name} is incomplete: its status is {header.status}, not {STATUS_COMPLETE}")
        unit_system = header.unitsSys.strip()
        if unit_system != options.get("unit_system", "SI"):
            raise OutputParseError(
                f'{path.name} has the unit system {unit_system!r}. Set unit_system = "{unit_system}", and convert '
                "with `scale` and `offset`"
            )
        file_size = path.stat().st_size
        expected_size = header.dataStart + header.nPoints * header.dataLen
        if file_size < expected_size or not times:
            raise OutputParseError(f"{path.name} is truncated: it has {file_size} of {expected_size} bytes")
        values = _read_channel(xtv_file, times, options["channel"], options.get("height"))
        if "minus" in options or "minus_height" in options:
            subtracted_channel = options.get("minus", options["channel"])
            values -= _read_channel(xtv_file, times, subtracted_channel, options.get("minus_height"))
    return Series(values, np.array(times, float))


def _is_fine_mesh_channel(channel: str) -> bool:
    variable_name = channel.rpartition("-")[0]
    return variable_name in import_xtvreader()._fineMeshVars


def _check_time_dependent(xtv_file: Any, channel: str) -> None:
    """For a static channel, xtvreader would return the values of the next time-dependent one."""
    variable_name, _, location = channel.rpartition("-")
    match = LOCATION_PATTERN.fullmatch(location)
    variable_name, component_number = (variable_name, int(match[1])) if match else (channel, 0)
    for component in xtv_file.components.values():
        if component.number == component_number and variable_name in component.channels:
            if component.channels[variable_name].freqAt.strip() != TIME_DEPENDENT:
                raise OutputParseError(f"channel {channel} is static, and only time-dependent channels can be read")
            return


def _read_channel(xtv_file: Any, times: list[float], channel: str, height: float | None) -> np.ndarray:
    _check_time_dependent(xtv_file, channel)
    try:
        if height is None:
            return np.array([xtv_file.getDataChannel(time, channel) for time in times], float)
        return np.array([xtv_file.getAxialDataChannel(time, channel, height) for time in times], float)
    except (Exception, SystemExit) as error:
        reason = str(error.args[0] if error.args else error).removeprefix("!! XTV Error !! - ").rstrip(".")
        message = f"channel {channel}: {reason}."
        if "unknown" in reason:
            known_channels = [
                f"{variable_name}-{component.number}"
                for component in xtv_file.components.values()
                for variable_name in component.channels
            ]
            message += f" {suggest_name(channel, known_channels)}"
        raise OutputParseError(message) from None
