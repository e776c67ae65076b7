"""Tables as engineers save them: units, dates, encodings, booleans and spreadsheet errors."""

import dataclasses
import datetime
import io
import zipfile

import numpy as np
import openpyxl
import pandas
import pytest

import hpcuq
from hpcuq.errors import InputError
from hpcuq.io.hdf5.posterior import read_posterior, write_posterior
from hpcuq.study.data_loading import load_data
from hpcuq.study.schema import DataSpec


@pytest.fixture
def load_table(tmp_path):
    """Return a function that loads text, bytes, the rows of a workbook or Python columns, with the output `y`."""

    def load_content(content, **keys):
        path = tmp_path / ("data.xlsx" if isinstance(content, list) else "data.csv")
        source = path.name
        if isinstance(content, list):
            workbook = openpyxl.Workbook()
            for row in content:
                workbook.active.append([None, *row])
            workbook.save(path)
        elif isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            source = content
        return load_data(DataSpec(file=source, outputs=["y"], **keys), tmp_path, set())

    return load_content


@pytest.mark.parametrize(
    "content",
    [
        "x,y\ns,°C\n1,2.5\n2,3.5\n",
        "x;y\n[s];(°C)\n1;2,5\n2;3,5\n",
        "x (s),y [°C]\n1,2.5\n2,3.5\n",
        "# x (s)  y (°C)\n1 2.5\n2 3.5\n",
        "x y\n(s) (°C)\n1 2.5\n2 3.5\n",
        "id,x,y\nname,s,°C\nA,1,2.5\nB,2,3.5\n",
        *("x (s)\ty (°C)\r\n1\t2.5\r\n2\t3.5\r\n".encode(name) for name in ("cp1252", "utf-16", "utf-16-le")),
        [["x", "y"], ["s", "°C"], [1, 2.5], [2, 3.5]],
        pandas.read_csv(io.StringIO("x,y\ns,°C\n1,2.5\n2,3.5\n")),
    ],
)
def test_units_are_kept_as_labels(load_table, content):
    data = load_table(content)
    assert data.values.tolist() == [[2.5], [3.5]]
    assert data.experiments[0].conditions["x"].tolist() == [1, 2]
    assert (data.units["x"], data.units["y"]) == ("s", "°C")


def test_units_row_above_whole_numbers_is_not_data(load_table):
    data = load_table("x,y\nmm,-\n1,2\n2,3\n")
    assert data.columns["x"].tolist() == [1, 2] and data.units == {"x": "mm", "y": "-"}


def test_dashes_are_units_only_above_conditions(load_table):
    assert load_table("x,y\n-,-\n1,2\n").values.tolist() == [[2]]
    np.testing.assert_array_equal(load_table("y\n-\n2\n").values, [[np.nan], [2]])


def test_units_key_overrides_the_table_and_must_name_a_column(load_table):
    assert load_table("x,y (C)\n1,2\n", units={"y": "°C", "X": "m"}).units == {"x": "m", "y": "°C"}
    with pytest.raises(InputError, match="data.units.*no column 'z'"):
        load_table("x,y\n1,2\n", units={"z": "m"})


def test_files_of_a_pattern_must_agree_on_units(tmp_path):
    spec = DataSpec(file="*.csv", outputs=["y"])
    (tmp_path / "a.csv").write_text("y (W/m²)\n1\n")
    (tmp_path / "b.csv").write_text("y\nW/m^2\n2\n")
    assert load_data(spec, tmp_path, set()).values.tolist() == [[1], [2]]
    (tmp_path / "c.csv").write_text("y (kW/m²)\n3\n")
    with pytest.raises(InputError, match="c.csv gives 'y' in 'kW/m²'"):
        load_data(spec, tmp_path, set())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["30.12.1988", "31.12.1988", "02.01.1989"], [0, 86400, 259200]),
        (["12/31/99 11:59 PM", "1/1/00 12:01 AM"], [0, 120]),
        (["01/02/2024 10:00", "01/02/2024 10:30"], [0, 1800]),
        (["2024-03-31T01:00:00+01:00", "2024-03-31T03:00:00+02:00"], [0, 3600]),
        (["2024-02-28", "2024-03-01 00:00:00.1"], [0, 172800.1]),
        (["1 Feb 2024", "02-Feb-24", "February 3, 2024"], [0, 86400, 172800]),
        (["14:05:00.1", "14:05:00.3", "14:06"], [0, 0.2, 59.9]),
        (["23:50", "00:10"], [0, 1200]),
        (["0:00:10", "25:00:00"], [10, 90000]),
    ],
)
def test_timestamps_become_elapsed_seconds(load_table, cells, expected):
    data = load_table("t;y\n" + "".join(f"{cell};1\n" for cell in cells), time="t")
    assert data.experiments[0].times.tolist() == expected and data.units == {"t": "s"}


