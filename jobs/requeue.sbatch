#!/bin/bash
# Stops cleanly before the time limit, and requeues itself until the job is complete:
#     sbatch requeue.sbatch study.toml
# No run starts after SIGUSR1, so its lead time (900 s below) must exceed the duration of one run.
#SBATCH --job-name=hpcuq
#SBATCH --ntasks=64
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@900
#SBATCH --requeue
#SBATCH --open-mode=append

# Seconds from SIGUSR1 until unfinished runs are abandoned. It must be less than the lead time.
STOP_TIMEOUT=${STOP_TIMEOUT:-780}
MAX_RESTARTS=50
EXIT_STOPPED=75  # hpcuq's exit status after a clean stop

# hpcuq stops when this file appears. A signal would not do: Intel MPI's mpirun, a shell script, dies of SIGUSR1.
export HPCUQ_STOP_FILE=$PWD/.hpcuq-stop-$SLURM_JOB_ID
rm -f "$HPCUQ_STOP_FILE"
trap 'rm -f "$HPCUQ_STOP_FILE"' EXIT

# Load the simulator's modules here.
mpirun -n "$SLURM_NTASKS" python -m hpcuq.sample "$@" &
launcher_pid=$!
trap 'signal_received=1; touch "$HPCUQ_STOP_FILE"' USR1
wait $launcher_pid
exit_status=$?
if [ -n "$signal_received" ]; then  # the signal interrupted `wait`
    exit_status=$EXIT_STOPPED
    for _ in $(seq "$STOP_TIMEOUT"); do
        if ! kill -0 $launcher_pid 2> /dev/null; then
            wait $launcher_pid
            exit_status=$?
            break
        fi
        sleep 1
    done
    if [ $exit_status = $EXIT_STOPPED ] && [ "${SLURM_RESTART_COUNT:-0}" -lt $MAX_RESTARTS ]; then
        scontrol requeue "$SLURM_JOB_ID"
        wait
    fi
fi
exit $exit_status
