"""The reader for TRACE's XTV files."""

import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import hpcuq
from hpcuq.errors import InputError
from hpcuq.models.readers.xtv import _create_file_class, import_xtvreader, read_xtv
from tests.support.external_models import read_output
from tests.support.studies import open_test_session


@pytest.fixture
def xtv_path(shared_directory):
    return shared_directory / "trace-files/pvisor/test_input.xtv"


def test_the_xtv_reader_agrees_with_another_reader(xtv_path):
    names = xtv_path.with_suffix(".csv").read_text().splitlines()[0].split(",")
    columns = np.loadtxt(xtv_path.with_suffix(".csv"), delimiter=",", skiprows=1).T
    assert len(names) == 348
    for name, expected in zip(names[1:], columns[1:]):
        series = read_xtv(xtv_path, {"channel": name}, last_time_only=False)
        np.testing.assert_allclose(series, [expected, columns[0]], rtol=2e-7, err_msg=name)


def test_xtv_heights_differences_and_times(xtv_path):
    def read_channel(name, **keys):
        return read_output(xtv_path.read_bytes(), {"file": "result", "channel": name} | keys)

    assert read_channel("alpn-10A03", scale=100) == pytest.approx([0.03432765])
    assert read_channel("pn-10A01", minus="pn-10A02") == pytest.approx([100547.67 - 100296.94], abs=0.02)
    with xtv_path.open("rb") as file:
        heights = import_xtvreader().XtvFile(file).getAxialLocations(-1, 10, "pipe", "pn")
    assert read_channel("pn-10A01", height=np.mean(heights[:2])) == pytest.approx([(100547.67 + 100296.94) / 2])
    assert "beyond last mesh point" in read_channel("pn-10A01", height=99)
    assert "Did you mean 'alpn-10'" in read_channel("alpm-10A03")
    midpoint_table = {"test": ["A"], "t": [1.0147786 / 2], "y": [1.0]}
    actual = read_output(xtv_path.read_bytes(), {"file": "result", "channel": "pn-10A01"}, midpoint_table, time="t")
    assert actual == pytest.approx([(100000 + 100547.67) / 2])


@pytest.mark.parametrize("length", [0, 10, 3000, -2000, -17])
def test_a_truncated_xtv_file_is_rejected(xtv_path, length):
    assert "truncated" in read_output(xtv_path.read_bytes()[:length], {"file": "result", "channel": "alpn-10A03"})


def test_an_incomplete_xtv_file_is_rejected(xtv_path):
    content = bytearray(xtv_path.read_bytes())
    status_offset = 4 + -(-struct.unpack_from(">i", content)[0] // 4) * 4 + 13 * 4
    struct.pack_into(">i", content, status_offset, 1)
    assert "status is 1" in read_output(bytes(content), {"file": "result", "channel": "alpn-10A03"})


@pytest.mark.parametrize(
    ("log", "channel", "reason"),
    [
        ("*Input Error* failed to converge end of problem", "alpn-10A01", None),
        ("stopped", "alpn-10A01", "lacks the marker"),
        ("end of problem", "tln-10A01", "not steady"),
    ],
)
def test_the_trace_example_runs_with_a_stub_simulator(xtv_path, log, channel, reason):
    shutil.copytree(Path(hpcuq.__file__).parent / "examples/trace", ".", dirs_exist_ok=True)
    Path("study.toml").write_text(Path("study.toml").read_text().replace("alpn-20A05", channel))
    Path("trace").write_text(f"#!/bin/sh\ncp {xtv_path} $2.xtv; (echo '{log}'; seq 500) | tee $2.msg > $2.out")
    Path("trace").chmod(0o755)
    with open_test_session(hpcuq.load_study("study.toml")) as session:
        session.evaluate_points(np.array([[1 / 3, 1.0]]), "test")
        reasons = [failure["reason"] for failure in session.compute_cost().failures]
    assert [reason in actual for actual in reasons] == ([True, True] if reason else [])


def test_a_static_channel_and_a_range_are_refused(xtv_path):
    assert "is static" in read_output(xtv_path.read_bytes(), {"file": "result", "channel": "vol-10A03"})
    with pytest.raises(InputError, match="not one channel"):
        read_output(xtv_path.read_bytes(), {"file": "result", "channel": "pn-10A01:A04"})


def test_components_after_a_latin_1_title_are_read(xtv_path):
    expected = read_xtv(xtv_path, {"channel": "pn-70A01"}, last_time_only=True).values.tolist()
    content = xtv_path.read_bytes().replace(b"unnamed", b"20 \xb0C  ", 1)
    assert read_output(content, {"file": "result", "channel": "pn-70A01"}) == expected


def test_another_unit_system_must_be_declared(xtv_path):
    content = xtv_path.read_bytes().replace(b"\0\0\0\2SI\0\0", b"\0\0\0\3ENG\0", 1)
    reader = {"file": "result", "channel": "pn-10A01"}
    assert "unit system 'ENG'" in read_output(content, reader)
    assert read_output(content, reader | {"unit_system": "ENG"}) == pytest.approx([100547.67])


def test_a_fine_mesh_without_unused_nodes_is_read(xtv_path):
    """The real file has no fine mesh, so a pipe is relabelled as one whose node heights are its temperatures."""
    with xtv_path.open("rb") as file:
        xtv_file = _create_file_class()(file)
        component = xtv_file.components[10, "htstrc"] = xtv_file.components.pop((10, "pipe"))
        component.channels["zht"] = component.channels["tln"]
        component.channels["zht"].dimPosAt = "1dFa"
        heights = xtv_file.getAxialLocations(xtv_file.times[-1], 10, "htstrc", "zht")
    assert len(heights) == component.channels["zht"].vLength
