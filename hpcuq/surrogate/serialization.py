"""The layout of `surrogate.h5`. Every key here, and the order of the keys, is part of the file format."""

import json
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from hpcuq.io.digest import compute_digest
from hpcuq.io.hdf5.files import Tree, create_hdf5, open_hdf5, write_tree
from hpcuq.records.provenance import Provenance
from hpcuq.surrogate.basis import PolynomialBasis
from hpcuq.surrogate.boundary import Boundary
from hpcuq.surrogate.model import InformedSubspace, OutputBlock, Surrogate

SURROGATE_FILE = "surrogate.h5"


@dataclass(frozen=True)
class SurrogateFile:
    surrogate: Surrogate
    fit_digest: str  # of everything that the surrogate was fitted from; empty if `collocate` wrote it


def write_surrogate(
    path: Path,
    surrogate: Surrogate,
    *,
    grid_points: np.ndarray,
    training_points: np.ndarray,
    fit_digest: str,
    provenance: Provenance,
) -> None:
    """Write the file atomically. The grid's nodes and the training points are stored for users, and not read back."""
    tree = {
        "basis": serialize_basis(surrogate.basis),
        "pieces": {str(index): serialize_block(block) for index, block in enumerate(surrogate.blocks)},
        "parameters": surrogate.parameters,
        "grid_points": grid_points,
        "points": training_points,
        "origin": fit_digest,
    }
    with create_hdf5(path, provenance) as file:
        write_tree(file, tree | _serialize_log_cells(surrogate))


def read_surrogate(path: Path) -> SurrogateFile:
    with open_hdf5(path) as file:
        block_groups = file["pieces"]
        surrogate = Surrogate(
            basis=read_basis(file["basis"]),
            blocks=[read_block(block_groups[str(index)]) for index in range(len(block_groups))],
            parameters=json.loads(file.attrs["parameters"]),
            log_cells=file["log_cells"][()] if "log_cells" in file else np.zeros(0, int),
        )
        return SurrogateFile(surrogate, fit_digest=json.loads(file.attrs.get("origin", '""')))


def compute_surrogate_digest(surrogate: Surrogate) -> str:
    """Identify a surrogate. A checkpoint stores this, and its chains are resumed only on the same surrogate."""
    return compute_digest(
        {
            "basis": serialize_basis(surrogate.basis),
            "pieces": [serialize_block(block) for block in surrogate.blocks],
            "parameters": surrogate.parameters,
        }
        | _serialize_log_cells(surrogate)
    )


def _serialize_log_cells(surrogate: Surrogate) -> Tree:
    return {"log_cells": surrogate.log_cells} if len(surrogate.log_cells) else {}


def serialize_basis(basis: PolynomialBasis) -> dict[str, np.ndarray]:
    tree = {"logarithmic": basis.logarithmic, "box": basis.box, "degrees": basis.degrees}
    return tree if basis.rounding is None else tree | {"rounding": basis.rounding}


def serialize_block(block: OutputBlock) -> Tree:
    tree: Tree = {
        "cells": block.cells,
        "coefficients": block.coefficients,
        "centres": block.centres,
        "warp": block.warp,
    }
    if block.projection is not None:
        tree["projection"] = block.projection
    if subspace := block.informed_subspace:
        tree["informed"] = {"directions": subspace.directions, "warp": subspace.warp, "centre": subspace.centre}
    if block.steps:
        tree["steps"] = {str(index): serialize_boundary(step) for index, step in enumerate(block.steps)}
    if block.failure_boundary:
        tree["failure_boundary"] = serialize_boundary(block.failure_boundary)
    return tree


def serialize_boundary(boundary: Boundary) -> dict[str, np.ndarray]:
    return {"transform": boundary.transform, "centres": boundary.centres, "weights": boundary.weights}


def read_basis(group: h5py.Group) -> PolynomialBasis:
    return PolynomialBasis(
        logarithmic=group["logarithmic"][()],
        box=group["box"][()],
        degrees=group["degrees"][()],
        rounding=group["rounding"][()] if "rounding" in group else None,
    )


def read_block(group: h5py.Group) -> OutputBlock:
    step_groups = group.get("steps", {})
    return OutputBlock(
        cells=group["cells"][()],
        coefficients=group["coefficients"][()],
        centres=group["centres"][()],
        warp=group["warp"][()],
        projection=group["projection"][()] if "projection" in group else None,
        informed_subspace=read_informed_subspace(group["informed"]) if "informed" in group else None,
        steps=tuple(read_boundary(step_groups[str(index)]) for index in range(len(step_groups))),
        failure_boundary=read_boundary(group["failure_boundary"]) if "failure_boundary" in group else None,
    )


def read_informed_subspace(group: h5py.Group) -> InformedSubspace:
    return InformedSubspace(directions=group["directions"][()], warp=group["warp"][()], centre=group["centre"][()])


def read_boundary(group: h5py.Group) -> Boundary:
    return Boundary(transform=group["transform"][()], centres=group["centres"][()], weights=group["weights"][()])
