"""`hpcuq propagate STUDY`: run a model on joint posterior draws."""

import re
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from hpcuq.analysis.tolerance_limits import ToleranceSpecification
from hpcuq.cli.arguments import (
    StudySelection,
    add_study_arguments,
    get_output_directory,
    get_study_path,
    load_selected_study,
    open_study_session,
)
from hpcuq.cli.option_types import make_bounded_type
from hpcuq.cli.output import get_exit_status, print_diagnostics, print_table
from hpcuq.errors import InputError
from hpcuq.io.hdf5.propagation import write_propagation
from hpcuq.io.stored_posterior import open_posterior
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.records.propagation import PropagationResult
from hpcuq.reporting.result_tables import build_limits_table, build_propagation_table
from hpcuq.runtime.mpi import Executor
from hpcuq.workflow.calibration_outputs import StoredCalibration
from hpcuq.workflow.forward import ForwardProblem, check_model_is_current
from hpcuq.workflow.forward_datasets import load_forward_problems, prepare_calibrated_problems
from hpcuq.workflow.propagate import RESULT_KINDS, PropagationRequest, run_propagation


def add_arguments(parser: ArgumentParser) -> None:
    add_study_arguments(parser)
    parser.add_argument(
        "--conditions",
        dest="conditions_path",
        type=Path,
        metavar="TABLE",
        help="run on this table's conditions; it needs no measurements",
    )
    parser.add_argument(
        "--from",
        dest="posterior_path",
        type=Path,
        metavar="RESULTS",
        help="use the posterior in another study's results",
    )
    parser.add_argument(
        "--dataset", dest="dataset_name", metavar="NAME", help="use the model and the errors of this dataset only"
    )
    _add_tolerance_arguments(parser)
    parser.add_argument("--measurement-error", action="store_true", help="also give bands for new measurements")
    parser.add_argument(
        "--discrepancy",
        action=BooleanOptionalAction,
        help="add the model discrepancy (default: if the model is the calibrated one)",
    )
    parser.add_argument(
        "--inferred-noise",
        action=BooleanOptionalAction,
        default=True,
        help="add the noise whose sd was inferred (default); omit it only if it is the instrument's",
    )


def run_command(arguments: Namespace, executor: Executor) -> int:
    selection, problems, posterior = _load_problems(arguments)
    request = PropagationRequest(
        tolerance=ToleranceSpecification(arguments.coverage, arguments.confidence, arguments.side),
        order=arguments.order,
        draw_count=arguments.draw_count,
        result_kind=arguments.result_kind,
        measurement_error=arguments.measurement_error,
        discrepancy=arguments.discrepancy,
        inferred_noise=arguments.inferred_noise,
    )
    file_stem = _get_file_stem(arguments.conditions_path)
    if arguments.dataset_name:
        file_stem += f"-{arguments.dataset_name}"
    is_calibrated = not arguments.posterior_path
    is_whole_calibration = is_calibrated and not (arguments.conditions_path or arguments.dataset_name)
    if is_calibrated and not is_whole_calibration:  # the model is verified on the runs that the posterior came from
        with open_study_session(arguments, executor) as session:
            check_model_is_current(session, posterior)
    with open_study_session(arguments, executor, selection) as session:
        directory = session.variant_directory
        assert directory is not None
        posterior_path = arguments.posterior_path or directory
        calibration = StoredCalibration(
            posterior, posterior_path.parent if posterior_path.is_file() else posterior_path
        )
        result = run_propagation(session, problems, request, calibration, posterior if is_whole_calibration else None)
        provenance = session.build_provenance()
        provenance["posterior"] = posterior.provenance
        write_propagation(directory / f"{file_stem}.h5", result, provenance)
    _report_tables(result, file_stem, directory / "tables")
    print_diagnostics(result.diagnostics)
    return get_exit_status(result.trustworthy)


def _add_tolerance_arguments(parser: ArgumentParser) -> None:
    probability_type = make_bounded_type(float, 0, 1)
    count_type = make_bounded_type(int, 0, 10**6)
    parser.add_argument(
        "--side",
        choices=("upper", "lower", "both"),
        default="upper",
        help="the side of the tolerance limit (default: %(default)s)",
    )
    parser.add_argument(
        "--coverage",
        type=probability_type,
        default=0.95,
        metavar="SHARE",
        help="the fraction of results within the limit (default: %(default)s)",
    )
    parser.add_argument(
        "--confidence",
        type=probability_type,
        default=0.95,
        metavar="SHARE",
        help="the probability that the limit has that coverage (default: %(default)s)",
    )
    parser.add_argument(
        "--order", type=count_type, metavar="K", help="use the K-th most extreme run (default: the highest allowed)"
    )
    parser.add_argument(
        "--draws",
        dest="draw_count",
        type=count_type,
        metavar="N",
        help="the number of points to run (default: the minimum for the limit, such as 59)",
    )
    parser.add_argument(
        "--result",
        dest="result_kind",
        choices=RESULT_KINDS,
        help="the statistic of a transient to bound (default: peak; minimum for --side lower)",
    )


def _load_problems(arguments: Namespace) -> tuple[StudySelection, list[ForwardProblem], PosteriorRecord]:
    """Return the study to run, the forward problem of each of its datasets, and the posterior to draw from."""
    options = (arguments.conditions_path, arguments.dataset_name)
    if arguments.posterior_path:
        posterior = open_posterior(arguments.posterior_path)
        study, problems = load_forward_problems(get_study_path(arguments), posterior, *options)
        return StudySelection(study, get_output_directory(arguments)), problems, posterior
    try:
        selection = load_selected_study(arguments)
    except InputError as error:
        raise InputError(f"{error}\nTo run this study on the posterior of another, add --from RESULTS.") from None
    variant_directory = selection.output_directory / (arguments.variant_name or "")
    posterior = open_posterior(variant_directory)
    study, problems = prepare_calibrated_problems(selection.study, posterior, variant_directory, *options)
    return StudySelection(study, selection.output_directory), problems, posterior


def _get_file_stem(conditions_path: Path | None) -> str:
    """Name the results after the conditions file, or after its directory for a pattern such as `plant/*.csv`."""
    if conditions_path is None:
        return "propagation"
    name_parts = re.findall(r"[\w-]+", conditions_path.stem) or re.findall(r"[\w-]+", conditions_path.parent.name)
    return f"propagation-{'_'.join(name_parts) or 'conditions'}"


def _report_tables(result: PropagationResult, file_stem: str, tables_directory: Path) -> None:
    """Print the tolerance limits, and write them and the prediction bands as CSV files."""
    limits_table = build_limits_table(f"{file_stem}_limits", result)
    bands_table = build_propagation_table(result, f"{file_stem}_bands")
    print_table(limits_table)
    limits_path = limits_table.write_csv(tables_directory)
    bands_path = bands_table.write_csv(tables_directory)
    print(f"The limits are in {limits_path}, and the 95 % bands in {bands_path}.")
