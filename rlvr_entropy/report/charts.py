"""Draw panels as inline SVG. No text from a log reaches matplotlib: titles and names are in the HTML."""

import io
import re
from dataclasses import dataclass
from typing import Any

import matplotlib
import matplotlib.style
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlvr_entropy.report.panels import Curve, Panel

# Distinct under the common kinds of colour blindness, on a light page and on a dark one.
COLOURS = ("#2a78d6", "#e8702a", "#1a9e77", "#c85aa5", "#c9a000", "#7a63d2", "#3fb3d4", "#d6404e")
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.5)))
_GREY = "#838b96"
_MARGINS = {"left": 46, "right": 14, "bottom": 20, "top": 8}  # points
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rlvr-entropy",
    "font.size": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": _GREY,
    "grid.alpha": 0.2,
    **{f"{axis}tick.labelcolor": _GREY for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"axes.spines.{side}": False for side in _MARGINS},
}


@dataclass(frozen=True)
class Chart:
    panel: Panel
    svg: str
    is_log: bool
    readout: dict[str, Any]  # what the page's script needs to show the values under the pointer


def draw(panels: list[Panel], width: int, height: int) -> list[Chart]:
    """Charts of one size in points. They share a figure, since building its ticks is most of the cost."""
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(width / 72, height / 72))
        left, right = _MARGINS["left"] / width, 1 - _MARGINS["right"] / width
        bottom, top = _MARGINS["bottom"] / height, 1 - _MARGINS["top"] / height
        axes = figure.add_axes((left, bottom, right - left, top - bottom))
        charts = []
        for panel in panels:
            _plot(axes, panel)
            is_log = _scale(axes, panel, x_ticks=width // 80)
            readout = {
                "span": [left, right],
                "steps": [float(end) for end in axes.get_xlim()],
                "curves": [
                    [curve.run, _short(curve.step, 9), _short(curve.line, 4)] for curve in panel.curves
                ],
            }
            charts.append(Chart(panel, _svg(figure), is_log, readout))
            for artist in [*axes.lines, *axes.collections]:
                artist.remove()
    return charts


def _plot(axes: Axes, panel: Panel) -> None:
    one_target = all(_same_target(panel.targets[0], other) for other in panel.targets[1:])
    targets = sorted(panel.targets, key=lambda curve: -curve.step[-1])
    for curve in targets[:1] if one_target else targets:
        style: dict[str, Any] = {"color": _GREY, "gid": "target"} if one_target else _style(curve)
        axes.fill_between(curve.step, curve.low, curve.high, alpha=0.2, linewidth=0, **style)
        axes.plot(curve.step, curve.line, linewidth=0.9, linestyle=(0, (5, 4)), **style)
    for curve in panel.curves:
        style = _style(curve)
        if panel.is_evaluation:
            axes.vlines(curve.step, curve.low, curve.high, alpha=0.45, linewidth=2, **style)
        elif np.array_equal(curve.low, curve.high, equal_nan=True):
            axes.plot(curve.step, curve.low, alpha=0.25, linewidth=0.7, **style)
        else:
            axes.fill_between(curve.step, curve.low, curve.high, alpha=0.15, linewidth=0, **style)
        marker = "o" if len(curve.step) <= (40 if panel.is_evaluation else 5) else ""
        dashes = _DASHES[curve.run // len(COLOURS) % len(_DASHES)]
        axes.plot(
            curve.step, curve.line, linewidth=1.5, linestyle=dashes, marker=marker, markersize=3.5, **style
        )


def _same_target(one: Curve, other: Curve) -> bool:
    ranges = [(np.nanmin(c.low), np.nanmax(c.low), np.nanmax(c.high), c.line[-1]) for c in (one, other)]
    return ranges[0] == ranges[1] and (ranges[0][0] == ranges[0][1] or np.array_equal(one.line, other.line))


def _style(curve: Curve) -> dict[str, Any]:
    return {"color": COLOURS[curve.run % len(COLOURS)], "gid": f"run-{curve.run}"}


def _scale(axes: Axes, panel: Panel, x_ticks: int) -> bool:
    curves = [*panel.curves, *panel.targets]
    steps = np.concatenate([curve.step for curve in curves])
    values = np.concatenate([part for curve in curves for part in (curve.low, curve.line, curve.high)])
    low, high = np.nanmin(values), np.nanmax(values)
    # On a linear axis one runaway would flatten every other run.
    is_log = bool(panel.title == "Entropy" and low > 0 and high > 4 and high > 20 * low)
    axes.set_yscale("log" if is_log else "linear")
    if is_log:
        low = max(low, high / 1e4)
        axes.set_ylim(low / 1.2, high * 1.2)
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
        axes.yaxis.set_minor_locator(ticker.NullLocator())
    else:
        room = 0.06 * (high - low if high - low > 1e-6 * abs(high) else abs(high) or 1)
        axes.set_ylim(low - room, high + room)
        axes.yaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    room = 0.015 * np.ptp(steps) or 1
    axes.set_xlim(steps.min() - room, steps.max() + room)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(x_ticks, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter("{x:.5g}")
    return is_log


def _svg(figure: Figure) -> str:
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", transparent=True)
    svg = re.sub(
        r"(?s)<metadata>.*?</metadata>|<style.*?</style>", "", buffer.getvalue().partition("<svg")[2]
    )
    svg = re.sub(r'id="(run-\d+|target)"', r'class="\1"', svg)
    # Charts share a page, where ids must not repeat, and need no namespaces there.
    svg = re.sub(r'(?<=<g) id="[^"]*"| xmlns(:\w+)?="[^"]*"', "", svg)
    return "<svg" + re.sub(r"\s+", " ", re.sub(r"(\.\d\d)\d{4}(?=[\s\"])", r"\1", svg))


def _short(values: np.ndarray, digits: int) -> list[float | None]:
    return [float(f"{value:.{digits}g}") if value == value else None for value in values.tolist()]
