"""Dakota's QUESO calibration on an adaptive Gaussian process. The `dakota` program must be on the PATH.

The model runs in this process, so that no interpreter start-up is added to Dakota's time: the analysis driver prints
a marker to Dakota's standard output, and waits for a line on its standard input.
"""

import logging
import resource
import shutil
import signal
import subprocess
import tempfile
from math import ceil
from pathlib import Path

import numpy as np

from learner_adapters.target import CpuLimitError, Estimate, Status, get_cpu_seconds

INITIAL_POINTS_PER_PARAMETER = 10
POINTS_PER_ITERATION = 5  # Dakota's default
CHAIN_LENGTH = 5000
BURN_IN_LENGTH = 500
BATCH_MARKER = "BATCH_REQUESTED"
DRIVER_SCRIPT = f"echo {BATCH_MARKER}; read reply\n"
INPUT_TEMPLATE = """\
method
  bayes_calibration queso
    dram
    seed = {seed}
    chain_samples = {chain_length}
    burn_in_samples = {burn_in_length}
    emulator gaussian_process surfpack build_samples = {initial_point_count}
      posterior_adaptive
    max_iterations = {iteration_count}
    proposal_covariance derivatives
    export_chain_points_file = 'chain.dat'
variables
{variables}
interface
  fork analysis_drivers = 'sh driver.sh'
    parameters_file = 'parameters.in'
    results_file = 'results.out'
  batch
responses
  calibration_terms = {residual_count}
  no_gradients
  no_hessians
"""


def format_variables(target):
    """The body of the `variables` block. Parameter i is named `x_i`."""
    lines = []
    for distribution, mask in (("normal", target.is_normal), ("uniform", ~target.is_normal)):
        if not mask.any():
            continue
        columns = {"means": target.locations, "std_deviations": target.scales} if distribution == "normal" else {}
        columns["lower_bounds"] = target.lower
        columns["upper_bounds"] = target.upper
        columns["descriptors"] = np.array([f"'x_{index}'" for index in range(len(mask))])
        lines.append(f"  {distribution}_uncertain = {mask.sum()}")
        lines += [f"    {keyword} = {' '.join(map(str, column[mask]))}" for keyword, column in columns.items()]
    return "\n".join(lines)


def evaluate_batch(target, directory):
    """Read the points of Dakota's parameters file, and write their residuals to its results file."""
    (parameters_path,) = directory.glob("parameters.in*")
    rows = [line.split() for line in parameters_path.read_text().splitlines()]
    columns = [[float(row[0]) for row in rows if row[1] == f"x_{index}"] for index in range(len(target.priors))]
    records = ["\n".join(map(str, target.compute_residuals(point))) for point in np.transpose(columns)]
    results_path = directory / parameters_path.name.replace("parameters.in", "results.out")
    results_path.write_text("\n#\n".join(records) + "\n")


def serve_batches(target, directory):
    """Run Dakota in `directory`. Returns its status and the number of batches that it requested."""
    batch_count = 0
    output_lines = []
    with subprocess.Popen(
        ["dakota", "-input", "dakota.in"],
        cwd=directory,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",  # Dakota's output can hold bytes that are not UTF-8
    ) as process:
        cpu_limit_seconds = max(ceil(target.cpu_deadline - get_cpu_seconds()), 1)
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (cpu_limit_seconds, cpu_limit_seconds + 1))
        resource.prlimit(process.pid, resource.RLIMIT_CORE, (0, 0))
        for line in process.stdout:
            output_lines.append(line)
            if BATCH_MARKER not in line:
                continue
            try:
                evaluate_batch(target, directory)
                batch_count += 1
            except CpuLimitError:
                process.send_signal(signal.SIGXCPU)
            print(file=process.stdin, flush=True)
    if process.returncode == -signal.SIGXCPU:
        return Status.CPU_LIMIT, batch_count
    if process.returncode:
        logging.error("dakota exited with status %d:\n%s", process.returncode, "".join(output_lines[-20:]))
        return Status.FAILED, batch_count
    return Status.NO_TEST, batch_count


def run_dakota(target, seed):
    """Dakota has no convergence test here, so its budget is fixed: one iteration of five points per parameter."""
    if not shutil.which("dakota"):
        return Estimate(Status.NOT_INSTALLED, means=None, point_count=0, round_count=0)
    parameter_count = len(target.priors)
    input_text = INPUT_TEMPLATE.format(
        seed=seed,
        chain_length=CHAIN_LENGTH,
        burn_in_length=BURN_IN_LENGTH,
        initial_point_count=INITIAL_POINTS_PER_PARAMETER * parameter_count,
        iteration_count=parameter_count,
        variables=format_variables(target),
        residual_count=len(target.measurement_sds),
    )
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        (directory / "dakota.in").write_text(input_text)
        (directory / "driver.sh").write_text(DRIVER_SCRIPT)
        status, batch_count = serve_batches(target, directory)
        means = None
        if status == Status.NO_TEST:
            chain = np.genfromtxt(directory / "chain.dat", names=True)
            means = target.compute_means(np.column_stack([chain[f"x_{index}"] for index in range(parameter_count)]))
    # After the initial design, Dakota requests an iteration's points one by one, but selects them together.
    round_count = 1 + ceil((batch_count - 1) / POINTS_PER_ITERATION)
    return Estimate(status, means, target.point_count, round_count)
