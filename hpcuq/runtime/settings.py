"""Tuning constants of messages, heartbeats and signals."""

# Polling. A rank that blocks in MPI busy-waits, so ranks poll and sleep.
POLL_BACKOFF_DIVISOR = 50  # polling then prolongs a wait by at most 2 %
MIN_POLL_SECONDS = 2e-4  # keeps the latency of short tasks low
MAX_POLL_SECONDS = 0.02  # an idle rank then uses almost no processor time
BUSY_POLL_SECONDS = 0.2  # the delay with which a rank that executes a task notices a cancellation
SIGNAL_POLL_SECONDS = 0.1  # a signal that another thread receives does not wake the waiting main thread
THREAD_SWITCH_SECONDS = 1e-4  # pure Python code on rank 0 must not delay the dispatcher thread

# Heartbeats
DEFAULT_RANK_TIMEOUT_SECONDS = 60.0  # longer than a usual stall of a file system, and short beside an allocation
HEARTBEATS_PER_TIMEOUT = 12  # 1,024 ranks then send 200 messages a second
ROOT_TIMEOUT_FACTOR = 2.0  # a silent rank 0 ends the job, whereas another rank is only replaced
ROOT_TIMEOUT_STAGGER = 0.25  # relative delay of the last rank, so that few ranks report a silent rank 0
MAX_LOST_RANKS_PER_TASK = 2  # a task that was on so many lost ranks probably causes the loss, as by exhausting memory

# Stopping. SLURM allows 30 s by default between SIGTERM and SIGKILL, and other schedulers 10 s.
GRACE_PERIOD_SECONDS = 5  # from SIGTERM until the running runs are interrupted
FORCED_EXIT_SECONDS = 3  # from then until a process that is still computing exits without cleanup
STOP_FILE_POLL_SECONDS = 1.0  # one `stat` per interval, on rank 0 only
CANCEL_RETRY_SECONDS = 0.1  # a cancellation that precedes the start of the model's process is repeated
OUTPUT_FORWARDING_SECONDS = 0.5  # before an abort, after which a launcher discards the output that it holds
ABORT_TIMEOUT_SECONDS = 10  # MPI_Abort waits indefinitely on a host that cannot reach the launcher
