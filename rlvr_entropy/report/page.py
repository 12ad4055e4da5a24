"""One offline page that compares runs."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from rlvr_entropy.errors import InputError
from rlvr_entropy.report import charts, panels, samples
from rlvr_entropy.runs.atomic import replacing
from rlvr_entropy.runs.diagnosis import Finding, diagnose
from rlvr_entropy.runs.logs import RunLog, read_all
from rlvr_entropy.runs.scores import Scores, score

MAX_RUNS = 200
_PAGE = Path(__file__).parent


@dataclass(frozen=True)
class ReportedRun:
    name: str
    log: RunLog
    scores: Scores
    findings: list[Finding]

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "source": str(self.log.source),
            "entropy_column": self.log.entropy_column,
            **asdict(self.scores),
            "evaluations": {name: float(values[-1]) for name, (_, values) in self.log.evaluations.items()},
            "findings": [asdict(finding) for finding in self.findings],
            "notes": list(self.log.notes),
        }


def write_report(
    paths: Sequence[Path], output: Path, *, target: float | None = None, entropy_column: str | None = None
) -> list[ReportedRun]:
    """Write the page for the run folders and logs in `paths`. `target` serves the logs that have none."""
    output = Path(output)
    if target is not None and not 0 < target < np.inf:
        raise InputError(f"the target must be above 0 nats, not {target}")
    logs = read_all(paths, entropy_column, allow_unread=True)
    if not 0 < len(logs) <= MAX_RUNS:
        raise InputError(f"a report compares 1 to {MAX_RUNS} runs, not {len(logs)}")
    if target is not None:
        logs = [
            replace(log, target=np.full(len(log.step), target)) if log.target is None else log for log in logs
        ]
    runs = [
        ReportedRun(name, log, score(log), diagnose(log))
        for name, log in zip(_names(logs), logs, strict=True)
    ]
    page = _render(runs)
    output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(output) as file:
        file.write(page)
    return runs


def _names(logs: list[RunLog]) -> list[str]:
    """Runs that share a name are told apart by their files."""
    counts = Counter(log.name for log in logs)
    return [log.name if counts[log.name] == 1 else f"{log.name} ({log.source})" for log in logs]


def _render(runs: list[ReportedRun]) -> str:
    logs = [run.log for run in runs]
    entropy, evaluations = panels.entropy_panel(logs), panels.evaluation_panels(logs)
    small = charts.draw(evaluations + panels.detail_panels(logs), 275, 150)
    script = (_PAGE / "readout.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html.j2").render(
        title=runs[0].name if len(runs) == 1 else f"{len(runs)} runs compared",
        runs=runs,
        entropy=charts.draw([entropy] if entropy.curves else [], 860, 270),
        main=charts.draw(panels.main_panels(logs), 420, 190),
        evaluations=small[: len(evaluations)],
        details=small[len(evaluations) :],
        samples=[samples.choose_samples(log) for log in logs],
        binned=panels.MAX_POINTS if any(len(log.step) > panels.MAX_POINTS for log in logs) else None,
        edges=samples.SHADE_EDGES,
        colours=charts.COLOURS,
        style=(_PAGE / "report.css").read_text(encoding="utf-8"),
        script=script,
        # The page lets this one script run and loads nothing, whatever a completion holds.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
