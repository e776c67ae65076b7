"""`evaluation_job.py N` evaluates ./study.toml at N points, with the command line's signals and exit statuses."""

import sys
from pathlib import Path

from hpcuq.cli import main


def evaluate_points(argv, executor):
    # Imported on rank 0 only, as in a real command.
    import numpy as np

    from hpcuq import load_study
    from hpcuq.workflow.session import open_session

    points = np.arange(1, int(argv[1]) + 1)[:, None] / 1024
    with open_session(load_study("study.toml"), executor, Path("out")) as session:
        outputs = session.evaluate_points(points, "test")
    print(outputs[:, 0].tolist())
    return 0


if __name__ == "__main__":
    main.dispatch_command = evaluate_points
    main.main(["sample", *sys.argv[1:]])
