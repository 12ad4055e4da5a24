#!/usr/bin/env bash
# The last node generates with vLLM and the others train:  sbatch slurm/vllm-node.sbatch RECIPE [--field value ...]
# The server takes vllm_tensor_parallel_size GPUs. RLVR_VLLM_OPTIONS holds further options of `vllm serve`.
#SBATCH --job-name=rlvr
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=7G
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@600
#SBATCH --requeue
#SBATCH --open-mode=append
# shellcheck source=slurm/job.sh
source "${RLVR_SLURM:-slurm}/job.sh" || exit 2

train_with_vllm_node "$@"
