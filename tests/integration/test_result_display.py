"""The evidence that a calibration stores, and what its result shows in a notebook."""

import inspect
import pickle

import arviz
import numpy as np
import pytest

import hpcuq
from hpcuq.reporting.figures.style import use_style

CONDITIONS = np.linspace(0, 1, 12)


def predict(parameters, conditions):
    if parameters["b"] > 3.9:
        return {"y": np.nan * conditions["x"]}
    return {"y": parameters["a"] * np.exp(-parameters["b"] * conditions["x"])}


@pytest.fixture(scope="module")
def calibration(tmp_path_factory):
    """The result and its directory. The fourth reading is 10 sd too high."""
    measurements = 2 * np.exp(-CONDITIONS)
    measurements[3] += 0.5
    prior = {"prior": "uniform", "lower": 0.1, "upper": 4}
    study = hpcuq.Study(
        title="<b>Decay",
        parameters={"a": prior | {"unit": "V", "description": "Amplitude"}, "b": prior},
        data={"table": {"x": CONDITIONS, "y": measurements}, "outputs": ["y"], "units": {"x": "s", "y": "V"}},
        noise={"sd": 0.05},
        model=predict,
        sampler={"ess": 1000},
    )
    directory = tmp_path_factory.mktemp("results")
    with pytest.warns(hpcuq.UntrustworthyWarning):
        return hpcuq.calibrate(study, directory), directory


@pytest.mark.slow
def test_file_holds_the_check_the_failures_and_the_outlier(calibration):
    result, directory = calibration
    record = hpcuq.load_posterior(directory)
    check = {name: values.reshape(-1, len(CONDITIONS)) for name, values in record.surrogate_check.items()}
    assert len(check["point"]) == result.findings.surrogate["check"]["points"]
    squares = {
        name: (((check[name] - record.observed_data["y"]) / 0.05) ** 2).sum(axis=1) for name in ("model", "surrogate")
    }
    assert check["log_likelihood_error"][:, 0] == pytest.approx((squares["surrogate"] - squares["model"]) / 2, abs=1e-8)
    assert record.successful_points["b"].max() <= 3.9 < record.failed_points["b"].min()
    assert record.outlier_cells == [3]
    assert record.rank_usage["posterior check"].sum() > 0
    assert "rank_usage" in arviz.from_netcdf(directory / "posterior.h5").children


def test_result_shows_as_an_escaped_table_with_its_verdict(calibration):
    result, directory = calibration
    html = pickle.loads(pickle.dumps(result))._repr_html_()
    assert html == hpcuq.load_posterior(directory)._repr_html_()
    assert "&lt;b&gt;Decay" in html
    assert "<td>a</td><td>Amplitude</td><td>V</td>" in html
    assert html.index("Numerically accurate: yes") < html.index("Fits the data: no")
    assert "<th>ess_bulk</th>" in result.summary()._repr_html_()


def test_residual_figure_has_units_and_circles_the_outlier(calibration):
    (axes,) = calibration[0].plot_residuals().axes
    assert axes.get_xlabel() == "x (s)"
    (circles,) = [line for line in axes.lines if line.get_markerfacecolor() == "none"]
    assert circles.get_xdata().tolist() == [CONDITIONS[3]]
    with pytest.raises(hpcuq.InputError, match="no output 'Y'. Did you mean 'y'"):
        calibration[0].plot_predictions("Y")


@pytest.mark.slow
@pytest.mark.parametrize("method_name", [name for name in dir(hpcuq.Result) if name.startswith("plot_")])
def test_each_method_returns_a_figure_that_contains_its_labels(calibration, method_name):
    method = getattr(calibration[0], method_name)
    inspect.signature(method)  # as Jupyter's help does
    figure = method()
    assert figure._repr_png_()[0].startswith(b"\x89PNG")
    with use_style():
        bounding_box = figure.get_tightbbox()
    assert (bounding_box.min > -0.01).all()
    assert (bounding_box.max < figure.get_size_inches() + 0.01).all()
