"""The page builder: it collects sections, saves each figure and table when it is added, and renders `page.html`."""

import re
from base64 import b64encode
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import ClassVar

import jinja2
from markupsafe import Markup, escape
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from hpcuq.io.files import write_atomically
from hpcuq.reporting.figures.settings import PIXELS_PER_INCH
from hpcuq.reporting.html import settings
from hpcuq.reporting.html.table_layout import TablePart, split_table
from hpcuq.reporting.tables import Table

# How the template cites each figure or table file that was written with the page.
_FILE_REFERENCE_PATTERN = re.compile(r"<code>((?:figures|tables)/[\w-]+\.(?:png|pdf|csv))</code>")


@dataclass(frozen=True)
class BannerBlock:
    kind: ClassVar[str] = "banner"
    text: str
    is_success: bool


@dataclass(frozen=True)
class ParagraphBlock:
    kind: ClassVar[str] = "paragraph"
    text: str


@dataclass(frozen=True)
class ListBlock:
    kind: ClassVar[str] = "list"
    entries: list[str]


@dataclass(frozen=True)
class HeadingBlock:
    kind: ClassVar[str] = "heading"
    text: str


@dataclass(frozen=True)
class ListingBlock:
    kind: ClassVar[str] = "listing"
    title: str
    text: str


@dataclass(frozen=True)
class TableBlock:
    kind: ClassVar[str] = "table"
    name: str
    caption: str
    parts: list[TablePart]
    collapsed: bool
    is_complete: bool  # whether the page has all rows; such a table is printed even if it is collapsed
    is_short: bool


@dataclass(frozen=True)
class FigureBlock:
    kind: ClassVar[str] = "figure"
    name: str
    caption: str
    png_base64: str
    width: int  # in CSS pixels
    part_number: int  # among the figures that continue each other


# The template selects a block's markup by its `kind`.
type Block = BannerBlock | HeadingBlock | ParagraphBlock | ListBlock | ListingBlock | TableBlock | FigureBlock


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block] = field(default_factory=list)


class ReportPage:
    """A report under construction in `directory`. Each `add_*` method appends to the section started last."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.sections: list[Section] = []

    def start_section(self, title: str) -> None:
        self.sections.append(Section(title))

    def add_banner(self, text: str, is_success: bool) -> None:
        self._add_block(BannerBlock(text, is_success))

    def add_heading(self, text: str) -> None:
        self._add_block(HeadingBlock(text))

    def add_paragraph(self, text: str) -> None:
        self._add_block(ParagraphBlock(text))

    def add_list(self, entries: Iterable[str], heading: str = "") -> None:
        """Add a bulleted list. An empty list is omitted, and so is its heading."""
        entries = list(entries)
        if entries and heading:
            self.add_heading(heading)
        if entries:
            self._add_block(ListBlock(entries))

    def add_listing(self, title: str, text: str) -> None:
        """Add preformatted text, collapsed under `title`."""
        self._add_block(ListingBlock(title, text))

    def add_table(self, table: Table, collapsed: bool = False, in_full: bool = False) -> None:
        """Add the table, and write it to `tables/` as CSV. A table without rows is omitted.

        A long table is collapsed and truncated, unless `in_full`.
        """
        if not table.rows:
            return
        table.write_csv(self.directory / "tables")
        caption = table.caption
        is_complete = in_full or len(table.rows) <= settings.MAX_TABLE_ROWS
        if not is_complete:
            caption += (
                f" The file has all {len(table.rows):,} rows; a screen shows the first {settings.MAX_TABLE_ROWS}."
            )
        block = TableBlock(
            name=table.name,
            caption=caption,
            parts=split_table(table, None if in_full else settings.MAX_TABLE_ROWS),
            collapsed=collapsed or (not in_full and len(table.rows) > settings.MAX_EXPANDED_TABLE_ROWS),
            is_complete=is_complete,
            is_short=not in_full and len(table.rows) <= settings.MAX_UNBROKEN_TABLE_ROWS,
        )
        self._add_block(block)

    def add_figure(self, name: str, figure: Figure, caption: str, part_number: int = 1) -> None:
        """Embed the figure, and write it to `figures/NAME.png` and `figures/NAME.pdf`."""
        png = _render_png(figure)
        with write_atomically(self.directory / "figures" / f"{name}.png") as temporary_path:
            temporary_path.write_bytes(png)
        with write_atomically(self.directory / "figures" / f"{name}.pdf") as temporary_path:
            figure.savefig(temporary_path, format="pdf", dpi=settings.PDF_RASTER_DPI, metadata={"CreationDate": None})
        block = FigureBlock(
            name=name,
            caption=caption,
            png_base64=b64encode(png).decode(),
            width=int(PIXELS_PER_INCH * figure.get_figwidth()),
            part_number=part_number,
        )
        self._add_block(block)

    def write_html(self, title: str, subtitle: str = "") -> Path:
        """Write `report.html`, and delete the figures and tables that only the previous page referred to."""
        environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        environment.filters["inline_code"] = _mark_up_inline_code
        environment.filters["css_string"] = _escape_css_string
        template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
        variables = {
            "title": title,
            "subtitle": subtitle,
            "sections": self.sections,
            "max_unwrapped_length": settings.MAX_UNWRAPPED_LENGTH,
        }
        html = template.render(variables, omitted_figures=set())
        excess_bytes = len(html.encode("utf-8", "replace")) - settings.MAX_PAGE_BYTES
        if excess_bytes > 0:
            html = template.render(variables, omitted_figures=self._select_figures_to_omit(excess_bytes))
        path = self.directory / "report.html"
        previous_html = path.read_text("utf-8", "replace") if path.is_file() else ""
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(html, "utf-8", "replace")
        for obsolete_name in _find_file_references(previous_html) - _find_file_references(html):
            (self.directory / obsolete_name).unlink(missing_ok=True)
        return path

    def _select_figures_to_omit(self, byte_count: int) -> set[str]:
        """Return the names of figures with at least this size in all: the last parts of the longest series."""
        figures = [block for section in self.sections for block in section.blocks if isinstance(block, FigureBlock)]
        names = set()
        for figure in sorted(reversed(figures), key=lambda figure: -figure.part_number):
            if byte_count > 0:
                names.add(figure.name)
                byte_count -= len(figure.png_base64)
        return names

    def _add_block(self, block: Block) -> None:
        self.sections[-1].blocks.append(block)


def _render_png(figure: Figure) -> bytes:
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    # The figures have few colors, so a palette keeps them sharp at a third of the file size.
    image = Image.frombuffer("RGBA", size, pixels).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    buffer = BytesIO()
    image.save(buffer, "png", dpi=(figure.dpi, figure.dpi))
    return buffer.getvalue()


def _find_file_references(html: str) -> set[str]:
    return set(_FILE_REFERENCE_PATTERN.findall(html))


def _escape_css_string(text: str) -> str:
    """Write every character as a CSS escape, so that none can end the string or the style element."""
    return "".join(f"\\{ord(character):06x}" for character in " ".join(text.split()))


def _mark_up_inline_code(text: str) -> Markup:
    """Escape `text`, and wrap each span between backticks in a <kbd> element."""
    return Markup(re.sub("`([^`]+)`", r"<kbd>\1</kbd>", str(escape(text))))
