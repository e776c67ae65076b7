"""How the fork server starts: as a fork of the job, as a new interpreter, or not at all.

A fork is preferred, because only it gives the model exactly the caller's state: unpicklable objects, attributes set on
modules, library settings and compiled functions. But it copies no threads, so a runtime that has started some would
wait for them for ever.
"""

import logging
import os
import sys
import threading
from enum import Enum, auto
from pathlib import Path
from types import ModuleType

from hpcuq.models.python.imports import is_library_path

logger = logging.getLogger(__name__)

IN_PROCESS_VARIABLE = "HPCUQ_IN_PROCESS"
# Once imported, these may have threads or device contexts that do not survive a fork.
FORK_UNSAFE_MODULES = ("tensorflow", "polars", "cupy", "jpype", "juliacall", "matlab.engine")
POOL_MODULE_PREFIXES = ("concurrent.futures", "multiprocessing.pool", "joblib", "distributed")


class StartMethod(Enum):
    FORK = auto()
    SPAWN = auto()
    IN_PROCESS = auto()


def choose_start_method(is_loaded_from_source: bool) -> StartMethod:
    """`is_loaded_from_source` is true for a function that a study names, and false for a function object."""
    if os.environ.get(IN_PROCESS_VARIABLE) == "1" or _is_debugger_active():
        return StartMethod.IN_PROCESS
    # Some interconnects do not support a fork, and a model that uses MPI itself needs its own copy of the library.
    if is_loaded_from_source and "mpi4py.MPI" in sys.modules:
        return StartMethod.SPAWN
    return StartMethod.FORK if _is_fork_safe() else StartMethod.SPAWN


def serialize_for_spawn(value: object) -> bytes | None:
    """Pickle `value` with the user's modules as they are in memory. Return None, with a warning, if that fails."""
    import cloudpickle

    registered_names = cloudpickle.list_registry_pickle_by_value()
    modules = {
        module
        for name, module in list(sys.modules.items())
        if _is_user_module(name, module) and name not in registered_names
    }
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        logger.warning(
            "The model runs in this process, so `timeout` has no effect and a crash ends the job: the process has "
            'threads that prevent a fork, and the function cannot be pickled (%s). Name it as "file.py:function".',
            error,
        )
        return None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def build_spawn_environment() -> dict[str, str]:
    """Return the environment that gives a new interpreter this one's import path and JAX precision."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([*map(str, sys.path), str(Path(__file__).parents[4])])}
    if "jax" in sys.modules:
        environment["JAX_ENABLE_X64"] = str(int(sys.modules["jax"].config.jax_enable_x64))
    return environment


def _is_debugger_active() -> bool:
    """A debugger's breakpoints exist only in its own process."""
    if sys.monitoring.get_tool(sys.monitoring.DEBUGGER_ID):
        return True
    return getattr(sys.gettrace(), "__module__", "").startswith(("bdb", "pdb", "_pydevd"))


def _is_fork_safe() -> bool:
    if any(name in sys.modules for name in FORK_UNSAFE_MODULES):
        return False
    # Other libraries import JAX and PyTorch without using them, and their threads start only with a device.
    if "jax._src.xla_bridge" in sys.modules and getattr(sys.modules["jax._src.xla_bridge"], "_backends", True):
        return False
    if "torch.cuda" in sys.modules and sys.modules["torch.cuda"].is_initialized():
        return False
    if getattr(sys.modules.get("numba.np.ufunc.parallel"), "_threading_layer", None) == "omp":
        return False
    other_threads = [thread for thread in threading.enumerate() if thread is not threading.current_thread()]
    return not any(map(_is_pool_thread, other_threads))


def _is_pool_thread(thread: threading.Thread) -> bool:
    """The model may submit work to a pool that exists already, which a fork would leave without its threads."""
    owner = getattr(thread, "_target", None) or type(thread)
    return str(getattr(owner, "__module__", "")).startswith(POOL_MODULE_PREFIXES)


def _is_user_module(name: str, module: object) -> bool:
    if type(module) is not ModuleType or module.__name__ != name or name.split(".")[0] in ("hpcuq", "__main__"):
        return False
    path = Path(vars(module).get("__file__") or "")
    return path.suffix == ".py" and not is_library_path(path) and not _is_in_installed_package(name, path)


def _is_in_installed_package(name: str, path: Path) -> bool:
    """Recognize `pip install --target`, whose directory can have any name, by the metadata beside the package."""
    depth = name.count(".") + (path.stem == "__init__")
    return depth < len(path.parents) and any(path.parents[depth].glob("*.dist-info"))
