"""`hpcuq export DIR`: write the joint posterior for other tools."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from hpcuq.cli.option_types import make_bounded_type
from hpcuq.cli.output import get_exit_status, print_diagnostics, print_table
from hpcuq.runtime.mpi import Executor
from hpcuq.workflow.export import export_posterior


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "results_directory", metavar="DIR", type=Path, help="a results directory, or one variant's directory within it"
    )
    parser.add_argument(
        "--out", dest="output_directory", type=Path, metavar="FOLDER", help="where to write (default: DIR/export)"
    )
    parser.add_argument(
        "--draws",
        dest="max_draws",
        type=make_bounded_type(int, 0, 10**9),
        metavar="N",
        help="write at most N draws, evenly spaced (default: all)",
    )


def run_command(arguments: Namespace, executor: Executor) -> int:
    result = export_posterior(arguments.results_directory, arguments.output_directory, arguments.max_draws)
    print_table(result.fits_table)
    print_diagnostics(result.diagnostics)
    return get_exit_status(result.trustworthy)
