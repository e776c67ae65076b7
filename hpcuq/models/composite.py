"""The model of a study with datasets: it passes each run to the model of the run's dataset."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from hpcuq.models.model import ABSENT_OUTPUT_LABEL, ExperimentInputs, Model
from hpcuq.records.run import Run
from hpcuq.study.data import Data
from hpcuq.study.datasets import Dataset


class CompositeModel(Model):
    """Its experiments and outputs are those of the joined table. Run ids are those of each dataset by itself.

    Args:
        data: The joined table.
        datasets: The study's datasets.
        models: The model of each dataset.
    """

    def __init__(self, data: Data, datasets: list[Dataset], models: list[Model]) -> None:
        experiment_inputs = [
            _extend_to_joined_table(inputs, data, dataset, experiment_index)
            for dataset, model in zip(datasets, models)
            for inputs, experiment_index in zip(model.experiment_inputs, dataset.experiment_indices)
        ]
        super().__init__(data.outputs, experiment_inputs)
        self.models = {dataset.name: model for dataset, model in zip(datasets, models)}
        self.has_run_directories = any(model.has_run_directories for model in models)
        self._experiments = [(model, index) for model in models for index in range(len(model.experiment_inputs))]
        for model in models:
            model.peers = [other for other in models if other is not model]

    def start(self) -> None:
        for model in self.models.values():
            model.start()

    def cancel(self) -> None:
        for model in self.models.values():
            model.cancel()

    def close(self) -> None:
        for model in self.models.values():
            model.close()

    def split_inputs(self, experiment_inputs: list[ExperimentInputs]) -> dict[str, list[ExperimentInputs]]:
        """Divide a list with an entry for each experiment of the joined table, by dataset name."""
        remaining_inputs = iter(experiment_inputs)
        return {
            name: list(islice(remaining_inputs, len(dataset_model.experiment_inputs)))
            for name, dataset_model in self.models.items()
        }

    def get_experiment_model(self, experiment_index: int) -> tuple[Model, int]:
        return self._experiments[experiment_index]

    @contextmanager
    def expect_runs(self, tasks: Sequence[tuple[int, Run]]) -> Iterator[None]:
        tasks_by_model: dict[Model, list[tuple[int, Run]]] = {}
        for experiment_index, run in tasks:
            model, index = self._experiments[experiment_index]
            tasks_by_model.setdefault(model, []).append((index, run))
        with ExitStack() as stack:
            for model, model_tasks in tasks_by_model.items():
                stack.enter_context(model.expect_runs(model_tasks))
            yield

    def execute_run(self, experiment_index: int, run: Run, runs_directory: Path) -> float:
        model, index = self._experiments[experiment_index]
        return model.execute_run(index, run, runs_directory)

    def reread_outputs(self, experiment_index: int, run: Run, runs_directory: Path) -> bool:
        model, index = self._experiments[experiment_index]
        return model.reread_outputs(index, run, runs_directory)

    def write_inputs(self, experiment_index: int, parameters: dict[str, float], run_directory: Path) -> None:
        model, index = self._experiments[experiment_index]
        model.write_inputs(index, parameters, run_directory)

    def get_templates(self) -> dict[str, str]:
        return {
            f"{name}: {file_name}": template
            for name, model in self.models.items()
            for file_name, template in model.get_templates().items()
        }

    def set_run_status(self, experiment_index: int, run: Run) -> None:
        model, index = self._experiments[experiment_index]
        model.set_run_status(index, run)


def _extend_to_joined_table(
    inputs: ExperimentInputs, data: Data, dataset: Dataset, experiment_index: int
) -> ExperimentInputs:
    def extend_labels(labels: list[str]) -> list[str]:
        labels_by_index = dict(zip(dataset.output_indices.tolist(), labels))
        return [labels_by_index.get(index, ABSENT_OUTPUT_LABEL) for index in range(len(data.outputs))]

    experiment = data.experiments[experiment_index]
    return replace(
        inputs,
        experiment=experiment.name,
        required_mask=data.required[experiment.rows],
        excusable_mask=data.required[experiment.rows] & np.isnan(data.values[experiment.rows]),
        output_labels=extend_labels(inputs.output_labels),
        imported_labels=extend_labels(inputs.imported_labels),
    )
