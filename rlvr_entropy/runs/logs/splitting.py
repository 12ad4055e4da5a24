"""Tell apart the runs, and the training and evaluation rows, that one table holds."""

from rlvr_entropy.runs.logs import columns
from rlvr_entropy.runs.logs.columns import Row, Tables


def split_runs(rows: list[Row]) -> Tables:
    """Runs one under another or interleaved, by columns such as `run` or `seed`."""
    names = dict.fromkeys(key for row in rows for key in row)
    for phase in (name for name in names if columns.plain(name) in columns.PHASE):
        if len({_label(row, phase) for row in rows}) > 1:
            rows = [_as_evaluation(row, phase) for row in rows]
    keys = [name for name in names if columns.plain(name) in columns.RUN]
    varying = [key for key in keys if 1 < len({_label(row, key) for row in rows} - {None}) < len(rows)]
    tables: Tables = {}
    labels = dict.fromkeys(varying, "")
    for row in rows:
        for key in varying:
            labels[key] = _label(row, key) or labels[key]  # a blank continues the run above
        tables.setdefault(" ".join(labels.values()), []).append(row)
    return tables or {"": []}


def _label(row: Row, key: str) -> str | None:
    if row.get(key) is None:
        return None
    return f"seed {row[key]}" if columns.plain(key) == "seed" else str(row[key])


def _as_evaluation(row: Row, phase: str) -> Row:
    """An evaluation's row, with its figures named as if they had columns of their own."""
    if not str(row.get(phase)).lower().startswith(columns.EVALUATION):
        return row
    return {key if _keeps_its_name(key) else f"eval/{key}": value for key, value in row.items()}


def _keeps_its_name(key: str) -> bool:
    name = columns.plain(key)
    return (
        name in (*columns.STEP, *columns.RUN)
        or bool(columns.COUNTER.fullmatch(name))
        or columns.is_evaluation(key)
    )
