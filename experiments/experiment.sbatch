#!/usr/bin/env bash
# Usage: sbatch experiments/experiment.sbatch CONFIG [key=value ...]
# Each task of the array takes the runs that no other has; the last to finish writes the report.
#SBATCH --job-name=mtlhate
#SBATCH --array=0-7
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300

exec mtlhate experiment "$@"
