"""Which wrong answers are the same answer, by the verifier's own equality."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from rlvr_entropy.data.completions import SavedCompletion, grade_completions
from rlvr_verifiers import Reason, same_answer


def votes(rows: Sequence[dict[str, Any]]) -> list[str | None]:
    """Each completion's answer, spelled as the first equal answer to its problem was. None is no answer."""
    saved = [
        SavedCompletion("", row["completion"], row["gold"], row["kind"], row["options"], None) for row in rows
    ]
    solved = {row["problem"] for row in rows if row["correct"]}
    spellings: dict[int, dict[str, str]] = defaultdict(dict)
    cast: list[str | None] = []
    for row, verdict in zip(rows, grade_completions(saved), strict=True):
        answer, known = verdict.answer, spellings[row["problem"]]
        if row["correct"]:
            cast.append(str(row["gold"]))
        elif answer is None or verdict.reason is Reason.SEVERAL:
            cast.append(None)
        elif row["problem"] not in solved:  # no vote can be won, so the costly comparisons are spared
            cast.append(answer)
        else:
            if answer not in known:
                kind = "choice" if row["kind"] == "choice" else "math"  # a task's answers are numbers
                equal = (rival for rival in dict.fromkeys(known.values()) if same_answer(answer, rival, kind))
                known[answer] = next(equal, answer)
            cast.append(known[answer])
    return cast
