"""Write joint posterior draws as a CSV file."""

from pathlib import Path

from hpcuq.analysis.thinning import thin_evenly
from hpcuq.io.files import write_atomically
from hpcuq.io.tables.writing import write_table
from hpcuq.records.posterior import NamedArrays


def write_draws(
    path: Path, parameter_draws: NamedArrays, variables: NamedArrays, spread_names: list[str], max_draws: int | None
) -> int:
    """Write a column per variable, and return the number of draws written.

    The column with a parameter's name always holds the values to pass to a model, from `parameter_draws`. For a
    parameter in `spread_names`, the sampled centre of its population is written as `NAME_centre`.
    """
    columns = dict(parameter_draws)
    for name, values in variables.items():
        columns[f"{name}_centre" if name in spread_names else name] = values
    if max_draws:
        columns = {name: thin_evenly(values, max_draws) for name, values in columns.items()}
    with write_atomically(path) as temporary_path:
        write_table(temporary_path, columns)
    return len(next(iter(columns.values())))
