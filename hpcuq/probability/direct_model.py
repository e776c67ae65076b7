"""A Python model in place of a surrogate. The compiled loop over steps calls it through a C function pointer."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod
from typing import NamedTuple, Protocol

import numpy as np

from hpcuq.probability.position import LOG_PRIOR
from hpcuq.runtime.simd import LANE_COUNT

_CALLBACK_TYPE = ctypes.CFUNCTYPE(None)


class DirectFunction(Protocol):
    """What the sampler requires of a model that it calls directly."""

    is_vectorized: bool

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Map `(n, parameters)` points, or `(n, blocks, parameters)` with spreads, to `(n, cells)` outputs."""

    def run_task[Result](self, task: Callable[[], Result]) -> Result:
        """Return `task()`, computed in the process where calls of this function are cheapest."""


class DirectModel(NamedTuple):
    """A model that is called at every step, for the chains in `active_lanes` of a group."""

    function: DirectFunction
    point_shape: tuple[int, ...]  # of one chain's input to `function`
    compute_residuals: Callable[[np.ndarray], np.ndarray]  # (n, cells) -> (residual_count, n)
    cell_count: int
    residual_count: int
    active_lanes: range = range(LANE_COUNT)


class CallbackModel(NamedTuple):
    """What a kernel receives in place of a `DirectModel`."""

    address: int  # of a C function without arguments, which fills the residuals of the workspace


@contextmanager
def bind_callback(
    model: DirectModel, position: np.ndarray, points: np.ndarray, residuals: np.ndarray
) -> Iterator[CallbackModel]:
    """Provide a callback that computes `residuals` at `points`; all three arrays are `(rows, LANE_COUNT)`.

    An exception cannot pass through a kernel. It disables the callback, and is raised when the context ends.
    """
    # Always LANE_COUNT rows, so that the rounding in one lane does not depend on which others are active.
    outputs = np.full((LANE_COUNT, model.cell_count), np.nan)
    active_lanes = slice(model.active_lanes.start, model.active_lanes.stop)
    active_outputs = outputs[active_lanes]
    # Without spreads, all blocks have the same point, and the function takes the first.
    active_points = points.T[active_lanes, : prod(model.point_shape)].reshape(-1, *model.point_shape, copy=False)
    log_priors = position[LOG_PRIOR, active_lanes]
    errors: list[BaseException] = []

    def compute_residuals() -> None:
        if errors:
            return
        try:
            (lanes,) = (log_priors > -np.inf).nonzero()  # the model is never called outside the prior's support
            if len(lanes) == LANE_COUNT:
                outputs[:] = model.function(active_points)
            elif len(lanes):
                active_outputs[lanes] = model.function(active_points[lanes])
            residuals[:] = model.compute_residuals(outputs)
        except BaseException as error:
            errors.append(error)

    callback = _CALLBACK_TYPE(compute_residuals)
    yield CallbackModel(ctypes.cast(callback, ctypes.c_void_p).value or 0)
    if errors:
        raise errors[0]
