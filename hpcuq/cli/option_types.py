"""Converters for argparse's `type=`."""

from argparse import ArgumentTypeError
from collections.abc import Callable


def make_bounded_type(number_type: type[int | float], lower: float, upper: float) -> Callable[[str], float]:
    """Return a converter that accepts a number strictly between `lower` and `upper`."""

    def parse_number(text: str) -> float:
        value = number_type(text)
        if not lower < value < upper:
            raise ArgumentTypeError(f"found {text}. Give a number above {lower:,} and below {upper:,}.")
        return value

    parse_number.__name__ = "number"  # argparse reports a ValueError as "invalid NAME value"
    return parse_number
