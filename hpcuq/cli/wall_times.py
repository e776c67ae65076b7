"""The wall times that `hpcuq check` prints."""

from hpcuq.cli.formatting import format_count, format_table
from hpcuq.execution.durations import format_duration
from hpcuq.study.study import Study
from hpcuq.workflow.check import estimate_run_counts
from hpcuq.workflow.wall_time import create_workload, get_typical_point_count


def format_wall_times(study: Study, run_seconds: float, rank_count: int | None) -> str:
    """Price each command on `rank_count` ranks, which defaults to the number suggested for `sample`."""
    point_counts = estimate_run_counts(study)
    workloads = {command: create_workload(study, command, count) for command, count in point_counts.items()}
    typical_workload = workloads["sample"]
    if study.spec.surrogate.kind != "none":
        typical_workload = create_workload(study, "sample", get_typical_point_count(study))
        workloads["sample, whole budget"] = workloads.pop("sample")
        workloads["sample, typical"] = typical_workload
    suggested_count = typical_workload.suggest_rank_count(run_seconds)
    rank_count = rank_count or suggested_count
    rows = []
    for label, workload in workloads.items():
        seconds = workload.estimate_seconds(rank_count, run_seconds)
        rows.append([label, format_duration(seconds), rank_count * seconds / 3600])
    header = [f"On {format_count(rank_count, 'rank')}", "wall time", "core-hours allocated"]
    suggested_time = format_duration(typical_workload.estimate_seconds(suggested_count, run_seconds))
    lines = [
        format_table(header, rows, digits=3),
        f"Suggested for `sample`: {format_count(suggested_count, 'rank')}, for about {suggested_time} of runs.",
        "Start-up, fitting and sampling are extra. `--ranks N` gives the times for another number of ranks.",
    ]
    return "\n".join(lines)
