#!/usr/bin/env bash
# Usage: sbatch experiments/train.sbatch CONFIG [key=value ...]
#SBATCH --job-name=mtlhate
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# On several nodes, name the network interface that joins them: export GLOO_SOCKET_IFNAME=eth0
# Some versions of srun do not take --cpus-per-task from the job, and would give each task one core.
srun --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" mtlhate train "$@"
status=$?

# 138 is 128 + SIGUSR1: time was running out, and the run has saved itself. 143 if srun then ended a slower task.
if [ "$status" -eq 138 ] || [ "$status" -eq 143 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
