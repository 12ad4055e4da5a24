"""What each framework calls the series that we read. In each tuple the first name present wins."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from rlvr_entropy.errors import InputError

Row = dict[str, Any]
Tables = dict[str, list[Row]]

# W&B's own "Step" counts calls to log(), so the trainer's counter comes first.
STEP = ("global_step", "training/global_step", "step", "_step", "steps", "iteration", "iter")
COUNTER = re.compile(r"(?!.*(per_|tim|sec|total|max)).*[_/](step|iter|iteration)|update")
_OPENRLHF_ENTROPY = "entropy_loss"  # elsewhere it can be a loss, so any other likely column comes first
ENTROPY = (
    "entropy",
    "actor/entropy",
    "entropy_avg",
    "policy/entropy_avg",
    "actor/entropy_loss",
    _OPENRLHF_ENTROPY,
)
TARGET = ("entropy_target", "target_entropy")
COEF = ("entropy_coef", "entropy_coeff", "actor/entropy_coef", "actor/entropy_coeff")
REWARD = (
    "reward",
    "critic/score/mean",
    "critic/rewards/mean",
    "reward_avg",
    "reward_mean",
    "mean_reward",
    "rollout/reward_mean",
)
RUN = ("run", "run_name", "run_id", "name", "experiment", "method", "controller", "seed")
PHASE = ("split", "phase", "mode", "stage", "type", "event")
EVALUATION = ("eval", "val", "test")
RENAMED = {
    "length": (
        "length",
        "completions/mean_length",
        "response_length/mean",
        "avg_response_len",
        "response_length",
    ),
    "no_signal_share": ("no_signal_share", "frac_reward_zero_std"),
    "learning_rate": ("learning_rate", "actor/lr", "actor_lr", "lr"),
    "sampler_gap": ("sampler_gap", "sampling/sampling_logp_difference/mean"),
    "kl": ("kl", "actor/kl_loss", "actor/reward_kl_penalty", "critic/kl", "kl_loss"),
    "grad_norm": ("grad_norm", "actor/grad_norm", "actor_grad_norm"),
    "clip_fraction": ("clip_fraction", "clip_ratio/region_mean", "actor/pg_clipfrac", "ppo_clip_ratio"),
    "truncated": (
        "truncated",
        "completions/clipped_ratio",
        "response_length/clip_ratio",
        "rollout/truncated_rate",
    ),
    "seconds": ("seconds", "step_time", "timing_s/step", "timing/step_total"),
}
ONE_REWARD = re.compile(r"rewards/(.+)/mean")

_SUMMED_OVER_A_SEQUENCE = "objective/entropy"
_NOT_THE_MEAN = re.compile(r"coef|target|bonus|loss|std|q\d|(\b|_)(min|max)(\b|_)")
_EVALUATION = re.compile(rf"({'|'.join(EVALUATION)})[-_/]")


def plain(name: str) -> str:
    """A column's name without what exports and spreadsheets add: case, spaces and W&B's train/."""
    return re.sub(r"\s+", "_", name.strip().lower()).removeprefix("train/")


def find(names: Iterable[str], wanted: tuple[str, ...]) -> str | None:
    by_plain = {plain(name): name for name in names}
    return next((by_plain[name] for name in wanted if name in by_plain), None)


def is_evaluation(name: str) -> bool:
    return bool(_EVALUATION.match(plain(name)))


def find_entropy(names: Collection[str], chosen: str | None) -> str:
    if found := find(names, (plain(chosen),) if chosen else ENTROPY[:-1]):
        return found
    listed = ", ".join(f"{name:.40}" for name in list(names)[:20]) or "none"
    if chosen:
        raise InputError(f"there is no column {chosen!r} (columns: {listed})")
    likely = [
        name
        for name in names
        if "entropy" in plain(name) and not _NOT_THE_MEAN.search(plain(name)) and not is_evaluation(name)
    ]
    per_token = [name for name in likely if plain(name) != _SUMMED_OVER_A_SEQUENCE]
    if len(per_token) == 1:
        return per_token[0]
    if per_token:
        raise InputError(f"several columns may be the entropy ({', '.join(per_token)}); use --entropy-column")
    if found := find(names, (_OPENRLHF_ENTROPY,)):
        return found
    if likely:
        raise InputError(f"{likely[0]} is summed over each sequence; log the mean entropy per token")
    raise InputError(
        f"there is no entropy column (columns: {listed}); log the mean entropy per token, "
        "or name its column with --entropy-column"
    )
