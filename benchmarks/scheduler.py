"""The overhead of scheduling, executing and storing runs.

python benchmarks/scheduler.py [schedule | external | store | messages]
"""

import heapq
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import hpcuq
from hpcuq.runtime.mpi import Executor, get_executor
from hpcuq.runtime.outcomes import Outcome, serialize_object

MPIRUN = str(Path(sys.executable).with_name("mpirun"))
RANK_COUNT = 16
BATCH_SIZE = 100


def open_benchmark_session(model, executor):
    from hpcuq.workflow.session import open_session

    study = hpcuq.Study(
        parameters={"a": {"prior": "uniform", "lower": 0, "upper": 2}},
        data={"table": {"y": [1.0]}, "outputs": ["y"]},
        noise={"sd": 1},
        model=model,
    )
    return open_session(study, executor, Path("out"))


def launch_mpi_job(name, rank_count):
    """Run one of `MPI_JOBS` in this script, under `mpirun`."""
    subprocess.run([MPIRUN, "-n", str(rank_count), sys.executable, __file__, name], check=True, timeout=300)


def benchmark_schedule():
    """400 runs that sleep for 0.2 to 2 s, against an ideal scheduler that starts them in the same order."""
    launch_mpi_job("measure_schedule", RANK_COUNT)


def compute_ideal_makespan(durations):
    finish_times = [0.0] * RANK_COUNT
    for duration in durations:
        heapq.heapreplace(finish_times, finish_times[0] + duration)
    return max(finish_times)


def get_total_cpu_seconds(executor):
    def get_rank_cpu_seconds(_):
        time.sleep(0.2)  # so that every rank receives exactly one task
        return time.process_time()

    return sum(executor.map(get_rank_cpu_seconds, range(RANK_COUNT)))


def measure_schedule(executor):
    Path("deck").write_text("{{ a }}")
    model = {
        "command": ["sleep", "{{ a }}"],
        "templates": ["deck"],
        "outputs": {"y": {"file": "deck", "regex": "(.+)"}},
    }
    durations = np.random.default_rng(1).uniform(0.2, 2, 400)
    with open_benchmark_session(model, executor) as session:
        session.evaluate_points(np.linspace(0.5, 0.6, RANK_COUNT)[:, None], "start-up")
        start_cpu_seconds = get_total_cpu_seconds(executor)
        start_time = time.perf_counter()
        session.evaluate_points(durations[:, None], "benchmark")
        seconds = time.perf_counter() - start_time
        cpu_seconds = get_total_cpu_seconds(executor) - start_cpu_seconds
    ideal = compute_ideal_makespan(durations)
    print(f"400 runs on {RANK_COUNT} ranks: {seconds:.2f} s; ideal {ideal:.2f} s; {seconds / ideal - 1:+.2%}")
    print(f"processor use during them: {cpu_seconds / seconds / RANK_COUNT:.2%} of a core per rank")

    start_cpu_seconds = get_total_cpu_seconds(executor)
    start_time = time.perf_counter()
    time.sleep(5)
    cpu_seconds = get_total_cpu_seconds(executor) - start_cpu_seconds
    print(f"while idle: {cpu_seconds / (time.perf_counter() - start_time) / RANK_COUNT:.2%} per rank")


def time_batch(session, points):
    """Seconds per run."""
    start_time = time.perf_counter()
    session.evaluate_points(points, "benchmark")
    return (time.perf_counter() - start_time) / len(points)


def time_bare_loop(points):
    """Seconds per run of a loop that only makes the directory, writes the deck and calls the program."""
    start_time = time.perf_counter()
    for (value,) in points.tolist():
        directory = f"bare-{value}"
        os.mkdir(directory)
        Path(directory, "deck").write_text(f"y = {value}\n")
        subprocess.run(["cat", "deck"], cwd=directory, stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - start_time) / len(points)


