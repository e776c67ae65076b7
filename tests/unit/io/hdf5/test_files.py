"""What opening a damaged or unreadable file reports, and the durability of a written one."""

import errno
import io
import os
import stat
import subprocess
import sys

import pytest

from hpcuq.errors import HpcuqError
from hpcuq.io.hdf5.files import create_hdf5, open_hdf5

READ_WITH_EACH_BLOCK_ZEROED = """
import json, sys
from pathlib import Path
from hpcuq.errors import HpcuqError
from hpcuq.io.hdf5.files import open_hdf5

path = Path(sys.argv[1])
content = path.read_bytes()
for offset in range(content.index(b"GCOL"), content.index(b"GCOL") + 4096 - 512, 8):
    path.write_bytes(content[:offset] + bytes(512) + content[offset + 512 :])
    try:
        with open_hdf5(path) as file:
            print(json.loads(file.attrs["provenance"]) == {"text": "x" * 1000})
    except HpcuqError as error:
        print("damaged" if "is damaged" in str(error) else error)
"""


@pytest.fixture
def path(tmp_path):
    with create_hdf5(tmp_path / "file.h5", {"text": "x" * 1000}):
        pass
    return tmp_path / "file.h5"


def test_a_zeroed_block_of_the_global_heap_is_an_error_or_harmless(path):
    command = [sys.executable, "-c", READ_WITH_EACH_BLOCK_ZEROED, path]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert set(process.stdout.splitlines()) == {"damaged", "True"} and not process.stderr


def test_an_error_of_the_operating_system_is_not_reported_as_damage(path, monkeypatch):
    monkeypatch.setattr("io.FileIO", lambda _, original=io.FileIO: original(path.parent))
    with pytest.raises(HpcuqError, match=f"Cannot read .*{os.strerror(errno.EISDIR)}"), open_hdf5(path):
        pass


def test_only_a_key_that_the_file_lacks_is_reported_as_damage(path):
    with pytest.raises(HpcuqError, match="is damaged.*absent"), open_hdf5(path) as file:
        file["absent"]
    with pytest.raises(KeyError), open_hdf5(path):
        {}["absent"]


def test_the_directory_is_synced_after_the_rename(tmp_path, monkeypatch):
    events = []

    def record_sync(descriptor):
        events.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), (tmp_path / "file.h5").exists()))

    monkeypatch.setattr(os, "fsync", record_sync)
    with create_hdf5(tmp_path / "file.h5"):
        pass
    assert events == [(False, False), (True, True)]
