"""`hpcuq collocate STUDY`: run the sparse grid and fit the surrogate, without sampling."""

from argparse import ArgumentParser, Namespace

import numpy as np

from hpcuq.cli.arguments import add_study_arguments, open_study_session
from hpcuq.runtime.mpi import Executor
from hpcuq.workflow.collocate import run_collocation


def add_arguments(parser: ArgumentParser) -> None:
    add_study_arguments(parser)


def run_command(arguments: Namespace, executor: Executor) -> int:
    with open_study_session(arguments, executor) as session:
        outputs, is_surrogate_written = run_collocation(session)
    failed_count = np.isnan(outputs[:, session.study.data.required.ravel()]).any(axis=1).sum()
    print(f"The grid has {len(outputs)} points; {failed_count or 'none'} of them had a failed run.")
    surrogate_path = f"{session.variant_directory}/surrogate.h5"
    if is_surrogate_written:
        print(f"The surrogate is in {surrogate_path}. It is unchecked until `hpcuq sample` has run.")
    else:
        print(f"{surrogate_path} belongs to the posterior there, and was kept. Use --name for another.")
    return 0
