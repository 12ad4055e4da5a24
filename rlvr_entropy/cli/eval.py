import argparse
import hashlib
import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.atomic import replacing
from rlvr_entropy.runs.outputs import check_replaceable

if TYPE_CHECKING:
    from rlvr_entropy.data import ProblemSet
    from rlvr_entropy.training.evaluation.accuracy import Evaluation
    from rlvr_entropy.training.evaluation.sampling import Sampler
    from rlvr_entropy.training.evaluation.saved_models import SavedModel

EXAMPLE = "rlvr-entropy eval Qwen/Qwen2.5-1.5B-Instruct HuggingFaceH4/MATH-500 --samples 8"
_NEW_TOKENS = 2048
_BATCH_SIZE = 16
_FAST_BATCH_SIZES = {"cpu": 64, "cuda": 256}  # on a GPU, the fast sampler lowers it to fit free memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a Hub id, or the folder of a model, a checkpoint or a LoRA adapter")
    add("dataset", metavar="DATASET", help="a file, a Hub id or a generated task")
    add("--split", help="such as test or 'train[80%%:]'; default: a whole file, a task's test split")
    add("--config", help="the Hub dataset's config, such as gpqa_diamond")
    add("--columns", nargs="+", default=[], metavar="ROLE=NAME", help="such as prompt=task answer=target")
    add("--relative-tolerance", type=float, metavar="SHARE", help="by which a number may miss a rounded gold")
    add("--limit", type=int, metavar="N", help="only the first N problems")
    add(
        "--samples", type=int, default=8, metavar="N", help="for each problem; 0 for greedy alone (default 8)"
    )
    add("--temperature", type=float, nargs="+", default=[1.0], metavar="T", help="one or more (default 1)")
    add("--top-p", type=float, default=1.0, metavar="P", help="nucleus sampling (default 1, which is off)")
    add(
        "--max-new-tokens",
        type=int,
        metavar="N",
        help=f"default: {_NEW_TOKENS}, or what the model has room for",
    )
    add("--batch-size", type=int, metavar="N", help="completions generated together (default: 16 to 256)")
    add("--vllm", action="store_true", help="generate with vLLM, which chooses its own batches")
    add("--experimental-gpu-paths", action="store_true", help="use the fast sampler, untried on a GPU")
    add("--seed", type=int, default=0, help="for the samples and the order of options (default 0)")
    add("--system-prompt", metavar="TEXT", help="replaces the dataset's own (default: the one trained with)")
    add(
        "--output",
        type=Path,
        metavar="FILE",
        help="a .jsonl file for the completions (default: in runs/eval)",
    )
    add("--json", action="store_true", help="print the figures as JSON")


def run(args: argparse.Namespace) -> int:
    problems = _problems(args)
    output = args.output or _default_output(args)
    if output.suffix != ".jsonl" or output.is_dir():
        raise InputError(f"--output must name a .jsonl file, not {output}")
    check_replaceable(output, "an evaluation", rb'^{"problem": 0, "greedy": ')
    for note in problems.notes:
        print(note, file=sys.stderr)

    result = _evaluate(args, problems, output)
    if args.json:
        about = {
            "model": args.model,
            "dataset": args.dataset,
            "problems": len(problems),
            "samples": args.samples,
            "top_p": args.top_p,
        }
        each = [{"temperature": tally.temperature} | tally.metrics() for tally in result.tallies[1:]]
        saved = {"temperatures": each, "truncated": result.truncated, "completions": str(output)}
        print(json.dumps(about | result.metrics | saved, indent=2))
        return 0
    if result.truncated:
        print(f"{result.truncated:.1%} of the completions were cut off by --max-new-tokens.")
    print(f"Completions: {output}")
    return 0


def _save_and_show(args: argparse.Namespace, output: Path, so_far: "Evaluation") -> None:
    """After each temperature, so that a stop loses only the one in progress."""
    newest, folder = so_far.tallies[-1], Path(args.model)
    about = {
        "model": str(folder.resolve()) if folder.is_dir() else args.model,  # `report` finds its run by this
        "dataset": args.dataset,
        "top_p": args.top_p,
        "max_new_tokens": newest.max_new_tokens,
    }
    with replacing(output) as file:
        file.writelines(json.dumps(row | about) + "\n" for row in so_far.completions)
    split = f" ({name})" if (name := _split(args)) else ""
    lines = [
        f"At temperature {newest.temperature:g}"
        if newest.temperature
        else f"{args.model} on {len(newest.right):,} problems of {args.dataset}{split}, with 95% intervals"
    ]
    metrics = newest.metrics()
    for name in newest.scores():
        low, high = metrics[f"{name}_low"], metrics[f"{name}_high"]
        lines.append(f"  {name:9} {metrics[name]:6.1%}   {low:.1%} to {high:.1%}")
    print(*lines, sep="\n", file=sys.stderr if args.json else sys.stdout, flush=True)


def _split(args: argparse.Namespace) -> str | None:
    from rlvr_entropy.data.tasks import TASKS

    return args.split or ("test" if args.dataset in TASKS else None)


