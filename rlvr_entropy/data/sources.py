"""Opens a file or a Hub dataset, and takes a split of it."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from rlvr_entropy.data.spreadsheets import read_with_golds
from rlvr_entropy.data.tasks import TASKS
from rlvr_entropy.errors import InputError
from rlvr_entropy.tables import SUFFIXES, HeaderScore, Row, Table, arrow_table

_GPQA_ACCESS = (
    "GPQA is gated: accept its terms on the Hub page of Idavidrein/gpqa and run `hf auth login`, "
    "or download its CSV file and give that path"
)
# open-r1's model-written answers: gigabytes that must never become a prompt.
_NEVER_READ = ("generations", "messages")


def open_rows(
    name: str, split: str | None, config: str | None, is_header: HeaderScore
) -> tuple[Table, Iterator[tuple[int, Row]]]:
    """The whole table, and each row of the split with its number, counted from 1."""
    path = Path(name).expanduser()
    if path.is_file() or path.suffix.lower() in SUFFIXES:
        if config:
            raise InputError(f"{name} is a file, which has no config {config!r}; leave the config out")
        table = read_with_golds(path, is_header)
        spans = split_spans(split, table.length)
    else:
        table = _hub_table(str(path) if path.is_dir() else name, split, config)
        spans = [(0, table.length)]
    return table, _numbered(table, spans)


def split_spans(split: str | None, length: int) -> list[tuple[int, int]]:
    """The rows that a `datasets` split such as `train[:80%]` takes. A file answers to any split name."""
    if split is None:
        return [(0, length)]
    from datasets import ReadInstruction

    try:
        lengths = dict.fromkeys(re.findall(r"[\w.]+", split), length)
        parts = ReadInstruction.from_spec(split).to_absolute(lengths)
    except (ValueError, AssertionError) as error:
        raise InputError(f"split {split!r}: {error}; write it like train[:80%] or train[100:]") from None
    return [(part.from_, part.to) for part in parts]


def _numbered(table: Table, spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, Row]]:
    for start, stop in spans:
        yield from islice(enumerate(table.rows(), 1), start, stop)


def _hub_table(name: str, split: str | None, config: str | None) -> Table:
    folder = Path(name)
    if not folder.is_dir() and not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        nearest = get_close_matches(name, list(TASKS), n=1)
        hint = f"did you mean {nearest[0]!r}?" if nearest else f"the tasks are {', '.join(TASKS)}"
        raise InputError(f"{name!r} is not a file, a Hub id (owner/name) or a generated task; {hint}")
    import datasets

    try:
        loaded = datasets.load_dataset(name, config, split=split)
    except Exception as error:  # datasets, the Hub client and its HTTP library share no base class
        hint = _GPQA_ACCESS if "gpqa" in name.lower() else "check the name, split and config, or give a file"
        raise InputError(f"cannot load dataset {name!r}: {str(error).rstrip('.')}. {hint}") from None
    if isinstance(loaded, dict):
        if len(loaded) > 1:
            raise InputError(f"{name} has the splits {', '.join(loaded)}; name one")
        (loaded,) = loaded.values()
    loaded = loaded.remove_columns([column for column in _NEVER_READ if column in loaded.column_names])
    return arrow_table(name, loaded.column_names, len(loaded), lambda: loaded.with_format("arrow").iter(1000))
