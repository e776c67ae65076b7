"""The worker process of a Python model: crashes, timeouts, cancellation, output and lifetime."""

import ctypes
import io
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pytest

from hpcuq.errors import HpcuqError, InputError
from hpcuq.models.build import build_model
from hpcuq.models.python.worker import start_method
from hpcuq.records.run import Run
from hpcuq.runtime.cancellation import TaskCancelledError
from tests.support.studies import (
    build_job_command,
    evaluate_study,
    find_processes_in,
    make_study,
    open_test_session,
    wait_until,
    write_study,
)


def hang():
    ctypes.PyDLL(None).sleep(600)  # holds the interpreter's lock


FAILURES = [
    (lambda: ctypes.CDLL(None).exit(0), "ended its process with exit status 0"),
    (lambda: ctypes.string_at(0), "was killed by signal 11"),
    (hang, "exceeded the timeout of 0.5 s"),
]


def make_failing_study(fail, **keys):
    def evaluate_model(parameters, conditions):
        if parameters["a"] == 0.5:
            fail()
        return {"y": parameters["a"]}

    timeout = 0.5 if fail is hang else 60  # an exit can take longer than 0.5 s on a busy machine
    return make_study({"python": evaluate_model, "timeout": timeout} | keys)


def make_run(value):
    return Run(id="", model_fingerprint="", inputs_digest="", experiment="A", purpose="", parameters={"a": value})


def execute_run(model, value):
    run = make_run(value)
    model.execute_run(0, run, Path())
    return run.outputs["y"].item()


def run_script(source, **options):
    Path("script.py").write_text(source)
    return subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=100, **options)


@pytest.mark.parametrize(("fail", "reason"), FAILURES)
def test_a_crash_or_a_hang_is_one_failed_run_or_an_error_that_names_the_point(fail, reason):
    with pytest.raises(HpcuqError, match=f"The model {reason}.* on experiment 'A' at a = 0.5\n") as caught:
        evaluate_study(make_failing_study(fail), [0.25, 0.5])
    assert caught.value.exit_status == 1
    outputs, cost = evaluate_study(make_failing_study(fail, on_error="skip"), [0.25, 0.5, 0.75])
    np.testing.assert_array_equal(outputs.ravel(), [0.25, np.nan, 0.75])
    assert cost.failed_count == 1 and cost.failures[0]["reason"].startswith(reason)


@pytest.mark.parametrize("fail", [FAILURES[0][0], FAILURES[2][0], lambda: 1 / 0])
def test_a_failure_within_a_chunk_of_fast_runs_belongs_to_its_own_run(fail):
    values = np.arange(600) / 1000
    outputs, cost = evaluate_study(make_failing_study(fail, on_error="skip"), values)
    np.testing.assert_array_equal(outputs.ravel(), np.where(values == 0.5, np.nan, values))
    assert cost.failed_count == 1


def test_a_run_out_of_the_expected_order_gets_its_own_outputs():
    model = build_model(make_study(lambda parameters, conditions: {"y": parameters["a"]}))
    with model.expect_runs([(0, make_run(value)) for value in (1, 2, 3)]):
        assert [execute_run(model, value) for value in (1, 1, 3, 2)] == [1, 1, 3, 2]
    model.close()


def test_a_crash_while_loading_is_an_input_error():
    Path("model.py").write_text("import os\nos._exit(0)")
    with pytest.raises(InputError, match="exit status 0 while it was being loaded"):
        evaluate_study(make_study({"python": "model.py:f", "on_error": "skip"}))


def test_loading_does_not_count_towards_the_timeout():
    Path("model.py").write_text("import time\ntime.sleep(0.6)\ndef f(p, c): return {'y': 3}")
    assert evaluate_study(make_study({"python": "model.py:f", "timeout": 0.5}))[0] == 3


def test_one_worker_serves_all_runs_and_ends_with_the_session():
    lock = threading.Lock()  # cannot be pickled

    def evaluate_model(parameters, conditions):
        with lock:
            return {"y": os.getpid()}

    (worker_id,) = np.unique(evaluate_study(make_study(evaluate_model), [0.1, 0.2, 0.3])[0])
    assert worker_id != os.getpid() and not Path(f"/proc/{worker_id:.0f}").exists()


def test_a_run_on_one_thread_is_cancelled_from_another():
    def evaluate_model(parameters, conditions):
        Path("started").touch()
        time.sleep(parameters["a"])
        return {"y": 7}

    model = build_model(make_study({"python": evaluate_model, "on_error": "skip"}))
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(execute_run, model, 60)
        wait_until(Path("started").exists)
        model.cancel()
        assert isinstance(future.exception(timeout=10), TaskCancelledError)
    model.cancel()  # has no effect on a later run, and neither has the end of the thread that started the worker
    assert execute_run(model, 0) == 7
    model.close()