def test_date_objects_count_from_the_start_of_each_experiment(load_table):
    start = datetime.datetime(2024, 1, 2)
    times = [start + datetime.timedelta(hours=hours) for hours in (0, 1, 48, 50)]
    frame = pandas.DataFrame({"id": list("AABB"), "t": times, "y": 1})
    for content in (frame, [list(frame), *frame.to_numpy().tolist()]):
        assert load_table(content, time="t", experiment="id").columns["t"].tolist() == [0, 3600, 0, 7200]
    durations = {"t": np.array([5, 100_000], "timedelta64[s]").astype("timedelta64[ns]"), "y": [1, 2]}
    assert load_table(durations, time="t").columns["t"].tolist() == [5, 100_000]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "02/02/2024"], "line 3.*the day or the month"),
        (["13/01/2024", "01/14/2024"], "line 3.*not a valid date"),
        (["2024-01-01 10:00", "11:00"], "line 3.*one format"),
        (["2024-01-01", "soon"], "line 3.*not a date"),
        (["08:00", "22:00", "08:00"], "line 4.*Add the date"),
    ],
)
def test_ambiguous_timestamps_are_refused(load_table, cells, message):
    with pytest.raises(InputError, match=message):
        load_table("t,y\n" + "".join(f"{cell},1\n" for cell in cells), time="t")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([3, "#DIV/0!"], "line 3, column 'y': '#DIV/0!' is a spreadsheet error"),
        (["#REF!", 4], "line 3, column 'x': '#REF!' is a spreadsheet error"),
        ([3, "=C2*2"], "line 3, column 'y': the formula has no stored result"),
        (["=B2+1", "=C2*2"], "line 3, column 'y': the formula has no stored result"),
    ],
)
def test_workbook_errors_are_refused(load_table, row, message):
    with pytest.raises(InputError, match=message):
        load_table([["x", "y"], [1, 2], row])


def test_calculated_formulas_and_missing_markers_are_read(load_table, tmp_path):
    with pytest.raises(InputError):
        load_table([["x", "y"], [1, "#N/A"], [2, "=B3*2"]])
    with zipfile.ZipFile(tmp_path / "data.xlsx") as source, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as saved:
        for name in source.namelist():
            saved.writestr(name, source.read(name).replace(b"</f><v />", b"</f><v>4</v>"))
    data = load_data(DataSpec(file="saved.xlsx", outputs=["y"]), tmp_path, set())
    np.testing.assert_array_equal(data.values, [[np.nan], [4]])


@pytest.mark.parametrize(
    "content",
    ["on,y\nTRUE,1\nFalse,2\n", [["on", "y"], [True, 1], [False, 2]], {"on": [np.True_, False], "y": [1, 2]}],
)
def test_booleans_become_integers(load_table, content):
    column = load_table(content).columns["on"]
    assert column.dtype == np.int64 and column.tolist() == [1, 0]


def test_thousands_separator_from_python_is_refused(load_table):
    with pytest.raises(InputError, match="row 1, column 'y': '1,234' is ambiguous"):
        load_table({"y": ["1,234", "987"]})


@pytest.mark.parametrize(("first", "second"), [("Run A", "run a"), ("A1", "A1."), ("\u00e9", "e\u0301")])
def test_two_spellings_of_an_id_are_refused(load_table, first, second):
    with pytest.raises(InputError, match=f"line 3.*'{second}' differs from '{first}'.*line 2"):
        load_table(f"id,y\n{first},1\n{second},2\n", experiment="id")


@pytest.mark.slow
def test_labels_are_stored_and_change_no_draw(tmp_path):
    def calibrate(parameter_labels, data_labels, **keys):
        study = hpcuq.Study(
            parameters={"gain": {"prior": "uniform", "lower": 0, "upper": 5} | parameter_labels},
            data={
                "table": {"date": ["29.12.1988", "30.12.1988", "31.12.1988"], "rain": [1, 2, 3], "y": [2, 4, 6]},
                "outputs": "y",
                "time": "date",
            }
            | data_labels,
            noise={"sd": 0.1},
            model=lambda parameters, conditions: {"y": parameters["gain"] * conditions["rain"]},
            **keys,
        )
        return hpcuq.calibrate(study, out=tmp_path).draws["gain"].copy()

    draws = calibrate({}, {})
    assert (draws.mean(), draws.std()) == pytest.approx((2, 0.1 / 14**0.5), abs=0.0027)
    labelled_draws = calibrate({"description": "Runoff", "unit": "-"}, {"units": {"y": "m³/s"}}, title="Fulda")
    np.testing.assert_array_equal(labelled_draws, draws)
    record = read_posterior(tmp_path / "posterior.h5")
    assert record.units == {"date": "s", "y": "m³/s"}
    assert (record.title, record.get_parameter_label("gain", "description")) == ("Fulda", "Runoff")

    outputs = {f"y{index}": np.full(3, index) for index in range(4100)}
    write_posterior(tmp_path / "wide.h5", dataclasses.replace(record, observed_data=outputs))
    assert read_posterior(tmp_path / "wide.h5").observed_data["y4099"].tolist() == [4099] * 3
