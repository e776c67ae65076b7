"""`hpcuq sobol STUDY`: variance-based sensitivity analysis."""

from argparse import ArgumentParser, Namespace

from hpcuq.analysis.settings import SOBOL_THRESHOLD
from hpcuq.cli.arguments import add_study_arguments, open_study_session
from hpcuq.cli.option_types import make_bounded_type
from hpcuq.cli.output import get_exit_status, print_diagnostics, print_table
from hpcuq.reporting.result_tables import build_sobol_summary_table, build_sobol_table
from hpcuq.runtime.mpi import Executor
from hpcuq.workflow.sobol import run_sobol_analysis


def add_arguments(parser: ArgumentParser) -> None:
    add_study_arguments(parser)
    parser.add_argument(
        "--threshold",
        type=make_bounded_type(float, 0, 1),
        default=SOBOL_THRESHOLD,
        metavar="INDEX",
        help="suggest fixing a parameter only if its total index is under this everywhere (default: %(default)s)",
    )


def run_command(arguments: Namespace, executor: Executor) -> int:
    with open_study_session(arguments, executor) as session:
        result = run_sobol_analysis(session, arguments.threshold)
    print_table(build_sobol_table(result))
    print_table(build_sobol_summary_table(result))
    print_diagnostics(result.diagnostics)
    return get_exit_status(result.trustworthy)
