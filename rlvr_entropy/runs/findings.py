"""What can go wrong in a run, and what to change."""

from dataclasses import dataclass

from rlvr_entropy.runs.logs import RunLog

_ADVICE = {
    "collapses": "Raise entropy_coef_max if the coefficient sits there, or lower gains or learning_rate.",
    "runs away": "Lower entropy_coef_max or learning_rate, and resume from a checkpoint before the rise.",
    "saturates": "Widen entropy_coef_min or entropy_coef_max, or move entropy_target nearer to the entropy.",
    "oscillates": "Use a larger batch or a lower learning_rate; with a law's own gains, lower them.",
    "sluggish": "Use a larger batch if single steps are noisy; with a law's own gains, raise them.",
    "parks": "Lower entropy_target: the task may not have that much useful uncertainty.",
    "no reading": "Raise max_completion_length, or turn off mask_truncated_completions.",
    "no signal": "Check the reward, raise num_generations, or use problems that are solved only sometimes.",
    "solved": "They have little left to teach: stop here, or go on with harder problems.",
    "sampler drifts": "Check that vLLM receives the updated weights, and the same dtype and temperature.",
    "replies shrink": "Read some completions: check that the reward and any penalty do not favour giving up.",
    "truncates": "Look for repetition in the completions; if there is none, raise max_completion_length.",
    "gets worse": "Go back to a checkpoint before the fall, and lower learning_rate.",
    "evaluation falls": "Keep an earlier checkpoint. If the reward rose, check that it cannot be gamed.",
    "no learning": "Check the reward and learning_rate, and that the problems are solved only sometimes.",
    "few successes": "Holding entropy is not buying successes. Compare with entropy_controller: none or a "
    "lower entropy_target, or use easier problems.",
    **dict.fromkeys(("falls", "rises"), "The reward rose meanwhile, so this needs no change."),
}


@dataclass(frozen=True)
class Finding:
    kind: str
    step: int
    text: str
    advice: str
    recovered: bool = False
    urgent: bool = True  # worth saying while the run goes on

    def __str__(self) -> str:
        return f"{self.text} {'This passed later.' if self.recovered else self.advice}"


def advice(kind: str, run: RunLog, improving: bool) -> str:
    if run.algorithm == "dsac":
        return "Widen entropy_coef_min or entropy_coef_max if the law should have had room to act."
    if kind in ("runs away", "parks") and not run.steered:
        return "Lower any fixed entropy bonus or learning_rate, and resume from a checkpoint before the rise."
    if kind == "collapses" and not run.steered:
        floor = "hold a floor (entropy_controller: auto) or lower learning_rate."
        if improving:
            return f"The reward is still rising, so this is no emergency. If it or pass@k stalls, {floor}"
        return f"To keep exploring, {floor}"
    if kind == "no learning" and run.controlled:
        return f"Compare with entropy_controller: none, as the target may be in the way. {_otherwise(kind)}"
    if run.actuator == "mid_ranging" and kind == "saturates":
        return (
            "If the logit scale is at its limit, the weights are not following: raise learning_rate. "
            + _otherwise(kind)
        )
    if run.actuator == "bonus" and kind in ("runs away", "parks"):
        return f"Set entropy_actuator to mid_ranging: the plain bonus pays for noise. {_otherwise(kind)}"
    if run.actuator in ("bonus", "capped_bonus") and kind in ("collapses", "oscillates", "sluggish"):
        return f"Set entropy_actuator to mid_ranging: a bonus alone acts late. {_otherwise(kind)}"
    return _ADVICE[kind]


def _otherwise(kind: str) -> str:
    return f"Or {_ADVICE[kind][0].lower()}{_ADVICE[kind][1:]}"
