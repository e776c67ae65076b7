"""Services of the process: MPI, signals, logging, random streams and compiled kernels."""
