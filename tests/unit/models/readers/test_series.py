"""Converting a series to the values of an experiment's rows."""

import pytest

from hpcuq.errors import InputError
from tests.support.external_models import TABLE_READER, TABLE_TEXT, TRANSIENT, read_output
from tests.support.studies import STDOUT_READERS


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [3, 5, 1]),
        ({"column": "T", "time_column": "time", "scale": 2, "offset": 1}, [7, 11, 3]),
        ({"reduce": "max"}, [5] * 3),
        ({"reduce": "min"}, [-1] * 3),
        ({"reduce": "time_of_max"}, [1] * 3),
        ({"crosses": 4}, [0.75] * 3),
        ({"crosses": 4, "direction": "down"}, [1.5] * 3),
    ],
)
def test_a_transient_is_interpolated_or_reduced(keys, expected):
    assert read_output(TABLE_TEXT, TABLE_READER | keys, TRANSIENT, time="t") == expected


@pytest.mark.parametrize(
    ("text", "keys", "reason"),
    [
        ("0 1\n2 1\n", {}, "no value at time 2.5"),
        ("0.6 1\n3 1\n", {}, "no value at time 0.5"),
        ("0 1\n3 1\n4", {}, "has 1 of 2 numbers"),
        ("0 1\n1 ******\n3 1", {}, "not finite"),
        ("0 1\n3 1\n2 1", {}, "no value at time 2.5"),
        ("3 1\n2 1\n0 1", {}, "ascending order"),
        ("0 1\n3 1\n\n0 1\n3 2", {}, "ascending order"),
        (TABLE_TEXT, {"crosses": 6}, "never crosses 6"),
        (TABLE_TEXT, {"steady_within": 1}, "not steady"),
        (TABLE_TEXT, {"column": "tim"}, "Did you mean 'time'"),
        (TABLE_TEXT, {"column": 3}, "has 2 columns"),
    ],
)
def test_an_unusable_transient_fails_the_run(text, keys, reason):
    assert reason in read_output(text, TABLE_READER | keys, TRANSIENT, time="t")


def test_table_and_regex_values_are_mapped_to_rows():
    assert read_output(TABLE_TEXT, TABLE_READER) == [-1]
    assert read_output("a,b\n1,2\n3,4\n5,6\n", {"file": "result", "column": "b"}, TRANSIENT) == [2, 4, 6]
    assert read_output("step\n1 2\nstep\n\n3 4\nend\n5 6 7", {"file": "result", "column": 2, "after": "step"}) == [4]
    time_series_reader = {"file": "result", "regex": r"t=(\S+) y=(\S+)"}
    assert read_output("t=0 y=0\nt=2.4999999 y=2.4999999", time_series_reader, TRANSIENT, time="t") == pytest.approx(
        [0.5, 1, 2.5]
    )
    value_reader = STDOUT_READERS["y"] | {"file": "result"}
    assert read_output("y = 1 y = 2 y = 3", value_reader, TRANSIENT) == [1, 2, 3]
    assert "found 1 value for 3 rows" in read_output("y = 1", value_reader, TRANSIENT)
    assert read_output("y = 4", value_reader, TRANSIENT, conditions=["n"]) == [4, 4, 4]


def test_rows_after_a_restart_supersede_earlier_ones():
    text = "0 0\n1 2\n2 50\n3 NaN\nRestart from dump\n1.5 3\n2 70\n2 4\n4 8\n"
    assert read_output(text, TABLE_READER, TRANSIENT, time="t") == [1, 2, 5]
    assert read_output("0 0\n1 90\n2 99\n1 2\n3 6\n", TABLE_READER | {"reduce": "max"}) == [6]


@pytest.mark.parametrize("origin", [0, 1_700_000_000])
def test_a_run_that_ends_early_fails_at_any_time_origin(origin):
    table = {"test": ["A"], "t": [origin + 3600], "y": [1.0]}
    assert "no value at time" in read_output(f"{origin} 0\n{origin + 2400} 1\n", TABLE_READER, table, time="t")
    assert "no value at time" in read_output(f"{origin + 2400} 1\n", TABLE_READER, table, time="t")
    assert read_output(f"{origin} 0\n{origin + 3599.999} 1\n", TABLE_READER, table, time="t") == [1]


@pytest.mark.parametrize("reader", [TABLE_READER, {"file": "result", "regex": r"(\d) (\d)"}])
def test_a_transient_for_several_rows_needs_their_times(reader):
    for keys in ({}, {"conditions": ["n"]}):
        with pytest.raises(InputError, match=r"\[data\] time"):
            read_output("0 1\n3 4\n", reader, TRANSIENT, **keys)
    assert read_output("0 1\n3 4\n", reader | {"reduce": "last"}, TRANSIENT) == [4, 4, 4]
    assert read_output("0 1\n3 4\n", reader, {"test": ["A"] * 2, "y": [1.0, 1.1]}) == [4, 4]
