"""The forward problems of `propagate` where the calibration or the forward study has datasets."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hpcuq.analysis.dataset_views import list_datasets, select_dataset
from hpcuq.analysis.prediction import has_discrepancy
from hpcuq.errors import InputError, suggest_name
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.study.datasets import split_dataset_keys
from hpcuq.study.study import Study, join_studies, make_study_error
from hpcuq.study.study_file import read_study_keys
from hpcuq.workflow.forward import ForwardProblem, build_forward_problem, prepare_calibrated_problem

type DatasetProblems = dict[str, ForwardProblem]  # by dataset name


def prepare_calibrated_problems(
    study: Study,
    posterior: PosteriorRecord,
    results_directory: Path,
    conditions_path: Path | None,
    dataset_name: str | None,
) -> tuple[Study, list[ForwardProblem]]:
    """Propagate through the calibrated `study`. Return the study to run, and the problem of each of its datasets."""
    studies = {dataset.name: dataset.study for dataset in study.datasets}
    if list(studies) != list_datasets(posterior):
        raise InputError(
            f"The posterior in {results_directory} was sampled before a change to [datasets]. Run `hpcuq sample` "
            f"again, or add `--from {results_directory}` to use it as it is."
        )
    selected_names = _select_names(list(studies), dataset_name, conditions_path)
    if not studies:
        problem = prepare_calibrated_problem(study, posterior, results_directory, conditions_path)
        return problem.study, [problem]
    problems = {}
    for name, own_study in studies.items():  # all of them, since a change to any one outdates the posterior
        own_conditions = conditions_path if name in selected_names else None
        own_posterior = select_dataset(posterior, name)
        problems[name] = prepare_calibrated_problem(own_study, own_posterior, results_directory, own_conditions)
    return _join_problems({name: problems[name] for name in selected_names})


def load_forward_problems(
    study_path: Path, posterior: PosteriorRecord, conditions_path: Path | None, dataset_name: str | None
) -> tuple[Study, list[ForwardProblem]]:
    """Propagate through another study. Return the study to run, and the problem of each of its datasets."""
    keys = read_study_keys(study_path)
    if "datasets" not in keys:
        own_posterior = select_dataset(posterior, dataset_name) if dataset_name else _match_dataset(keys, posterior)
        problem = build_forward_problem(study_path, keys, own_posterior, conditions_path)
        return problem.study, [problem]
    try:
        dataset_keys = split_dataset_keys(keys)
    except InputError as error:
        raise make_study_error(study_path, str(error)) from None
    problems = {}
    for name in _select_names(list(dataset_keys), dataset_name, conditions_path):
        is_calibrated = name in list_datasets(posterior)
        own_keys = dataset_keys[name]
        own_posterior = select_dataset(posterior, name) if is_calibrated else _match_dataset(own_keys, posterior)
        problems[name] = build_forward_problem(study_path, own_keys, own_posterior, conditions_path)
    return _join_problems(problems)


def _join_problems(problems: DatasetProblems) -> tuple[Study, list[ForwardProblem]]:
    return join_studies({name: problem.study for name, problem in problems.items()}), list(problems.values())


def _select_names(names: list[str], dataset_name: str | None, conditions_path: Path | None) -> list[str]:
    if dataset_name is not None:
        if dataset_name not in names:
            hint = suggest_name(dataset_name, names) if names else "Remove the option."
            raise InputError(f"--dataset: the study has no dataset {dataset_name!r}. {hint}")
        return [dataset_name]
    if conditions_path and len(names) > 1:
        raise InputError(f"--conditions needs the model of one dataset. Add --dataset with one of {', '.join(names)}.")
    return names


def _match_dataset(keys: dict[str, Any], posterior: PosteriorRecord) -> PosteriorRecord:
    """Return the posterior with the error model that applies to the outputs of the forward study with `keys`."""
    if not list_datasets(posterior):
        return posterior
    data_keys = keys.get("data")
    outputs = data_keys.get("outputs", []) if isinstance(data_keys, dict) else []
    outputs = outputs if isinstance(outputs, list) else [outputs]
    records = {name: select_dataset(posterior, name) for name in list_datasets(posterior)}
    records = {name: own for name, own in records.items() if any(output in outputs for output in own.observed_data)}
    if len(records) == 1:
        return next(iter(records.values()))

    noise_keys = [own.provenance["study"]["noise"] for own in records.values()]
    variables = [posterior.provenance["datasets"][name]["variables"] for name in records]
    has_common_noise = all(own == noise_keys[0] for own in noise_keys) and all(own == variables[0] for own in variables)
    is_ambiguous = any(variables) and not has_common_noise and "noise" not in keys
    if is_ambiguous or any(map(has_discrepancy, records.values())):
        raise InputError(
            f"The datasets {', '.join(records)} each have their own inferred errors for these outputs. Add --dataset "
            "with the one whose errors apply."
        )
    provenance = posterior.provenance.copy()
    provenance["study"] = provenance["study"] | {
        "noise": noise_keys[0] if records and has_common_noise else {"outputs": {}}
    }
    return replace(posterior, provenance=provenance)
