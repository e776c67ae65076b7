"""Detection of the MPI launcher from the environment.

This precedes the import of mpi4py, because a library that does not match the launcher can abort as it loads.
"""

import os
from typing import NamedTuple

from hpcuq.errors import InputError

SERIAL_VARIABLE = "HPCUQ_SERIAL"  # makes each task of a launcher an independent serial job
SITE_LIBRARY_HINT = "Install hpcuq without the `mpich` extra, and build mpi4py with the MPI library of this launcher."


class LauncherType(NamedTuple):
    """The environment variables that identify a launcher, and the hint for a library that does not match it."""

    name: str
    rank_variable: str
    size_variable: str
    hint: str
    is_size_exact: bool = True  # otherwise the variable may be absent, count one node, or belong to an outer launcher


OPEN_MPI = LauncherType(
    name="Open MPI's mpirun",
    rank_variable="OMPI_COMM_WORLD_RANK",
    size_variable="OMPI_COMM_WORLD_SIZE",
    hint="Set MPI4PY_MPIABI=openmpi to use Open MPI's library, or start with the mpirun of this Python environment.",
)
MPICH = LauncherType(
    name="MPICH's mpirun or `srun --mpi=pmi2`",
    rank_variable="PMI_RANK",
    size_variable="PMI_SIZE",
    hint=(
        "Use an MPICH library (`pip install mpich`, and unset MPI4PY_MPIABI), or start with your own library's mpirun."
    ),
)
SRUN = LauncherType(
    name="srun",
    rank_variable="SLURM_PROCID",
    size_variable="SLURM_STEP_NUM_TASKS",
    hint="Start with `srun --mpi=pmi2` for MPICH, `srun --mpi=pmix` for Open MPI, or the library's own mpirun.",
)
HYDRA_PORT = LauncherType(
    name="`mpiexec -pmi-port`",
    rank_variable="PMI_ID",
    size_variable="MPI_LOCALNRANKS",
    hint=MPICH.hint,
    is_size_exact=False,
)
PALS = LauncherType(
    name="Cray PALS",
    rank_variable="PALS_RANKID",
    size_variable="PALS_LOCAL_SIZE",
    hint=SITE_LIBRARY_HINT,
    is_size_exact=False,
)
ALPS = LauncherType(
    name="aprun",
    rank_variable="ALPS_APP_PE",
    size_variable="",
    hint=SITE_LIBRARY_HINT,
    is_size_exact=False,
)
PMIX = LauncherType(
    name="a PMIx launcher",
    rank_variable="PMIX_RANK",
    size_variable=SRUN.size_variable,
    hint=f"{SRUN.hint} {SITE_LIBRARY_HINT}",
    is_size_exact=False,
)
LAUNCHER_TYPES = (OPEN_MPI, HYDRA_PORT, MPICH, PALS, ALPS, PMIX, SRUN)  # in order of precedence


class Launcher(NamedTuple):
    """The launcher that started this process as rank `rank` of at least `min_size`. MPI knows the size."""

    name: str
    min_size: int
    rank: int
    hint: str

    def create_mismatch_error(self, observation: str) -> InputError:
        ranks = f"{self.min_size} ranks" if self.min_size > 1 else "this process"
        return InputError(
            f"The launcher and the MPI library do not match: {self.name} started {ranks}, but {observation}. "
            f"Each rank would run the whole job independently. {self.hint} "
            f"To run a separate study in each task, set {SERIAL_VARIABLE}=1."
        )

    def check_library(self) -> None:
        """Raise `InputError` if mpi4py would load MPICH under Open MPI's launcher."""
        if self.name != OPEN_MPI.name or "MPI4PY_LIBMPI" in os.environ:
            return
        from importlib.metadata import distributions

        library = os.environ.get("MPI4PY_MPIABI") or ("mpich" if any(distributions(name="mpich")) else "openmpi")
        if library.lower() in ("mpich", "impi"):
            raise self.create_mismatch_error("Python would load MPICH")


def detect_launcher() -> Launcher | None:
    """Return the launcher if it may have started this process as one of several ranks, and None otherwise."""
    if os.environ.get(SERIAL_VARIABLE, "0") not in ("", "0"):
        return None
    for launcher_type in LAUNCHER_TYPES:
        rank = _get_integer_variable(launcher_type.rank_variable)
        size = _get_integer_variable(launcher_type.size_variable)
        # A batch script has SLURM_PROCID too, but no step.
        has_rank = rank is not None and launcher_type is not SRUN
        has_exact_size = size is not None and launcher_type.is_size_exact
        if not has_rank and not has_exact_size:
            continue
        if (has_exact_size and size == 1) or (launcher_type is not OPEN_MPI and _is_in_interactive_step()):
            return None
        return Launcher(
            name=launcher_type.name,
            min_size=max(size or 1, (rank or 0) + 1),
            rank=rank or 0,
            hint=launcher_type.hint,
        )
    return None


def _get_integer_variable(name: str) -> int | None:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else None


def _is_in_interactive_step() -> bool:
    """Whether this process was started directly from the shell of `srun --pty`, whose other tasks do not run it.

    Steps and jobs that are started from that shell inherit SLURM_PTY_PORT, but not its controlling terminal.
    """
    if "SLURM_PTY_PORT" not in os.environ or "MPI_LOCALNRANKS" in os.environ or "PALS_RANKID" in os.environ:
        return False
    try:
        os.close(os.open(os.ctermid(), os.O_RDONLY))
    except OSError:
        return False
    return True
