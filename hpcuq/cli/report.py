"""`hpcuq report DIR`: write the HTML report, figures and tables."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from hpcuq.runtime.mpi import Executor


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "results_directory", metavar="DIR", type=Path, help="a results directory, or one variant's directory within it"
    )


def run_command(arguments: Namespace, executor: Executor) -> int:
    from hpcuq.workflow.report import write_report  # imports Matplotlib, which --help does not need

    path, headline = write_report(arguments.results_directory)
    print(f"{headline} The report is\n{path}")
    return 0
