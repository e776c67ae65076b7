"""Join the tables and the noise models of several datasets, so that later stages see one table and one likelihood.

The joined table stacks the datasets' rows, and has every output and column of any of them. A cell of an output that
its dataset lacks is neither measured nor predicted. Errors are independent between datasets.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from hpcuq.errors import InputError
from hpcuq.io.tables.column_names import Columns
from hpcuq.study import limits
from hpcuq.study.covariance_term import Hyperparameter
from hpcuq.study.data import Data
from hpcuq.study.datasets import Dataset
from hpcuq.study.noise import Noise, StudentGroup
from hpcuq.study.priors import Prior
from hpcuq.study.sources import DEFAULT_EXPERIMENT_ID

if TYPE_CHECKING:
    from hpcuq.study.study import Study


@dataclass(frozen=True, kw_only=True)
class JoinedData(Data):
    """`source_row_numbers` has each row's number in the table of its own dataset."""

    source_row_numbers: np.ndarray

    def get_source_row_number(self, row: int) -> int:
        return int(self.source_row_numbers[row])


def arrange_datasets(studies: Mapping[str, Study], default_noise_names: Collection[str]) -> list[Dataset]:
    """Assign rows and variable names. The datasets in `default_noise_names` use the top-level `[noise]`."""
    outputs = _list_outputs(studies.values())
    limits.check_table_size(sum(len(study.data.values) for study in studies.values()), len(outputs), "datasets")
    variable_names = _name_noise_variables(studies, default_noise_names)
    datasets = []
    row_count = 0
    experiment_count = 0
    for name, study in studies.items():
        rows = row_count + np.arange(len(study.data.values))
        output_indices = np.array([outputs.index(output) for output in study.data.outputs])
        dataset = Dataset(
            name=name,
            study=study,
            rows=rows,
            output_indices=output_indices,
            cells=(rows[:, None] * len(outputs) + output_indices).ravel(),
            experiment_indices=range(experiment_count, experiment_count + len(study.data.experiments)),
            variable_names=variable_names[name],
        )
        datasets.append(dataset)
        row_count += len(rows)
        experiment_count += len(study.data.experiments)
    return datasets


def join_data(datasets: list[Dataset]) -> Data:
    """Stack the tables. An experiment is named DATASET/ID, or DATASET if the table is not divided."""
    tables = [dataset.study.data for dataset in datasets]
    outputs = _list_outputs([dataset.study for dataset in datasets])
    values = np.full((sum(len(table.values) for table in tables), len(outputs)), np.nan)
    required = np.zeros(values.shape, bool)
    cell_indices = np.arange(values.size).reshape(values.shape)
    experiments = []
    for dataset, table in zip(datasets, tables):
        values.flat[dataset.cells] = table.values.ravel()
        required.flat[dataset.cells] = table.required.ravel()
        for experiment in table.experiments:
            is_whole_table = table.experiment_column is None and experiment.name == DEFAULT_EXPERIMENT_ID
            name = dataset.name if is_whole_table else f"{dataset.name}/{experiment.name}"
            rows = dataset.rows[experiment.rows]
            experiments.append(replace(experiment, name=name, rows=rows, cells=cell_indices[rows].ravel()))
    column_names = dict.fromkeys(name for table in tables for name in table.columns)
    return JoinedData(
        outputs=outputs,
        values=values,
        required=required,
        columns=Columns({name: _join_column(tables, name) for name in column_names}),
        conditions=list(dict.fromkeys(name for table in tables for name in table.conditions)),
        time=None,
        experiment_column=None,
        experiments=experiments,
        included_rows=np.concatenate([table.included_rows for table in tables]),
        units=_join_units(tables),
        source_row_numbers=np.concatenate([np.flatnonzero(table.included_rows) + 1 for table in tables]),
    )


def join_noise(datasets: list[Dataset], cell_count: int) -> Noise:
    """Return the block-diagonal error model of the joined table."""
    terms = []
    student_groups = []
    priors: dict[str, Prior] = {}
    for dataset in datasets:
        noise = dataset.study.noise
        for term in noise.terms:
            joined_term = replace(
                term,
                cells=dataset.cells[term.cells],
                amplitude=_rename_variable(term.amplitude, dataset),
                length=_rename_variable(term.length, dataset),
            )
            terms.append(joined_term)
        student_groups += [
            StudentGroup(dataset.cells[group.cells], _rename_variable(group.degrees_of_freedom, dataset))
            for group in noise.student_groups
        ]
        priors |= {dataset.variable_names[name]: prior for name, prior in noise.priors.items()}
    return Noise(
        cell_count=cell_count,
        terms=terms,
        priors=priors,
        joins_experiments=any(dataset.study.noise.joins_experiments for dataset in datasets),
        log_cells=np.sort(np.concatenate([dataset.cells[dataset.study.noise.log_cells] for dataset in datasets])),
        student_groups=student_groups,
    )


def _list_outputs(studies: Collection[Study]) -> list[str]:
    return list(dict.fromkeys(output for study in studies for output in study.data.outputs))


def _name_noise_variables(
    studies: Mapping[str, Study], default_noise_names: Collection[str]
) -> dict[str, dict[str, str]]:
    """The datasets share a variable of the top-level `[noise]`. Any other variable has the suffix _DATASET."""
    default_priors = [studies[name].noise.priors for name in studies if name in default_noise_names]
    owners: dict[str, str | None] = {}
    names: dict[str, dict[str, str]] = {}
    for dataset_name, study in studies.items():
        names[dataset_name] = {}
        for name, prior in study.noise.priors.items():
            # The default prior of a discrepancy is scaled to each dataset's measurements.
            has_one_prior = all(priors.get(name, prior) == prior for priors in default_priors)
            owner = None if dataset_name in default_noise_names and has_one_prior else dataset_name
            joined_name = f"{name}_{owner}" if owner else name
            if owners.setdefault(joined_name, owner) != owner:
                raise InputError(
                    f"datasets.{dataset_name}: two noise variables would be named {joined_name}. Rename a dataset."
                )
            names[dataset_name][name] = joined_name
    return names


def _rename_variable(hyperparameter: Hyperparameter, dataset: Dataset) -> Hyperparameter:
    return dataset.variable_names[hyperparameter] if isinstance(hyperparameter, str) else hyperparameter


def _join_units(tables: list[Data]) -> Columns:
    """A column whose unit differs between the tables has none."""
    units = {name: unit for table in tables for name, unit in table.units.items()}
    return Columns(
        {name: unit for name, unit in units.items() if all(table.units.get(name, unit) == unit for table in tables)}
    )


def _join_column(tables: list[Data], name: str) -> np.ndarray:
    """A table without the column contributes NaN, or empty text if the column is text in any table."""
    parts = [dict(table.columns).get(name) for table in tables]  # a plain dictionary matches the exact spelling
    is_text = any(part is not None and part.dtype.kind == "U" for part in parts)
    filler = "" if is_text else np.nan
    columns = [np.full(len(table.values), filler) if part is None else part for table, part in zip(tables, parts)]
    return np.concatenate([column.astype(str) if is_text else column for column in columns])
