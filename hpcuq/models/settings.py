"""Tuning constants of models and output readers."""

# A larger output counts as infinite: active learning takes its fourth power, in units of the noise.
MAX_ABS_OUTPUT = 1e60

# Failure reasons are stored with every failed run, so their length is bounded (characters).
MAX_EXCEPTION_REASON_LENGTH = 200
MAX_READER_REASON_LENGTH = 300
# A failure reason names at most this many outputs, to fit on one line.
MAX_OUTPUTS_IN_REASON = 5

# Simulators fail intermittently (file systems, licence servers), whereas Python functions are deterministic.
DEFAULT_EXTERNAL_RETRIES = 1
DEFAULT_PYTHON_RETRIES = 0

# A vectorized model must give a point the same outputs alone as among others. This allows for single precision, and
# for an adaptive solver whose steps depend on all points; it is relative to an output's largest magnitude.
VECTORIZED_RELATIVE_TOLERANCE = 1e-2

# Templates are test-rendered at this prior quantile, where values need all their digits, as at most points.
TEMPLATE_CHECK_QUANTILE = 0.5**0.9
# If they are undefined there, at up to this many points, which find a region of 2 % of the prior 98 times in 100.
TEMPLATE_CHECK_POINT_COUNT = 200

# Between SIGTERM and SIGKILL, so that a launcher can terminate its own children.
TERMINATION_GRACE_SECONDS = 2.0
# A batch scheduler signals the simulator and this rank at about the same time; the rank's signal arrives within this.
SIGNAL_DELIVERY_SECONDS = 0.5
# Bounds the delay with which a sleeping rank notices a stop request.
STOP_POLL_SECONDS = 0.1

# With less free disk space than this, the files of a run may have been truncated.
MIN_FREE_BYTES = 1 << 18
# Larger output files are memory-mapped, not loaded.
MMAP_THRESHOLD_BYTES = 1 << 20

# A table's title and header, which can recur on each page, are within this many lines above its first row.
MAX_TITLE_LINE_COUNT = 20
# A line is a damaged row if it starts with a time at most this many steps after the last row's. Steps can grow.
MAX_INDEX_STEP_RATIO = 3.0
# The runs of a model print the same kinds of lines, so their shapes are cached.
SHAPE_CACHE_SIZE = 4096
# A table is processed in chunks, which fit the processor's cache and confine the slow parser to unusual rows.
TABLE_CHUNK_LINE_COUNT = 2000

# The excerpt of a log in an error message must fit on a screen.
LOG_TAIL_LINE_COUNT = 10
LOG_TAIL_BYTES = 8000
MAX_LOG_LINE_LENGTH = 200

# Simulators often print or store times with only seven digits.
RELATIVE_TIME_TOLERANCE = 1e-6
# Far from the origin, as with Unix times, that tolerance would accept a run that ended early. So it is at most this
# fraction of the simulated span, for which a single time counts as the nominal span.
MAX_TIME_TOLERANCE_PER_SPAN = 1e-4
NOMINAL_TIME_SPAN = 100.0
# Interpolation on another processor can round differently, which does not show that a stored output was misread.
REREAD_RELATIVE_TOLERANCE = 1e-12
# The default `steady_over`, as a fraction of the simulated time span.
DEFAULT_STEADY_FRACTION = 0.1
