"""The stability study's open question: `none` against `auto` on MATH, evaluated on MATH-500.

It takes two runs of the recipe `math`, and the Hub. They stay in runs/math-comparison, and resume.
RLVR_MATH_FIELDS adds fields, such as "--use_vllm true --max_steps 200".
"""

import os
import shlex
import subprocess
import sys

import numpy as np
import pytest

from rlvr_entropy.cli import main
from rlvr_entropy.runs import measures
from tests.training.processes import rows

pytestmark = pytest.mark.gpu


def test_control_holds_entropy_on_math_and_costs_no_clear_accuracy(pytestconfig):
    folder, laws = pytestconfig.rootpath / "runs" / "math-comparison", ("none", "auto")
    fields = ["--eval_sets", "{math500: {name: HuggingFaceH4/MATH-500, split: test}}"]
    fields += shlex.split(os.environ.get("RLVR_MATH_FIELDS", ""))
    for law in laws:
        words = ["train", "math", *fields, "--entropy_controller", law, "--output_dir", folder / law]
        subprocess.run([sys.executable, "-m", "rlvr_entropy", *words], check=True)
    assert (
        main(["report", *(str(folder / law) for law in laws), "--output", str(folder / "report.html")]) == 0
    )

    none, auto = (rows(folder / law) for law in laws)
    entropy, target = (np.array([row[key] for row in auto], float) for key in ("entropy", "entropy_target"))
    assert measures.held(entropy, target, floor=True) >= 0.8
    # Which run is better is the question, and the report answers it. Only a clear loss fails.
    for measure in ("greedy", "pass@1"):
        assert auto[-1][f"eval/math500/{measure}_high"] >= none[-1][f"eval/math500/{measure}_low"]
