#!/usr/bin/env bash
# DSAC over tasks, laws and seeds:  sbatch slurm/dsac.sbatch FOLDER [--field value ...]
# Compare one task's runs with:     rlvr-entropy report FOLDER/humanoid/* --output humanoid.html
# Set RLVR_TASKS (recipes), RLVR_LAWS or RLVR_SEEDS for another grid, and give --array its size.
#SBATCH --job-name=rlvr-dsac
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=2G
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@600
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --array=0-143
# shellcheck source=slurm/job.sh
source "${RLVR_SLURM:-slurm}/job.sh" || exit 2

(($# >= 1)) || fail "usage: sbatch dsac.sbatch FOLDER [--field value ...]"
papers_laws="linear_schedule exponential_schedule variance_linear variance_exponential variance_multiplicative"
read -ra tasks <<<"${RLVR_TASKS:-humanoid swimmer halfcheetah hopper walker2d ant}"
read -ra laws <<<"${RLVR_LAWS:-sac_temperature $papers_laws}"
read -ra seeds <<<"${RLVR_SEEDS:-0 1 2 3}"
per_task=$((${#laws[@]} * ${#seeds[@]}))
cell=$(grid_cell $((${#tasks[@]} * per_task)))
task=${tasks[cell / per_task]} law=${laws[cell % per_task / ${#seeds[@]}]} seed=${seeds[cell % ${#seeds[@]}]}

folder=$1/$(basename "$task" .yaml)/$law-seed$seed
dsac "$task" "${@:2}" --entropy_controller "$law" --seed "$seed" --output_dir "$folder"