def benchmark_external():
    """A trivial external run, against a bare loop."""
    Path("deck").write_text("y = {{ a }}\n")
    model = {"command": ["cat", "deck"], "templates": ["deck"], "outputs": {"y": {"file": "stdout", "regex": "= (.+)"}}}
    run_times = []
    bare_times = []
    with open_benchmark_session(model, Executor()) as session:
        for points in np.random.default_rng(1).random((15, BATCH_SIZE, 1)):
            bare_times.append(time_bare_loop(points))
            run_times.append(time_batch(session, points))
    run_time = statistics.median(run_times)
    bare_time = statistics.median(bare_times)
    print(
        f"external run: {run_time * 1e6:.0f} us; bare loop {bare_time * 1e6:.0f} us; ratio {run_time / bare_time:.2f}"
    )


def benchmark_store():
    """A trivial Python run, as the store grows."""

    def evaluate_model(parameters, conditions):
        return {"y": parameters["a"]}

    with open_benchmark_session(evaluate_model, Executor()) as session:
        run_times = [time_batch(session, points) for points in np.random.default_rng(1).random((1010, BATCH_SIZE, 1))]
        start_time = time.perf_counter()
    merge_seconds = time.perf_counter() - start_time
    start_time = time.perf_counter()
    with open_benchmark_session(evaluate_model, Executor()):
        open_seconds = time.perf_counter() - start_time
    early_time = statistics.median(run_times[5:15])
    late_time = statistics.median(run_times[995:1005])
    megabytes = Path("out/runs.h5").stat().st_size / 1e6
    print(f"run 1,000: {early_time * 1e6:.1f} us; run 100,000: {late_time * 1e6:.1f} us")
    print(f"101,000 runs: merged in {merge_seconds:.2f} s, opened in {open_seconds:.2f} s, {megabytes:.1f} MB")


class MessageSizeExecutor(Executor):
    """A serial executor that prints the pickled sizes of what MPI would send for the first run of each batch."""

    def add_source(self, source):
        self.source = source
        super().add_source(source)

    def notify_tasks_queued(self):
        function = self.source.get_function()
        task = self.source.take_task(0)
        function_bytes = len(serialize_object(function))
        task_bytes = len(pickle.dumps(task))
        result = function(task)
        self.source.finish_task(task, Outcome(result, None))
        result_bytes = len(pickle.dumps(result))
        print(f"bytes: model {function_bytes:,} once per rank and batch; task {task_bytes:,}; result {result_bytes:,}")


def benchmark_messages():
    """What rank 0 sends and receives for the bundled study, and its CPU time per pair of messages."""
    from hpcuq.cli.arguments import DEMONSTRATION_STUDY_PATH
    from hpcuq.workflow.session import open_session

    with open_session(hpcuq.load_study(DEMONSTRATION_STUDY_PATH), MessageSizeExecutor(), None) as session:
        session.evaluate_points(np.ones((1, 5)), "benchmark")
    launch_mpi_job("measure_dispatch", 2)


def measure_dispatch(executor):
    def report_rank(_):
        rank = get_executor().rank
        if rank == 0:
            time.sleep(2)  # so that nearly all tasks are sent to the other rank
        return rank

    start_cpu_seconds = time.process_time()
    ranks = executor.map(report_rank, [bytes(400)] * 2000)
    task_seconds = (time.process_time() - start_cpu_seconds) / np.count_nonzero(ranks)
    print(f"rank 0 spends {task_seconds * 1e6:.0f} us of processor time per task sent and result taken, polls included")

    map_count = 500
    start_time = time.perf_counter()
    for _ in range(map_count):
        executor.map(abs, [1, 2])
    print(f"a map of one task per rank returns in {(time.perf_counter() - start_time) / map_count * 1e3:.2f} ms")


BENCHMARKS = {
    "schedule": benchmark_schedule,
    "external": benchmark_external,
    "store": benchmark_store,
    "messages": benchmark_messages,
}
MPI_JOBS = {"measure_schedule": measure_schedule, "measure_dispatch": measure_dispatch}


def main(argv):
    if argv and argv[0] in MPI_JOBS:
        executor = get_executor()
        executor.run_on_root(lambda: MPI_JOBS[argv[0]](executor))
        return
    for name in argv or BENCHMARKS:
        with tempfile.TemporaryDirectory() as directory:
            os.chdir(directory)
            BENCHMARKS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
