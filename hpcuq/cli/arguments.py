"""The arguments shared by every command that takes a study, and the session that they open."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hpcuq.runtime.mpi import Executor
from hpcuq.study.study import Study, load_study
from hpcuq.workflow.session import Session, open_session

logger = logging.getLogger(__name__)

DEFAULT_STUDY_PATH = Path("study.toml")
DEMONSTRATION_STUDY_PATH = Path(__file__).parents[1] / "examples" / "bfbt" / "study.toml"
DEMONSTRATION_OUTPUT_DIRECTORY = Path("bfbt.results")


@dataclass(frozen=True)
class StudySelection:
    """The study that the command line selects, and where its results go."""

    study: Study
    output_directory: Path
    is_demonstration: bool = False


def add_study_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "study_path", nargs="?", type=Path, metavar="STUDY", help="the study file (default: ./study.toml)"
    )
    parser.add_argument(
        "--out",
        dest="output_directory",
        type=Path,
        metavar="DIR",
        help="the results directory (default: STUDY with the suffix .results)",
    )
    parser.add_argument(
        "--name", dest="variant_name", metavar="VARIANT", help="put the results in DIR/VARIANT, sharing DIR's runs"
    )
    parser.add_argument("--rerun", action="store_true", help="allow repeating costly runs after a change to the model")
    parser.add_argument(
        "--same-model", action="store_true", help="keep the runs after an edit to the model, if repeated points agree"
    )
    parser.add_argument("--retry-failed", action="store_true", help="retry the stored failed runs")


def load_selected_study(arguments: Namespace) -> StudySelection:
    """Load STUDY, or else ./study.toml, or else the bundled demonstration."""
    has_default_study = DEFAULT_STUDY_PATH.exists(follow_symlinks=False)
    if arguments.study_path is None and not has_default_study:
        logger.info(
            "No study was named and there is no ./study.toml, so this is a demonstration: the bundled BFBT study, "
            "with an open drift-flux model as a stand-in for TRACE."
        )
        output_directory = arguments.output_directory or DEMONSTRATION_OUTPUT_DIRECTORY
        return StudySelection(load_study(DEMONSTRATION_STUDY_PATH), output_directory, is_demonstration=True)
    return StudySelection(load_study(get_study_path(arguments)), get_output_directory(arguments))


def get_study_path(arguments: Namespace) -> Path:
    return arguments.study_path or DEFAULT_STUDY_PATH


def get_output_directory(arguments: Namespace) -> Path:
    return arguments.output_directory or get_study_path(arguments).with_suffix(".results")


@contextmanager
def open_study_session(
    arguments: Namespace, executor: Executor, selection: StudySelection | None = None
) -> Iterator[Session]:
    """Open a session with the command line's options. `selection` defaults to `load_selected_study(arguments)`."""
    if selection is None:
        selection = load_selected_study(arguments)
    with open_session(
        selection.study,
        executor,
        selection.output_directory,
        name=arguments.variant_name,
        rerun=arguments.rerun,
        retry_failed=arguments.retry_failed,
        same_model=arguments.same_model,
    ) as session:
        session.command_line = arguments.command_line
        yield session
