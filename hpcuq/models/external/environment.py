"""The environment of a simulator: this process's, less what would attach it to hpcuq's launcher or to other nodes."""

import os

# With these, a simulator's MPI library would try to join hpcuq's job.
LAUNCHER_PREFIXES = (
    "PMI_",
    "PMIX_",
    "OMPI_",
    "HYDRA_",
    "PRTE_",
    "OPAL_",
    "HYDI_",
    "I_MPI_HYDRA_",
    "MPIR_CVAR_CH3_",
    "MPI_LOCAL",
    "PALS_",
    "ALPS_APP_",
)
# With these, a simulator's `mpirun` would start on the first host of the allocation, whichever rank it belongs to.
ALLOCATION_PREFIXES = (
    "SLURM_",
    "PBS_NODEFILE",
    "PBS_ENVIRONMENT",
    "LSB_JOBID",
    "LSB_HOSTS",
    "LSB_MCPU_HOSTS",
    "LSB_DJOB_",
    "LSB_AFFINITY_HOSTFILE",
    "LSB_RANK_HOSTFILE",
    "PE_HOSTFILE",
    "COBALT_NODEFILE",
    "LOADL_HOSTFILE",
)
# The site's settings, and facts about the job that name no node or step. `srun` needs only SLURM_JOB_ID.
PRESERVED_PREFIXES = (
    "OMPI_MCA_",
    "PMIX_MCA_",
    "PRTE_MCA_",
    "OMPI_ALLOW_RUN_AS_ROOT",
    "OPAL_PREFIX",
    "SLURM_ARRAY_",
    "SLURM_CLUSTER_NAME",
    "SLURM_CONF",
    "SLURM_CPUS_PER_TASK",
    "SLURM_JOB_ID",
    "SLURM_JOB_NAME",
    "SLURM_MPI_TYPE",
    "SLURM_SUBMIT_",
    "SLURM_TMPDIR",
)
# The MCA parameters by which Open MPI's launcher describes its own job, or which name hosts.
JOB_MCA_PREFIXES = (
    "OMPI_MCA_ess",
    "OMPI_MCA_pmix",
    "OMPI_MCA_initial_wdir",
    "OMPI_MCA_num_procs",
    "OMPI_MCA_shmem_RUNTIME_QUERY_hint",
    "OMPI_MCA_mpi_oversubscribe",
    "OMPI_MCA_orte_app_num",
    "OMPI_MCA_orte_bound_at_launch",
    "OMPI_MCA_orte_default_",
    "OMPI_MCA_orte_ess_",
    "OMPI_MCA_orte_hnp_uri",
    "OMPI_MCA_orte_jobfam_session_dir",
    "OMPI_MCA_orte_launch",
    "OMPI_MCA_orte_local_daemon_uri",
    "OMPI_MCA_orte_node_regex",
    "OMPI_MCA_orte_num_",
    "OMPI_MCA_orte_parent_uri",
    "OMPI_MCA_orte_precondition_transports",
    "OMPI_MCA_orte_top_session_dir",
    "PRTE_MCA_prte_default_",
)
# A nested `srun` then shares the rank's resources, in place of waiting for them, and starts one task by default.
NESTED_SRUN_VARIABLES = {"SLURM_OVERLAP": "1", "SLURM_NTASKS": "1"}


def build_simulator_environment() -> dict[str, str]:
    """Return the variables that every simulator process inherits."""
    environment = {name: value for name, value in os.environ.items() if _is_inherited(name)}
    if "SLURM_JOB_ID" in environment:
        environment |= NESTED_SRUN_VARIABLES
    return environment


def _is_inherited(name: str) -> bool:
    if name.startswith(JOB_MCA_PREFIXES):
        return False
    return name.startswith(PRESERVED_PREFIXES) or not name.startswith((*LAUNCHER_PREFIXES, *ALLOCATION_PREFIXES))
