"""The journal entries from which `hpcuq status` reports a running job. Their keys are part of the file format."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class RunStart:
    """A rank has started a run."""

    id: str
    experiment: str
    parameters: dict[str, float]
    host: str
    start_time: float  # Unix time


@dataclass(frozen=True)
class BatchStart:
    """The scheduler has started a batch of runs. A later entry with the same `start_time` updates it."""

    purpose: str
    run_count: int
    rank_count: int
    start_time: float  # Unix time


@dataclass(frozen=True)
class JobForecast:
    """What the job expects to submit after the runs that are outstanding."""

    run_count: int  # if it needs a typical number of points
    round_count: int  # the batches among those runs that must wait for each other
    max_run_count: int  # if it uses its whole budget
    max_round_count: int
    can_overlap: bool  # see `Workload`


@dataclass
class JournalActivity:
    """The latest entries of each kind."""

    run_starts: dict[str, RunStart] = field(default_factory=dict)  # by run id
    cancellation_times: dict[str, float] = field(default_factory=dict)  # by run id
    batch: BatchStart | None = None
    forecast: JobForecast | None = None

    def add_entry(self, entry: dict[str, Any]) -> None:
        if "started" in entry:
            start = deserialize_run_start(entry)
            if start.start_time >= self.run_starts.get(start.id, start).start_time:
                self.run_starts[start.id] = start
        elif "batch" in entry:
            batch = deserialize_batch_start(entry)
            if self.batch is None or batch.start_time >= self.batch.start_time:
                self.batch = batch
        elif "cancelled" in entry:
            self.cancellation_times |= dict.fromkeys(entry["cancelled"], entry["time"])
        elif "forecast" in entry:
            self.forecast = deserialize_forecast(entry)


def serialize_run_start(start: RunStart) -> dict[str, Any]:
    return {
        "started": start.start_time,
        "id": start.id,
        "experiment": start.experiment,
        "parameters": start.parameters,
        "host": start.host,
    }


def deserialize_run_start(entry: dict[str, Any]) -> RunStart:
    return RunStart(
        id=entry["id"],
        experiment=entry["experiment"],
        parameters=entry["parameters"],
        host=entry["host"],
        start_time=entry["started"],
    )


def serialize_batch_start(start: BatchStart) -> dict[str, Any]:
    return {"batch": start.purpose, "runs": start.run_count, "ranks": start.rank_count, "time": start.start_time}


def deserialize_batch_start(entry: dict[str, Any]) -> BatchStart:
    return BatchStart(
        purpose=entry["batch"],
        run_count=entry["runs"],
        rank_count=entry["ranks"],
        start_time=entry["time"],
    )


def serialize_cancellation(run_ids: list[str], cancellation_time: float) -> dict[str, Any]:
    return {"cancelled": run_ids, "time": cancellation_time}


def serialize_forecast(forecast: JobForecast) -> dict[str, Any]:
    return {
        "forecast": forecast.run_count,
        "rounds": forecast.round_count,
        "max_runs": forecast.max_run_count,
        "max_rounds": forecast.max_round_count,
        "overlap": forecast.can_overlap,
    }


def deserialize_forecast(entry: dict[str, Any]) -> JobForecast:
    return JobForecast(
        run_count=entry["forecast"],
        round_count=entry["rounds"],
        max_run_count=entry["max_runs"],
        max_round_count=entry["max_rounds"],
        can_overlap=entry["overlap"],
    )
