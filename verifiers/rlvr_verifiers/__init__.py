"""Verifiers for RL with verifiable rewards: find the one final answer, then compare it with the gold."""

from rlvr_verifiers.boxes import last_box
from rlvr_verifiers.grading import KINDS, gold_fault, grade, grade_many, same_answer
from rlvr_verifiers.reasoning import opened_reasoning
from rlvr_verifiers.rewards import answer_reward, choice_reward, math_reward
from rlvr_verifiers.verdict import Reason, Verdict

__all__ = [
    "KINDS",
    "Reason",
    "Verdict",
    "answer_reward",
    "choice_reward",
    "gold_fault",
    "grade",
    "grade_many",
    "last_box",
    "math_reward",
    "opened_reasoning",
    "same_answer",
]
