"""The time and size of the bundled study's report, at the default number of draws and at a million.

Times are the minimum of three, as multiples of the time of `python -c "import numba, scipy.stats, h5py"`.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py

MILLION_DRAWS_SAMPLER = "\n[sampler]\nchains = 64\nsteps = 15_625\nburn_in = 0\nthin = 1\n"


def time_python(directory, *argv):
    start_time = time.perf_counter()
    subprocess.run([sys.executable, *argv], cwd=directory, check=True, capture_output=True)
    return time.perf_counter() - start_time


def time_hpcuq(directory, *argv):
    return time_python(directory, "-m", "hpcuq", *argv)


def measure_report(directory, max_time_ratio):
    import_times = []
    report_times = []
    for _ in range(3):
        import_times.append(time_python(directory, "-c", "import numba, scipy.stats, h5py"))
        report_times.append(time_hpcuq(directory, "report", "study.results"))
    seconds = min(report_times)
    results = directory / "study.results"
    with h5py.File(results / "posterior.h5") as file:
        draw_count = file["posterior/P1008"].size
    figure_count = len(list(results.glob("figures/*.png")))
    page_bytes = (results / "report.html").stat().st_size
    other_bytes = sum(path.stat().st_size for name in ("figures", "tables") for path in (results / name).iterdir())
    print(
        f"{draw_count:>9,} draws, {figure_count} figures: {seconds:.1f} s, "
        f"{seconds / min(import_times):.1f} times the imports (at most {max_time_ratio}); "
        f"page {page_bytes / 1e6:.2f} MB (at most 5), figures and tables {other_bytes / 1e6:.2f} MB"
    )


def main(directory):
    time_hpcuq(directory, "init", "bfbt", ".")
    for command in ("sample", "screen", "sobol", "propagate"):
        time_hpcuq(directory, command)
    measure_report(directory, max_time_ratio=12)
    with (directory / "study.toml").open("a") as study_file:
        study_file.write(MILLION_DRAWS_SAMPLER)
    time_hpcuq(directory, "sample")
    measure_report(directory, max_time_ratio=24)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
