"""Parsing numbers in a simulator's output."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcuq.models.readers.parsing import parse_number
from hpcuq.models.readers.protocol import OutputParseError
from tests.support.external_models import HYPOTHESIS_SETTINGS, read_output
from tests.support.studies import STDOUT_READERS


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1.0D+03", 1000.0),
        ("0.5771964-104", 0.5771964e-104),
        ("-.5-100", -0.5e-100),
        ("-.5+050", -0.5e50),
        ("7.", 7),
        ("2,", 2),
    ],
)
def test_fortran_numbers_are_read(text, value):
    assert read_output(f"y = 99\r\ny = {text}\r\n", STDOUT_READERS["y"] | {"file": "result"}) == [value]
    assert parse_number(b"-.5+100") == -0.5e100  # read, although a run with so large an output then fails


@pytest.mark.parametrize("text", ["*****", "NaN", "-Infinity", "1e999", "1_000", "1.5kg", "1,5", "3-4"])
def test_an_invalid_or_non_finite_number_fails_the_run(text):
    assert read_output(f"y = 99\ny = {text}\n", STDOUT_READERS["y"] | {"file": "result"}).startswith("y: ")


@HYPOTHESIS_SETTINGS
@given(st.text("0123456789.+-eEdD*naif ,", max_size=12) | st.text(max_size=8))
def test_any_text_is_parsed_or_raises_a_parse_error(text):
    try:
        assert isinstance(parse_number(text.encode()), float)
    except OutputParseError as error:
        assert "is not a number" in str(error)
