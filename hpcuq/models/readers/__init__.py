"""Output readers, which extract outputs from the files of a run. `registry.py` lists them."""
