"""`hpcuq import STUDY TABLE`: import runs made elsewhere."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from hpcuq.cli.arguments import DEFAULT_STUDY_PATH, add_study_arguments, load_selected_study, open_study_session
from hpcuq.errors import InputError
from hpcuq.runtime.mpi import Executor
from hpcuq.workflow.importing import import_runs


def add_arguments(parser: ArgumentParser) -> None:
    add_study_arguments(parser)
    parser.add_argument(
        "table_path", type=Path, metavar="TABLE", help="CSV, Dakota's tabular file, or requested run directories"
    )


def run_command(arguments: Namespace, executor: Executor) -> int:
    table_path = arguments.table_path
    # A single positional argument is parsed as TABLE, and nothing may be imported into the demonstration.
    if arguments.study_path is None and (table_path.suffix == ".toml" or not DEFAULT_STUDY_PATH.exists()):
        raise InputError("Name both the study and the table: hpcuq import STUDY TABLE.")
    selection = load_selected_study(arguments)
    with open_study_session(arguments, executor, selection) as session:
        summary = import_runs(session, table_path)
    outcome_counts = "; ".join(f"{count:,} {outcome}" for outcome, count in summary.outcomes.items())
    store_path = selection.output_directory / "runs.h5"
    print(f"Read {table_path} as {summary.layout}.")
    print(f"Runs: {outcome_counts}.")
    print(f"Imported {len(summary.points):,} points into {store_path}. `hpcuq sample` will use them.")
    return 0
