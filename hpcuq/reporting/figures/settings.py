"""Sizes and limits shared by the figures. Lengths are in inches."""

FIGURE_WIDTH = 7.0  # spans a journal's two columns
SINGLE_PANEL_FIGURE_WIDTH = 4.8  # one panel at the full width would be too flat
DPI = 170  # keeps 7-point text legible in the PNG files
PIXELS_PER_INCH = 125  # scales the widest figure to the width of the text, on the page or in a notebook
MAX_FIGURE_HEIGHT = 8.4  # of its panels; with the legend and the caption, that fits a Letter or A4 page
PANEL_HEIGHT = 1.35  # four rows of panels fit a page
DATA_PANEL_LEFT_MARGIN = 0.74  # fits tick labels and two lines of an axis label
LINE_HEIGHT = 0.13  # of text at `FONT_SIZE`
FONT_SIZE = 8.0  # points, like the next two
TICK_FONT_SIZE = 7.0
MIN_FONT_SIZE = 5.5  # a long label shrinks to this, which is still legible in print
LEGEND_COLUMN_COUNT = 5
AXIS_LABEL_MARGIN = 0.48  # fits numeric tick labels and an axis label below the axes

MAX_TICK_LABEL_WIDTH = 2.0  # a longer name would leave too little room for the axes
MAX_SHORT_LABEL_LENGTH = 18  # characters that fit one line below the narrowest panel
MAX_NAMED_TICKS = 16  # more names would overlap, so the axis is numbered instead
MAX_PAIR_PLOT_VARIABLES = 7  # more would make the pair plot's panels smaller than 0.85 inch
MAX_ANNOTATED_CELLS = 150  # a heat map with more printed values is slow to draw and hard to read
MAX_PARITY_INTERVALS = 200  # more interval bars in one parity panel would hide the markers
MAX_PARITY_PANELS = 12  # with more outputs, those with the same unit share a panel
MAX_FULL_SIZE_PANELS = 120  # ten pages; more curves are drawn as thumbnails
THUMBNAIL_COLUMN_COUNT = 6
THUMBNAILS_PER_FIGURE = 60  # ten rows fit a page
MAX_LINEAR_RESIDUAL = 12  # in error sd; beyond it the axis has logarithmic tails
MIN_AVERAGED_RESIDUALS = 10  # at one position: this many overlap, so their mean is drawn too
MIN_CHECK_ERROR_LIMIT = 0.1  # an axis of the check's errors spans at least this, so that rounding does not look large
MAX_FAILURE_PARAMETERS = 3  # their three pairs fill one row of panels
MAX_SCATTERED_DRAWS = 1000  # enough to outline the posterior
MAX_VECTOR_MARKERS = 2000  # more markers are rasterized, to keep the PDF files small

NEGLIGIBLE_AUTOCORRELATION = 0.05  # the lag axis extends to twice the lag at which every variable is below this
MIN_LAG_COUNT = 21  # shows lags 0 to 20 even for independent draws
MIN_SCREENING_BAR = 0.012  # in noise sd; a shorter bar is invisible on an axis that starts at 0.01
BINS_PER_HISTOGRAM_BAR = 3  # the bins of a marginal are too fine for an unsmoothed histogram; must divide their count

PRIOR_SMOOTHING_BIN_COUNT = 3.0  # sd of the kernel over a joint prior's histogram; leaves 3 % of noise
