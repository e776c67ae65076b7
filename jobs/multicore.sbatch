#!/bin/bash
# A simulator that uses several cores: 16 runs at a time, with 4 cores each.
#     sbatch multicore.sbatch study.toml
# A threaded simulator needs nothing more. For one that uses MPI, the study specifies, for example,
#     command = ["mpirun", "-n", "4", "solver", "deck.inp"]
#SBATCH --job-name=hpcuq
#SBATCH --ntasks=16
#SBATCH --cpus-per-task=4
#SBATCH --time=12:00:00

# Load the simulator's modules here. With Open MPI as hpcuq's library, write --mpi=pmix.
# If a rank dies, srun names it and ends the job. Submit the job again to resume.
export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
srun --mpi=pmi2 --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" python -m hpcuq.sample "$@"
