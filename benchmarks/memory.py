"""The dry run's memory beside real peaks on a CPU: python benchmarks/memory.py MINIATURE [SHAPE ...]

Each shape is trained for two steps by `rlvr-entropy train`, in a process of its own, whose peak resident
memory is the real figure. The models are random, with the miniature's tokenizer, so completions seldom end
early. What the estimate knows of a CPU was set on the shapes named fit-.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from rlvr_entropy.planning.dry_run import Options, dry_run


def batch(rows: int, length: int) -> dict[str, Any]:
    return {"per_device_train_batch_size": rows, "max_completion_length": length}


SIZES = ("hidden_size", "intermediate_size", "num_hidden_layers", "vocab_size", "num_key_value_heads")
SHARED = {
    "dataset_name": "small_sums",
    "reward_funcs": ["memory:every_other"],
    "max_steps": 2,
    **batch(8, 8),
    "use_cpu": True,
    "bf16": False,
    "save_strategy": "no",
}
PLAIN = {"fast_paths": False, "pad_to_multiple_of": 8}
KEPT = {"activation_checkpointing": False}
LORA = {"use_peft": True, "lora_target_modules": "all-linear"}
# A Llama's SIZES or a trained model, and the recipe's fields.
SHAPES: dict[str, tuple[tuple[int, ...] | str, dict[str, Any]]] = {
    "fit-weights": ((512, 2048, 10, 32000, 4), {}),
    "fit-activations": ((128, 1024, 8, 8000, 4), KEPT | batch(32, 96)),
    "quickstart": (
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        KEPT | batch(32, 12) | {"bf16": True},
    ),
    "fit-loading": ((1024, 4096, 8, 32000, 2), LORA | {"bf16": True, "dtype": "bfloat16"}),
    "lora": ((768, 3072, 12, 24000, 2), LORA | KEPT | batch(16, 16)),
    "bfloat16": ((896, 2304, 8, 20000, 1), {"bf16": True, "dtype": "bfloat16"}),
    "reference": ((640, 2560, 8, 24000, 2), {"beta": 0.04, "gradient_accumulation_steps": 2}),
    "critic": ((512, 1536, 12, 16000, 4), {"algorithm": "ppo", "critic": "model", "critic_warmup_steps": 0}),
    "plain": ((192, 768, 8, 16000, 1), PLAIN | KEPT | batch(24, 64)),
    "long": ((256, 768, 6, 8000, 2), batch(16, 256)),
}


def every_other(completions: list[Any], **_: Any) -> list[float]:
    """So that every row has a gradient."""
    return [float(row % 2) for row in range(len(completions))]


def random_model(sizes: tuple[int, ...], miniature: str, folder: Path) -> str:
    changes = dict(zip(SIZES, sizes, strict=True)) | {"head_dim": sizes[0] // 4}
    AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(miniature, **changes)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(miniature).save_pretrained(folder)
    return str(folder)


def real_peak(recipe: Path) -> float:
    # From /proc, since getrusage would give a child the peak of this process too.
    code = (
        "import sys; from rlvr_entropy.cli import main; status = main(sys.argv[1:]); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]); sys.exit(status)"
    )
    paths = os.pathsep.join([str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-c", code, "train", str(recipe)]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return int(done.stdout.split()[-1]) / 2**20


def compare(name: str, miniature: str, folder: Path) -> None:
    model, fields = SHAPES[name]
    model = model if isinstance(model, str) else random_model(model, miniature, folder / "model")
    recipe = folder / "recipe.yaml"
    recipe.write_text(
        json.dumps(SHARED | fields | {"model_name_or_path": model, "output_dir": f"{folder}/run"})
    )
    figures = dry_run(str(recipe), [], Options()).figures
    estimate, real = figures["memory_gib"], real_peak(recipe)
    parts = ", ".join(f"{part} {size:.2f}" for part, size in figures["memory_parts_gib"].items())
    print(
        f"{name:16} real {real:.2f} GiB, estimate {estimate:.2f} ({estimate / real - 1:+.0%}): {parts}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("miniature", help="from: python -m rlvr_entropy.training.miniature MINIATURE")
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    options = parser.parse_args()
    for shape in options.shapes:
        with tempfile.TemporaryDirectory() as temporary:
            compare(shape, options.miniature, Path(temporary))