def test_prints_follow_a_redirection_and_open_files_are_written_once():
    with open("log", "w") as log, redirect_stdout(io.StringIO()) as output:
        log.write("before\n")

        def evaluate_model(parameters, conditions):
            print("°" * 100_000, end="")
            log.write("model\n")
            return {"y": 1}

        evaluate_study(make_study({"python": evaluate_model, "version": "1"}))  # without repeats
    assert output.getvalue() == "°" * 100_000 and Path("log").read_text() == "before\nmodel\n"


def test_a_new_interpreter_gets_modules_as_they_are_in_memory(monkeypatch):
    monkeypatch.setattr(start_method, "FORK_UNSAFE_MODULES", ("numpy",))
    Path("physics_in_memory.py").write_text("K = 1\ndef scale(x): return K * x")
    monkeypatch.syspath_prepend(Path.cwd())
    physics = __import__("physics_in_memory")
    physics.K = 4

    def evaluate_model(parameters, conditions):
        return {"y": physics.scale(parameters["a"]) + 100 * ("pytest" in sys.modules)}

    assert evaluate_study(make_study(evaluate_model))[0] == 2


def test_a_model_that_uses_an_existing_thread_pool_runs_in_this_process(caplog):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(abs, 0).result()
        outputs, _ = evaluate_study(make_study(lambda parameters, conditions: {"y": pool.submit(os.getpid).result()}))
    assert outputs == os.getpid() and "The model runs in this process" in caplog.text


def test_the_model_can_be_kept_in_this_process_for_a_debugger(monkeypatch):
    monkeypatch.setenv("HPCUQ_IN_PROCESS", "1")
    with open_test_session(make_study(lambda parameters, conditions: {"y": os.getpid()})) as session:
        assert session.evaluate_points(np.ones((1, 1)), "test") == os.getpid()


def test_breakpoints_and_prints_from_c_use_the_jobs_streams():
    Path("model.py").write_text(
        "import ctypes\ndef f(p, c):\n    ctypes.CDLL(None).puts(b'from C')\n    breakpoint()\n    return {'y': 1}"
    )
    write_study({"python": "model.py:f", "version": "1"})  # without repeats
    job = subprocess.run(build_job_command(1), input="p p['a'] * 2048\nc\n", capture_output=True, text=True, timeout=60)
    assert job.returncode == 0 and "(Pdb) 2.0" in job.stdout and job.stdout.count("from C") == 1


def test_a_script_can_use_multiprocessing_before_and_inside_its_model():
    job = run_script(
        """
import multiprocessing
def double(value): return 2 * value
def evaluate_model(parameters, conditions):
    total = 0
    for method in ("fork", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            total += pool.apply(double, [parameters["a"]])
    return {"y": total}
if __name__ == "__main__":
    from tests.support.studies import evaluate_study, make_study
    print(evaluate_model({"a": 1}, {}), evaluate_study(make_study(evaluate_model))[0])
""",
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    assert (job.stdout, job.stderr) == ("{'y': 4} [[2.]]\n", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("signal_number", "ranks", "status"),
    [(signal.SIGKILL, None, -9), (signal.SIGKILL, 2, -9), (signal.SIGINT, None, 75)],
)
def test_no_process_of_the_model_outlives_the_job(tmp_path, signal_number, ranks, status):
    Path("model.py").write_text(
        "import ctypes, os\ndef f(p, c):\n"
        "    os.system('(setsid sleep 600 &); touch started')\n    ctypes.PyDLL(None).sleep(600)"
    )
    write_study({"python": "model.py:f"})
    job = subprocess.Popen(build_job_command(2, ranks), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_until(Path("started").exists)
    job.send_signal(signal_number)
    assert job.wait(60) == status
    wait_until(lambda: not find_processes_in(tmp_path), 20)


@pytest.mark.slow
def test_a_jitted_model_runs_from_a_file_and_after_the_caller_has_used_jax():
    Path("model.py").write_text("import jax\n@jax.jit\ndef f(p, c): return {'y': p['a'] * c['X']}")
    source = """
from tests.support.studies import evaluate_study, make_study
print(evaluate_study(make_study({"python": "model.py:f"}))[0].item())
import jax
jax.config.update("jax_enable_x64", True)
model = jax.jit(lambda parameters, conditions: {"y": parameters["a"] * conditions["x"]})
model({"a": 1.0}, {"x": 1.0})
print(evaluate_study(make_study({"python": model, "timeout": 60}), [0.1])[0].item())
"""
    job = run_script(source, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})
    assert job.stdout == "1.0\n0.2\n" and "fork" not in job.stderr, job.stderr
