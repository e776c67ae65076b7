"""Tuning constants of run execution."""

# Scheduling
MAX_SYNCHRONOUS_RANKS = 8  # an ordinary round fills so many, and the draws then depend on neither ranks nor timing
CHUNK_SECONDS = 0.02  # faster runs are sent in chunks of this duration, so that the message cost is negligible
RUN_OVERHEAD_SECONDS = 5e-5  # bookkeeping per run, which bounds the chunk size for a model that takes no time
MAX_REREAD_CHUNK_SIZE = 64  # run directories per task: few messages, yet the progress bar advances
EXTERNAL_PROBE_POINT_COUNT = 8  # identical failures that abort a job; few, because external runs are expensive
PYTHON_PROBE_POINT_COUNT = 64  # Python runs are usually cheap, so more failures are required

# Durations
SLOW_RUN_FACTOR = 5.0  # times the median; with a log sd of 0.5, one ordinary run in 1,500 lasts so long
MIN_SLOW_RUN_SECONDS = 3.0  # a shorter delay is not worth a message
SLOW_RUN_CHECK_SECONDS = 1.0  # the interval at which running runs are compared with the median
MAX_NAMED_SLOW_RUNS = 20  # per batch; when a file system stalls, every run is slow
MIN_TIMED_RUN_COUNT = 3  # fewer give no usable median or spread
TYPICAL_DURATION_LOG_SD = 0.5  # assumed until runs have been timed; solvers take more steps at some points
OVERLAPPED_ROUND_DURATION = 0.8  # in mean run lengths: what a round adds if the next starts before it has ended
MIN_SUGGESTED_EFFICIENCY = 0.4  # the serial time over the allocated time; beyond it, ranks gain little wall time
MIN_PARALLEL_SECONDS = 30.0  # a job of this length gains less from more ranks than they take to start
MAX_SUGGESTED_RANKS = 1024

# Journals and the lock
MAX_MERGE_ATTEMPTS = 20  # each conflict is with another job's merge, and a job merges twice
MERGE_RETRY_SECONDS = 0.2  # the upper limit of a random delay, which separates two jobs that conflict
FSYNC_MIN_RUN_SECONDS = 1.0  # after a longer run the cost of an fsync is negligible
JOURNAL_BYTES_PER_VALUE = 11  # a float64 takes 10.7 bytes in base64
LOCK_ATTEMPT_COUNT = 20  # `hpcuq status`, or a job that was just killed, may hold the lock briefly
LOCK_RETRY_SECONDS = 0.05  # one second in all, after which the holder is assumed to be another job

# Model changes
RERUN_CONFIRMATION_SECONDS = 180.0  # repeating less model time than this is not worth asking for --rerun
IMPORTED_RUN_COST_DIVISOR = 10  # an imported run has no timing; repeating more than this many needs --rerun

# Cost summary
MAX_LISTED_FAILURES = 100  # bounds the size of the summary that is stored with the posterior

# Imported tables
IMPORT_RELATIVE_TOLERANCE = 1e-5  # a spreadsheet may round a condition or a fixed value to 6 digits
CONDITION_GAP_DIVISOR = 100  # rounding must also be small relative to the gap between two rows' conditions
MAX_SNAP_DISTANCE = 1e-4  # in prior widths; small, so that an unrelated point is not moved onto a requested one
MAX_SNAP_DISTANCE_WITH_ID = 1e-2  # larger, because the line names the requested run
