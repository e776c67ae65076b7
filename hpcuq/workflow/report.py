"""`hpcuq report`: write the HTML report from the HDF5 files alone."""

from pathlib import Path

from threadpoolctl import threadpool_limits

from hpcuq.reporting.html.report import render_report
from hpcuq.reporting.html.results import load_results
from hpcuq.reporting.html.verdict import get_headline


def write_report(directory: Path) -> tuple[Path, str]:
    """Write `report.html`, `figures/` and `tables/` into a results directory. Return the page's path and headline."""
    results = load_results(directory)
    with threadpool_limits(1):  # the matrices are small, so BLAS threads only add overhead
        path = render_report(results, directory)
    return path, get_headline(results)
