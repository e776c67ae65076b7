"""One run of a model: a Python function, or an external command and its output readers."""
