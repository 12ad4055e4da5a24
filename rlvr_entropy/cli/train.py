"""`rlvr-entropy train`."""

import argparse
from pathlib import Path

from rlvr_entropy.cli.plant_options import PLANT_HELP, nats, whole
from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.signals import STOPPED_EARLY, catching_stops

EXAMPLE = "rlvr-entropy train quickstart --entropy_target 0.4 --max_steps 50"
TAKES_FIELDS = True
WOULD_FAIL = 1
_DRY_RUN_OPTIONS = ("plant", "start_entropy", "num_processes", "gpu", "accelerate")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RECIPE [--field value ...] [--dry-run ... | --probe ...]"
    parser.add_argument("recipe", help="a YAML file, or a shipped name such as quickstart")
    parser.add_argument("--json", action="store_true", help="print a dry run's or a probe's figures as JSON")
    add = parser.add_argument_group("dry run").add_argument
    add("--dry-run", "--dry_run", action="store_true", help="check, size and simulate, with no weights")
    add("--gpu", metavar="NAME", help="a card such as H100, for whether the job fits and its hours")
    add("--num_processes", "--num-processes", type=whole(1), metavar="N", help="over all nodes (default: 1)")
    add("--accelerate", metavar="CONFIG", help="the job's: ddp, fsdp2, zero2, zero3 or a file (default: ddp)")
    add("--plant", metavar="FILE", help=f"{PLANT_HELP} (default: by the completions' length)")
    add("--start_entropy", "--start-entropy", type=nats, metavar="NATS", help="default: the plant's")
    add = parser.add_argument_group("probe").add_argument
    add("--probe", action="store_true", help="measure a few real rollouts and updates, and save nothing")
    add("--rollouts", type=whole(1, 1000), metavar="N", help="default: 3 to 16, for 64 problems")


def run(args: argparse.Namespace) -> int:
    if args.dry_run and args.probe:
        raise InputError("--dry-run loads no weights and --probe does: give one")
    for option in (*_DRY_RUN_OPTIONS, "json"):
        if getattr(args, option) and not (args.dry_run or (args.probe and option == "json")):
            raise InputError(f"--{option} belongs to a dry run: add --dry-run, or drop it")
    if args.rollouts and not args.probe:
        raise InputError("--rollouts belongs to a probe: add --probe, or drop it")
    if args.dry_run:
        from rlvr_entropy.planning.dry_run import Options, dry_run

        options = Options(**{option: getattr(args, option) for option in _DRY_RUN_OPTIONS})
        answers = dry_run(args.recipe, args.fields, options)
        print(answers.shown(args.json))
        return 0 if answers.figures["ok"] else WOULD_FAIL
    if args.probe:
        from rlvr_entropy.planning.probe import probe

        if probed := probe(args.recipe, args.fields, args.rollouts):
            print(probed.shown(args.json))
        return 0
    with catching_stops():
        return _train(args)


def _train(args: argparse.Namespace) -> int:
    from rlvr_entropy.runs.diagnosis import summary
    from rlvr_entropy.runs.history import REPORT_FILE
    from rlvr_entropy.runs.logs import read_runs
    from rlvr_entropy.runs.progress import say
    from rlvr_entropy.training.job.mistakes import Mistakes
    from rlvr_entropy.training.job.prepare import Job
    from rlvr_entropy.training.job.recipe import Recipe
    from rlvr_entropy.training.job.run import run_job

    mistakes = Mistakes()
    job = Job.prepare(Recipe.load(args.recipe, args.fields, mistakes), mistakes)
    mistakes.raise_any()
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
