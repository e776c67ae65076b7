#!/bin/bash
# One allocation. Submit it with your Python environment active, and again if it reaches the time limit:
#     sbatch allocation.sbatch study.toml
#SBATCH --job-name=hpcuq
#SBATCH --ntasks=64
#SBATCH --time=12:00:00

# Load the simulator's modules here.
mpirun -n "$SLURM_NTASKS" python -m hpcuq.sample "$@"
