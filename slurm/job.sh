# shellcheck shell=bash
# What the .sbatch scripts and `rlvr-entropy submit` share: the dry run, one task for each rank, and requeueing.
# shellcheck source=slurm/site.sh
source "$(dirname "${BASH_SOURCE[0]}")/site.sh"
set -euo pipefail

stopped=75 # the status of a run that saved and wants to go on
restarts=${SLURM_RESTART_COUNT:-0}
warned='' ranks=''
# srun passes USR1 on to every rank. It would answer TERM by killing them.
trap 'warned=1; [[ -z $ranks ]] || kill -USR1 "$ranks" 2>/dev/null || true' USR1 TERM

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
export MASTER_ADDR=${MASTER_ADDR:-${nodes[0]}}
# Jobs can share a node, so each has ports of its own, below those that the kernel hands out.
port=$((20000 + SLURM_JOB_ID % 4000 * 3))
export MASTER_PORT=${MASTER_PORT:-$port}
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-${SLURM_CPUS_PER_TASK:-1}}
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1} # some versions of srun do not inherit it
export PYTHONUNBUFFERED=1
[[ $RLVR_PYTHON != */* ]] || PATH=${RLVR_PYTHON%/*}:$PATH # vLLM and DeepSpeed look for ninja

fail() {
    echo "$*" >&2
    exit 2
}

# dry_run WORD...: on the job's first start, check `rlvr-entropy WORD...`, and end the job on bad input.
dry_run() {
    ((restarts == 0)) || return 0
    local status=0
    "$RLVR_PYTHON" -m rlvr_entropy "$@" --dry-run || status=$?
    # A forecast can be wrong, and the job has waited in the queue.
    ((status != 1)) || echo "The dry run expects trouble. Training goes on all the same." >&2
    ((status <= 1)) || finish "$status"
}

# A launcher kills its workers 30 s after a signal and hides their status. So SLURM starts the ranks itself,
# with the settings that `accelerate launch` would have given them.
use_accelerate_config() {
    [[ -n ${RLVR_ACCELERATE:-} ]] || return 0
    local config=$RLVR_ACCELERATE settings
    [[ -f $config ]] || config=$RLVR_SLURM/../recipes/accelerate/$config.yaml
    [[ -f $config ]] || fail "RLVR_ACCELERATE=$RLVR_ACCELERATE is no file, and no name in recipes/accelerate."
    mapfile -d '' -t settings < <(
        "$RLVR_PYTHON" -m accelerate.commands.launch --config_file "$config" --num_machines 1 \
            --num_processes 1 --main_process_port "$MASTER_PORT" --no_python env -0 |
            grep -zE '^(ACCELERATE|FSDP|PARALLELISM)_'
    )
    ((${#settings[@]})) || [[ -n $warned ]] || fail "accelerate could not use $config."
    ((${#settings[@]} == 0)) || export "${settings[@]}"
}

# run_ranks NODES WORD...: run `rlvr-entropy WORD...` on the job's first NODES nodes. The job ends with it.
run_ranks() {
    local count=$1 status=$stopped list
    shift
    list=$(IFS=, && echo "${nodes[*]:0:count}")
    if [[ -z $warned ]]; then
        # Ranks end one by one after a save. After a crash, --wait ends those that are left waiting.
        srun --nodes="$count" --nodelist="$list" --ntasks="$(ranks_on "$count")" --distribution=block \
            --kill-on-bad-exit=0 --wait="${RLVR_EXIT_WAIT:-300}" \
            bash "$RLVR_SLURM/rank.sh" "$RLVR_PYTHON" -m rlvr_entropy "$@" &
        ranks=$!
        # A trapped signal ends `wait` early.
        while kill -0 "$ranks" 2>/dev/null; do wait "$ranks" || true; done
        wait "$ranks" && status=0 || status=$?
        ranks=''
    fi
    finish "$status"
}

ranks_on() { echo $(($1 * ${SLURM_NTASKS_PER_NODE:-1})); }

# launch NODES WORD...: check and run `rlvr-entropy WORD...`, with one rank a task.
launch() {
    dry_run "${@:2}" --num_processes "$(ranks_on "$1")"
    use_accelerate_config
    run_ranks "$@"
}

# train NODES RECIPE [--field value ...]
train() { launch "$1" train "${@:2}"; }

# sweep NODES RECIPE [--grid FIELD=A,B ...]: this array task's run of the grid.
sweep() { launch "$1" sweep "${@:2}" --only "$SLURM_ARRAY_TASK_ID"; }

# dsac RECIPE [--field value ...]
dsac() {
    dry_run dsac "$@"
    run_ranks 1 dsac "$@"
}

# train_with_vllm_node RECIPE [--field value ...]: the last node generates, and the others train.
train_with_vllm_node() {
    local trainers=$((SLURM_JOB_NUM_NODES - 1)) host options fields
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
}

# finish STATUS: requeue a run that was stopped. One that is done, or crashed, ends the job.
finish() {
    # 138 and 143: USR1 or TERM reached Python before it could catch them.
    case $1 in
    "$stopped" | 138 | 143) ;;
    0 | 2) exit "$1" ;;
    *) [[ -n $warned ]] || exit "$1" ;;
    esac
    # scancel sends TERM as well, and a cancelled job must stay cancelled. SLURM requeues what it preempts.
    case $(job_state) in
    *JobState=RUNNING* | *Reason=TimeLimit*) ;;
    *) exit "$1" ;;
    esac
    if ((restarts >= ${RLVR_MAX_REQUEUES:-100})); then
        echo "Not requeued after $restarts restarts (RLVR_MAX_REQUEUES). Submit it again to resume." >&2
        exit "$1"
    fi
    echo "Requeueing job $job." >&2
    scontrol requeue "$job"
    exit "$stopped"
}

# For one task of an array, SLURM_JOB_ID names the whole array.
job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
job=${job:-$SLURM_JOB_ID}
job_state() { scontrol show job "$job" | grep -E '^ *JobState='; }

# grid_cell SIZE: this array task's index, in a grid of SIZE runs.
grid_cell() {
    local cell=${SLURM_ARRAY_TASK_ID:-$1}
    ((cell < $1)) || fail "The grid has $1 runs: submit it with --array=0-$(($1 - 1))."
    ((SLURM_ARRAY_TASK_COUNT >= $1)) || echo "This array has $SLURM_ARRAY_TASK_COUNT of the grid's $1 runs." >&2
    echo "$cell"
}
