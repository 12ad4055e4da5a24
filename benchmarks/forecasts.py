"""Calibrate on a log's first third, and forecast its last ten steps: python benchmarks/forecasts.py LOG...

A run under feedback is simulated with its law at the default gains, and with the target that it ended on.
"""

import argparse
from pathlib import Path

import numpy as np

from rlvr_entropy.control.plan import ControlSettings, plan_controller
from rlvr_entropy.runs.logs import RunLog, read_all
from rlvr_entropy.runs.measures import WINDOW
from rlvr_entropy.simulate import fit_check
from rlvr_entropy.simulate.calibration import calibrate
from rlvr_entropy.simulate.closed_loop import simulate
from rlvr_entropy.simulate.evidence import Evidence, actuator_of
from rlvr_entropy.simulate.forecast import Forecast

RUNS = 400
# For logs that name no law, by the end of their own name.
LAWS = {"trl_rule": ("skywork", "bonus"), "pi_capped_bonus": ("pid", "capped_bonus")}


def settings(log: RunLog) -> ControlSettings:
    if not log.steered:
        coef = 0.0 if log.coef is None else float(np.nanmean(log.coef))
        return ControlSettings(law="constant", gains={"coef": coef}, actuator="bonus")
    named = (pair for ending, pair in LAWS.items() if log.name.endswith(ending))
    law, actuator = next(named, (log.controller or "auto", actuator_of(log)))
    target = float(np.nanmean(log.target[-WINDOW:]))
    found = "floor_evidence" in log.columns
    return ControlSettings(law=law, actuator=actuator, target=None if found else target)


def judge(log: RunLog) -> dict[str, float]:
    entropy, control = log.entropy[np.isfinite(log.entropy)], settings(log)
    third, real = len(entropy) // 3, entropy[-WINDOW:].mean()
    evidence = Evidence.of([log], third, control.actuator)
    plant = calibrate(evidence)
    forecast = Forecast.of(simulate(plant, *plan_controller(control), len(entropy), RUNS))
    (low, high), warned = forecast.final_entropy_range, bool(fit_check.warnings(plant, evidence))
    stays, inside = entropy[third - WINDOW : third].mean(), low <= real <= high
    figures = "".join(f"{value:9.3g}" for value in (real, forecast.final_entropy, low, high, stays))
    print(f"{log.name:32.31}{figures}  {'inside' if inside else 'OUTSIDE'}{', warned' * warned}", flush=True)
    errors = np.abs(np.log(np.array([forecast.final_entropy, stays]) / real))
    shown = {"inside": inside, "warned": warned, "steered": log.steered, "width": high / low}
    return shown | {"error": errors[0], "stays": errors[1]}


def summarise(label: str, rows: list[dict[str, float]]) -> None:
    if not rows:
        return
    inside, warned, width, error, stays = (
        np.array([row[key] for row in rows]) for key in ("inside", "warned", "width", "error", "stays")
    )
    print(
        f"{label}: {len(rows)} logs, {inside.sum()} inside, {warned.sum()} warned, {(inside | warned).sum()} "
        f"either. Median factors: band {np.median(width):.2f}, error {np.exp(np.median(error)):.2f}, "
        f"error of staying {np.exp(np.median(stays)):.2f}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    print(f"{'':32}" + "".join(f"{name:>9}" for name in ("real", "forecast", "low", "high", "stays")))
    judged = [judge(log) for log in read_all(parser.parse_args().logs, None)]
    summarise("All", judged)
    summarise("Under feedback", [row for row in judged if row["steered"]])
    summarise("Without, and no warning", [row for row in judged if not row["steered"] and not row["warned"]])
    summarise("Without, and warned", [row for row in judged if not row["steered"] and row["warned"]])
