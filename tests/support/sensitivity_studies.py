"""Small studies for the tests of `screen` and `sobol`."""

import numpy as np

from hpcuq import Study
from hpcuq.runtime.mpi import Executor
from hpcuq.workflow.session import open_session

CENTRED_PRIOR = {"prior": "uniform", "lower": -1, "upper": 1, "nominal": 0}


def make_function_study(function, parameters, outputs=("y",), **overrides):
    """Return a study of one row, whose model calls `function` with the parameters as keyword arguments."""

    def evaluate_model(parameter_values, conditions):
        return dict(zip(outputs, np.atleast_1d(function(**parameter_values))))

    data = {"table": {name: [0.0] for name in outputs}, "outputs": list(outputs)}
    keys = {"data": data, "noise": {"sd": 0.1}, "model": evaluate_model} | overrides
    return Study(parameters=parameters, **keys)


def run_in_session(analysis, study, output_directory=None, **options):
    """Return the result of `analysis(session, **options)`, and the number of stored runs."""
    with open_session(study, Executor(), output_directory) as session:
        return analysis(session, **options), session.compute_cost().run_count


def get_diagnostic_codes(result):
    return [diagnostic.code for diagnostic in result.diagnostics]
