import pytest

from hpcuq.active_learning.stopping import has_stalled


@pytest.mark.parametrize(("exponent", "expected"), [(0.0, True), (-0.5, False)])
def test_an_error_that_falls_like_that_of_noise_has_not_stalled(exponent, expected):
    history = [
        {"purpose": "refinement", "points": count, "error": 10 * count**exponent} for count in range(20, 400, 20)
    ]
    assert has_stalled(history, first_point=0, parameter_count=2) == expected
    assert not has_stalled(history[:5], first_point=0, parameter_count=2)
