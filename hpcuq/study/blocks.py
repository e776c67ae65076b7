"""Divide a study's experiments into *blocks*. A block is predicted from one point, and has a surrogate of its own."""

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from hpcuq.io.digest import compute_digest
from hpcuq.study.data import Experiment

if TYPE_CHECKING:
    from hpcuq.study.study import Study


def divide_into_blocks(study: Study) -> list[list[int]]:
    """Return the experiment indices of each block, in order of the first.

    A dataset is one block, unless its experiments have variables of their own. Experiments of two datasets that
    describe the same test are in one block, so that they share their runs and those variables.
    """
    if not study.datasets:
        indices = list(range(len(study.data.experiments)))
        return [[index] for index in indices] if study.is_hierarchical else [indices]

    from scipy.cluster.hierarchy import DisjointSet  # a slow import

    blocks = DisjointSet(range(len(study.data.experiments)))
    for dataset in study.datasets:
        for block in divide_into_blocks(dataset.study):
            for index in block:
                blocks.merge(dataset.experiment_indices[block[0]], dataset.experiment_indices[index])
    for first, second in combinations(study.datasets, 2):
        for first_index, second_index in _match_tests(first.study, second.study):
            blocks.merge(first.experiment_indices[first_index], second.experiment_indices[second_index])
    return sorted(sorted(block) for block in blocks.subsets())


def list_block_names(study: Study) -> list[str]:
    """Name each block after its first experiment, or its dataset if it is all of that. The only block has no name."""
    names = [experiment.name for experiment in study.data.experiments]
    for dataset in study.datasets:
        if not dataset.study.is_hierarchical:
            names[dataset.experiment_indices[0]] = dataset.name
    return [names[block[0]] for block in study.blocks] if study.datasets or study.is_hierarchical else []


def select_block_experiments(study: Study, block_indices: Sequence[int]) -> np.ndarray:
    """Return a `(len(block_indices), experiments)` mask of the experiments of each of these blocks."""
    return np.asarray(study.experiment_block_indices == np.array(block_indices, int)[:, None])


def _match_tests(first: Study, second: Study) -> list[tuple[int, int]]:
    """Pair the experiments that have the same model, id and conditions, but different outputs."""
    first_keys, second_keys = (dict(study.spec.model) | {"outputs": None} for study in (first, second))
    if first_keys != second_keys or set(first.data.outputs) & set(second.data.outputs):
        return []
    first_indices, second_indices = (
        {_compute_test_digest(study, experiment): index for index, experiment in enumerate(study.data.experiments)}
        for study in (first, second)
    )
    return [(index, second_indices[digest]) for digest, index in first_indices.items() if digest in second_indices]


def _compute_test_digest(study: Study, experiment: Experiment) -> str:
    """Independent of the times and the number of rows, so that a transient matches a scalar of the same test."""
    conditions = [
        (name, np.unique(column if column.dtype.kind == "U" else column.astype(float)).tolist())
        for name, column in sorted(experiment.conditions.items())
        if name not in (study.data.time, study.data.experiment_column)
    ]
    return compute_digest(experiment.name, conditions, experiment.condition_errors)
