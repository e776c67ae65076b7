import errno

import pytest

from hpcuq.errors import HpcuqError
from hpcuq.io.files import write_atomically


def test_failed_write_keeps_the_previous_file(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("previous")
    with pytest.raises(HpcuqError, match="table.csv: No space"), write_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise OSError(errno.ENOSPC, "simulated")
    assert path.read_text() == "previous"
    assert list(tmp_path.iterdir()) == [path]
