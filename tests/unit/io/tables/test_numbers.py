"""Parsing of the numbers in table cells."""

import math

from hypothesis import given, settings
from hypothesis import strategies as st

from hpcuq.io.tables.numbers import parse_number


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.floats(allow_nan=False), st.sampled_from(["{!r}", "{:.17e}", " {:+.17E} "]), st.sampled_from(".,"))
def test_every_float_parses_exactly(value, template, decimal_separator):
    assert parse_number(template.format(value).replace(".", decimal_separator).replace("E", "D")) == value


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.text(max_size=8) | st.text("0123456789.,+-eEdD _İınf", max_size=8))
def test_arbitrary_text_parses_as_its_float_nan_or_none(text):
    value = parse_number(text)
    if value is not None and not math.isnan(value):
        assert value == float(text.lower().replace(",", ".").replace("d", "e").replace("−", "-"))
