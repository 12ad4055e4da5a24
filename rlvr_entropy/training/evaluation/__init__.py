"""Scoring a saved or a training model."""

from rlvr_entropy.training.evaluation.accuracy import evaluate

__all__ = ["evaluate"]
