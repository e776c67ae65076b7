"""Combine the propagations of a study's datasets into one result over its joined table."""

from dataclasses import replace

import numpy as np

from hpcuq.records.diagnostics import Diagnostic
from hpcuq.records.propagation import DatasetLayout, PropagationResult
from hpcuq.study.study import Study


def join_propagations(study: Study, results: list[PropagationResult]) -> PropagationResult:
    """`results` has one entry per dataset of `study`, all at the same points."""
    data = study.data
    limit_rows = []
    for dataset, result in zip(study.datasets, results):
        joined_names = {
            experiment.name: data.experiments[index].name
            for experiment, index in zip(dataset.study.data.experiments, dataset.experiment_indices)
        }
        limit_rows += [row._replace(experiment=joined_names[row.experiment]) for row in result.limits]
    measurement_bands = [result.measurement_bands for result in results if result.measurement_bands is not None]
    axis_names = dict.fromkeys(result.axis or "row" for result in results)
    return replace(
        results[0],
        outputs=data.outputs,
        row_experiments=[data.experiments[index].name for index in data.row_experiment_indices],
        axis=" or ".join(axis_names) if any(result.axis for result in results) else "",
        positions=_join_positions(results),
        measured=data.values,
        values=_join_tables(study, [result.values for result in results]),
        bands=_join_tables(study, [result.bands for result in results]),
        measurement_bands=_join_tables(study, measurement_bands) if measurement_bands else None,
        limits=limit_rows,
        trustworthy=all(result.trustworthy for result in results),
        diagnostics=_join_diagnostics(study, results),
        datasets=[
            DatasetLayout(
                name=dataset.name,
                rows=[int(dataset.rows[0]), int(dataset.rows[-1]) + 1],
                axis=result.axis,
                units=result.datasets[0]["units"],
            )
            for dataset, result in zip(study.datasets, results)
        ],
    )


def _join_positions(results: list[PropagationResult]) -> np.ndarray:
    positions = np.concatenate([result.positions for result in results])
    return positions if any(result.axis for result in results) else np.arange(1.0, len(positions) + 1)


def _join_tables(study: Study, tables: list[np.ndarray]) -> np.ndarray:
    """Place each dataset's `(n, rows, outputs)` values in the joined table; the other cells are NaN."""
    joined = np.full((len(tables[0]), study.data.values.size), np.nan)
    for dataset, table in zip(study.datasets, tables):
        joined[:, dataset.cells] = table.reshape(len(table), -1)
    return joined.reshape(len(joined), *study.data.values.shape)


def _join_diagnostics(study: Study, results: list[PropagationResult]) -> list[Diagnostic]:
    """A diagnostic that all datasets have is stated once. Any other begins with its dataset's name."""
    common = [own for own in results[0].diagnostics if all(own in result.diagnostics for result in results)]
    return common + [
        replace(diagnostic, message=f"{dataset.name}: {diagnostic.message}")
        for dataset, result in zip(study.datasets, results)
        for diagnostic in result.diagnostics
        if diagnostic not in common
    ]
