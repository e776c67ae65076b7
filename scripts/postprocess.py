"""The offline report: `python scripts/postprocess.py DIR`. It needs only the HDF5 files in DIR."""

import runpy
import sys

if __name__ == "__main__":
    sys.argv.insert(1, "report")
    runpy.run_module("hpcuq", run_name="__main__")  # as `python -m hpcuq report DIR`
