"""The reader for HDF5, NetCDF-4 and JSON files."""

import json
from pathlib import Path

import h5netcdf
import h5py
import numpy as np
import pytest

from hpcuq.models.readers.protocol import OutputParseError
from tests.support.external_models import TRANSIENT, read_output, read_series

VOID = np.arange(12.0).reshape(3, 4)
TIMES = [0.0, 2.0, 4.0]


@pytest.fixture(params=["hdf5", "json"])
def content(request):
    if request.param == "json":
        steps = [{"time": time, "flow": 2 * time} for time in TIMES]
        return json.dumps({"channel": {"void": VOID.tolist(), "peak": 7, "name": "A"}, "steps": steps}).encode()
    with h5py.File("source.h5", "w") as file:
        file["channel/void"] = VOID
        file["channel/name"] = "A"
        file["channel"].attrs["peak"] = 7
        file["steps"] = np.array([(time, 2 * time) for time in TIMES], [("time", "f8"), ("flow", "f4")])
    return Path("source.h5").read_bytes()


def test_values_are_selected_and_interpolated(content):
    def read_values(**keys):
        return read_output(content, {"file": "result"} | keys, TRANSIENT, time="t")

    assert read_values(path="/channel/void", index=[-1, 2]) == [10, 10, 10]
    assert read_values(path="/channel/void", index=[":", 1]) == [1, 5, 9]
    assert read_values(path="/channel/void", index=[":", 1], time_path="steps/time") == [2, 3, 6]
    assert read_values(path="steps/flow", time_path="steps/time") == [1, 2, 5]
    assert read_values(path="/channel/peak", scale=2) == [14, 14, 14]
    assert read_values(path="/channel/void", index=0, reduce="max") == [3, 3, 3]


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"path": "/channel/viod"}, "Did you mean 'void'"),
        ({"path": "/channel/void"}, r"shape \(3, 4\). Give `index`"),
        ({"path": "/channel/void", "index": [3, 0]}, "out of range"),
        ({"path": "/channel/void", "index": [0, 0, 0]}, "out of range"),
        ({"path": "/channel/void", "index": [0], "time_path": "steps/time"}, "4 values for 3 times"),
        ({"path": "/channel/name"}, "numbers"),
        ({"path": "/channel"}, "numbers"),
    ],
)
def test_a_wrong_selection_fails_the_run(content, keys, reason):
    with pytest.raises(OutputParseError, match=reason):
        read_series(content, **keys)


def test_a_truncated_file_fails_the_run(content):
    with pytest.raises(OutputParseError, match="truncated|complete JSON"):
        read_series(content[:-50], path="/channel/peak")


def test_packed_and_missing_values_are_decoded():
    with h5netcdf.File("result", "w") as file:
        file.dimensions = {"time": 3}
        packed = file.create_variable("packed", ("time",), "i2", fillvalue=-999)
        packed[:2] = [10, 20]
        packed.attrs.update(scale_factor=0.5, add_offset=300.0)
        file.create_variable("unwritten", ("time",), "f4")[:] = [1, 2, 9.969209968386869e36]
    np.testing.assert_array_equal(read_series(None, path="packed").values, [305, 310, np.nan])
    assert np.isnan(read_series(None, path="unwritten", index=[-1]).values)
    np.testing.assert_array_equal(read_series('{"y": [1, null]}', path="y").values, [1, np.nan])
