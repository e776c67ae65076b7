"""`hpcuq collocate`: run the nodes of the sparse grid and store the polynomial through them, without sampling."""

from dataclasses import replace

import numpy as np

from hpcuq.active_learning.budget import choose_grid_precision
from hpcuq.errors import InputError
from hpcuq.records.design import ROLE_PURPOSES, PointRole
from hpcuq.study.constraints import require_feasible_points
from hpcuq.surrogate.serialization import SURROGATE_FILE, write_surrogate
from hpcuq.surrogate.sparse_grid import SparseGrid
from hpcuq.workflow.needed import evaluate_required_points
from hpcuq.workflow.session import Session


def run_collocation(session: Session) -> tuple[np.ndarray, bool]:
    """Return the `(nodes, cells)` outputs, and whether `surrogate.h5` was written.

    The surrogate that a stored posterior was sampled from is never overwritten.
    """
    study = session.study
    if study.spec.surrogate.kind == "none":
        raise InputError('surrogate.kind: found "none", which has no grid. Remove `kind`, or run `hpcuq sample`.')
    grid = SparseGrid(list(study.input_priors.values()), study.spec.surrogate.rule, choose_grid_precision(study))
    hint = "`collocate` needs every node. Run `hpcuq sample`, which avoids such points."
    require_feasible_points(study.constraints, study.priors, grid.points, "a node of the grid", hint)
    outputs = evaluate_required_points(session, grid.points, ROLE_PURPOSES[PointRole.GRID])

    directory = session.variant_directory
    if directory is None or (directory / "posterior.h5").exists():
        return outputs, False
    write_surrogate(
        directory / SURROGATE_FILE,
        replace(grid.interpolate(outputs), parameters=list(study.input_priors)),
        grid_points=grid.points,
        training_points=grid.points,
        fit_digest="",
        provenance=session.build_provenance(),
    )
    return outputs, True
