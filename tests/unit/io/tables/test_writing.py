"""Writing of CSV files."""

import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcuq.errors import HpcuqError
from hpcuq.io.tables.reading import read_table
from hpcuq.io.tables.writing import write_table


def test_no_written_text_is_a_formula(tmp_path):
    texts = ["=1+1", "+1", "-x", "@SUM(A1)", "'=kept", "plain"]
    path = tmp_path / "out.csv"
    write_table(path, {"=name": texts, "value": -np.arange(6) / 3})
    assert not [row[0] for row in csv.reader(path.read_text().splitlines()) if row[0][0] in "=+-@"]
    table = read_table(path)
    assert table["=name"].tolist() == texts and table["value"].tolist() == (-np.arange(6) / 3).tolist()
    with pytest.raises(HpcuqError, match="Cannot write"):
        write_table(tmp_path / "absent" / "out.csv", {"x": [1]})


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.text("a0 ,;\"'=-é#\t", min_size=1).map(str.strip).filter(bool), st.floats()), min_size=1))
def test_written_table_round_trips(write_file, rows):
    names, values = zip(*rows)
    path = write_file("")
    write_table(path, {"name": names, "value": np.array(values)})
    table = read_table(path, ["name"])
    assert table["name"].tolist() == list(names)
    np.testing.assert_array_equal(table["value"], values)
