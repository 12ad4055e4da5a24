"""One offline page that compares runs."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from rlvr_entropy.errors import InputError
from rlvr_entropy.report import accuracy, charts, panels, samples
from rlvr_entropy.runs.atomic import replacing
from rlvr_entropy.runs.comparison import Run, Setting, Table, compare, gather, group
from rlvr_entropy.runs.comparison.settings import show
from rlvr_entropy.runs.comparison.tables import is_share, signed
from rlvr_entropy.runs.diagnosis import Finding, course, diagnose
from rlvr_entropy.runs.logs import RunLog
from rlvr_entropy.runs.measures import trailing_mean
from rlvr_entropy.runs.outputs import check_replaceable
from rlvr_entropy.runs.scores import Scores, score

MAX_RUNS = 200
_PAGE = Path(__file__).parent
_SPARK_POINTS = 60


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
            "course": course(self.log),
            "evaluations": {name: float(values[-1]) for name, (_, values) in self.log.evaluations.items()},
            "findings": [asdict(finding) for finding in self.findings],
            "notes": list(self.log.notes),
        }


@dataclass(frozen=True)
class Report:
    settings: list[Setting]
    tables: list[Table]
    runs: dict[Run, ReportedRun]  # those that have a log

    def as_json(self) -> dict[str, Any]:
        return {
            "comparisons": [each.as_json() for table in self.tables for each in table.comparisons],
            "results": [table.as_json() for table in self.tables],
            "settings": [
                {"name": each.name, "runs": [run.name for run in each.runs.values()]}
                for each in self.settings
            ],
            "runs": [run.as_json() for run in self.runs.values()],
        }


def write_report(
    paths: Sequence[Path],
    output: Path,
    *,
    target: float | None = None,
    entropy_column: str | None = None,
    baseline: str | None = None,
) -> Report:
    """Write the page for the runs, logs and evaluations in `paths`. `target` serves logs that have none."""
    output = Path(output)
    check_replaceable(output, "a page", rb" rlvr-entropy</title>")
    if target is not None and not 0 < target < np.inf:
        raise InputError(f"the target must be above 0 nats, not {target}")
    runs = gather(paths, entropy_column)
    if not 0 < len(runs) <= MAX_RUNS:
        raise InputError(f"a report compares 1 to {MAX_RUNS} runs, not {len(runs)}")
    settings, reported = group(runs), {}
    tables = compare(settings, baseline)
    for run in runs:
        if log := run.log:
            if target is not None and log.target is None:
                log = replace(log, target=np.full(len(log.step), target))
            reported[run] = ReportedRun(run.name, log, score(log), diagnose(log))
    report = Report(settings, tables, reported)
    page = _render(report)
    output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(output) as file:
        file.write(page)
    return report


def _render(report: Report) -> str:
    settings, count = report.settings, sum(len(each.runs) for each in report.settings)
    seeds = [[report.runs[run] for run in each.runs.values() if run in report.runs] for each in settings]
    logs = [[run.log for run in runs] for runs in seeds]
    reward, entropy = panels.reward_panel(logs), panels.entropy_panel(logs)
    script = (_PAGE / "readout.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals |= {
        "colours": charts.COLOURS,
        "marks": [*charts.MARKS.values()],
        "edges": samples.SHADE_EDGES,
        "headings": accuracy.headings,
        "spread": accuracy.spread,
        "scale": accuracy.Scale.of,
        **{each.__name__.lstrip("_"): each for each in (show, signed, is_share, course, _spark, _by_kind)},
    }
    compared = (
        f"{len(settings)} settings compared, over {count} runs"
        if count > len(settings)
        else f"{count} runs compared"
    )
    return environment.get_template("report.html.j2").render(
        title=settings[0].name if len(settings) == 1 else compared,
        settings=settings,
        seeds=seeds,
        tables=[(table, _small(accuracy.panels(table, settings), 190)) for table in report.tables],
        entropy=charts.draw([entropy] if entropy.curves else [], 860, 230),
        reward=charts.draw([reward] if reward.curves else [], 860, 180),
        control=charts.draw(panels.control_panels(logs), 420, 150),
        is_shaded=len(entropy.curves) <= charts.SHADED_UP_TO,
        evaluations=_small(panels.evaluation_panels(logs), 150),
        details=_small(panels.detail_panels(logs), 140),
        samples=[samples.choose_samples(each[0]) if each else {} for each in logs],
        binned=panels.MAX_POINTS
        if any(len(run.log.step) > panels.MAX_POINTS for run in report.runs.values())
        else None,
        style=(_PAGE / "report.css").read_text(encoding="utf-8"),
        script=script,
        # The page lets this one script run and loads nothing, whatever a completion holds.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _small(shown: list[panels.Panel], height: int) -> list[charts.Chart]:
    return charts.draw(shown, 275, height) if shown else []


def _spark(values: np.ndarray) -> str:
    """The points of a line in a box of 100 by 20. A series that stays positive is drawn from 0."""
    mean = trailing_mean(values)
    at = np.unique(np.linspace(0, len(mean) - 1, _SPARK_POINTS).astype(int))
    at = at[np.isfinite(mean[at])]
    low, high = mean[at].min(initial=0), mean[at].max(initial=0)
    x, y = 100 * at / max(len(mean) - 1, 1), 19 - 18 * (mean[at] - low) / (high - low or 1)
    return " ".join(f"{across:.0f},{down:.1f}" for across, down in zip(x, y, strict=True))


def _by_kind(runs: list[ReportedRun]) -> list[list[tuple[str, Finding]]]:
    """A setting's findings, with each run's name, grouped so that the same advice is given once."""
    groups = defaultdict(list)
    for run in runs:
        for found in run.findings:
            groups[found.kind, None if found.recovered else found.advice].append((run.name, found))
    return list(groups.values())
