"""Every measurement is in exactly one panel, and only a quantity that varies along an axis is a curve."""

import numpy as np
import pytest

from hpcuq.analysis.bands import PredictionBands
from hpcuq.reporting.figures.panel_grid import paginate_panels
from hpcuq.reporting.panels import split_by_condition, split_by_output, split_into_panels


def make_bands(experiment_count, row_count, output_count, has_axis=True):
    shape = (experiment_count * row_count, output_count)
    rng = np.random.default_rng(0)
    return PredictionBands(
        outputs=[f"y{index}" for index in range(output_count)],
        row_experiments=[f"test {row // row_count}" for row in range(shape[0])],
        axis_name="time" if has_axis else "",
        positions=np.arange(shape[0]) % row_count if has_axis else np.arange(1.0, shape[0] + 1),
        measured=rng.random(shape),
        model_bands=np.sort(rng.random((3, *shape)), axis=0),
        measurement_bands=None,
        units={"time": "s", "y0": "K"},
    )


@pytest.mark.parametrize(
    ("dimensions", "curve_count"),
    [
        ((6, 40, 9), 54),
        ((100, 5, 3), 300),
        ((3, 2, 2), 0),
        ((1, 1, 1, False), 0),
        ((8, 1, 13, False), 0),
        ((400, 1, 4, False), 0),
        ((4000, 1, 2, False), 0),
        ((2, 1, 1000, False), 0),
        ((5, 7, 2, False), 0),
    ],
)
def test_every_measurement_is_shown_once(dimensions, curve_count):
    bands = make_bands(*dimensions)
    panels = [panel for page in paginate_panels(split_into_panels(bands)) for panel in page]
    assert sum(panel.is_curve for panel in panels) == curve_count
    for own_panels in (panels, split_by_output(bands)):
        assert sorted(np.concatenate([panel.cells for panel in own_panels])) == list(range(bands.measured.size))


def test_scalar_beside_a_transient_has_one_value_per_experiment():
    bands = make_bands(3, 10, 2)
    bands.model_bands[:, :, 0] = np.repeat([1.0, 2.0, 3.0], 10)
    bands.measured[np.arange(30) % 10 != 9, 0] = np.nan
    *curves, scalar = split_into_panels(bands)
    assert [(curve.title, curve.x_label.name_with_unit) for curve in curves][0] == ("test 0", "time (s)")
    assert (scalar.y_label.name_with_unit, scalar.is_curve) == ("y0 (K)", False)
    assert scalar.tick_labels == ["test 0", "test 1", "test 2"]
    assert scalar.cells.tolist() == [18, 38, 58]


def test_each_condition_that_varies_has_a_panel():
    conditions = {"power": np.array([1.0, np.nan, 3.0]), "flow": np.ones(3), "rig": np.array(["A", "B", "A"])}
    experiment, power, rig = split_by_condition(make_bands(3, 1, 2, has_axis=False), conditions)
    assert (experiment.title, power.x_label.name, rig.tick_labels) == ("experiment", "power", ["A", "B"])
    assert rig.positions.round().tolist() == [1, 1, 2, 2, 1, 1]
    assert rig.series.tolist() == ["y0", "y1"] * 3
