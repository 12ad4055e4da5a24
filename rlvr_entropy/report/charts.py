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
MARKS = {"o": "●", "^": "▲", "s": "■", "D": "◆", "v": "▼", "*": "★", "P": "✚", "X": "✖"}
_GREY = "#838b96"
SHADED_UP_TO = 4  # curves; with more, their ranges would hide their lines
_LANE = 0.035  # of the height, for each setting's marks of when control acted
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
            is_log = _scale_y(axes, panel)
            _scale_x(axes, panel, ticks=width // 70)
            readout = {
                "span": [left, right],
                "x": panel.x,
                "ends": [float(end) for end in axes.get_xlim()],
                "percent": panel.is_share,
                "curves": [
                    [curve.setting, _short(curve.x, 9), _short(curve.line, 4)] for curve in panel.curves
                ],
            }
            charts.append(Chart(panel, _svg(figure), is_log, readout))
            for artist in [*axes.lines, *axes.collections]:
                artist.remove()
    return charts


def _plot(axes: Axes, panel: Panel) -> None:
    if panel.has_zero_line:
        axes.axhline(0, color=_GREY, linewidth=0.9)
    _plot_goals(axes, panel)
    crowded = len(panel.curves) > SHADED_UP_TO
    for curve in panel.curves:
        style, is_sparse = _style(curve), len(curve.x) <= (40 if panel.is_evaluation or panel.x == "k" else 5)
        if not crowded:
            _plot_range(axes, curve, as_bars=panel.is_evaluation and (curve.seeds == 1 or len(curve.x) == 1))
        dashes = _DASHES[curve.setting // len(COLOURS) % len(_DASHES)]
        marker = "o" if is_sparse and not curve.marks else ""
        axes.plot(curve.x, curve.line, lw=1.2 if crowded else 1.5, ls=dashes, marker=marker, ms=3, **style)
        for x, y, mark in zip(curve.x, curve.line, curve.marks, strict=False):
            axes.plot(x, y, marker=[*MARKS][mark % len(MARKS)], markersize=4.5, **style)


def _plot_range(axes: Axes, curve: Curve, as_bars: bool) -> None:
    if as_bars:
        axes.vlines(curve.x, curve.low, curve.high, alpha=0.3, linewidth=2, **_style(curve))
    elif np.array_equal(curve.low, curve.high, equal_nan=True):  # single steps
        axes.plot(curve.x, curve.low, alpha=0.2, linewidth=0.6, **_style(curve))
    else:
        axes.fill_between(curve.x, curve.low, curve.high, alpha=0.14, linewidth=0, **_style(curve))


def _plot_goals(axes: Axes, panel: Panel) -> None:
    one_target = all(_same_target(panel.targets[0], other) for other in panel.targets[1:])
    targets = sorted(panel.targets, key=lambda curve: -curve.x[-1])
    for curve in targets[:1] if one_target else targets:
        style: dict[str, Any] = {"color": _GREY, "gid": "target"} if one_target else _style(curve)
        if len(targets) <= 2 or one_target:
            axes.fill_between(curve.x, curve.low, curve.high, alpha=0.16, linewidth=0, **style)
        axes.plot(curve.x, curve.line, linewidth=0.9, linestyle=(0, (5, 4)), **style)
    for curve in panel.floors:  # the axis ignores the ceiling, which shows only when entropy comes near
        axes.plot(curve.x, curve.line, linewidth=1.1, linestyle=(0, (5, 4)), **_style(curve))
        axes.plot(curve.x, curve.high, linewidth=1.1, linestyle=(0, (1, 3)), **_style(curve))
    for lane, curve in enumerate(panel.acting):
        height, share = _lane(panel), np.nan_to_num(curve.line)
        style = _style(curve) | {"transform": axes.get_xaxis_transform(), "linewidth": 0, "step": "mid"}
        for filled, alpha in ((1, 0.12), (share, 0.9)):
            axes.fill_between(curve.x, lane * height, (lane + 0.75 * filled) * height, alpha=alpha, **style)


def _lane(panel: Panel) -> float:
    return min(_LANE, 0.25 / max(len(panel.acting), 1))


def _same_target(one: Curve, other: Curve) -> bool:
    ranges = [(np.nanmin(c.low), np.nanmax(c.low), np.nanmax(c.high), c.line[-1]) for c in (one, other)]
    return ranges[0] == ranges[1] and (ranges[0][0] == ranges[0][1] or np.array_equal(one.line, other.line))


def _style(curve: Curve) -> dict[str, Any]:
    return {"color": COLOURS[curve.setting % len(COLOURS)], "gid": f"setting-{curve.setting}"}


def _in_view(curve: Curve) -> Any:
    """A temperature that ruins a model runs off the chart, or it would squash the useful ones."""
    return curve.line >= curve.line.max() - 0.25 if curve.marks else slice(None)


def _scale_y(axes: Axes, panel: Panel) -> bool:
    shaded = [*panel.targets, *(panel.curves if len(panel.curves) <= SHADED_UP_TO else [])]
    lines = [curve.line[_in_view(curve)] for curve in [*panel.curves, *panel.floors]]
    ranges = [end[_in_view(curve)] for curve in shaded for end in (curve.low, curve.high)]
    values = np.concatenate([*lines, *ranges, [0.0] * panel.has_zero_line])
    low, high = np.nanmin(values), np.nanmax(values)
    # On a linear axis one runaway or one spike would flatten every other run.
    is_log = bool(panel.title in ("Entropy", "Gradient norm", "KL") and low > 0 and high > max(4, 20 * low))
    axes.set_yscale("log" if is_log else "linear")
    scaled, unscaled = (np.log, np.exp) if is_log else (float, float)
    low, high = scaled(max(low, high / 1e4) if is_log else low), scaled(high)
    span = high - low if high - low > 1e-6 * abs(high) else abs(high) or 1
    lanes = len(panel.acting) * _lane(panel)
    axes.set_ylim(unscaled(low - span * (0.06 + 1.12 * lanes / (1 - lanes))), unscaled(high + span * 0.06))
    if is_log:
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
        axes.yaxis.set_minor_locator(ticker.NullLocator())
    else:
        top = 1 + 1e-9 if panel.is_share else np.inf
        ticks = ticker.MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(*axes.get_ylim())
        axes.yaxis.set_major_locator(
            ticker.FixedLocator([at for at in ticks if low - 0.06 * span <= at <= top])
        )
    axes.yaxis.set_major_formatter(_percent if panel.is_share else "{x:.5g}")
    return is_log


def _scale_x(axes: Axes, panel: Panel, ticks: int) -> None:
    x = np.concatenate([curve.x[_in_view(curve)] for curve in [*panel.curves, *panel.targets]])
    is_step = panel.x == "step"
    axes.set_xscale("log" if panel.x == "k" else "linear")
    if panel.x == "k":
        axes.set_xlim(x.min() / 1.08, x.max() * 1.08)
        axes.xaxis.set_major_locator(ticker.FixedLocator(sorted({*x.tolist()})))
        axes.xaxis.set_minor_locator(ticker.NullLocator())
    else:
        room = (0.015 if is_step else 0.05) * np.ptp(x) or (1 if is_step else 0.01)
        axes.set_xlim(x.min() - room, x.max() + room)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(ticks + 1, integer=is_step, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(_percent if panel.x == "pass@1" else "{x:,.0f}")


def _percent(value: float, position: float) -> str:
    return f"{round(100 * value, 6):g}%"


def _svg(figure: Figure) -> str:
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", transparent=True)
    svg = re.sub(
        r"(?s)<metadata>.*?</metadata>|<style.*?</style>", "", buffer.getvalue().partition("<svg")[2]
    )
    svg = re.sub(r'id="(setting-\d+|target)"', r'class="\1"', svg)
    # Charts share a page, where ids must not repeat, and need no namespaces there.
    svg = re.sub(r'(?<=<g) id="[^"]*"| xmlns(:\w+)?="[^"]*"', "", svg)
    return "<svg" + re.sub(r"\s+", " ", re.sub(r"(\.\d\d)\d{4}(?=[\s\"])", r"\1", svg))


def _short(values: np.ndarray, digits: int) -> list[float | None]:
    return [float(f"{value:.{digits}g}") if value == value else None for value in values.tolist()]
