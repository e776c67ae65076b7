"""The decision rules, on simulated outputs."""

import numpy as np
import pytest

from hpcuq.execution.identity import settings
from hpcuq.execution.identity.decision_rules import Decision, detect_shift, detect_state


def decide_shift(stored, repeats):
    """Follow the rounds with (points, cells) stored outputs and (points, repeats, cells) repeats."""
    for point_count, repeat_count in settings.ROUNDS:
        finding = detect_shift(
            stored[:point_count],
            list(repeats[:point_count, :repeat_count]),
            tolerance=np.full(stored.shape[1], 1e-9),
            is_last=(point_count, repeat_count) == settings.ROUNDS[-1],
        )
        if finding.decision != Decision.UNDECIDED:
            return finding
    raise AssertionError("the last round must decide")


def decide_state(calls):
    for call_count in range(2, len(calls) + 1):
        decision = detect_state(calls[:call_count], np.full(calls.shape[1], 1e-6)).decision
        if decision != Decision.UNDECIDED:
            return decision
    raise AssertionError("the last call must decide")


@pytest.mark.parametrize("cell_count", [1, 30])
def test_scatter_is_seldom_a_change_and_a_shift_of_five_sd_in_one_cell_is(cell_count):
    generator = np.random.default_rng(0)
    false_report_count = 0
    detection_count = 0
    for _ in range(200):
        stored = generator.standard_normal((8, cell_count))
        repeats = generator.standard_normal((8, 6, cell_count))
        false_report_count += decide_shift(stored, repeats).decision == Decision.SHIFTED
        repeats[..., -1] += 5
        detection_count += decide_shift(stored, repeats) == (Decision.SHIFTED, cell_count - 1)
    assert false_report_count <= 2 and detection_count >= 194


def test_one_corrupt_run_neither_causes_nor_hides_a_change():
    repeats = np.ones((8, 6, 1))
    stored = np.ones((8, 1))
    stored[0] = 1e6
    assert decide_shift(stored, repeats).decision == Decision.CONSISTENT
    repeats[1, 0] = 1e6
    assert decide_shift(np.ones((8, 1)), repeats).decision == Decision.CONSISTENT
    assert decide_shift(np.full((8, 1), 1.01), repeats).decision == Decision.SHIFTED


def test_a_change_at_two_points_of_a_deterministic_model_is_detected():
    stored = np.ones((8, 1))
    stored[:2] = 1.01
    assert decide_shift(stored, np.ones((8, 6, 1))).decision == Decision.SHIFTED


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1] * 12, Decision.CONSISTENT),
        ([1, 99] + [1] * 10, Decision.CONSISTENT),
        ([1 + 5e-6] + [1] * 11, Decision.CONSISTENT),
        ([10] + [9.4] * 11, Decision.FIRST_CALL_DIFFERS),
        ([10, 3] + [9.4] * 10, Decision.FIRST_CALL_DIFFERS),
        (1 + 1e-3 * np.arange(12), Decision.DRIFTS),
        (0.5 ** np.arange(12), Decision.DRIFTS),
    ],
)
def test_state_is_told_from_harmless_differences(values, expected):
    assert decide_state(np.array(values, float)[:, None]) == expected


@pytest.mark.parametrize("cell_count", [1, 100])
def test_scatter_is_not_state(cell_count):
    sequences = np.random.default_rng(0).standard_normal((300, 12, cell_count))
    assert set(map(decide_state, sequences)) == {Decision.CONSISTENT}
