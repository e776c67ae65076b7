"""Limits that keep the HTML page readable and small. The files beside the page are never truncated."""

MAX_PAGE_BYTES = 9_500_000  # mail servers and document systems commonly refuse 10 MB
MAX_TABLE_WIDTH = 122  # characters across a printed page
MAX_UNWRAPPED_LENGTH = 22  # characters; a longer text cell wraps between words
MAX_UNBROKEN_TABLE_ROWS = 15  # a table this short is printed on one page
MAX_TABLE_ROWS = 120  # on the page; the CSV file has all rows
MAX_EXPANDED_TABLE_ROWS = 40  # a table longer than one screen starts collapsed
MAX_EXPANDED_CORRELATION_VARIABLES = 10  # a wider matrix needs scrolling, so it starts collapsed
MAX_LISTING_LENGTH = 50_000  # characters of a provenance entry, which may hold a whole data table or deck
MAX_MARGINALS_PER_FIGURE = 20  # five rows of four panels fit on a printed page
MAX_TRACES_PER_FIGURE = 8  # eight rows of traces fit on a printed page
MAX_DESCRIBED_PARAMETERS = 6  # keeps the verdict on the first screen

PDF_RASTER_DPI = 300  # journals' minimum for the rasterized parts of a figure
