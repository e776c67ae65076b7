"""The expected digests were computed with release 0.1.0. A different value would orphan users' stored work."""

from dataclasses import dataclass

import numpy as np
import pytest

from hpcuq.io.digest import compute_digest


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ((), "4f53cda18c2baa0c0354"),
        (("text", 1, 2.5, None, True), "34a1a672a9651629efe6"),
        (({"b": 1, "a": [2, (3,)]},), "7fe7beca1f20a0b9febc"),
        ((np.arange(6.0).reshape(2, 3),), "cd94396667fdff23a54c"),
        ((np.float64(0.1), np.int64(3), np.True_), "710a684de836c6119ce2"),
        (("µ", float("inf")), "7a36dc2cd1a8199cc0af"),
    ],
)
def test_digest_is_pinned(parts, expected):
    assert compute_digest(*parts) == expected


def test_object_is_hashed_by_its_digest_fields():
    class Interval:
        def to_digest_fields(self):
            return {"bounds": np.array([0.0, 1.0])}

    assert compute_digest(Interval()) == compute_digest({"bounds": np.array([0.0, 1.0])})


def test_field_names_are_never_hashed_implicitly():
    @dataclass
    class Interval:
        lower: float

    with pytest.raises(TypeError, match="Interval"):
        compute_digest(Interval(0.0))
