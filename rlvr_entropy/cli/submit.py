"""`rlvr-entropy submit`: a training command as a SLURM job. slurm/job.sh runs and requeues it."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stdout

from rlvr_entropy.cli import main, parse
from rlvr_entropy.cli.grid import Grid
from rlvr_entropy.cli.plant_options import whole
from rlvr_entropy.errors import InputError
from rlvr_entropy.recipe.reading import shipped_folder
from rlvr_entropy.runs.history import REPORT_FILE
from rlvr_entropy.runs.progress import say

EXAMPLE = "rlvr-entropy submit sweep gsm8k --grid entropy_controller=none,auto --time 4:00:00"
TAKES_FIELDS = True
# sbatch refuses a default of ours beside one of these.
_REPLACED_BY = {"--mem-per-cpu": {"--mem", "--mem-per-gpu"}, "--gpus-per-node": {"--gres", "--gpus"}}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s {train,sweep,dsac} RECIPE [that command's options] [the job's options]"
    add = parser.add_argument
    add("command", choices=("train", "sweep", "dsac"), help="a sweep becomes an array, one task a run")
    add("--gpus", type=whole(0), default=1, metavar="N", help="on each node, one rank each (default: 1)")
    add("--nodes", type=whole(1), default=1, metavar="N", help="for each run (default: 1)")
    add("--time", metavar="H:MM:SS", help="the job saves and requeues before it (default: 24:00:00)")
    add("--partition", metavar="NAME", help="default: SLURM's")
    add("--account", metavar="NAME", help="default: SLURM's")
    add("--accelerate", metavar="CONFIG", help="fsdp2, zero2, zero3 or a file (default: DDP)")
    add("--vllm-node", action="store_true", help="the last node serves vLLM, and the others train")
    add(
        "--sbatch", action="append", default=[], metavar="OPTION", help="any other, as in --sbatch=--qos=high"
    )
    add("--print", action="store_true", help="show the script, and submit nothing")


def run(args: argparse.Namespace) -> int:
    words = [args.command, *args.fields]
    inner = parse(words)[1]
    grid = Grid.plan(inner) if args.command == "sweep" else None
    ranks = _ranks(args, trains=(grid.runs[0].words if grid else words)[0] == "train")
    if getattr(inner, "probe", False):
        raise InputError("a probe is over in minutes: run it with srun, and not through submit")
    if inner.dry_run or getattr(inner, "num_processes", None) or getattr(inner, "only", None) is not None:
        raise InputError(
            "submit sets --dry-run, --num_processes and --only itself. To submit nothing, use --print"
        )
    chosen = _chosen_options(args)
    if grid:
        words.append(f"--output_dir={grid.folder}")  # which an edit of the recipe must not move
        chosen.setdefault("--array", ",".join(map(str, grid.unfinished or [0])))
    script = _script(args, words, chosen)
    if args.print:
        print(script, end="")
        return 0
    if not shutil.which("sbatch"):
        raise InputError(
            "there is no sbatch here: submit from a SLURM login node, or see the script with --print"
        )

    # A mistake should show now, and not after hours in the queue.
    checking = [f"--num_processes={ranks}"] * (args.command != "dsac")
    checking += [f"--accelerate={args.accelerate}"] * (args.command == "train" and bool(args.accelerate))
    with redirect_stdout(sys.stderr):
        status = main([*words, "--dry-run", *checking])
    if status > 1:  # a forecast alone, which can be wrong, stops nothing
        say("Nothing was submitted.")
        return status
    # On the command line as well, since SBATCH_ variables overrule a script's lines.
    if subprocess.run(["sbatch", *_words(chosen)], input=script, text=True).returncode:
        raise InputError("sbatch refused the job; --print shows its script")
    if grid:
        say(f"The last run to end writes {grid.folder / REPORT_FILE}.")
    return 0


def _ranks(args: argparse.Namespace, trains: bool) -> int:
    if args.vllm_node and (args.command != "train" or args.nodes < 2):
        raise InputError("--vllm-node is for `train` with --nodes 2 or more. On one, set --use_vllm true")
    if args.accelerate and not any(map(os.path.isfile, _accelerate_files(args.accelerate))):
        raise InputError(f"--accelerate takes ddp, fsdp2, zero2, zero3 or a file, not {args.accelerate!r}")
    ranks = (args.nodes - args.vllm_node) * max(args.gpus, 1)
    if ranks > 1 and not trains:
        raise InputError("DSAC runs in one process; drop --gpus and --nodes")
    return int(ranks)


def _accelerate_files(config: str) -> list[str]:
    return [config, str(shipped_folder("recipes") / "accelerate" / f"{config}.yaml")]


def _chosen_options(args: argparse.Namespace) -> dict[str, str | None]:
    """sbatch's options. None is the value of a flag."""
    options = {"--nodes": args.nodes, "--ntasks-per-node": max(args.gpus, 1), "--gpus-per-node": args.gpus}
    options |= {
        "--time": args.time,
        "--partition": args.partition,
        "--account": args.account,
        "--export": "ALL",
    }
    chosen: dict[str, str | None] = {name: str(value) for name, value in options.items() if value}
    for word in args.sbatch:
        if not (match := re.fullmatch(r"(--[\w-]+)(?:=(.*))?", word)):
            raise InputError(
                f"write sbatch's options in their long form, as in --sbatch=--qos=high, not {word!r}"
            )
        if match[1] in ("--nodes", "--ntasks-per-node", "--ntasks"):
            raise InputError(f"{match[1]} follows from submit's own --nodes and --gpus")
        chosen[match[1]] = match[2]
    if not all((value or "").isprintable() for value in chosen.values()):
        raise InputError("an option of sbatch cannot hold a line break or another control character")
    return _without_replaced(chosen)


def _script(args: argparse.Namespace, words: list[str], chosen: dict[str, str | None]) -> str:
    scripts = shipped_folder("slurm")
    header = re.findall(
        r"^#SBATCH (--[\w-]+)(?:=(.*))?$", (scripts / "one-node.sbatch").read_text(), re.MULTILINE
    )
    defaults = {name: value or None for name, value in header if name != "--gpus-per-node"}
    variables = {"RLVR_SLURM": scripts, "RLVR_PYTHON": sys.executable, "RLVR_ACCELERATE": args.accelerate}
    if args.vllm_node:
        job = f"train_with_vllm_node {shlex.join(words[1:])}"
    elif args.command == "dsac":
        job = shlex.join(words)
    else:
        job = f'{args.command} "$SLURM_JOB_NUM_NODES" {shlex.join(words[1:])}'
    lines = [
        "#!/usr/bin/env bash",
        *(f"#SBATCH {shlex.quote(word)}" for word in _words(_without_replaced(defaults | chosen))),
        *(f"export {name}={shlex.quote(str(value))}" for name, value in variables.items() if value),
        'source "$RLVR_SLURM/job.sh" || exit 2',
        job,
    ]
    return "\n".join(lines) + "\n"


def _without_replaced(options: dict[str, str | None]) -> dict[str, str | None]:
    return {
        name: value for name, value in options.items() if not _REPLACED_BY.get(name, set()) & set(options)
    }


def _words(options: dict[str, str | None]) -> list[str]:
    return [name if value is None else f"{name}={value}" for name, value in options.items()]
