#!/usr/bin/env bash
# One run for each law and seed:  sbatch slurm/sweep.sbatch FOLDER RECIPE [--field value ...]
# Compare them with:              rlvr-entropy report FOLDER/* --output sweep.html
# Set RLVR_LAWS or RLVR_SEEDS for another grid, and give --array its size.
#SBATCH --job-name=rlvr-sweep
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=8G
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@600
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --array=0-8
# shellcheck source=slurm/job.sh
source "${RLVR_SLURM:-slurm}/job.sh" || exit 2

(($# >= 2)) || fail "usage: sbatch sweep.sbatch FOLDER RECIPE [--field value ...]"
read -ra laws <<<"${RLVR_LAWS:-none skywork auto}"
read -ra seeds <<<"${RLVR_SEEDS:-0 1 2}"
cell=$(grid_cell $((${#laws[@]} * ${#seeds[@]})))
law=${laws[cell / ${#seeds[@]}]} seed=${seeds[cell % ${#seeds[@]}]}

train "$SLURM_JOB_NUM_NODES" "${@:2}" --entropy_controller "$law" --seed "$seed" --output_dir "$1/$law-seed$seed"
