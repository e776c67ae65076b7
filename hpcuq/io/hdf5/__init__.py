"""The HDF5 files of a results directory: one module per file, each with an explicit serializer."""
