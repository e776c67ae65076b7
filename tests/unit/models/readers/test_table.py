"""The reader for text tables."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hpcuq.models.readers.protocol import OutputParseError
from tests.support.external_models import HYPOTHESIS_SETTINGS, read_series

DATED_TABLE = "day,date,inflow,outflow\n1,2021-03-01,5,2.5\n2,2021-03-02,6,3.5\n"
EDIT = "1 2 3\nEDIT\ntime T\n1 10\n2 20\n"


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        (DATED_TABLE, {"column": 4}, [2.5, 3.5]),
        (DATED_TABLE, {"column": "outflow", "time_column": "day"}, [2.5, 3.5]),
        ("2021-03-01 12:00:00,1.5\n2021-03-01 13:00:00,2.5\n", {"column": 2}, [1.5, 2.5]),
        ("# Time forces\n0\t((1 2 3) (4 5 6))\n1\t((7 8 9),(1 2 3))\n", {"column": 5}, [4, 1]),
        ('n,state,y\n1,"cut, twice",2\n2,not converged,3\n3,,4\n', {"column": "y"}, [2, 3, 4]),
        ("1,,3\n2,5,4\n", {"column": 3}, [3, 4]),
        (",a,b\n0,1,2\n", {"column": "b"}, [2]),
        ("\ufefft;y\r\n0,5;1,25\r\n1;2,5\r\n", {"column": "y"}, [1.25, 2.5]),
        ("| node | T (K) |\n|---|---|\n| inlet | 300 |\n| outlet | 350 |\n", {"column": "T (K)"}, [300, 350]),
        ("2 2 2\n\nname x y\nA 1 2\nB 3 4\nEnd after 5 steps, 2 cuts\n", {"column": "y"}, [2, 4]),
        (
            "t T\n1 10\niteration 7\n2 20 <- clipped\n*** step cut ***\n3 30\n100 steps in all\n",
            {"column": 2},
            [10, 20, 30],
        ),
        ("INPUT DATA\nh 5\nk 2\nt T\n1 10\n2 20\nElapsed 00:00:01\n100 iterations\n", {"column": 2}, [10, 20]),
        ("1 2 3\n2 4 6\nTotal time: 3.2\n1.5 seconds elapsed\n", {"column": 2}, [2, 4]),
        ("1 1.0-100 2\n2 1.0-2 \n", {"column": 3}, [2, -2]),
        ("1 1.5D+01 ****\n2 2.5d0 1\n", {"column": 2}, [15, 2.5]),
        (EDIT + "warning: step reduced\n3 30\n", {"column": 2, "after": "EDIT"}, [10, 20, 30]),
        (EDIT + "the step was cut\n3 30\n", {"column": "T", "time_column": 1, "after": "EDIT"}, [10, 20, 30]),
        (EDIT + "\ftime T\n3 30\n", {"column": 2, "after": "EDIT"}, [10, 20, 30]),
        (EDIT + "\nPRESSURES\ntime p\n1 7\n2 8\n", {"column": 2, "after": "EDIT"}, [10, 20]),
        (EDIT + "-----\n3 30\n", {"column": 2, "after": "EDIT"}, [10, 20]),
        (EDIT + "cpu seconds\n5\n", {"column": 2, "after": "EDIT"}, [10, 20]),
        (EDIT + "step cut\n3 30\n", {"column": 2, "after": "EDIT", "skip": "^step"}, [10, 20, 30]),
        (EDIT + "step cut\n1 30\nEND\n4 40\n", {"column": 2, "after": "EDIT", "until": "END"}, [10, 20, 30]),
        ("displacements\n\n 99 1 2\n\nforces\n\n 99 3 4\n", {"column": 3, "after": "displacements"}, [2]),
    ],
)
def test_a_column_is_read(text, keys, expected):
    assert read_series(text, **keys).values.tolist() == expected


@pytest.mark.parametrize("spelling", ["-nan(ind)", "nan(0x8000)", "1.#QNAN0", "-1.#IND", "1.#INF00e+000", "NaNQ"])
def test_a_diverged_row_is_not_finite(spelling):
    assert np.isnan(read_series(f"t,y\n1,2\n2,{spelling}\n", column="y").values).tolist() == [False, True]


@pytest.mark.parametrize(
    "last_line", ["3", "3,", "3,diverged", "3,N/A", "3,1.2e", "3,1.2warning", "3 solver gave up", "note: cut 3 30"]
)
def test_a_damaged_row_is_not_skipped(last_line):
    with pytest.raises(OutputParseError, match="a row of result"):
        read_series(f"t,y\n1,10\n2,20\n{last_line}\n", column=2)


@pytest.mark.parametrize(
    ("text", "keys", "reason"),
    [
        (EDIT + "step cut\n3 30\n", {"column": 2, "after": "EDIT"}, "could continue the table"),
        ("t T\n1 10\n2 20\nt p\n1 7\n2 8\n", {"column": "T"}, "could continue the table"),
        ("10 2 3\n20 4 6\n3 of 10\n", {"column": 3}, "cannot be read"),
        ("t y\n1 N/A\n2 0\n", {"column": 2}, "cannot be read"),
        ("y\n1\n2\nN/A\n", {"column": 1}, "cannot be read"),
        ("name y\nA 1\nB failed\n", {"column": 2}, "cannot be read"),
        (DATED_TABLE, {"column": 6}, "a date is one column"),
        (DATED_TABLE, {"column": 2}, "no number in column 2"),
        (EDIT, {"column": 2, "until": "END"}, "matches 'END'"),
        ("", {"column": 1}, "no table"),
    ],
)
def test_an_ambiguous_table_fails_the_run(text, keys, reason):
    with pytest.raises(OutputParseError, match=reason):
        read_series(text, **keys)


def test_a_shifted_column_is_reported(caplog):
    read_series(DATED_TABLE, column=1)
    assert not caplog.records
    assert read_series(DATED_TABLE, column=3).values.tolist() == [5, 6]
    assert "column 3 is now field 3" in caplog.text


TEXT_FIELDS = st.sampled_from(["ok", "cut", "2021-03-01", "12:30:00", "pipe_3", "T", "3rd", '"a b"', "-"])
MESSAGES = st.sampled_from(
    [
        "warning: time step reduced",
        " *** WARNING 12 at t = 3.5 ***",
        "the Courant number 0.5 was exceeded here",
        "step cut",
        "# 1 2 3",
        "[solver] 4 iterations, residual 1e-3",
        "",
    ]
)
DAMAGED_FIELDS = st.sampled_from(["-nan(ind)", "*****", "1.#INF", "N/A", "1.2.3", "diverged", "?"])


@st.composite
def generate_tables(draw):
    """Return a table's text, the options of a reader, the expected values, and whether it must be readable."""
    kinds = draw(st.permutations(["time", "y", *draw(st.lists(st.sampled_from(["text", "number"]), max_size=3))]))
    separator = draw(st.sampled_from([" ", "   ", ",", ", ", ";", "\t", " | "]))
    number_format = draw(st.sampled_from(["{:g}", "{:.6e}", "{:+.3f}"]))
    numbers = st.floats(-1e6, 1e6).map(number_format.format)
    lines = ["RESULTS", separator.join(kinds)]
    expected = []
    is_clean = True
    for time in range(1, draw(st.integers(1, 6)) + 1):
        value = draw(numbers)
        expected.append(float(value))
        if draw(st.integers(0, 11)) == 11:
            value = draw(DAMAGED_FIELDS)
            expected[-1] = np.nan
        fields = {"time": st.just(str(time)), "y": st.just(value), "text": TEXT_FIELDS, "number": numbers}
        lines.append(separator.join(draw(fields[kind]) for kind in kinds))
        if draw(st.integers(0, 3)) == 3:
            lines.append(draw(MESSAGES))
            is_clean &= "warning" in lines[-1].lower()
    by_heading = draw(st.booleans())
    options = {"column": "y" if by_heading else kinds.index("y") + 1}
    options["time_column"] = "time" if by_heading else kinds.index("time") + 1
    if draw(st.booleans()):
        options["after"] = "RESULTS"
    elif draw(st.booleans()):
        del options["time_column"]
    return "\n".join(lines) + "\n", options, expected, is_clean and not np.isnan(expected).any()


@settings(HYPOTHESIS_SETTINGS, max_examples=150, suppress_health_check=[HealthCheck.too_slow])
@given(generate_tables())
def test_any_table_gives_the_right_values_or_fails_the_run(table):
    text, options, expected, is_readable = table
    try:
        values = read_series(text, **options).values
    except OutputParseError:
        assert not is_readable
    else:
        np.testing.assert_array_equal(values, expected)
