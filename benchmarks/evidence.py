"""The error of the log evidence, the coverage of its standard error, and its share of a calibration's time.

python benchmarks/evidence.py [SEED_COUNT [PROBLEM ...]]
"""

import os
import sys
import time
import warnings
from unittest.mock import patch

os.environ["HPCUQ_IN_PROCESS"] = "1"  # so that the CPU time includes the model's

import numpy as np
from evidence_problems import PROBLEMS

import hpcuq
from hpcuq.workflow import calibrate


def measure_problem(name, seed_count):
    problem = PROBLEMS[name]()
    evidence_seconds = []
    summarize_evidence = calibrate.summarize_evidence

    def time_evidence(*arguments, **keywords):
        start_time = time.process_time()
        evidence = summarize_evidence(*arguments, **keywords)
        evidence_seconds.append(time.process_time() - start_time)
        return evidence

    rows = []
    for seed in range(seed_count):
        start_time = time.process_time()
        with patch.object(calibrate, "summarize_evidence", time_evidence):
            result = hpcuq.calibrate(hpcuq.Study(**problem.keys, seed=seed))
        job_seconds = time.process_time() - start_time
        rows.append([result.log_evidence - problem.log_evidence, result.log_evidence_se, job_seconds])
        if reason := result.findings.evidence.unavailable_reason:
            print(f"{name}, seed {seed}: {reason}")
    errors, standard_errors, job_seconds = np.transpose(rows)
    print(
        f"{name:30} largest error {np.nanmax(abs(errors)):.3f}, largest se {np.nanmax(standard_errors):.3f}, "
        f"rms z {np.sqrt(np.nanmean((errors / standard_errors) ** 2)):.2f}, "
        f"within 2 se {(abs(errors) < 2 * standard_errors).sum()} of {seed_count}, "
        f"{np.median(evidence_seconds):.3f} of {np.median(job_seconds):.2f} s",
        flush=True,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", hpcuq.UntrustworthyWarning)
    for problem_name in sys.argv[2:] or PROBLEMS:
        measure_problem(problem_name, int(sys.argv[1]) if sys.argv[1:] else 10)
