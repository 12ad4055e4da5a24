"""Choose a few completions from across a run, and shade their tokens by entropy."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.history import iter_history
from rlvr_entropy.runs.logs import RunLog
from rlvr_entropy.runs.measures import PARKED_ABOVE

SHADE_EDGES = (0.1, 0.4, 0.8, 1.5, PARKED_ABOVE)  # nats
_STRETCHES = 4
_PER_STEP = 4
_MAX_TOKENS = 1500
_MAX_CHARACTERS = 2000


@dataclass(frozen=True)
class Sample:
    prompt: str
    tokens: list[tuple[str, float, int]]  # text, entropy, shade
    left_out: int
    reward: float | None


def choose_samples(run: RunLog) -> dict[int, list[Sample]]:
    """By step: the first step that has samples, and the last one in each quarter of the run."""
    if run.samples is None:
        return {}
    kept: dict[int, list[dict[str, Any]]] = {}
    for row in iter_history(run.samples):
        is_first = not kept or row["step"] == kept[-1][0]["step"]
        stretch = -1 if is_first else int(max(row["step"] - 1, 0) * _STRETCHES // max(run.step[-1], 1))
        rows = kept.setdefault(min(stretch, _STRETCHES - 1), [])
        if rows and rows[0]["step"] != row["step"]:
            rows.clear()
        if len(rows) < _PER_STEP:
            rows.append(row)
    try:
        return {rows[0]["step"]: [_sample(row) for row in rows] for rows in kept.values()}
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{run.samples}: a row needs lists of tokens and entropies of one length") from None


def _sample(row: dict[str, Any]) -> Sample:
    prompt = row.get("prompt") or ""
    if isinstance(prompt, list):  # a conversation
        prompt = "\n".join(f"{turn['role']}: {turn['content']}" for turn in prompt)
    prompt = str(prompt)
    if len(prompt) > _MAX_CHARACTERS:
        prompt = "…" + prompt[-_MAX_CHARACTERS:]
    pairs = list(zip(row["tokens"], row["entropies"], strict=True))
    tokens = []
    for text, entropy in pairs[:_MAX_TOKENS]:
        entropy = float("nan" if entropy is None else entropy)
        tokens.append((str(text)[:_MAX_CHARACTERS], entropy, bisect_left(SHADE_EDGES, entropy)))
    reward = None if row.get("reward") is None else float(row["reward"])
    return Sample(prompt, tokens, len(pairs) - len(tokens), reward)
