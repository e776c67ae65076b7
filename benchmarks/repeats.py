"""How often repeats report a change in a stochastic model: falsely, and after a shift of five sd."""

import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hpcuq import Study
from hpcuq.execution.identity import settings
from hpcuq.execution.identity.decision_rules import Decision, detect_shift
from hpcuq.runtime.mpi import Executor
from hpcuq.workflow.session import open_session

SHIFT_IN_SD = 5
SIMULATION_COUNT = 2000
STORE_COUNT = 20
RESUMES_PER_STORE = 10
SOLVER_SD = 0.05
MODEL_SOURCE = f"""
import os
import numpy as np

def simulate(parameters, conditions):
    noise = np.random.default_rng().standard_normal(len(conditions["time"])) + float(os.environ["SHIFT_IN_SD"])
    return {{"amount": 10 * np.exp(-parameters["rate"] * conditions["time"]) + {SOLVER_SD} * noise}}
"""

type Noise = Callable[[tuple[int, ...]], np.ndarray]


def simulate_comparison(draw_noise: Noise, cell_count: int, shift: float) -> tuple[bool, int]:
    """Return whether a shift in one cell is reported, and the number of repeats that it took."""
    stored = draw_noise((settings.ROUNDS[-1][0], cell_count))
    repeats = draw_noise((*settings.ROUNDS[-1], cell_count))
    repeats[..., 0] += shift
    tolerance = np.full(cell_count, 1e-9)
    for point_count, repeat_count in settings.ROUNDS:
        is_last = (point_count, repeat_count) == settings.ROUNDS[-1]
        finding = detect_shift(stored[:point_count], list(repeats[:point_count, :repeat_count]), tolerance, is_last)
        if finding.decision != Decision.UNDECIDED:
            break
    return finding.decision == Decision.SHIFTED, point_count * repeat_count


def print_simulated_rates() -> None:
    generator = np.random.default_rng(0)
    unit_noises: dict[str, Noise] = {
        "normal": generator.standard_normal,
        "Student t, 3 degrees of freedom": lambda shape: generator.standard_t(3, shape) / np.sqrt(3),
        "Poisson, mean 1": lambda shape: generator.poisson(1, shape).astype(float),
    }
    print("| Noise | Cells | False reports | Shifts detected | Mean repeats without a shift |\n|---|---|---|---|---|")
    for name, draw_noise in unit_noises.items():
        for cell_count in (1, 30):
            unchanged, shifted = (
                np.array([simulate_comparison(draw_noise, cell_count, shift) for _ in range(SIMULATION_COUNT)])
                for shift in (0, SHIFT_IN_SD)
            )
            counts = f"{unchanged[:, 0].sum()} | {shifted[:, 0].sum()} | {unchanged[:, 1].mean():.0f}"
            print(f"| {name} | {cell_count} | {counts} |")


def run_job(study: Study, output_directory: Path, shift: float) -> str:
    """Evaluate 30 points, and return the fingerprint of the version that the job selected."""
    os.environ["SHIFT_IN_SD"] = str(shift)
    with open_session(study, Executor(), output_directory) as session:
        session.evaluate_points(np.linspace(0.1, 1.9, 30)[:, None], "benchmark")
        return session.identity.fingerprint


def print_job_rates(directory: Path) -> None:
    (directory / "model.py").write_text(MODEL_SOURCE)
    times = np.linspace(0.5, 4, 8)
    study = Study(
        parameters={"rate": {"prior": "uniform", "lower": 0.05, "upper": 2}},
        data={"table": {"time": times, "amount": 10 * np.exp(-times / 2)}, "outputs": ["amount"]},
        noise={"sd": 0.2},
        model={"python": f"{directory}/model.py:simulate"},
    )
    false_report_count = 0
    detection_count = 0
    for store_index in range(STORE_COUNT):
        shifts = [0] * (1 + RESUMES_PER_STORE) + [SHIFT_IN_SD]
        fingerprints = np.array([run_job(study, directory / str(store_index), shift) for shift in shifts])
        has_changed = fingerprints[1:] != fingerprints[:-1]
        false_report_count += int(has_changed[:-1].sum())
        detection_count += int(has_changed[-1])
    print(f"False reports: {false_report_count} of {STORE_COUNT * RESUMES_PER_STORE} resumes.")
    print(f"Shifts detected: {detection_count} of {STORE_COUNT}.")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print_simulated_rates()
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_job_rates(Path(temporary_directory))
