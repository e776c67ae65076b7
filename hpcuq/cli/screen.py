"""`hpcuq screen STUDY`: one-at-a-time sensitivity analysis."""

from argparse import ArgumentParser, Namespace

from hpcuq.cli.arguments import add_study_arguments, open_study_session
from hpcuq.cli.option_types import make_bounded_type
from hpcuq.cli.output import get_exit_status, print_diagnostics, print_table
from hpcuq.reporting.result_tables import build_screening_table
from hpcuq.runtime.mpi import Executor
from hpcuq.workflow.screen import run_screening


def add_arguments(parser: ArgumentParser) -> None:
    add_study_arguments(parser)
    parser.add_argument(
        "--steps",
        dest="step_count",
        type=make_bounded_type(int, 0, 51),
        default=1,
        metavar="N",
        help="steps in each direction (default: %(default)s)",
    )


def run_command(arguments: Namespace, executor: Executor) -> int:
    with open_study_session(arguments, executor) as session:
        result = run_screening(session, arguments.step_count)
    print_table(build_screening_table(result))
    print_diagnostics(result.diagnostics)
    return get_exit_status(result.trustworthy)
