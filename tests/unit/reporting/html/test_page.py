import re

from hpcuq.reporting.html import settings
from hpcuq.reporting.html.page import FigureBlock, ReportPage
from hpcuq.reporting.html.table_layout import split_table
from hpcuq.reporting.labels import Label
from hpcuq.reporting.tables import Table


def test_writing_a_page_deletes_only_the_previous_pages_files(tmp_path):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/obsolete.png").touch()
    (tmp_path / "figures/user.png").touch()
    (tmp_path / "report.html").write_text("<code>figures/obsolete.png</code>")
    ReportPage(tmp_path).write_html("title")
    assert [path.name for path in tmp_path.glob("figures/*")] == ["user.png"]


def test_page_stays_within_its_size_by_linking_to_the_last_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "MAX_PAGE_BYTES", 30_000)
    page = ReportPage(tmp_path)
    page.start_section("Figures")
    for name, number in [("long", 1), ("long_2", 2), ("long_3", 3), ("single", 1)]:
        block = FigureBlock(name=name, caption="", png_base64=10_000 * "A", width=100, part_number=number)
        page.sections[-1].blocks.append(block)
    html = page.write_html("</style>").read_text()
    assert len(html) <= 30_000
    assert re.findall(r'href="figures/(\w+)', html) == ["long_2", "long_3"]
    assert html.count("</style>") == 1


def test_units_are_last_in_the_file_and_beside_the_name_on_the_page(tmp_path):
    table = Table("t", "", ["variable", *map(str, range(30))], [["k", *30 * [0.1234]]])
    assert table.add_label_columns({}) == table
    table = table.add_label_columns({"k": Label("k", "K", "Offset")})
    assert table.header[-3:] == ["29", "unit", "description"]
    first, *others = split_table(table, None)
    assert first.rows[0][:4] == ["k", "Offset", "K", "0.1234"]
    assert [part.header[0] for part in others] == ["variable", "variable"]
    assert [heading for part in (first, *others) for heading in part.header[1:]][2:] == list(map(str, range(30)))
