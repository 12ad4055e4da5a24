"""`rlvr-entropy train`."""

import argparse
from pathlib import Path

from rlvr_entropy.cli.plant_options import PLANT_HELP, nats, whole
from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.signals import STOPPED_EARLY, catching_stops

EXAMPLE = "rlvr-entropy train quickstart --entropy_target 0.4 --max_steps 50"
TAKES_FIELDS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RECIPE [--field value ...] [--dry-run ...]"
    parser.add_argument("recipe", help="a YAML file, or a shipped name such as quickstart")
    add = parser.add_argument_group("dry run").add_argument
    add(
        "--dry-run", "--dry_run", action="store_true", help="check and simulate; exit 1 if control would fail"
    )
    add("--plant", metavar="FILE", help=f"{PLANT_HELP} (default: llm)")
    add(
        "--num_processes",
        "--num-processes",
        type=whole(1),
        metavar="N",
        help="the job's, over all nodes (default: 1)",
    )
    add(
        "--start_entropy",
        "--start-entropy",
        type=nats,
        metavar="NATS",
        help="the model's (default: the plant's)",
    )
    add("--json", action="store_true", help="print the figures as JSON")


def run(args: argparse.Namespace) -> int:
    if args.dry_run:
        from rlvr_entropy.cli.dry_run import dry_run

        return dry_run(args)
    for option in ("plant", "num_processes", "start_entropy", "json"):
        if getattr(args, option):
            raise InputError(f"--{option} belongs to a dry run: add --dry-run, or drop it")
    with catching_stops():
        return _train(args)


def _train(args: argparse.Namespace) -> int:
    from rlvr_entropy.runs.diagnosis import summary
    from rlvr_entropy.runs.history import REPORT_FILE
    from rlvr_entropy.runs.logs import read_runs
    from rlvr_entropy.runs.progress import say
    from rlvr_entropy.training.job.prepare import Job
    from rlvr_entropy.training.job.recipe import Recipe
    from rlvr_entropy.training.job.run import run_job

    job = Job.prepare(Recipe.load(args.recipe, args.fields))
    is_main, folder = job.args.process_index == 0, Path(job.args.output_dir)
    for note in job.notes if is_main else []:
        say(note)
    trainer = run_job(job)
    if trainer.stopped_early:
        if is_main:
            say(f"Stopped and saved at step {trainer.state.global_step}. The same command resumes.")
        return STOPPED_EARLY
    if is_main:
        print(*summary(read_runs(folder, allow_unread=True)[0]), sep="\n")
        print(f"Model: {folder}\nReport: {folder / REPORT_FILE}")
    return 0
