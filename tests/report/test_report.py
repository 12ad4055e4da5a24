import json
import os
import re
import shutil
import subprocess
import sys
from base64 import b64decode

import pytest

from rlvr_entropy.cli import main
from rlvr_entropy.report.page import write_report
from rlvr_entropy.runs.history import History

MARKUP = "</p></script><img src=x onerror=\"document.title='ran'\">{{ 7 * 7 }} $\\frac{"


def make_run(folder, steps=40, **columns):
    for step in range(1, steps + 1):
        row = {
            "step": step,
            "entropy": 0.5,
            "entropy_target": 0.5,
            "entropy_coef": 0.1,
            "reward": step / steps,
        }
        row |= {key: value(step) if callable(value) else value for key, value in columns.items()}
        History(folder / "history.jsonl").append(row)
    return folder


def page(folder, *runs):
    write_report(list(runs), folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    passes = {"eval/sums/pass@8": 0.8, "eval/sums/pass@8_low": 0.7, "eval/sums/pass@8_high": 0.9}
    make_run(folder / "good", controller=MARKUP, **passes, **{f"law/{MARKUP}": float})
    make_run(folder / "poor <b>", entropy=lambda step: 0.8 * 0.9**step)
    for step in range(1, 41):
        sample = {"prompt": MARKUP, "tokens": [f"at{step}", MARKUP, "\ud800"], "entropies": [0.01, 4.2, None]}
        sample |= {"tokens": [*sample["tokens"], "run", "right"], "entropies": [*sample["entropies"], 1, 1]}
        History(folder / "good" / "samples.jsonl").append(sample | {"step": step, "reward": 1})
    return folder


def test_the_command_compares_runs(runs, tmp_path, capsys):
    output = tmp_path / "new" / "page.html"
    assert main(["report", str(runs), str(runs / "good"), "--output", str(output), "--json"]) == 0
    good, poor = json.loads(capsys.readouterr().out)["runs"]
    assert (good["verdict"], good["held"], good["findings"]) == ("holds", 1, [])
    assert good["evaluations"]["eval/sums/pass@8"] == 0.8 and poor["verdict"] == "collapses"
    html = output.read_text(encoding="utf-8")
    assert re.findall(r"<figcaption><b>(.{1,11})</b>", html) == [
        "Reward",
        "Entropy",
        "Coefficient",
    ]
    assert poor["findings"][0]["text"] in html
    assert re.findall(r'class="h0" title="0.01 nats">at(\d+)', html) == ["1", "10", "20", "30", "40"]
    assert '<span class="h5" title="4.20 nats">&lt;/p&gt;' in html and "{{ 7 * 7 }}" in html
    assert "<img" not in html and "poor <b>" not in html and "http:" not in html and "https:" not in html


def test_a_target_can_be_given_for_a_log_that_has_none(tmp_path, capsys):
    (tmp_path / "log.csv").write_text("step,entropy\n" + "".join(f"{step},0.4\n" for step in range(40)))
    command = ["report", str(tmp_path / "log.csv"), "--output", str(tmp_path / "a.html")]
    assert main(command) == 0 and "no target" in capsys.readouterr().out
    assert main([*command, "--target", "0.42"]) == 0 and "Verdict: holds" in capsys.readouterr().out


def test_bad_input_exits_with_one_message_and_loses_nothing(runs, tmp_path, capsys):
    log = runs / "good" / "history.jsonl"
    before = log.read_bytes()
    assert main(["report", str(runs), "--output", str(log)]) == 2 and log.read_bytes() == before
    assert main(["report", str(tmp_path / "typo"), "--output", str(tmp_path / "a.html")]) == 2
    first, second = capsys.readouterr().err.splitlines()
    assert "is not a page" in first and "does not exist" in second and not os.listdir(tmp_path)


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize(
    ("steps", "columns", "shown"),
    [
        (1, {}, "too short"),
        (40, {"entropy": lambda step: 0.5 if step < 5 else -1e-7}, "had collapsed"),
        (3, {"entropy": None, "entropy_target": None}, "every completion was masked"),
        (3, {"entropy": None}, "no reading"),
        (40, {"entropy_target": lambda step: 0.5 if step > 5 else None}, "holds"),
        (40, {"entropy": 0.35, "entropy_target_low": 0.3, "entropy_target_high": 0.7}, "holds"),
        (
            9,
            {"algorithm": "dsac", "entropy": -1, "eval_return": float, "overestimation": float},
            "eval_return",
        ),
    ],
)
def test_every_kind_of_run_gets_a_page(tmp_path, steps, columns, shown):
    assert shown in page(tmp_path, make_run(tmp_path, steps, **columns))


def test_a_floor_shows_its_evidence_and_when_control_acted_but_no_far_ceiling(tmp_path):
    floor = {f"entropy_target{end}": lambda step: 0.3 if step > 3 else None for end in ("", "_low")}
    floor |= {"entropy_target_high": 900, "entropy_target_kind": "floor", "controller": "mine:Law"}
    signs = {"acting": lambda step: step > 30, "floor_evidence": lambda step: 0.5 - step / 40}
    html = page(tmp_path, make_run(tmp_path, **floor, **signs))
    for shown in ('data-verdict="holds">holds', "≥ 0.3", "25%", "Floor evidence", "The strips", "mine:Law"):
        assert shown in html
    chart = re.search(r'aria-label="Entropy by step">(.*?)</svg>', html)[1]
    ticks = [float(tick) for tick in re.findall(r">(\d*\.\d+)</text>", chart)]
    assert (min(ticks), max(ticks)) == (0.3, 0.5)


def test_the_histories_series_are_charted(tmp_path):
    names = ("kl", "grad_norm", "clip_fraction", "truncated", "seconds", "reward/format", "reward/answer")
    html = page(tmp_path, make_run(tmp_path, **dict.fromkeys(names, lambda step: 1 / step)))
    for title in ("KL", "Gradient norm", "Clip fraction", "Truncated", "Seconds a step", *names[-2:]):
        assert f"<b>{title}</b>" in html


def test_a_long_history_makes_no_larger_a_page_and_keeps_its_spike(tmp_path):
    sizes = []
    for steps in (2_000, 20_000):
        rows = (f"{step},{3 if step == 777 else 0.5 + step % 7 / 100}\n" for step in range(steps))
        (tmp_path / "log.csv").write_text("step,entropy\n" + "".join(rows))
        html = page(tmp_path, tmp_path / "log.csv")
        assert ">3</text>" in html
        sizes.append(len(html))
    assert sizes[1] < 1.1 * sizes[0]


def test_the_command_never_imports_torch(runs, tmp_path):
    program = "import sys; from rlvr_entropy.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    command = [sys.executable, "-c", program, "report", runs / "good", "--output", tmp_path / "a.html"]
    subprocess.run(command, check=True, capture_output=True)


# Runs in a page that frames the report, since the report lets no other script run.
PROBE = """<iframe src="report.html" width="1200" height="900"></iframe><script>
onload = () => {
  const page = frames[0].document;
  const plot = page.querySelector("[aria-label^=Entropy]");
  const box = plot.getBoundingClientRect();
  const wide = (part) => part.getBoundingClientRect().width > 500;
  const drawn = (run) => [...plot.querySelectorAll(run)].some(wide);
  const seen = {title: page.title, images: page.images.length};
  seen.before = [drawn(".setting-0"), drawn(".setting-1")];
  plot.dispatchEvent(new PointerEvent("pointermove", {clientX: box.right, clientY: box.top}));
  seen.readout = [...page.getElementById("readout").children].map((line) => line.textContent);
  page.querySelectorAll("input")[1].click();
  seen.after = [drawn(".setting-0"), drawn(".setting-1")];
  seen.token = page.querySelector(".tokens .h5").textContent;
  document.body.textContent = btoa(JSON.stringify(seen));
};</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_the_page_works_in_a_browser(runs, tmp_path):
    page(tmp_path, runs)
    (tmp_path / "probe.html").write_text(PROBE)
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--dump-dom",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [
        "chromium",
        *flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "probe.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert json.loads(b64decode(re.search(r"<body>([^<]+)", dom)[1]).decode("latin-1")) == {
        "title": "2 runs compared · rlvr-entropy",
        "images": 0,
        "before": [True, True],
        "readout": ["step 40", "0.5good", f"{sum(0.08 * 0.9**step for step in range(31, 41)):.4g}poor <b>"],
        "after": [True, False],
        "token": MARKUP,
    }
