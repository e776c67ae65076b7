"""Reading of tables and matrices in the formats that spreadsheets and scripts write."""

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcuq.errors import InputError
from hpcuq.io.tables import settings as table_settings
from hpcuq.io.tables.reading import open_table, read_matrix, read_table

REFERENCE_CSV = "test,count,x,y\n007,1,7.152,-0.5\n4101-58,2,12.25,\n1.10,3,1e-3,2.5\n"
SEMICOLON_CSV = REFERENCE_CSV.replace(",", ";")
TABLE_FORMATS = {
    "clean": REFERENCE_CSV,
    "byte-order mark and CRLF": "\ufeff" + REFERENCE_CSV.replace("\n", "\r\n"),
    "CR": REFERENCE_CSV.replace("\n", "\r"),
    "semicolons": SEMICOLON_CSV,
    "tabs": REFERENCE_CSV.replace(",", "\t"),
    "decimal commas": SEMICOLON_CSV.replace(".", ",").replace("1,10", "1.10"),
    "quoted decimal commas": 'test,count,x,y\n007,1,"7,152","-0,5"\n4101-58,2,"12,25",\n1.10,3,1e-3,"2,5"\n',
    "quotes": "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in REFERENCE_CSV.split()),
    "title": "Void tests, rig 2; May\n\n" + REFERENCE_CSV,
    "padded title and blank rows": "Void tests;;;\n;;;\n" + SEMICOLON_CSV.replace("\n4", "\n;;;\n\n4") + ";;;\n",
    "separator line": "sep=;\n" + SEMICOLON_CSV,
    "spaces": REFERENCE_CSV.replace(",", " , "),
    "NA": REFERENCE_CSV.replace(",\n", ",NA\n"),
    "trailing delimiters": REFERENCE_CSV.replace("\n", ",\n"),
    "index column": "".join(f"{row - 1 if row else ''},{line}\n" for row, line in enumerate(REFERENCE_CSV.split())),
    "aligned": "  test count  x y\n007    1\t7.152 -0.5\n4101-58 2 12.25 NA  \n 1.10 3 1D-3 2.5",
    "comments": "# made by hand\n# test count x y\n007 1 7.152 −0.5\n# 8 1 1 1\n4101-58 2 12.25 nan\n1.10 3 .001 2.5\n",
}


def assert_reference_table(table):
    assert list(table) == ["test", "count", "x", "y"]
    assert table["test"].tolist() == ["007", "4101-58", "1.10"]
    assert table["count"].dtype == np.int64 and table["count"].tolist() == [1, 2, 3]
    np.testing.assert_array_equal([table["x"], table["y"]], [[7.152, 12.25, 1e-3], [-0.5, np.nan, 2.5]])


@pytest.mark.parametrize("text_columns", [(), ["test"]])
@pytest.mark.parametrize("format_name", TABLE_FORMATS)
def test_every_format_gives_the_reference_table(write_file, format_name, text_columns):
    assert_reference_table(read_table(write_file(TABLE_FORMATS[format_name]), text_columns))


def test_workbook_titles_margins_and_other_sheets_are_skipped(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("Measurements")
    rows = [["Void tests"], [], ["test", "count", "x", "y"], ["007", 1, 7.152, -0.5], ["4101-58", 2, 12.25]]
    for row in [*rows, ["1.10", 3, 0.001, 2.5]]:
        sheet.append([None, *row])
    path = tmp_path / "data.xlsx"
    workbook.save(path)
    assert_reference_table(read_table(path, ["test"]))
    assert open_table(path, ["y"]).row_locations[0] == f"{path}, line 4"
    workbook.copy_worksheet(sheet)
    workbook.save(path)
    with pytest.raises(InputError, match="could each be the table"):
        read_table(path, ["test"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('x,y\n"1,234",2\n', "line 2, column 'x': '1,234' is ambiguous"),
        ("x\ty\n1,234\t2.5\n", "'1,234' is ambiguous"),
        ("x;y\n0,5;2\n1.234;2\n", "line 3, column 'x': '1.234' is ambiguous"),
        ("x,y\n1,2\n3,4\n1,5,2,5\n", "line 4: found 4 cells .* decimal comma"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "line 2: found 4 cells .* decimal comma"),
        ("x y\n1 2\n3 4\n5\n", "line 4: found 1 cells .* Write NA"),
        ("id,y\nA,1\n#B,2\n", "line 3: '#B' could be an id or start a comment"),
        ("x,y,y\n1,2,3\n", "two columns are headed 'y'"),
        ("id,y\nA,lost\nB,2\n", "line 2, column 'y': 'lost' is not a number"),
        ("y\n12 bar\n2\n", "line 2, column 'y': '12 bar' is not a number"),
        ("y\n#DIV/0!\n2\n", "line 2, column 'y': '#DIV/0!' is a spreadsheet error"),
        ('x,y\n1,"1,234.5"\n', "thousands separator"),
        ("x,y\n1,1_000\n", "not a number"),
        (bytes(range(32)), "is not text"),
        ("\n,,\n", "empty|no column"),
    ],
)
def test_ambiguous_or_malformed_table_is_refused(write_file, content, message):
    with pytest.raises(InputError, match=message):
        table = open_table(write_file(content), ["y"])
        table.parse_numbers(table.find_header("y", "data.outputs"))


def test_one_column_with_decimal_commas(write_file):
    assert read_table(write_file("y\n1,5\n2,25\n"))["y"].tolist() == [1.5, 2.25]


def test_an_id_may_start_with_a_hash(write_file):
    assert read_table(write_file("run,y\n#1,2\n# a note, here\n#2,3\n"))["run"].tolist() == ["#1", "#2"]


def test_unreadable_files_raise_input_errors(write_file, monkeypatch):
    path = write_file(REFERENCE_CSV)
    with pytest.raises(InputError, match="Did you mean 'data.csv'"):
        read_table(path.with_name("date.csv"))
    with pytest.raises(InputError, match="Is a directory"):
        read_table(path.parent)
    with pytest.raises(InputError, match="not a readable workbook"):
        read_table(write_file(REFERENCE_CSV, "renamed.xlsx"))
    monkeypatch.setattr(table_settings, "MAX_FILE_CELLS", 12)
    with pytest.raises(InputError, match="too large"):
        read_table(path)


@pytest.mark.parametrize(
    "text",
    [
        "4,0.5\n0.5,9",
        "4;0,5\r\n0,5;9\r\n",
        " 4  0.5\n\n 0.5  9\n",
        "Covariance\n4\t0.5\n0.5\t9\n",
        "4,0.5,\n0.5,9,\n",
        "4 0,5\n0,5 9\n",
        "Covariance;\n4;0.5\n0.5;9\n",
    ],
)
def test_every_format_gives_the_same_matrix(write_file, text):
    assert read_matrix(write_file(text)).tolist() == [[4, 0.5], [0.5, 9]]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.binary(max_size=60) | st.text('xy01.,;\t "\n\r#-eNA\ufeff', max_size=60), st.sampled_from(["a.csv", "a.xlsx"])
)
def test_any_file_gives_a_table_or_an_error_that_names_it(write_file, content, name):
    path = write_file(content, name)
    for read in (read_table, read_matrix):
        try:
            result = read(path)
        except InputError as error:
            assert name in str(error)
        else:
            assert result.ndim == 2 if read is read_matrix else len(set(map(len, result.values()))) <= 1
