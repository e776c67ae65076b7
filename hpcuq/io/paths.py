"""Names within a results directory. They are part of the file format."""

JOURNAL_DIRECTORY = "journal"
RUN_DIRECTORIES = "run-folders"  # the parent of the working directories of an external model's runs
RUNNING_SUFFIX = ".running"  # of a run's working directory while the run is in progress
SUPERSEDED_DIRECTORY = "superseded-results"  # the results of models that repeated runs have refuted