def _problems(args: argparse.Namespace) -> "ProblemSet":
    from rlvr_entropy.data import load_problems

    if not all("=" in pair for pair in args.columns):
        raise InputError("write --columns as ROLE=NAME, such as --columns prompt=task answer=target")
    return load_problems(
        args.dataset,
        split=_split(args),
        config=args.config,
        columns=dict(pair.split("=", 1) for pair in args.columns),
        seed=args.seed,
        limit=args.limit,
        relative_tolerance=args.relative_tolerance,
    )


def _default_output(args: argparse.Namespace) -> Path:
    """Named after the settings, so that one evaluation does not overwrite another."""
    settings = repr(sorted((key, value) for key, value in vars(args).items() if key != "json"))
    names = re.sub(r"[^\w.-]", "_", f"{Path(args.model).name}-{Path(args.dataset).stem}")
    return Path("runs", "eval", f"{names}-{hashlib.sha256(settings.encode()).hexdigest()[:8]}.jsonl")


def _prompting(args: argparse.Namespace) -> dict[str, Any]:
    """The model of a run or of one of its checkpoints is prompted as it was in training."""
    from rlvr_entropy.recipe.reading import read_fields
    from rlvr_entropy.runs.folder import RECIPE_FILE

    model = Path(args.model).resolve()
    recipe = (model.parent if model.name.startswith("checkpoint-") else model) / RECIPE_FILE
    trained = read_fields(recipe) if recipe.is_file() else {}
    system_prompt = trained.get("system_prompt") if args.system_prompt is None else args.system_prompt
    return {
        "system_prompt": system_prompt or None,
        "chat_template_kwargs": trained.get("chat_template_kwargs"),
    }


def _evaluate(args: argparse.Namespace, problems: "ProblemSet", output: Path) -> "Evaluation":
    from rlvr_entropy.training.adapter.vllm_requests import check_temperature, require_vllm
    from rlvr_entropy.training.evaluation.accuracy import check_settings, encode_prompts, evaluate
    from rlvr_entropy.training.evaluation.saved_models import SavedModel
    from rlvr_entropy.training.evaluation.vllm_sampler import vllm_sampler

    if args.vllm:
        require_vllm()
        check_temperature(max(args.temperature))
    wanted = _NEW_TOKENS if args.max_new_tokens is None else args.max_new_tokens
    batch_size = _BATCH_SIZE if args.batch_size is None else args.batch_size
    check_settings(args.samples, args.temperature, args.top_p, wanted, batch_size)
    saved = SavedModel.open(args.model)
    prompting = _prompting(args)
    longest = max(len(ids) for ids, _ in encode_prompts(saved.tokenizer, problems, **prompting))
    new_tokens = min(wanted, saved.context - longest) if saved.context else wanted
    if new_tokens < (args.max_new_tokens or 1):
        raise InputError(
            f"the model takes {saved.context:,} tokens and the longest prompt has {longest:,}, "
            f"which leaves {max(new_tokens, 0):,} for --max-new-tokens"
        )
    output.parent.mkdir(parents=True, exist_ok=True)
    output.touch()  # an unwritable place fails now, not after hours

    total = len(problems) * (1 + args.samples * len(args.temperature))
    with (
        vllm_sampler(saved, longest, new_tokens, args.seed, args.top_p)
        if args.vllm
        else _transformers_sampler(saved, args, new_tokens, total)
    ) as sampler:
        return evaluate(
            None,
            saved.tokenizer,
            problems,
            samples=args.samples,
            temperature=args.temperature,
            max_new_tokens=new_tokens,
            batch_size=batch_size,
            seed=args.seed,
            top_p=args.top_p,
            sampler=sampler,
            on_progress=partial(_save_and_show, args, output),
            **prompting,
        )


@contextmanager
def _transformers_sampler(
    saved: "SavedModel", args: argparse.Namespace, new_tokens: int, total: int
) -> Iterator["Sampler"]:
    from rich.console import Console
    from rich.progress import Progress

    from rlvr_entropy.training.evaluation.sampling import TransformersSampler
    from rlvr_entropy.training.fast.eligibility import why_not_sampled

    model, console = saved.load(), Console(stderr=True)
    if reason := why_not_sampled(model, args.experimental_gpu_paths):
        print(f"Sampling with transformers' generate, since {reason}.", file=sys.stderr)
    usual = _BATCH_SIZE if reason else _FAST_BATCH_SIZES.get(model.device.type, _BATCH_SIZE)
    # Figures print above the bar on a terminal, and still reach a file that stdout was sent to.
    with Progress(
        console=console, transient=True, disable=not console.is_terminal, redirect_stdout=sys.stdout.isatty()
    ) as progress:
        advance = partial(progress.advance, progress.add_task("Generating", total=total))
        yield TransformersSampler(
            model,
            saved.tokenizer,
            new_tokens,
            args.batch_size or usual,
            args.seed,
            advance,
            top_p=args.top_p,
            experimental_gpu_paths=args.experimental_gpu_paths,
        )
