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

trainers=$((SLURM_JOB_NUM_NODES - 1))
((trainers > 0)) || fail "This script needs at least two nodes. On one, set use_vllm: true in the recipe."
host=${RLVR_VLLM_HOST:-${nodes[trainers]}}
# The server answers only requests that carry it. It stays in the job's environment, which others cannot read.
RLVR_VLLM_SECRET=$(od -An -N32 -tx1 -v /dev/urandom | tr -d ' \n')
export RLVR_VLLM_SECRET
read -ra options <<<"${RLVR_VLLM_OPTIONS:-}"
fields=(
    "$@" --use_vllm true --vllm_mode server
    --vllm_server_base_url "http://$host:$((port + 1))" --vllm_group_port $((port + 2))
)
dry_run train "${fields[@]}" --num_processes "$(ranks_on "$trainers")"

# The trainers need the server to finish their last step, so a shell stands between it and SLURM's TERM.
# shellcheck disable=SC2016
srun --nodes=1 --nodelist="${nodes[trainers]}" --ntasks=1 --ntasks-per-node=1 \
    --cpus-per-task="$(($(ranks_on 1) * SRUN_CPUS_PER_TASK))" bash -c 'trap : TERM USR1; "$@"; exit $?' server \
    "$RLVR_PYTHON" -m rlvr_entropy.training.vllm_server --host "$host" --port $((port + 1)) "$@" -- "${options[@]}" &
server=$!
trap 'kill "$server" 2>/dev/null || true' EXIT
until [[ -n $warned ]] || (: <>"/dev/tcp/$host/$((port + 1))") 2>/dev/null; do
    kill -0 "$server" 2>/dev/null || fail "The vLLM server did not start."
    sleep 2 || true
done

use_accelerate_config
run_ranks "$trainers" train "${fields[@]}"
