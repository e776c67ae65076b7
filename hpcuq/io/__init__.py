"""File formats: tables, HDF5 files, run journals and raw chains, and the atomic writes and digests that they use."""
