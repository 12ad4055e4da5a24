"""`rlvr-entropy sweep`: run a grid, resume it, and compare its runs."""

import argparse
import io
import json
import os
import signal
import subprocess
import sys
from contextlib import nullcontext, redirect_stdout

from filelock import FileLock

from rlvr_entropy.cli import main
from rlvr_entropy.cli.grid import MAX_RUNS, SEEDS, Grid, Run
from rlvr_entropy.cli.plant_options import whole
from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.history import REPORT_FILE
from rlvr_entropy.runs.progress import say
from rlvr_entropy.runs.signals import STOPPED_EARLY, StopRequest, catching_stops

EXAMPLE = "rlvr-entropy sweep quickstart --grid entropy_target=0.3,0.5 --seeds 3 --max_steps 50"
TAKES_FIELDS = True
_STDERR = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RECIPE [--grid FIELD=A,B ...] [--seeds N] [--field value ...]"
    add = parser.add_argument
    add("recipe", help="as for `train` or `dsac`")
    add("--grid", action="extend", nargs="+", default=[], metavar="FIELD=A,B", help="values to compare")
    add("--seeds", type=whole(1, MAX_RUNS), metavar="N", help=f"for each setting (default: {SEEDS})")
    add("--output_dir", "--output-dir", metavar="FOLDER", help="default: runs/RECIPE-sweep-HASH")
    add("--only", type=whole(0), metavar="INDEX", help="just this run, counted from 0, as in a job array")
    add("--no-report", action="store_true", help="leave out the report")
    add("--dry-run", "--dry_run", action="store_true", help="check and list the runs that are left")
    add("--num_processes", "--num-processes", type=whole(1), metavar="N", help="each run's, for a dry run")
    add("--json", action="store_true", help="print the report's figures as JSON")


def run(args: argparse.Namespace) -> int:
    grid = Grid.plan(args)
    if args.only is not None and args.only >= len(grid.runs):
        raise InputError(f"--only counts from 0, and this grid has {len(grid.runs)} runs")
    if args.dry_run:
        return _check(grid, args)
    if args.num_processes:
        raise InputError("--num_processes belongs to a dry run. For several GPUs a run, use `submit --gpus`")
    is_main = os.environ.get("RANK", "0") == "0"
    if args.only is not None:
        status = _train_here(grid.runs[args.only], is_main)
        due = is_main and not grid.unfinished  # of an array's tasks, the last to end reports
    elif int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise InputError(
            "under a launcher, give --only INDEX and start it once for each run, or use `submit`"
        )
    else:
        with catching_stops() as request:
            status = _train_each(grid, args, request)
        due = status in (0, 1)
    finished = [str(each.folder) for each in grid.runs if each.is_finished]
    if not due or not finished or args.no_report:
        return status
    page = f"--output={grid.folder / REPORT_FILE}"
    return main(["report", page, *["--json"] * args.json, "--", *finished]) or status


def _check(grid: Grid, args: argparse.Namespace) -> int:
    """A forecast of failure stops nothing: a comparison wants its losers too."""
    if not grid.evaluates:
        say("The recipe has no eval_sets, so the report can compare the runs only by their training reward.")
    listed = []
    for index, each in enumerate(grid.runs):
        if args.only not in (None, index):
            continue
        state = "finished"
        if not each.is_finished:
            ranks = [f"--num_processes={args.num_processes or 1}"] * (each.words[0] == "train")
            with redirect_stdout(io.StringIO()) as output:
                status = main([*each.words, "--dry-run", "--json", *ranks])
            if status > 1:
                say(f"That was in {each.folder}. No run was started.")
                return status
            verdict = json.loads(output.getvalue()).get("verdict")
            state = f"to run; forecast: {verdict}" if verdict else "to run"
        listed.append({"index": index, "output_dir": str(each.folder), "state": state})
    lines = ("{index:3}  {output_dir}  {state}".format(**entry) for entry in listed)
    print(json.dumps(listed, indent=2) if args.json else "\n".join(lines))
    return 0


def _train_here(each: Run, is_main: bool) -> int:
    # A sweep that was killed can leave this run going. Then its next start waits here for the result.
    with FileLock(each.folder.with_name(f".{each.folder.name}.lock")) if is_main else nullcontext():
        status = 0 if each.is_finished else main(each.words)
        if status == 0 and is_main:
            each.mark_finished()
    return status


def _train_each(grid: Grid, args: argparse.Namespace, request: StopRequest) -> int:
    """Each in a process of its own, which gives its memory back and can crash alone."""
    words = [
        args.recipe,
        *args.fields,
        *(f"--grid={axis}" for axis in args.grid),
        f"--output_dir={grid.folder}",
    ]
    words += [f"--seeds={args.seeds}"] if args.seeds else []
    if grid.unfinished and (status := _call([*words, "--dry-run"], request)):
        return status if status == STOPPED_EARLY else 2
    for index in grid.unfinished:
        say(f"Run {index + 1} of {len(grid.runs)}: {grid.runs[index].folder}")
        if _call([*words, f"--only={index}", "--no-report"], request) == STOPPED_EARLY:
            say("The sweep has stopped. The same command resumes it.")
            return STOPPED_EARLY
    if failed := [grid.runs[index].folder.name for index in grid.unfinished]:
        say(f"These runs failed and are left out: {', '.join(failed)}. The same command tries them again.")
    return 1 if failed else 0


def _call(words: list[str], request: StopRequest) -> int:
    if request.received:
        return STOPPED_EARLY
    command = [sys.executable, "-m", "rlvr_entropy", "sweep", *words]
    with (
        subprocess.Popen(command, stdout=_STDERR) as process,
        request.passed_to(lambda: process.send_signal(signal.SIGTERM)),
    ):
        status = process.wait()
    return STOPPED_EARLY if request.received else status
